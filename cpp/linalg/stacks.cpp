#include "linalg/stacks.hpp"

#include "base/arrays.hpp"

namespace likely::stacks {

Matrix unset(Index rows, Index cols) {
  Matrix out(rows, cols);
  ask_for_large_pages(out.data(), out.size() * sizeof(double));
  return out;
}

Matrix transposed(const Matrix& stack, Index rows) {
  const Index cols = stack.cols() / rows;
  return make_stack(stack.rows(), stack.cols(), [&](auto out, auto part) {
    for (Index a = 0; a < rows; ++a) {
      for (Index b = 0; b < cols; ++b) out.col(b * rows + a) = part(stack, a * cols + b);
    }
  });
}

Matrix times(const Matrix& left, const Matrix& right, Index size) {
  const Index cols = right.cols() / size;
  return make_stack(right.rows(), right.cols(), [&](auto out, auto part) {
    for (Index a = 0; a < size; ++a) {
      for (Index j = 0; j < cols; ++j) {
        auto column = out.col(a * cols + j);
        column = part(left, a * size).cwiseProduct(part(right, j));
        for (Index b = 1; b < size; ++b)
          column += part(left, a * size + b).cwiseProduct(part(right, b * cols + j));
      }
    }
  });
}

Matrix combined(const Eigen::Ref<const Matrix>& rows, const Matrix& small) {
  Matrix out(rows.rows(), small.rows());
  for (Index a = 0; a < small.rows(); ++a) {
    out.col(a) = small(a, 0) * rows.col(0);
    for (Index b = 1; b < small.cols(); ++b) out.col(a) += small(a, b) * rows.col(b);
  }
  return out;
}

Matrix repeated(const Matrix& one, Index count) {
  return make_stack(count, one.size(), [&](auto out, auto) {
    for (Index e = 0; e < one.size(); ++e)
      out.col(e).setConstant(one(e / one.cols(), e % one.cols()));
  });
}

Matrix between(const Matrix& left, const Matrix& stack, const Matrix& right) {
  const Index m = left.rows(), n = right.rows();
  return make_stack(stack.rows(), m * n, [&](auto out, auto part) {
    Matrix half(out.rows(), n);
    out.setZero();
    for (Index a = 0; a < m; ++a) {
      half.setZero();
      for (Index e = 0; e < m * n; ++e) half.col(e % n) += left(a, e / n) * part(stack, e);
      for (Index e = 0; e < n * n; ++e)
        out.col(a * n + e / n) += right(e / n, e % n) * half.col(e % n);
    }
  });
}

double invert_roots(Matrix& blocks, Index q) {
  const Matrix diagonal = blocks;
  Matrix k = repeated(Matrix::Identity(q, q), blocks.rows());
  double total = 0;
  for (Index a = 0; a < q; ++a) {
    const Eigen::ArrayXd pivots = blocks.col(a * q + a);
    const Eigen::ArrayXd sizes = diagonal.col(a * q + a).array().abs();
    const Eigen::ArrayXd kept = (pivots > 1e-14 * sizes).cast<double>();
    if ((pivots < -1e-10 * sizes).any()) total = kNaN;
    const Eigen::ArrayXd safe = kept * pivots + (1 - kept), inverse = kept / safe;
    total += safe.log().sum();
    for (Index b = a + 1; b < q; ++b) {
      const Vector share = blocks.col(a * q + b).array() * inverse;
      for (Index c = 0; c < q; ++c) {
        k.col(c * q + b) -= share.cwiseProduct(k.col(c * q + a));
        blocks.col(b * q + c) -= share.cwiseProduct(blocks.col(a * q + c));
      }
    }
    for (Index c = 0; c < q; ++c) k.col(c * q + a).array() *= inverse.sqrt();
  }
  blocks = std::move(k);
  return total;
}

}  // namespace likely::stacks
