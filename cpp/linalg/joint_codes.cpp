#include "linalg/joint_codes.hpp"

#include <algorithm>
#include <map>

namespace likely {
namespace {

constexpr Index kMostCells = 128;
// What joining may add to the table of pairs, so that it stays in the second cache.
constexpr Index kMostAdded = 1 << 16;

// Each group takes the largest terms that still fit. Those of one term come last.
std::vector<JointCodes::Group> joined(const std::vector<JointCodes::Group>& single, Index most) {
  std::multimap<Index, JointCodes::Member> left;
  for (const auto& group : single) left.emplace(group.size, group.members[0]);
  std::vector<JointCodes::Group> groups;
  while (!left.empty()) {
    auto& group = groups.emplace_back();
    for (auto end = left.end(); end != left.begin(); end = left.upper_bound(most / group.size)) {
      group.members.push_back((--end)->second);
      group.size *= end->first;
      left.erase(end);
    }
  }
  std::ranges::stable_partition(groups, [](const auto& group) { return group.members.size() > 1; });
  return groups;
}

}  // namespace

JointCodes::JointCodes(const Design& design) {
  Index slots = 0;
  for (const CodedTerm& term : design.terms) {
    groups.push_back({{{std::ssize(groups), slots, term.width + 1}}, 0, term.width + 1});
    slots += term.width + 1;
  }
  number_cells();
  const auto multiplied = [](const CodedTerm& term) { return static_cast<bool>(term.multiplier); };
  if (groups.size() < 2 || std::ranges::any_of(design.terms, multiplied)) return;
  // Each entry of the table is cleared, added and read, which the rows must repay.
  const Index allowed = pairs_size + std::min(design.rows / 16, kMostAdded);
  JointCodes other = *this;
  for (Index most = kMostCells; most >= 4; most /= 2) {
    other.groups = joined(groups, most);
    other.number_cells();
    if (other.groups.size() == groups.size()) return;
    if (other.pairs_size > allowed) continue;
    *this = std::move(other);
    return;
  }
}

void JointCodes::number_cells() {
  cells = pairs_size = 0;
  for (Group& group : groups) {
    group.first = cells;
    pairs_size += group.size * (cells + 1);
    cells += group.size;
  }
}

std::vector<Index> JointCodes::slots_of(Index cell) const {
  const Group& group = std::ranges::upper_bound(groups, cell, {}, &Group::first)[-1];
  std::vector<Index> slots;
  cell -= group.first;
  for (const Member& member : group.members) {
    slots.push_back(member.first + cell % member.size);
    cell /= member.size;
  }
  return slots;
}

}  // namespace likely
