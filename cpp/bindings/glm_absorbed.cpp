// The normal equations of absorbed effects, for what follows a fit.
#include "bindings/glm.hpp"
#include "glm/solver/absorbed.hpp"
#include "linalg/absorb/components.hpp"

namespace likely {
namespace {

py::list list_of(const std::vector<ConnectedSets>& sets) {
  py::list all;
  for (const ConnectedSets& each : sets) {
    const py::array_t<std::int32_t> labels(each.labels.size(), each.labels.data());
    all.append(py::make_tuple(each.first, each.second, labels));
  }
  return all;
}

py::tuple components(const HeldRows& rows, const py::array_t<std::int8_t, py::array::c_style>& ways,
                     std::size_t f, std::size_t g) {
  require(ways.size() == rows.design.rows && std::max(f, g) < rows.groups.size());
  const glm::Grouping &first = rows.groups[f], &second = rows.groups[g];
  const auto found = without_gil([&] {
    return strong_components({first.codes, first.levels}, {second.codes, second.levels},
                             ways.data());
  });
  const auto copy = [](const Places& own) {
    return py::array_t<std::int32_t>(own.size(), own.data());
  };
  return py::make_tuple(copy(found.labels), copy(found.heights), copy(found.sources),
                        copy(found.targets));
}

using Wholes = py::array_t<std::int32_t, py::array::c_style | py::array::forcecast>;

py::array paths(Index count, const Wholes& sources, const Wholes& targets, const Wholes& from,
                const Wholes& to) {
  require(count > 0 && sources.size() == targets.size() && from.size() == to.size());
  const auto checked = [&](const Wholes& given) {
    const std::span values(given.data(), given.size());
    require(std::ranges::all_of(values, [&](Index value) { return value >= 0 && value < count; }));
    return values;
  };
  const auto a = checked(sources), b = checked(targets), c = checked(from), d = checked(to);
  const auto found = without_gil([&] { return leads(count, a, b, c, d); });
  return py::array_t<std::uint8_t>(found.size(), found.data());
}

// It copies what it needs of the rows. Solving changes its state, so calls take turns.
class FactorProjection {
 public:
  FactorProjection(const glm::Rows& rows, const Basis& basis, const double* weights)
      : absorption_(glm::factors_of(rows.groups, weights), weights),
        within_(absorption_, rows.design, basis) {
    absorption_.weigh(weights);
    within_.project(kTolerance);
  }

  py::array regressions(py::handle given) {
    const Matrix combinations = matrix_of(given);
    require(combinations.rows() == within_.gram.rows());
    return by_column(combinations.cols(), [&](Index c) {
      Vector effects = Vector::Zero(size());
      within_.finish(-combinations.col(c), effects);
      return effects;
    });
  }

  py::array solve(py::handle given) {
    const Matrix sums = matrix_of(given);
    require(sums.rows() == size());
    return by_column(sums.cols(), [&](Index c) {
      const Vector none = Vector::Zero(within_.gram.rows());
      Vector columns = none, effects = sums.col(c);
      within_.reduce(columns, effects, kTolerance, 0);
      within_.finish(none, effects);
      return effects;
    });
  }

  py::array variances(const py::array_t<int, py::array::f_style | py::array::forcecast>& given) {
    const std::vector<Index>& firsts = absorption_.factors.firsts;
    require(given.ndim() == 2 && given.shape(0) + 1 == std::ssize(firsts));
    const Eigen::MatrixXi effects =
        Eigen::MatrixXi::Map(given.data(), given.shape(0), given.shape(1));
    for (Index k = 0, count = effects.rows(); k < effects.size(); ++k) {
      require(firsts[k % count] <= effects(k) && effects(k) < firsts[k % count + 1]);
    }
    return array_of(without_gil([&] {
      const std::lock_guard lock(turn_);
      return absorption_.variances(effects);
    }));
  }

  py::list sets() const { return list_of(absorption_.sets); }

 private:
  static constexpr double kTolerance = 1e-12;

  Index size() const { return absorption_.factors.firsts.back(); }
  py::array by_column(Index count, const std::function<Vector(Index)>& column) {
    return array_of(without_gil([&] {
      const std::lock_guard lock(turn_);
      Matrix out(size(), count);
      for (Index c = 0; c < count; ++c) out.col(c) = column(c), check_interrupt();
      return out;
    }));
  }

  Absorption absorption_;
  Within within_;
  std::mutex turn_;
};

void bind_projection(py::module_& module) {
  module.def("strong_components", &components);
  module.def("leads", &paths);
  py::class_<FactorProjection>(module, "Projection", py::module_local())
      .def(py::init([](const HeldRows& rows, const Basis& basis, py::handle given) {
        const Vector weights = vector_of(given);
        require(weights.size() == rows.design.rows && rows.design.rows < INT32_MAX);
        require(!rows.groups.empty() && !rows.design.sparse);
        require(std::ssize(basis.centre) == rows.design.columns);
        return without_gil([&] { return new FactorProjection(rows, basis, weights.data()); });
      }))
      .def("regressions", &FactorProjection::regressions)
      .def("solve", &FactorProjection::solve)
      .def("variances", &FactorProjection::variances)
      .def("sets", &FactorProjection::sets);
}

const Submodule absorbed_module("absorbed", bind_projection);

}  // namespace
}  // namespace likely
