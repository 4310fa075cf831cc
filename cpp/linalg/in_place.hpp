// Products with some rows of a panel where it lies. A pass that needs nothing else saves the copy.
#pragma once

#include "linalg/ahead.hpp"
#include "linalg/numbers.hpp"

namespace likely::in_place {

enum class Order { neither, by_row, by_column };

// Which way a panel runs, if it is of floating point and wide enough to be worth reading in place.
Order order_of(const Numbers& panel);

// out += (X - centre) coef
void add_product(const Numbers& panel, RowRange rows, const double* centre, const double* coef,
                 double* out, Ahead& ahead);

// out += (X - centre)' r. Of a panel that runs by row, the rows where r is zero are not read.
void add_transposed(const Numbers& panel, RowRange rows, const double* centre, const double* r,
                    double* out, Ahead& ahead);

}  // namespace likely::in_place
