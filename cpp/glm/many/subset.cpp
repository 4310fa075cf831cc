#include "glm/many/subset.hpp"

#include "base/arrays.hpp"

namespace likely::glm {

template <class T>
T* Subset::allocate(Index count) {
  return reinterpret_cast<T*>(memory_.emplace_back(new std::byte[count * sizeof(T)]).get());
}

void Subset::gather(Numbers& values) {
  if (!values) return;
  const Index n = std::ssize(chosen_);
  values = values.visit([&]<class T>(const MatrixView<T> from) {
    T* to = allocate<T>(n * from.cols);
    // A run of rows stays in the cache while its columns are read, however they are stored.
    for (Index first = 0; first < n; first += kTileRows) {
      if (first > 0) check_interrupt();
      const Index end = std::min(n, first + kTileRows);
      for (Index j = 0; j < from.cols; ++j) {
        for (Index k = first; k < end; ++k) to[j * n + k] = from(chosen_[k], j);
      }
    }
    return Numbers{MatrixView<T>{to, n, from.cols, 1, n}};
  });
}

void Subset::gather(SparsePanel& panel) {
  const Index n = std::ssize(chosen_);
  const auto start = [&](Index i) {
    return std::clamp<Index>(panel.starts(i, 0), 0, panel.entries);
  };
  auto* starts = allocate<std::int64_t>(n + 1);
  starts[0] = 0;
  for (Index k = 0; k < n; ++k) {
    starts[k + 1] = starts[k] + std::max<Index>(start(chosen_[k] + 1) - start(chosen_[k]), 0);
  }
  auto* columns = allocate<std::int32_t>(starts[n]);
  auto* values = allocate<double>(starts[n]);
  for_each_index(n, [&](Index k) {
    const Index first = start(chosen_[k]), count = starts[k + 1] - starts[k];
    std::copy_n(panel.columns + first, count, columns + starts[k]);
    std::copy_n(panel.values + first, count, values + starts[k]);
  });
  panel.starts = {starts, n + 1, 1, 1, 0};
  panel.columns = columns;
  panel.values = values;
  panel.entries = starts[n];
}

Subset::Subset(const Rows& whole, std::span<const Index> chosen) : rows(whole), chosen_(chosen) {
  // Naming every member makes a new kind of block a compile error here, and not a wrong answer.
  auto& [count, columns, intercept, panels, terms, sparse, banded] = rows.design;
  count = std::ssize(chosen);
  for (Panel& panel : panels) gather(panel.values);
  for (CodedTerm& term : terms) {
    gather(term.multiplier);
    for (CodedFactor& factor : term.factors) gather(factor.codes);
  }
  for (BandedTerm& term : banded) {
    gather(term.multiplier);
    if (term.by) gather(term.by->codes);
    for (Margin& margin : term.margins) gather(margin.x);
  }
  if (sparse) gather(*sparse);
  for (Numbers* column : {&rows.y, &rows.weights, &rows.frequencies, &rows.trials, &rows.offset,
                          &rows.exposure, &rows.keep}) {
    gather(*column);
  }
}

}  // namespace likely::glm
