// Built without contraction of multiplies and adds, which would undo the error terms.
#include "linalg/dense.hpp"

namespace likely::dense {

void add_product_compensated(const Columns& x, const double* coef, double* sum, double* error) {
  for (Index j = 0; j < x.count; ++j) {
    if (coef[j] == 0) continue;
    const Pack factor = splat(coef[j]);
    for (Index i = 0; i < x.rows; i += kLanes) {
      const Pack value = load(x[j] + i), before = load(sum + i);
      const Pack product = factor * value, after = before + product, added = after - before;
      const Pack lost =
          fused(factor, value, -product) + ((before - (after - added)) + (product - added));
      store(sum + i, after);
      store(error + i, load(error + i) + lost);
    }
  }
}

}  // namespace likely::dense
