#include "spatial/sketch.hpp"

#include "base/arrays.hpp"

namespace likely::spatial {
namespace {

LIKELY_INLINE Floats decode(const std::int8_t* codes) {
  [[maybe_unused]] const void* bytes = codes;
#if defined(__AVX512F__)
  return _mm512_cvtepi32_ps(
      _mm512_cvtepi8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(bytes))));
#elif defined(__AVX2__)
  return _mm256_cvtepi32_ps(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(bytes))));
#elif defined(__SSE2__)
  const __m128i narrow = _mm_loadu_si32(bytes), doubled = _mm_unpacklo_epi8(narrow, narrow);
  return _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(doubled, doubled), 24));
#else
  Floats values;
  for (int i = 0; i < kFloats; ++i) values[i] = codes[i];
  return values;
#endif
}

}  // namespace

Sketch::Sketch(const Cloud& cloud, double p) : dims_(cloud.dims()), proxy_(p, dims_) {
  const Index runs = ceil_div(cloud.size(), kRun), batch = ceil_div(1024, dims_);
  grids_ = long_buffer<double>(runs * (dims_ + 1));
  codes_ = long_buffer<std::int8_t>(runs * dims_ * kRun);
  parallel_indices(runs, batch, [&](Index run) { encode(cloud, run); });
}

void Sketch::encode(const Cloud& cloud, Index run) {
  const Buffer<double> box(2 * dims_);
  double *low = box.data(), *high = low + dims_;
  cloud.bounds(run * kRun, std::min(cloud.size(), (run + 1) * kRun), low, high);
  double *centre = &grids_[run * (dims_ + 1)], reach = 0;
  for (Index j = 0; j < dims_; ++j) {
    centre[j] = low[j] / 2 + high[j] / 2;
    reach = std::max({reach, high[j] - centre[j], centre[j] - low[j]});
  }
  const double steps = centre[dims_] = std::min(127 / reach, 1e300);
  const double* blocks[kRun / kBlock];
  for (Index b = 0; b < kRun / kBlock; ++b) {
    blocks[b] = cloud.block(std::min(run * kRun / kBlock + b, cloud.blocks() - 1));
  }
  for (Index j = 0; j < dims_; ++j) {
    // Truncation rounds down, once the values are positive. Only padding lies outside the grid.
    std::int32_t raised[kRun];
    for (Index i = 0; i < kRun; i += kLanes) {
      const Pack x = (load(blocks[i / kBlock] + j * kBlock + i % kBlock) - centre[j]) * steps;
      const auto whole = __builtin_convertvector(
          greater(lesser(x, splat(127)), splat(-127)) + 128.5, PackOf<std::int32_t, kLanes>);
      std::memcpy(raised + i, &whole, sizeof whole);
    }
    std::int8_t* codes = &codes_[(run * dims_ + j) * kRun];
    for (Index i = 0; i < kRun; ++i) codes[i] = raised[i] - 128;
  }
}

template <Norm N>
std::uint64_t Sketch::below(Index run, const double* query, float threshold) const {
  constexpr int packs = std::min<int>(8, kRun / kFloats);
  const double *centre = &grids_[run * (dims_ + 1)], steps = centre[dims_];
  std::uint64_t set = 0;
  for (Index start = 0; start < kRun; start += packs * kFloats) {
    const std::int8_t* codes = &codes_[run * dims_ * kRun + start];
    Floats scores[packs] = {};
    for (Index j = 0; j < dims_; ++j, codes += kRun) {
      __builtin_prefetch(codes + 32 * kRun);
      const auto x = static_cast<float>((query[j * kBlock] - centre[j]) * steps);
      for (int p = 0; p < packs; ++p) {
        scores[p] = add_difference<N>(scores[p], decode(codes + p * kFloats) - x);
      }
    }
    for (int p = 0; p < packs; ++p) {
      set |= std::uint64_t{passing(scores[p], threshold)} << (start + p * kFloats);
    }
  }
  return set;
}

std::uint64_t Sketch::candidates(Index run, const double* query, double limit) const {
  // A code is within half a step of its coordinate.
  const double steps = grids_[run * (dims_ + 1) + dims_];
  const double radius =
      (limit * steps * proxy_.stretch + 0.501 * proxy_.diagonal) * (1 + proxy_.rounding);
  if (!(radius < 1e18 && limit < 1e300)) return ~0ull;
  if (proxy_.norm == Norm::two) return below<Norm::two>(run, query, radius * radius);
  if (proxy_.norm == Norm::one) return below<Norm::one>(run, query, radius);
  return below<Norm::max>(run, query, radius);
}

}  // namespace likely::spatial
