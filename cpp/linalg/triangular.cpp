#include "linalg/triangular.hpp"

#include "base/parallel.hpp"

namespace likely {
namespace {

constexpr Index kBlock = 96;

// Each block takes in the earlier ones as other threads finish them, and then solves for itself.
void by_blocks(Index size, auto take_in, auto finish) {
  const Index blocks = ceil_div(size, kBlock);
  if (blocks == 1) return finish(0);
  std::atomic<Index> finished = 0;
  parallel_for(blocks, workers_for(blocks / 2), [&](Index block, int) {
    for (Index earlier = 0; earlier < block; ++earlier) {
      wait_until([&] { return finished.load(std::memory_order_acquire) > earlier; });
      take_in(block, earlier);
    }
    finish(block);
    finished.store(block + 1, std::memory_order_release);
  });
}

}  // namespace

void solve_lower(const Matrix& lower, const Flags& kept, Index size, double* b) {
  const auto part = [=](Index k) {
    return Vector::Map(b + k * kBlock, std::min(kBlock, size - k * kBlock));
  };
  const auto take_in = [&](Index k, Index earlier) {
    part(k).noalias() -=
        lower.block(k * kBlock, earlier * kBlock, part(k).size(), kBlock) * part(earlier);
  };
  by_blocks(size, take_in, [&](Index k) {
    for (Index j = k * kBlock, end = j + part(k).size(); j < end; ++j) {
      const double* __restrict column = lower.col(j).data();
      const double value = b[j] = kept[j] ? b[j] / column[j] : 0.0;
      for (Index i = j + 1; i < end; ++i) b[i] -= value * column[i];
    }
  });
}

void solve_transposed(const Matrix& lower, const Flags& kept, Index size, double* b) {
  const auto first = [=](Index k) { return (ceil_div(size, kBlock) - 1 - k) * kBlock; };
  const auto length = [=](Index k) { return std::min(kBlock, size - first(k)); };
  const auto take_in = [&](Index k, Index earlier) {
    Eigen::Matrix<double, kBlock, 1> taken;
    taken.noalias() = lower.block(first(earlier), first(k), length(earlier), kBlock).transpose() *
                      Vector::Map(b + first(earlier), length(earlier));
    for (Index j = 0; j < kBlock; ++j) b[first(k) + j] -= kept[first(k) + j] ? taken[j] : 0.0;
  };
  by_blocks(size, take_in, [&](Index k) {
    for (Index later = 0, j = first(k) + length(k) - 1; later < length(k); ++later, --j) {
      if (!kept[j]) continue;
      const double known = lower.col(j).segment(j + 1, later).dot(Vector::Map(b + j + 1, later));
      b[j] = (b[j] - known) / lower(j, j);
    }
  });
}

}  // namespace likely
