#include "glm/pass/shared_tables.hpp"

#include "base/parallel.hpp"

namespace likely::glm {
namespace {

using Places = std::span<const std::int32_t>;

// Adds `length` values for each of these rows to those of its place, which are far from the cache.
LIKELY_INLINE void scatter(Places rows, Places places, Index length, const double* from,
                           double* to) {
  constexpr Index kAhead = 24;
  for (Index k = -kAhead, count = std::ssize(rows); k < count; ++k) {
    if (k + kAhead < count) {
      const double* next = to + places[rows[k + kAhead]] * length;
      for (Index j = 0; j < std::min<Index>(length, 64); j += 8) __builtin_prefetch(next + j, 1);
      __builtin_prefetch(next + length - 1, 1);
    }
    if (k < 0) continue;
    const double* own = from + rows[k] * length;
    double* sums = to + places[rows[k]] * length;
    if (length == 1) *sums += *own;
    for (Index j = 0; length > 1 && j < length; j += kLanes) {
      store(sums + j, load(sums + j) + load(own + j));
    }
  }
}

}  // namespace

SharedTables::SharedTables(const std::vector<Grouping>& groups, Sums whole, Index first)
    : groups_(groups),
      whole_(std::move(whole)),
      first_(first),
      turns_(kBands * (groups.size() + whole_.groups.pairs.size())) {}

template <class Body>
void SharedTables::in_turn(Index piece, Index table, Places places, Body body) {
  // Neighbours share a cache line, and so a band.
  const auto band_of = [](std::int32_t place) { return place < 0 ? kBands : place / 16 % kBands; };
  const Index count = std::ssize(places);
  const Buffer<std::int32_t> rows((kBands + 1) * (count + 16));
  std::int32_t* ends[kBands + 1];
  for (Index b = 0; b <= kBands; ++b) ends[b] = &rows[b * (count + 16)];
  for (Index i = 0; i < count; ++i) *ends[band_of(places[i])]++ = static_cast<std::int32_t>(i);
  for (Index b = 0; b < kBands; ++b) {
    std::atomic<Index>& turn = turns_[table * kBands + b].piece;
    wait_until([&] { return turn.load(std::memory_order_acquire) == piece; });
    body(Places(&rows[b * (count + 16)], ends[b]));
    turn.store(piece + 1, std::memory_order_release);
  }
}

void SharedTables::add(Index piece, Sums& own, Index rows,
                       const GroupTile::Destinations& destinations) {
  const Index terms = std::ssize(groups_);
  for (Index f = 0, from = first_, to = first_; f < terms; ++f) {
    const Index q = groups_[f].width(), levels = groups_[f].levels;
    const Places places = destinations[f];
    in_turn(piece, f, places, [&](Places band) {
      if (!own.groups.terms.empty()) {
        Matrix& table = whole_.groups.terms[f];
        scatter(band, places, table.rows(), own.groups.terms[f].data(), table.data());
      }
      for (Index a = 0; a < q; ++a) {
        const Index i = from + a * rows, j = to + a * levels;
        if (own.score.size() > 0) scatter(band, places, 1, &own.score[i], &whole_.score[j]);
        for (Index e = 0; e < own.border.cols(); ++e) {
          scatter(band, places, 1, &own.border(i, e), &whole_.border(j, e));
        }
      }
    });
    from += q * rows, to += q * levels;
  }
  for (Index c = 0; c < std::ssize(own.groups.pairs); ++c) {
    const Places places = destinations[terms + c];
    Matrix& table = whole_.groups.pairs[c];
    in_turn(piece, terms + c, places, [&](Places band) {
      for (Index e = 0; e < table.cols(); ++e) {
        scatter(band, places, 1, own.groups.pairs[c].col(e).data(), table.col(e).data());
      }
    });
  }
  own.groups = {};
}

void SharedTables::complete(Sums& total) {
  const auto join = [&](auto& ends, auto& whole) {
    if (ends.rows() == 0) return;
    whole.topRows(first_) = ends.topRows(first_);
    whole.bottomRows(total.border.cols()) = ends.bottomRows(total.border.cols());
    ends = std::move(whole);
  };
  join(total.score, whole_.score);
  join(total.border, whole_.border);
  total.groups = std::move(whole_.groups);
}

}  // namespace likely::glm
