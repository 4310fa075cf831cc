#include "glm/pass/shifted.hpp"

#include "glm/pass/summary.hpp"

namespace likely::glm {

ShiftedSums shifted_sums(const Rows& rows, const Request& request, std::span<const double> shifts,
                         bool of_slope) {
  Plan plan(rows, request);
  const Link link = plan.family.spec.link;
  const Index m = std::ssize(shifts), slots = plan.layout.slots(), p = rows.design.columns;
  plan.cut((m + 1) * (plan.layout.row_cost + 10), sizeof(double) * m * slots);

  const int workers = workers_for(plan.pieces());
  PerThread<Block> blocks(workers);
  std::atomic<std::uint64_t> print = 0;
  const Matrix sums = ordered_sum(plan.pieces(), workers, [&](Index piece, int worker) {
    Block& b = blocks(worker, plan);
    Matrix part = Matrix::Zero(slots + 3, m);
    Means means;
    Column eta, terms;
    plan.each_tile(piece, [&](RowRange range) {
      if (!b.load_response(range)) return;
      b.load_design();
      print += fingerprint(b);
      b.predict();
      for (Index c = 0; c < m; ++c) {
        each_pack(b.padded, [&](Index i) { store(eta + i, load(b.eta[0] + i) + shifts[c]); });
        fill_means(link, MeanRange::real, eta, b.padded, means);
        Pack derivatives{}, values{}, counts{};
        each_pack(b.padded, [&](Index i) {
          const auto counted = [&](Pack value) {
            return load(b.w + i) == 0.0 ? Pack{} : load(b.frequency + i) * value;
          };
          const Pack slope = load(means.slope + i);
          const Pack term = counted(!of_slope            ? slope
                                    : link == Link::sqrt ? splat(2)
                                                         : slope * load(means.curvature + i));
          store(terms + i, term);
          derivatives += term;
          values += counted(of_slope ? slope : load(means.mean + i));
          counts += counted(splat(1));
        });
        b.tile.add_transposed(terms, part.col(c).data());
        part(slots, c) += sum(derivatives);
        part(slots + 1, c) += sum(values);
        part(slots + 2, c) += sum(counts);
      }
    });
    return part;
  });
  Matrix out(p + 3, m);
  for (Index c = 0; c < m; ++c) plan.layout.from_slots(sums.col(c).data(), out.col(c).data());
  out.bottomRows(3) = sums.bottomRows(3);
  return {out, print};
}

}  // namespace likely::glm
