#pragma once

#include <Eigen/Core>
#include <vector>

#include "base/types.hpp"

namespace likely {

using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using Flags = std::vector<char>;

// Every general product goes through here, so that Eigen's kernel is compiled once.
Matrix product(const Matrix& a, const Matrix& b);

// A matrix may take a gigabyte, so these use all threads and answer Ctrl-C.
Matrix zeros(Index rows, Index cols);
Matrix copy_of(const Matrix& a);

}  // namespace likely
