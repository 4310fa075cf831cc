// Long arrays: their memory, loops over them that answer Ctrl-C, and sums that keep their digits.
#pragma once

#include <algorithm>
#include <cmath>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace likely {

// Large pages are several times cheaper to touch first, and to visit at random.
inline void ask_for_large_pages([[maybe_unused]] void* data, [[maybe_unused]] Index bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::uintptr_t page = 4096;
  if (bytes >= (1 << 22)) {
    const auto start = (reinterpret_cast<std::uintptr_t>(data) + page - 1) & ~(page - 1);
    madvise(reinterpret_cast<void*>(start), bytes - page, MADV_HUGEPAGE);
  }
#endif
}

template <class T>
Buffer<T> long_buffer(Index count) {
  Buffer<T> buffer(count);
  ask_for_large_pages(buffer.data(), count * sizeof(T));
  return buffer;
}

template <class Body>
LIKELY_INLINE void for_each_index(Index count, Body body) {
  constexpr Index stretch = 1 << 16;
  for (Index begin = 0; begin < count; begin += stretch) {
    if (begin > 0) check_interrupt();
    for (Index i = begin, end = std::min(count, begin + stretch); i < end; ++i) body(i);
  }
}

// Runs body(i) for each i below `count` on all threads, which take `batch` at a time.
template <class Body>
void parallel_indices(Index count, Index batch, Body body) {
  parallel_for(ceil_div(count, batch), [&](Index piece) {
    for (Index i = piece * batch, end = std::min(count, i + batch); i < end; ++i) body(i);
  });
}

// Runs task(0) and task(1), side by side if `size` repays a second thread.
template <class Task>
void do_both(Index size, Task task) {
  parallel_for(2, size < 4096 ? 1 : workers_for(2), [&](Index which, int) { task(which); });
}

// A running sum that carries its rounding error along, by Knuth's two-sum.
class Sum {
 public:
  Sum& operator+=(double term) {
    const double next = high_ + term, taken = next - high_;
    low_ += (high_ - (next - taken)) + (term - taken);
    high_ = next;
    return *this;
  }
  Sum& operator+=(const Sum& other) {
    low_ += other.low_;
    return *this += other.high_;
  }
  double value() const { return high_ + low_; }

 private:
  double high_ = 0, low_ = 0;
};

// Several sums that add side by side.
class SumArray {
 public:
  explicit SumArray(Index count) : sums_(count) {}

  Index size() const { return std::ssize(sums_); }
  double operator[](Index i) const { return sums_[i].value(); }
  void add(Index i, double term) { sums_[i] += term; }
  SumArray& operator+=(const SumArray& other) {
    for (Index i = 0; i < size(); ++i) sums_[i] += other.sums_[i];
    return *this;
  }

 private:
  std::vector<Sum> sums_;
};

}  // namespace likely
