#include "linalg/bands.hpp"

#include <algorithm>
#include <cmath>

namespace likely {

Bands::Bands(const Design& design) {
  for (const BandedTerm& term : design.banded) {
    const Index splines = std::ssize(term.transform) / term.width;
    for (Index level = 0; level < term.levels; ++level) {
      const Index position = term.position + level * term.width;
      push_back({slots(), splines, position, term.width, term.transform.data()});
    }
  }
}

const Band& Bands::of_slot(Index slot) const {
  return std::ranges::upper_bound(*this, slot, {}, &Band::slot)[-1];
}

void Bands::to_slots(const double* coef, double* out) const {
  for (const Band& band : *this) {
    for (Index s = 0; s < band.size; ++s) {
      double total = 0;
      for (Index j = 0; j < band.width; ++j) total += band.shares(s)[j] * coef[band.position + j];
      out[band.slot + s] = total;
    }
  }
}

void Bands::from_slots(const double* values, double* out) const {
  for (const Band& band : *this) {
    double* __restrict own = out + band.position;
    std::fill_n(own, band.width, 0.0);
    for (Index s = 0; s < band.size; ++s) {
      const double value = values[band.slot + s], *shares = band.shares(s);
      for (Index j = 0; value != 0 && j < band.width; ++j) own[j] += value * shares[j];
    }
  }
}

}  // namespace likely
