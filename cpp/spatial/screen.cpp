#include "spatial/screen.hpp"

#include "base/parallel.hpp"

namespace likely::spatial {

double Screen::speedup(double p, Index dims) {
  // Comparing a score with its threshold costs as much as a few coordinates.
  const double fraction = (dims + 2.0) / (dims + 7);
  return fraction * (p == 1 || p == kInfinity ? 4 : p == 2 ? 12 : 24);
}

Screen::Screen(const KDTree& tree)
    : cloud_(tree.cloud()),
      regions_(tree.codes()),
      dims_(cloud_.dims()),
      proxy_(tree.p(), dims_),
      rounding_(proxy_.rounding + (regions_.empty() ? 0 : code_rounding())),
      centre_(dims_),
      panel_((dims_ + 1) * kPanel) {}

// Rounding grows with the distance from the centre. An outlier would draw the middle of the box
// away from all the other points, so the centre is the median of three.
void Screen::centre_on(const Node& node, int child) {
  const Index first = node.edge[child], size = node.edge[child + 1] - first;
  double width = 0;
  for (Index j = 0; j < dims_; ++j) {
    const double* box = node.boxes() + 2 * j * kBlock + child;
    const auto sample = [&](Index sixths) { return cloud_.at(first + size * sixths / 6, j); };
    const double a = sample(1), b = sample(3),
                 middle = std::clamp(sample(5), std::min(a, b), std::max(a, b));
    // In a box wider than the largest double, differences are finite only from its middle.
    centre_[j] = box[kBlock] - box[0] < kInfinity ? middle : box[0] / 2 + box[kBlock] / 2;
    width = std::max(width, box[kBlock] / 2 - box[0] / 2);
  }
  unit_ = unit_for(width);
}

// A score is the distance in the norm, or for the 2-norm (|x|^2 - 2 q.x) / 2, less the point's
// share of the rounding. The threshold carries the query's share.
template <Norm N>
float Screen::threshold(Index query, double limit) const {
  const double radius = limit * unit_ * proxy_.stretch, size = sizes_[query];
  const double bound = N == Norm::two ? (radius * radius - size) / 2 : radius;
  const double safe = bound + rounding_ * size + FLT_EPSILON * std::abs(bound) + kUnderflow;
  return safe < FLT_MAX ? static_cast<float>(safe) : HUGE_VALF;
}

// A score falls short of the truth by at most twice the point's rounding and once the query's.
[[gnu::noinline]] double Screen::add_candidates(const Query& query, Index i, Index start,
                                                std::uint32_t set, const float* scores,
                                                const Codes* panel) const {
  const double size = sizes_[i];
  for (; set != 0; set &= set - 1) {
    const int place = std::countr_zero(set);
    const Floats steps = std::bit_cast<Floats>(panel[coded_size() - 4 + place / kFloats]);
    const double length = 1.001 * kCodeLength * steps[place % kFloats];
    const double square = 2.0 * scores[place] + size, doubt = 2 * rounding_ * size + 4 * kUnderflow;
    const double most = square + doubt + 4 * rounding_ * length * length;
    query.candidates->add(start + place,
                          std::sqrt(std::max(0.0, square - doubt)) / proxy_.stretch / unit_,
                          std::sqrt(most) * proxy_.stretch / unit_);
  }
  return std::min(query.limit, query.candidates->limit());
}

template <Norm N, int Rows>
void Screen::load_queries(std::span<const Query> queries) {
  const Index count = std::ssize(queries), padded = round_up(count, Rows);
  queries_.resize(padded * dims_);
  sizes_.resize(padded);
  if (coded_) query_steps_.resize(padded), query_codes_.resize(padded * ceil_div(dims_, 2));
  thresholds_.assign(padded, -HUGE_VALF);
  for (Index first = 0; first < count; first += Rows) {
    const double* points[Rows];
    double sizes[Rows] = {};
    for (int r = 0; r < Rows; ++r) points[r] = queries[std::min(first + r, count - 1)].point;
    float* to = queries_.data() + first * dims_;
    for (Index j = 0; j < dims_; ++j, to += Rows) {
      for (int r = 0; r < Rows; ++r) {
        const double x = (points[r][j * kBlock] - centre_[j]) * unit_;
        sizes[r] += N == Norm::two ? x * x : std::abs(x);
        to[r] = static_cast<float>(x);
      }
    }
    for (Index r = 0, q = first; r < Rows && q < count; ++r, ++q) {
      sizes_[q] = sizes[r];
      if (!(sizes[r] < kFarthest)) {
        // Let every point through.
        sizes_[q] = kInfinity;
        for (Index j = 0; j < dims_; ++j) queries_[first * dims_ + j * Rows + r] = 0;
      }
      thresholds_[q] = threshold<N>(q, queries[q].limit);
    }
    if (N == Norm::two && coded_) code_queries<Rows>(first, sizes);
  }
}

// The panel holds each coordinate in turn, and then the starting scores.
template <Norm N>
void Screen::load_panel(Index first_block, Codes* codes) {
  constexpr int packs = kPanel / kLanes;
  const double* from[packs];
  Pack sizes[packs] = {};
  for (int p = 0; p < packs; ++p) {
    from[p] = cloud_.block(std::min(first_block + p / kParts, cloud_.blocks() - 1));
    from[p] += p % kParts * kLanes;
  }
  const auto put = [&](Index j, int p, Pack x) {
    const HalfFloats narrow = __builtin_convertvector(x, HalfFloats);
    std::memcpy(panel_.data() + j * kPanel + p * kLanes, &narrow, sizeof narrow);
  };
  for (Index j = 0; j < dims_; ++j) {
    for (int p = 0; p < packs; ++p) {
      // The next panel arrives while the queries meet this one.
      __builtin_prefetch(from[p] + j * kBlock + kPanel * (dims_ + 1), 0, 2);
      const Pack x = (load(from[p] + j * kBlock) - centre_[j]) * unit_;
      sizes[p] += N == Norm::two ? x * x : abs(x);
      put(j, p, x);
    }
  }
  for (int p = 0; p < packs; ++p) {
    put(dims_, p, sizes[p] * ((N == Norm::two ? 0.5 : 0) - rounding_));
  }
  if (N == Norm::two && codes) code_panel(sizes, codes);
}

template <int Rows>
void Screen::code_queries(Index first, const double* sizes) {
  float scales[Rows];
  for (int r = 0; r < Rows; ++r) {
    scales[r] = 1 / (query_steps_[first + r] = step_of(sizes[r] < kFarthest ? sizes[r] : 0));
  }
  const float* from = &queries_[first * dims_];
  std::uint32_t* to = &query_codes_[first * ceil_div(dims_, 2)];
  for (Index j = 0; j < dims_; j += 2, from += 2 * Rows, to += Rows) {
    for (int r = 0; r < Rows; ++r) {
      const float next = j + 1 < dims_ ? from[Rows + r] : 0;
      to[r] = code_of<std::uint32_t>(from[r] * scales[r], next * scales[r]);
    }
  }
}

void Screen::code_panel(const Pack* sizes, Codes* to) const {
  Floats steps[2];
  for (int i = 0; i < kPanel; ++i) {
    steps[i / kFloats][i % kFloats] = step_of(sizes[i / kLanes][i % kLanes]);
  }
  const auto* panel = reinterpret_cast<const Floats*>(panel_.data());
  for (int h = 0; h < 2; ++h) {
    const Floats scale = 1 / steps[h];
    for (Index j = 0; j < dims_; j += 2) {
      const Floats next = j + 1 < dims_ ? panel[2 * j + 2 + h] : Floats{};
      to[j + h] = code_of<Codes>(panel[2 * j + h] * scale, next * scale);
    }
    to[coded_size() - 4 + h] = std::bit_cast<Codes>(steps[h]);
    to[coded_size() - 2 + h] = std::bit_cast<Codes>(panel[2 * dims_ + h]);
  }
}

CodedRegion Screen::encode(const Node& node, int child) {
  centre_on(node, child);
  const Index begin = node.edge[child], first = begin & -kBlock;
  const Index panels = ceil_div(node.edge[child + 1] - first, kPanel);
  Buffer<Codes> codes(panels * coded_size());
  for (Index i = 0; i < panels; ++i) {
    if (i % 64 == 63) check_interrupt();
    load_panel<Norm::two>((first + i * kPanel) / kBlock, &codes[i * coded_size()]);
  }
  return {begin, centre_, unit_, std::move(codes)};
}

template <Norm N, int Rows>
LIKELY_INLINE void Screen::score(Index first, Scores<Rows>& scores) const {
  const Floats *x = reinterpret_cast<const Floats*>(panel_.data()), *start = x + 2 * dims_;
  const float* q = queries_.data() + first * dims_;
  for (auto& pair : scores) {
    for (int h = 0; h < 2; ++h) pair[h] = N == Norm::max ? Floats{} : start[h];
  }
  do {
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      for (int h = 0; h < 2; ++h) {
        Floats& total = scores[r][h];
        total = N == Norm::two ? total - x[h] * q[r] : add_difference<N>(total, x[h] - q[r]);
      }
    }
    q += Rows;
  } while ((x += 2) < start);
  if constexpr (N == Norm::max) {
    for (auto& pair : scores) pair[0] += start[0], pair[1] += start[1];
  }
}

template <int Rows>
LIKELY_INLINE void Screen::score_codes(const Codes* x, Index first, Scores<Rows>& scores) const {
  const Index words = ceil_div(dims_, 2);
  const Codes* end = x + 2 * words;
  const std::uint32_t* q = query_codes_.data() + first * words;
  Codes totals[Rows][2] = {};
  do {
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      for (int h = 0; h < 2; ++h) totals[r][h] += products(x[h], q[r] + Codes{});
    }
    q += Rows;
  } while ((x += 2) < end);
#pragma GCC unroll 12
  for (int r = 0; r < Rows; ++r) {
    for (int h = 0; h < 2; ++h) {
      const Floats dot = __builtin_convertvector((PackOf<std::int32_t>)totals[r][h], Floats);
      const auto step = std::bit_cast<Floats>(end[h]), start = std::bit_cast<Floats>(end[2 + h]);
      scores[r][h] = start - dot * step * query_steps_[first + r];
    }
  }
}

template <Norm N, int Rows>
void Screen::sweep(Index begin, Index end, std::span<const Query> queries, const Verify& verify) {
  load_queries<N, Rows>(queries);
  const Index count = std::ssize(queries);
  for (Index start = begin & -kBlock, at = 0; start < end; start += kPanel, at += coded_size()) {
    if (dims_ * count > (1 << 16)) check_interrupt();
    if (!coded_) load_panel<N>(start / kBlock);
    const std::uint64_t inside = bits_between(begin - start, std::min<Index>(kPanel, end - start));
    for (Index first = 0; first < count; first += Rows) {
      Scores<Rows> scores;
      N == Norm::two&& coded_ ? score_codes(coded_ + at, first, scores) : score<N>(first, scores);
      decltype(Floats{} < Floats{}) some{};
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        some |= (scores[r][0] <= thresholds_[first + r]) | (scores[r][1] <= thresholds_[first + r]);
      }
      if (!any_set(some)) continue;
      std::uint32_t sets[Rows];
      float row_scores[Rows][kPanel];
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        const float most = thresholds_[first + r];
        sets[r] = passing(scores[r][0], most) | passing(scores[r][1], most) << kFloats;
        for (int h = 0; h < 2; ++h) {
          const Floats half = scores[r][h];
          std::memcpy(row_scores[r] + h * kFloats, &half, sizeof half);
        }
      }
      for (Index r = 0, i = first; r < Rows && i < count; ++r, ++i) {
        if ((sets[r] & inside) == 0) continue;
        const Query& query = queries[i];
        const bool bounded = query.candidates && !query.candidates->full() && sizes_[i] < kInfinity;
        const double limit =
            bounded ? add_candidates(query, i, start, sets[r] & inside, row_scores[r], coded_ + at)
                    : verify(query.id, start / kBlock, sets[r] & inside);
        thresholds_[i] = std::min(thresholds_[i], threshold<N>(i, limit));
      }
    }
  }
}

void Screen::run(const Node& node, int child, std::span<const Query> queries,
                 const Verify& verify) {
  const Index begin = node.edge[child], end = node.edge[child + 1];
  if (regions_.empty()) {
    centre_on(node, child);
  } else {
    const CodedRegion& region = *std::ranges::lower_bound(regions_, begin, {}, &CodedRegion::begin);
    centre_ = region.centre, unit_ = region.unit, coded_ = region.panels.data();
  }
  if (coded_ && queries.size() <= 2) return sweep<Norm::two, 1>(begin, end, queries, verify);
  if (proxy_.norm == Norm::one) return sweep<Norm::one>(begin, end, queries, verify);
  if (proxy_.norm == Norm::two) return sweep<Norm::two>(begin, end, queries, verify);
  sweep<Norm::max>(begin, end, queries, verify);
}

}  // namespace likely::spatial
