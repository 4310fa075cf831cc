#include "spatial/cloud.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/arrays.hpp"
#include "spatial/lanes.hpp"

namespace likely::spatial {
namespace {

// Between these, a difference is 0 or has a square that is a normal number with room to add.
constexpr double kTiny = 1e-135, kHuge = 1e145;

}  // namespace

Cloud::Cloud(const Points& points, const Index* order, Index count, bool keep_rows)
    : size_(order ? count : rows_of(points)),
      dims_(dims_of(points)),
      values_(long_buffer<double>(blocks() * stride())) {
  if (size_ < 1 || dims_ < 1) throw std::domain_error("there are no points");
  const Index batch = ceil_div(4096, stride()), piece = 64 * batch;
  std::atomic<bool> extreme = false;
  const auto copy = [&](Index p) {
    const Index end = std::min(blocks(), (p + 1) * piece);
    for (Index first = p * piece; first < end; first += batch) {
      const Index last = std::min(end, first + batch);
      std::visit([&](auto& view) { fill(view, order, keep_rows, first, last); }, points);
      if (inspect(first, last)) extreme = true;
    }
  };
  blocks() <= piece ? copy(0) : parallel_for(ceil_div(blocks(), piece), copy);
  extreme_ = extreme;
}

template <class T>
void Cloud::fill(const MatrixView<T>& points, const Index* order, bool keep_rows, Index first,
                 Index last) {
  for (Index b = first; b < last; ++b) {
    double* to = block(b);
    const T* from[kBlock];
    for (Index lane = 0; lane < kBlock; ++lane) {
      const Index i = std::min(b * kBlock + lane, size_ - 1);
      from[lane] = points.at(order ? order[i] : i, 0);
      to[dims_ * kBlock + lane] = static_cast<double>(keep_rows ? order[i] : i);
      if (!order) continue;
      const Index ahead = order[std::min(i + 8 * kBlock, size_ - 1)];
      __builtin_prefetch(points.at(ahead, 0), 0, 2),
          __builtin_prefetch(points.at(ahead, dims_ - 1), 0, 2);
    }
    for (Index j = 0, step = 0; j < dims_; ++j, step += points.col_step, to += kBlock) {
      for (Index lane = 0; lane < kBlock; ++lane) to[lane] = from[lane][step];
    }
  }
}

bool Cloud::inspect(Index first, Index last) const {
  Mask unusual{};
  for (const double* at = block(first); at < block(last); at += kLanes) {
    const Pack size = abs(load(at));
    unusual |= ~(size <= kHuge) | ((size < kTiny) & (size > 0));
  }
  if (!any(unusual)) return false;
  if (!std::all_of(block(first), block(last), [](double v) { return std::isfinite(v); })) {
    throw std::domain_error("a coordinate is not finite");
  }
  return true;
}

void Cloud::restore(double* matrix) const {
  parallel_indices(size_, ceil_div(1 << 16, dims_), [&](Index i) {
    for (Index j = 0; j < dims_; ++j) matrix[row(i) * dims_ + j] = at(i, j);
  });
}

void Cloud::bounds(Index begin, Index end, double* low, double* high) const {
  const Index first = begin / kBlock, last = (end - 1) / kBlock, step = stride();
  // A few blocks at a time, so that the passes over their columns stay in cache.
  const Index batch = dims_ > 24 ? 12 : 64;
  for (Index from = first, read = 0; from <= last; from += batch) {
    if ((read += batch * step) > (1 << 22)) read = 0, check_interrupt();
    const Index to = std::min(last, from + batch - 1);
    const unsigned head = bits_between(begin - from * kBlock, end - from * kBlock);
    const unsigned tail = bits_between(begin - to * kBlock, end - to * kBlock);
    for (Index j = 0; j < dims_; ++j) {
      const Pack member = splat(at(begin, j));
      Pack least = member, most = member;
      const auto take = [&](Pack x) { least = lesser(least, x), most = greater(most, x); };
      for (int part = 0; part < kBlock; part += kLanes) {
        const auto take_edge = [&](const double* x, unsigned set) {
          take(select(set >> part, load_lanes(x, set >> part), member));
        };
        const double *x = block(from) + j * kBlock + part, *final = x + (to - from) * step;
        take_edge(x, head), take_edge(final, tail);
        for (x += step; x < final; x += step) take(load(x));
      }
      const double a = spread_least(least)[0], b = -spread_least(-most)[0];
      low[j] = from == first ? a : std::min(low[j], a);
      high[j] = from == first ? b : std::max(high[j], b);
    }
  }
}

}  // namespace likely::spatial
