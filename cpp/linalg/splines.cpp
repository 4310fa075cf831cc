#include "linalg/splines.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/transpose.hpp"

namespace likely {
namespace {

constexpr int kOrder = Margin::kOrder;
// Up to this many breaks, comparing with all of them beats a binary search.
constexpr Index kFewBreaks = 6 * kLanes;

// By the recurrence of Cox and de Boor, applied to polynomials, from the knot at `start` to the
// next.
Margin::Piece piece_at(std::span<const double> knots, int degree, Index start, double origin) {
  const double width = knots[start + 1] - knots[start];
  Margin::Piece piece{{1}, origin, 1 / width, static_cast<std::int32_t>(start - degree)};
  for (int d = 1; d <= degree; ++d) {
    for (int s = d - 1; s >= 0; --s) {
      const double low = knots[start + 1 - d + s], span = knots[start + 1 + s] - low;
      for (int power = kOrder - 1; power >= 0; --power) {
        double* own = piece.powers + power * kOrder + s;
        const double rising =
            own[0] * ((origin - low) / span) + (power > 0 ? own[-kOrder] * (width / span) : 0);
        own[0] -= rising;
        own[1] += rising;
      }
    }
  }
  return piece;
}

}  // namespace

std::vector<Margin::Piece> b_splines(std::span<const double> knots, int degree) {
  if (degree < 0 || degree >= kOrder) throw std::invalid_argument("the degree must be 0 to 3");
  std::vector<Margin::Piece> pieces;
  Index last = -1;
  for (Index start = degree; start + degree + 1 < std::ssize(knots); ++start) {
    if (!(knots[start + 1] > knots[start])) continue;
    pieces.insert(pieces.end(), last < 0 ? 2 : 1, piece_at(knots, degree, start, knots[start]));
    last = start;
  }
  if (last < 0) throw std::invalid_argument("its knots are all equal");
  pieces.push_back(piece_at(knots, degree, last, knots[last + 1]));
  return pieces;
}

void Located::find(const Margin& margin, RowRange rows) {
  const Margin::Piece* pieces = margin.pieces.data();
  const double* breaks = margin.breaks.data();
  const Index count = std::ssize(margin.breaks), padded = rows.padded();
  dense::copy(margin.x, rows, nullptr, t, 0);
  if (const double period = margin.period, low = pieces[0].origin; period > 0) {
    for (Index i = 0; i < padded; ++i) t[i] -= period * std::floor((t[i] - low) / period);
  }
  if (count > kFewBreaks) {
    for (Index i = 0; i < padded; ++i) {
      Index own = 0;
      for (Index left = count + 1; left > 1; left -= left / 2) {
        own += t[i] >= breaks[own + left / 2 - 1] ? left / 2 : 0;
      }
      piece[i] = static_cast<std::int32_t>(own);
      t[i] = (t[i] - pieces[own].origin) * pieces[own].scale;
    }
    return;
  }
  constexpr int kPacks = kRegisters / 8;
  for (Index i = 0; i < padded; i += kPacks * kLanes) {
    Pack x[kPacks], origin[kPacks], scale[kPacks];
    Mask passed[kPacks] = {};
    for (int u = 0; u < kPacks; ++u) {
      x[u] = load(t + i + u * kLanes);
      origin[u] = splat(pieces[0].origin);
      scale[u] = splat(pieces[0].scale);
    }
    for (Index b = 0; b < count; ++b) {
      const Pack next_origin = splat(pieces[b + 1].origin), next_scale = splat(pieces[b + 1].scale);
      for (int u = 0; u < kPacks; ++u) {
        const Mask past = x[u] >= breaks[b];
        passed[u] = past ? passed[u] + 1 : passed[u];
        origin[u] = past ? next_origin : origin[u];
        scale[u] = past ? next_scale : scale[u];
      }
    }
    for (int u = 0; u < kPacks; ++u) {
      store(t + i + u * kLanes, (x[u] - origin[u]) * scale[u]);
      const auto own = __builtin_convertvector(passed[u], PackOf<std::int32_t, kLanes>);
      std::memcpy(piece + i + u * kLanes, &own, sizeof own);
    }
  }
}

void mix_arguments(const BandedTerm& term, RowRange rows, std::uint64_t* hashes) {
  alignas(64) double column[kTileRows];
  const auto add = [&](const Numbers& values) {
    dense::copy(values, rows, nullptr, column, 0);
    dense::mix(column, rows.padded(), hashes);
  };
  for (const Margin& margin : term.margins) add(margin.x);
  if (term.multiplier) add(term.multiplier);
}

WrittenCurve::WrittenCurve(const BandedTerm& source, const double* centre) : term(source) {
  const std::vector<Margin::Piece>& pieces = term.margins[0].pieces;
  const Index length = std::ssize(pieces) * kOrder, width = round_up(term.width, kLanes);
  powers_ = Buffer<double>(length * width);
  std::fill_n(powers_.data(), length * width, 0.0);
  for (Index j = 0; j < term.width; ++j) {
    for (Index k = 0; k < length; ++k) {
      const Margin::Piece& piece = pieces[k / kOrder];
      double total = 0, size = 0;
      for (int s = 0; s < kOrder; ++s) {
        const double share = term.transform[(piece.first + s) * term.width + j];
        total += piece.powers[k % kOrder * kOrder + s] * share;
        size += std::abs(piece.powers[k % kOrder * kOrder + s] * share);
      }
      // A column that is 0 at a knot must not be rounding there, for all the rows may be on knots.
      if (std::abs(total) < 512 * kEpsilon * size) total = 0;
      const Index place = (j / kLanes * length + k) * kLanes + j % kLanes;
      powers_[place] = centre && k % kOrder == 0 ? total - centre[j] : total;
    }
  }
}

void WrittenCurve::write(RowRange rows, double* to, Index step) const {
  Located at;
  at.find(term.margins[0], rows);
  const Index length = std::ssize(term.margins[0].pieces) * kOrder, padded = rows.padded();
  for (Index j = 0, width = term.width; j < width; j += kLanes) {
    const double* table = &powers_[j * length];
    for (Index i = 0; i < padded; i += kLanes) {
      Pack square[kLanes];
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) {
        const double t = at.t[i + r], *c = table + kOrder * kLanes * Index{at.piece[i + r]};
        square[r] = ((load(c + 3 * kLanes) * t + load(c + 2 * kLanes)) * t + load(c + kLanes)) * t +
                    load(c);
      }
      transpose(square);
#pragma GCC unroll 8
      for (int c = 0; c < kLanes; ++c) {
        if (j + c < width) store(to + (j + c) * step + i, square[c]);
      }
    }
  }
  if (term.multiplier) dense::copy(term.multiplier, rows, nullptr, at.t, 0);
  for (double* column = to; column < to + term.width * step; column += step) {
    for (Index i = 0; term.multiplier && i < rows.count; ++i) column[i] *= at.t[i];
    std::fill(column + rows.count, column + padded, 0.0);
  }
}

}  // namespace likely
