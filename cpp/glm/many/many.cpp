#include "glm/many/many.hpp"

#include "base/parallel.hpp"
#include "glm/many/subset.hpp"
#include "linalg/basis.hpp"

namespace likely::glm {
namespace {

// `rows(k)` is the size of fit k. One that would keep a thread busy after the others have finished
// has all the threads to itself instead.
template <class Size, class Fit>
std::vector<Solution> solve_each(Index count, const Family& family, Size rows, Fit fit) {
  std::vector<Solution> solutions(count);
  const auto run = [&](Index k) {
    try {
      // Threads that shared a family would queue for its reference count.
      if (rows(k) > 0) solutions[k] = fit(k, make_family(family.spec));
    } catch (const BadRows&) {
      solutions[k].status = Status::failed;
    }
  };
  Index total = 0;
  for (Index k = 0; k < count; ++k) total += rows(k);
  const Index large = std::max<Index>(total / (2 * thread_limit()), 20'000);
  parallel_for(count, [&](Index k) {
    if (rows(k) <= large) run(k);
  });
  for (Index k = 0; k < count; ++k) {
    if (rows(k) > large) run(k);
  }
  return solutions;
}

}  // namespace

std::vector<Solution> solve_parts(const Rows& rows, const Partition& partition,
                                  const Family& family, const Options& options) {
  const auto size = [&](Index k) { return std::ssize(partition[k]); };
  return solve_each(partition.parts(), family, size, [&](Index k, const FamilyPointer& own) {
    Subset part(rows, partition[k]);
    std::vector<double> centre = choose_centre(part.rows.design, part.rows.keep);
    return solve(MemorySource(std::move(part.rows), std::move(centre)), own, options);
  });
}

std::vector<Solution> solve_resamples(const Rows& rows, const std::vector<double>& centre,
                                      MatrixView<double> frequencies, const Family& family,
                                      const Options& options) {
  const auto size = [&](Index) { return frequencies.rows; };
  return solve_each(frequencies.cols, family, size, [&](Index k, const FamilyPointer& own) {
    Rows resample = rows;
    resample.frequencies = {
        MatrixView<double>{frequencies.at(0, k), frequencies.rows, 1, frequencies.row_step, 0}};
    return solve(MemorySource(std::move(resample), centre), own, options);
  });
}

}  // namespace likely::glm
