#include "spatial/collectors.hpp"

namespace likely::spatial {

void LongList::thin() {
  sort();
  pile_.resize(k_);
  limit_ = pile_.back().distance;
  full_ = 2 * k_;
}

// Distances spread smoothly, so dealing them into buckets leaves little for comparisons to do.
void LongList::sort() {
  const Index count = std::ssize(pile_);
  double least = kInfinity, most = 0;
  for (const Entry& entry : pile_) {
    least = std::min(least, entry.distance), most = std::max(most, entry.distance);
  }
  const double scale = 1 / (most - least);
  if (count < 8 || !(scale > 0 && scale < kInfinity)) return std::sort(pile_.begin(), pile_.end());
  const Index buckets = 2 * count;
  const auto bucket = [&](const Entry& entry) {
    const double share = (entry.distance - least) * scale;
    return static_cast<Index>(share * share * static_cast<double>(buckets - 1));
  };
  slots_.assign(buckets + 1, 0);
  std::uint32_t fullest = 0;
  for (const Entry& entry : pile_) fullest = std::max(fullest, ++slots_[bucket(entry) + 1]);
  for (Index b = 1; b < buckets; ++b) slots_[b] += slots_[b - 1];
  spare_.resize(count);
  for (const Entry& entry : pile_) spare_[slots_[bucket(entry)]++] = entry;
  pile_.swap(spare_);
  constexpr std::uint32_t crowded = 24;
  for (Index b = 0, begin = 0; fullest > crowded && b < buckets; begin = slots_[b++]) {
    if (slots_[b] - begin > crowded) std::sort(pile_.begin() + begin, pile_.begin() + slots_[b]);
  }
  for (Index i = 1; i < count; ++i) {
    const Entry entry = pile_[i];
    Index place = i;
    for (; place > 0 && entry < pile_[place - 1]; --place) pile_[place] = pile_[place - 1];
    pile_[place] = entry;
  }
}

Found LongList::finish() {
  sort();
  const Index count = std::min(k_, std::ssize(pile_));
  sorted_.resize(2 * count);
  for (Index i = 0; i < count; ++i) {
    sorted_[i] = pile_[i].distance, sorted_[count + i] = pile_[i].row;
  }
  return {sorted_.data(), sorted_.data() + count, count};
}

}  // namespace likely::spatial
