// The parts of a pass that do not depend on the coefficients.
#pragma once

#include "glm/pass/block.hpp"

namespace likely::glm {

// False if the tile holds a value that the model cannot take.
bool check_response(const Block& block);
void add_summary(const Block& block, Sums& sums);
std::uint64_t fingerprint(const Block& block);

}  // namespace likely::glm
