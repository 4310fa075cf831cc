#include "linalg/in_place.hpp"

#include <type_traits>

namespace likely::in_place {
namespace {

constexpr Index kLeastColumns = 24;
constexpr int kTogether = 4;

// The contiguous lines of a block: its rows, or else its columns.
template <class T, bool ByRow>
struct Lines {
  const T* first;
  Index step, count, length;
  const double* centre;

  LIKELY_INLINE Pack pack(Index line, Index k) const {
    return load(first + line * step + k) - (ByRow ? load(centre + k) : splat(centre[line]));
  }
  LIKELY_INLINE double value(Index line, Index k) const {
    return read_value(first + line * step + k) - centre[ByRow ? k : line];
  }

  template <int Size>
  LIKELY_INLINE void dot(Index line, const double* v, double* out, Ahead& ahead) const {
    Pack sums[Size] = {};
    Index k = 0;
    for (; k + kLanes <= length; k += kLanes) {
      ahead.fetch();
      for (int l = 0; l < Size; ++l) sums[l] += pack(line + l, k) * load(v + k);
    }
    for (int l = 0; l < Size; ++l) {
      double total = sum(sums[l]);
      for (Index rest = k; rest < length; ++rest) total += value(line + l, rest) * v[rest];
      out[line + l] += total;
    }
  }

  template <int Size>
  LIKELY_INLINE void add(const Index* lines, const double* factors, double* out,
                         Ahead& ahead) const {
    double own[Size];
    for (int l = 0; l < Size; ++l) own[l] = factors[lines[l]];
    Index k = 0;
    for (; k + kLanes <= length; k += kLanes) {
      ahead.fetch();
      Pack total = load(out + k);
      for (int l = 0; l < Size; ++l) total += own[l] * pack(lines[l], k);
      store(out + k, total);
    }
    for (; k < length; ++k) {
      for (int l = 0; l < Size; ++l) out[k] += own[l] * value(lines[l], k);
    }
  }

  // With `along`, adds each line's product with v to its own place; else the lines, weighted by v.
  void multiply(bool along, const double* v, double* out, Ahead& shared) const {
    const Lines self = *this;
    Ahead ahead = shared;
    Index line = 0, held = 0, lines[kTogether];
    if (along) {
      for (; line + kTogether <= count; line += kTogether) self.dot<kTogether>(line, v, out, ahead);
      for (; line < count; ++line) self.dot<1>(line, v, out, ahead);
    }
    for (; line < count; ++line) {
      if (!ByRow || v[line] != 0) lines[held++] = line;
      if (held < kTogether) continue;
      self.add<kTogether>(lines, v, out, ahead);
      held = 0;
    }
    for (Index l = 0; l < held; ++l) self.add<1>(lines + l, v, out, ahead);
    shared = ahead;
  }
};

void multiply(const Numbers& panel, RowRange rows, const double* centre, bool transposed,
              const double* v, double* out, Ahead& ahead) {
  panel.visit([&]<class T>(const MatrixView<T>& x) {
    if constexpr (std::is_floating_point_v<T>) {
      const T* first = x.at(rows.first, 0);
      if (x.col_step == 1) {
        Lines<T, true>{first, x.row_step, rows.count, x.cols, centre}.multiply(!transposed, v, out,
                                                                               ahead);
      } else {
        Lines<T, false>{first, x.col_step, x.cols, rows.count, centre}.multiply(transposed, v, out,
                                                                                ahead);
      }
    }
  });
}

}  // namespace

Order order_of(const Numbers& panel) {
  return panel.visit([]<class T>(const MatrixView<T>& x) {
    if (!std::is_floating_point_v<T> || x.cols < kLeastColumns) return Order::neither;
    return x.col_step == 1 ? Order::by_row : x.row_step == 1 ? Order::by_column : Order::neither;
  });
}

void add_product(const Numbers& panel, RowRange rows, const double* centre, const double* coef,
                 double* out, Ahead& ahead) {
  multiply(panel, rows, centre, false, coef, out, ahead);
}

void add_transposed(const Numbers& panel, RowRange rows, const double* centre, const double* r,
                    double* out, Ahead& ahead) {
  multiply(panel, rows, centre, true, r, out, ahead);
}

}  // namespace likely::in_place
