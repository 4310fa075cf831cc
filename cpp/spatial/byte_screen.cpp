// A score is half the squared distance between two codes, modulo 2^16. Wrapping around and clamping
// to the grid can only make a point look nearer, so neither loses a neighbour.
#include "spatial/byte_screen.hpp"

#include <numeric>

#include "base/arrays.hpp"
#include "spatial/lanes.hpp"

namespace likely::spatial {
namespace {

using Words = PackOf<std::uint16_t>;
using Wholes = PackOf<std::int32_t, kLanes>;

// With codes up to this size, the query's raised to be positive, no pair of products saturates.
constexpr int kLargest = 90;
// The squared distance, in steps, at which scores wrap around.
constexpr double kWrap = 1 << 17;
// Rounding moves a typical distance by 0.4 steps. A guess that allows this many seldom fails.
constexpr double kAllowance = 1.25;

// In each lane, the products of two unsigned bytes with two signed ones, added.
LIKELY_INLINE Words byte_products(Words a, Words b) {
#if defined(__AVX512F__)
  return (Words)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
  return (Words)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
#else
  const auto high = [](Words x) { return (Words)((PackOf<std::int16_t>)x >> 8); };
  return (a & 255) * high(b << 8) + (a >> 8) * high(b);
#endif
}

// Bit i is set where score i of the two packs is at most the threshold.
LIKELY_INLINE std::uint64_t passing(Words a, Words b, Words threshold) {
#if defined(__AVX512F__)
  const auto half = [&](Words x) {
    return _mm512_cmple_epu16_mask((__m512i)x, (__m512i)threshold);
  };
  return half(a) | std::uint64_t{half(b)} << 32;
#elif defined(__AVX2__)
  const __m256i bytes = _mm256_packs_epi16((__m256i)(a <= threshold), (__m256i)(b <= threshold));
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(_mm256_permute4x64_epi64(bytes, 0xd8)));
#else
  std::uint64_t set = 0;
  for (int i = 0; i < 8; ++i)
    set |= (a[i] <= threshold[i]) << i | (b[i] <= threshold[i]) << (i + 8);
  return set;
#endif
}

// Not inlined, so that the totals have the registers to themselves.
template <int Rows>
[[gnu::noinline]] void multiply(const Words* x, const Words* end, const std::uint32_t* queries,
                                Words (*__restrict products)[2]) {
  Words totals[Rows][2] = {};
  do {
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      const auto query = (Words)(queries[r] + PackOf<std::uint32_t>{});
      for (int h = 0; h < 2; ++h) totals[r][h] += byte_products(query, x[h]);
    }
    queries += Rows;
  } while ((x += 2) < end);
#pragma GCC unroll 12
  for (int r = 0; r < Rows; ++r) products[r][0] = totals[r][0], products[r][1] = totals[r][1];
}

// Rounds a pack of points to the grid, two coordinates at a time.
struct Encoder {
  const ByteScreen::Grid& grid;
  const double* points;
  Pack squares{}, sums{}, errors{};

  LIKELY_INLINE Wholes coordinate(Index j, double steps) {
    if (j == std::ssize(grid.centre)) return Wholes{};
    const Pack place = (load(points + j * kBlock) - grid.centre[j]) * steps;
    const Pack inside = greater(lesser(place, splat(kLargest)), splat(-kLargest));
    const Pack code = (inside + 0x1.8p52) - 0x1.8p52;
    squares += code * code, sums += code, errors += (code - inside) * (code - inside);
    return __builtin_convertvector(code, Wholes);
  }

  template <class Put>
  LIKELY_INLINE void each_pair(Put put) {
    const double steps = 1 / grid.step;
    for (Index j = 0; j < std::ssize(grid.centre); j += 2) {
      const Wholes low = coordinate(j, steps);
      put(j / 2, low, coordinate(j + 1, steps));
    }
  }
};

}  // namespace

// The points whose scores are within a margin of the k-th least so far.
class ByteScreen::Shortlist {
 public:
  static constexpr Index kMostWanted = 64;
  struct Entry {
    std::uint32_t point;
    std::uint16_t score;
    bool outlying;
  };
  static Index capacity(Index k) { return 16 * k + 192; }

  void open(Index k, Entry* memory, double rounding, std::uint16_t start) {
    k_ = k, entries_ = memory, rounding_ = rounding, start_ = start, threshold_ = UINT16_MAX;
    std::fill_n(least_ + 1, kMostWanted, UINT16_MAX);
  }

  Words start() const { return start_ + Words{}; }
  Words threshold() const { return threshold_ + Words{}; }

  LIKELY_INLINE void add(Index first, std::uint64_t set, const Words* scores,
                         std::uint64_t outlying) {
    if (!entries_) return;
    Entry* to = entries_ + size_;
    for (; set != 0; set &= set - 1) {
      const int i = std::countr_zero(set);
      *to++ = {static_cast<std::uint32_t>(first + i), scores[i / kWords][i % kWords],
               (outlying >> i & 1) != 0};
    }
    size_ = to - entries_;
    if (size_ - ranked_ >= kBatch) tighten();
  }

  // Lowers the threshold by the new entries, and drops those above it. The loops do not branch on
  // scores.
  [[gnu::noinline]] std::span<const Entry> tighten() {
    std::uint16_t lower[kBatch + kPanel];
    Index count = 0;
    for (Index i = ranked_; i < size_; ++i) {
      count += ((lower[count] = entries_[i].score) < least_[k_]) & !entries_[i].outlying;
    }
    using Run = PackOf<std::uint16_t, 8>;
    for (Index i = 0; i < count; ++i) {
      const Run score = lower[i] + Run{};
      for (Index place = (k_ - 1) & -8; place >= 0; place -= 8) {
        Run before, own;
        std::memcpy(&before, least_ + place, sizeof before),
            std::memcpy(&own, least_ + place + 1, sizeof own);
        own = own < score ? own : score, own = own > before ? own : before;
        std::memcpy(least_ + place + 1, &own, sizeof own);
      }
    }
    const double radius = std::sqrt(2.0 * least_[k_]) + rounding_ + kAllowance;
    const auto threshold =
        static_cast<std::uint16_t>(std::min<double>(radius * radius / 2, UINT16_MAX));
    Entry* kept = entries_;
    for (const Entry entry : std::span(entries_, size_))
      *kept = entry, kept += entry.score <= threshold;
    threshold_ = threshold, ranked_ = size_ = kept - entries_;
    // Where many points tie, scores cannot tell them apart, and the list gives up.
    if (size_ > capacity(k_) - kBatch - kPanel)
      entries_ = nullptr, ranked_ = size_ = threshold_ = 0;
    return {entries_, static_cast<std::size_t>(size_)};
  }

  // In steps. Halving the squared lengths may have raised a score by a half.
  double complete_within() const {
    return entries_ ? std::sqrt(2.0 * threshold_ - 1) - rounding_ - 1e-6 : -1;
  }

 private:
  static constexpr Index kBatch = 24;

  Index k_ = 0, size_ = 0, ranked_ = 0;
  Entry* entries_ = nullptr;
  double rounding_ = 0;
  std::uint16_t start_ = 0, threshold_ = 0;
  // A zero, and then the least scores in order.
  std::uint16_t least_[kMostWanted + 1] = {};
};

bool ByteScreen::suits(const Cloud& points, Index queries, Index k) {
#if !defined(__AVX2__)
  queries = 0;
#endif
  return queries >= 512 && points.dims() >= 20 && points.dims() <= 256 && k >= 1 &&
         k <= Shortlist::kMostWanted && points.size() >= std::max<Index>(4096, 256 * k);
}

std::optional<ByteScreen::Grid> ByteScreen::grid_for(const Cloud& points,
                                                     double neighbour_distance) {
  constexpr Index size = 128;
  const Index dims = points.dims();
  std::vector<double> centre(dims), sample(size * dims);
  double variance = 0, farthest = 0;
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < dims; ++j) {
      centre[j] += (sample[j * size + i] = points.at(points.size() * i / size, j)) / size;
    }
  }
  for (Index j = 0; j < dims; ++j) {
    double squares = 0;
    for (Index i = 0; i < size; ++i) squares += std::pow(sample[j * size + i] - centre[j], 2);
    variance = std::max(variance, squares / size);
  }
  for (Index from = 0; from < size; from += 4) {
    double squares[size] = {};
    for (Index j = 0; j < dims; ++j) {
      const double* column = &sample[j * size];
      for (Index i = 0; i < size; ++i) squares[i] += std::pow(column[i] - column[from], 2);
    }
    farthest = std::max(farthest, *std::ranges::max_element(squares));
  }
  // Few coordinates should be clamped, and hardly any score should wrap around.
  const double step =
      std::sqrt(std::max(12 * variance / (kLargest * kLargest), 1.25 * farthest / kWrap));
  // The shortlist grows by about the ratio of the volumes of the balls with and without the margin.
  const double margin = (0.65 * std::sqrt(dims) + kAllowance) * step;
  if (!(step > 0 && margin * dims < 4.5 * neighbour_distance)) return std::nullopt;
  return Grid{std::move(centre), step};
}

ByteScreen::ByteScreen(const Cloud& points, Grid grid)
    : points_(points),
      grid_(std::move(grid)),
      pairs_(ceil_div(points.dims(), 2)),
      panels_(ceil_div(points.size(), kPanel)),
      jump_(panels_ * 5 / 13),
      codes_(long_buffer<Words>(panels_ * panel_size())),
      outlying_(panels_) {
  while (std::gcd(jump_, panels_) != 1) ++jump_;
  std::vector<double> errors(panels_);
  parallel_indices(panels_, 16, [&](Index panel) { errors[panel] = encode_panel(panel); });
  rounding_ = std::sqrt(std::ranges::max(errors));
}

// Returns the largest squared rounding error. Codes are negated, so that products add to a score.
double ByteScreen::encode_panel(Index panel) {
  auto* to = reinterpret_cast<char*>(&codes_[panel * panel_size()]);
  const Index first = first_point(panel), last = points_.blocks() * kBlock - kLanes;
  Pack worst{};
  for (int i = 0; i < kPanel; i += kLanes) {
    const auto put = [&](Index pair, Wholes values) {
      const auto words = __builtin_convertvector(values, PackOf<std::uint16_t, kLanes>);
      std::memcpy(to + 2 * (pair * kPanel + i), &words, sizeof words);
    };
    Encoder encoder{grid_, points_.point(std::min(first + i, last))};
    encoder.each_pair(
        [&](Index pair, Wholes low, Wholes high) { put(pair, (-low & 255) - 256 * high); });
    put(pairs_, __builtin_convertvector(encoder.squares, Wholes) / 2 +
                    __builtin_convertvector(encoder.sums, Wholes) * kLargest);
    outlying_[panel] |= std::uint64_t{at_most(splat(0.45 * kWrap), encoder.squares)} << i;
    worst = greater(worst, encoder.errors);
  }
  return highest(worst);
}

void ByteScreen::sweep(Index first, Index last, const std::uint32_t* queries,
                       Shortlist* lists) const {
  for (Index panel = first; panel < last; ++panel) {
    const Words *x = &codes_[panel * panel_size()], *starts = x + 2 * pairs_;
    Words scores[kRows][2];
    multiply<kRows>(x, starts, queries, scores);
    std::uint64_t sets[kRows];
    unsigned rows = 0;
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      for (int h = 0; h < 2; ++h) scores[r][h] += starts[h] + lists[r].start();
      sets[r] = passing(scores[r][0], scores[r][1], lists[r].threshold());
      rows |= unsigned{sets[r] != 0} << r;
    }
    if (rows == 0) continue;
    const Index point = first_point(panel);
    const std::uint64_t inside = bits_between(0, points_.size() - point);
    for (; rows != 0; rows &= rows - 1) {
      const int r = std::countr_zero(rows);
      lists[r].add(point, sets[r] & inside, scores[r], outlying_[panel]);
    }
  }
}

ByteScreen::Shortlists ByteScreen::run(const Cloud& queries, Index begin, Index end,
                                       Index k) const {
  const Index count = end - begin, padded = round_up(count, kRows),
              capacity = Shortlist::capacity(k);
  std::vector<Shortlist> lists(padded);
  const Buffer<Shortlist::Entry> memory(count * capacity);
  // A pair of codes stands twice in a word, since processors broadcast 32 bits most cheaply.
  std::vector<std::uint32_t> codes(padded * pairs_);
  for (Index first = begin & -kLanes; first < end; first += kLanes) {
    const Index low = std::max(first, begin) - begin, high = std::min(first + kLanes, end) - begin;
    Encoder encoder{grid_, queries.point(first)};
    encoder.each_pair([&](Index pair, Wholes a, Wholes b) {
      const Wholes both = a + kLargest + 256 * (b + kLargest);
      for (Index q = low; q < high; ++q) {
        codes[(q / kRows * pairs_ + pair) * kRows + q % kRows] = 0x10001u * both[q + begin - first];
      }
    });
    for (Index q = low; q < high; ++q) {
      const Index lane = q + begin - first, square = static_cast<Index>(encoder.squares[lane]);
      lists[q].open(k, &memory[q * capacity], rounding_ + std::sqrt(encoder.errors[lane]),
                    static_cast<std::uint16_t>((square + 1) / 2));
    }
  }

  // A stretch of points stays in the second-level cache while the queries pass over it.
  const Index stretch = ceil_div(1 << 18, panel_size() * kPackBytes);
  for (Index first = 0; first < panels_; first += stretch) {
    check_interrupt();
    for (Index q = 0; q < count; q += kRows) {
      sweep(first, std::min(panels_, first + stretch), &codes[q * pairs_], &lists[q]);
    }
  }

  constexpr Index group = 256;
  Shortlists result;
  result.pairs.resize(ceil_div(points_.size(), group));
  for (std::uint32_t q = 0; q < count; ++q) {
    for (const auto& entry : lists[q].tighten())
      result.pairs[entry.point / group].push_back({entry.point, q});
    result.complete_within.push_back(lists[q].complete_within() * grid_.step);
  }
  return result;
}

}  // namespace likely::spatial
