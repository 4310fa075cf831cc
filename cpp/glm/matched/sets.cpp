#include "glm/matched/sets.hpp"

#include "base/arrays.hpp"
#include "base/random.hpp"
#include "glm/pass/block.hpp"

namespace likely::glm {
namespace {

void copy_sorted(const Rows& rows, const Partition& partition, Sets& sets) {
  const Index p = rows.design.columns;
  std::vector<Index> places(partition.rows, -1);
  for_each_index(std::ssize(partition.order), [&](Index k) { places[partition.order[k]] = k; });
  Request request{{.measure = true}};
  request.basis.centre.resize(p);
  Plan plan(rows, request);
  plan.cut(static_cast<double>(p + 1) * plan.layout.row_cost, 0);
  const Matrix unit = in_slots(plan.layout, Matrix::Identity(p, p).eval().data(), p, true);
  const int workers = workers_for(plan.pieces());
  PerThread<Block> blocks(workers);
  parallel_for(plan.pieces(), workers, [&](Index piece, int worker) {
    Block& b = blocks(worker, plan);
    plan.each_tile(piece, [&](RowRange range) {
      if (!b.load_response(range)) return;
      b.load_design();
      const Index* to = places.data() + range.first;
      for (Index i = 0; i < range.count; ++i) {
        if (to[i] < 0) continue;
        sets.units[to[i]] = std::nearbyint(b.w[i]);
        sets.cases[to[i]] = std::nearbyint(b.w[i] * b.y[i]);
        sets.offset[to[i]] = b.offset[i];
      }
      for (Index j = 0; j < p; ++j) {
        std::fill_n(b.scratch.values, b.padded, 0.0);
        b.tile.add_product(unit.col(j).data(), b.scratch);
        for (Index i = 0; i < range.count; ++i) {
          if (to[i] >= 0) sets.x(j, to[i]) = b.scratch[i];
        }
      }
    });
  });
}

}  // namespace

Sets::Sets(const Rows& rows, const Partition& partition) : starts(partition.starts), shape(rows) {
  const Index p = shape.columns, n = starts.back();
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  x = zeros(p, n);
  units = cases = offset = Vector::Zero(n);
  copy_sorted(rows, partition, *this);

  Vector stored = Vector::Zero(p), within = stored;
  for_each_index(count(), [&](Index s) {
    const Index first = starts[s], size = starts[s + 1] - first;
    const double total = units.segment(first, size).sum(),
                 events = cases.segment(first, size).sum();
    fingerprint += scramble(scramble(std::bit_cast<std::uint64_t>(total)) ^
                            std::bit_cast<std::uint64_t>(events));
    const bool informs = events > 0 && events < total;
    for (Index i = first + size - 1; i >= first; --i) {
      offset[i] -= offset[first];
      for (Index j = 0; j < p; ++j) {
        const double value = x(j, i), difference = x(j, i) = informs ? value - x(j, first) : 0.0;
        stored[j] += difference != 0 ? value * value : 0.0;
        within[j] += difference * difference;
      }
    }
  });
  // A difference carries the rounding of the stored values, and may be nothing else.
  for (Index j = 0; j < p; ++j) {
    if (within[j] > 0) shape.resolution[j] *= std::sqrt(std::max(stored[j] / within[j], 1.0));
    if (shape.resolution[j] >= 1) x.row(j).setZero();
  }
  shape.row_cost += 50;
}

}  // namespace likely::glm
