// The solvers, and the sources that they read.
#include "bindings/glm.hpp"
#include "glm/penalised.hpp"
#include "linalg/basis.hpp"
#include "linalg/cone.hpp"

namespace likely {
namespace {

using namespace glm;
using namespace py::literals;

// Rows that Python reads batch by batch, with a sample of them in memory.
class BatchSource final : public Source {
 public:
  BatchSource(const Rows& sample, double rows, py::object passes)
      : Source(Shape(sample), choose_centre(sample.design, sample.keep)),
        sample_(sample),
        passes_(std::move(passes)) {
    shape.rows = rows;
    shape.row_cost += 200 + 10 * shape.row_cost;
  }

  Sums evaluate(const Request& request) const override {
    const py::gil_scoped_acquire gil;
    return passes_(Request(request)).cast<Sums>();
  }
  std::unique_ptr<Source> sample(Index) const override {
    return std::make_unique<MemorySource>(sample_, centre);
  }

 private:
  Rows sample_;
  py::object passes_;
};

// Tells Python after each pass.
class WatchedSource final : public Source {
 public:
  WatchedSource(const Source& source, py::handle watcher)
      : Source(source), source_(source), watcher_(watcher) {}

  Sums evaluate(const Request& request) const override {
    Sums sums = source_.evaluate(request);
    if (watcher_.is_none()) return sums;
    const py::gil_scoped_acquire gil;
    watcher_();
    return sums;
  }
  std::unique_ptr<Source> sample(Index size) const override { return source_.sample(size); }
  const Rows* in_memory() const override { return source_.in_memory(); }

 private:
  const Source& source_;
  py::handle watcher_;
};

constexpr const char* kStatuses[] = {"converged", "boundary",   "diverging", "failed",
                                     "failed",    "infeasible", "failed"};

py::tuple tuple_of(Solution s) {
  Vector estimates = s.coef;
  const auto p = std::ssize(s.basis.centre);
  for (Index j = 0; j < estimates.size(); j += p) uncentre(s.basis, estimates.data() + j);
  const bool plain = s.basis.replacements.empty() &&
                     std::ranges::all_of(s.basis.centre, [](double c) { return c == 0; });
  const py::object changed = plain ? py::object() : array_of(covariance_of(s.basis, s.inverse));
  const py::array inverse = array_of(std::move(s.inverse));
  const Survey& survey = s.survey;
  return py::make_tuple(
      kStatuses[static_cast<int>(s.status)], array_of(std::move(s.coef)),
      array_of(std::move(estimates)), std::move(s.basis), inverse, plain ? inverse : changed,
      s.dropped, array_of(std::move(s.null_space)), array_of(std::move(s.magnitudes)),
      s.drift.size() > 0 ? py::object(array_of(std::move(s.drift))) : py::none(), s.masked,
      s.fit.deviance, s.fit.pearson, s.null_deviance, s.log_determinant, s.shape,
      s.theta.observed + s.theta.score, survey.rows, survey.nobs, survey.weight,
      survey.constant + s.theta.constant, survey.fingerprint, s.fingerprint, s.passes);
}

py::tuple solve_model(const Source& source, const Family& family, py::handle watcher,
                      bool estimate_theta, bool firth, bool patient, bool complete,
                      const std::vector<bool>& wanted, py::handle start, py::handle rays,
                      py::handle constraints, py::handle targets) {
  const Options options{{wanted.begin(), wanted.end()},
                        vector_of(start),
                        matrix_of(rays),
                        matrix_of(constraints),
                        vector_of(targets),
                        estimate_theta,
                        firth,
                        patient,
                        complete};
  const Index p = source.shape.columns, size = p * family.predictors();
  require(wanted.empty() || std::ssize(wanted) == p);
  require(options.start.size() == 0 || options.start.size() == size);
  require(options.rays.size() == 0 || options.rays.rows() == size);
  require(options.constraints.rows() == options.targets.size());
  require(options.constraints.rows() == 0 || options.constraints.cols() == size);
  return tuple_of(
      without_gil([&] { return solve(WatchedSource(source, watcher), family, options); }));
}

py::tuple solve_penalised(const Source& source, const Family& family, py::handle watcher,
                          bool estimate_theta, py::handle strengths, double l1_ratio, bool relative,
                          double tolerance) {
  const Penalty penalty{vector_of(strengths), l1_ratio, relative, estimate_theta, tolerance};
  Path path =
      without_gil([&] { return solve_path(WatchedSource(source, watcher), family, penalty); });
  return py::make_tuple(tuple_of(std::move(path.last)), array_of(path.strengths),
                        array_of(std::move(path.coef)), array_of(path.deviances),
                        array_of(path.shapes), path.on_edge);
}

py::tuple project(const py::array_t<double, py::array::c_style>& facets, py::handle point) {
  const Vector target = vector_of(point);
  require(facets.ndim() == 2 && facets.shape(1) == target.size());
  const auto columns = Matrix::Map(facets.data(), facets.shape(1), facets.shape(0));
  Projection found = without_gil([&] { return project_on_cone(columns, target); });
  return py::make_tuple(array_of(std::move(found.nearest)), found.holding);
}

void bind(py::module_& module) {
  bind_rows(module);
  bind_passes(module);
  py::register_local_exception<BadRows>(module, "BadRows");
  py::class_<Source>(module, "Source", py::module_local())
      .def(py::init([](const HeldRows& rows) -> Source* {
             require(static_cast<bool>(rows.y));
             return new MemorySource(rows, choose_centre(rows.design, rows.keep));
           }),
           py::keep_alive<1, 2>())
      .def(py::init([](const HeldRows& sample, double rows, py::object passes) -> Source* {
             require(static_cast<bool>(sample.y));
             return new BatchSource(sample, rows, std::move(passes));
           }),
           py::keep_alive<1, 2>())
      .def_readwrite("centre", &Source::centre);
  module.def("solve", &solve_model);
  module.def("solve_path", &solve_penalised);
  module.def("project_on_cone", &project);
}

const Submodule registered("glm", bind);

}  // namespace
}  // namespace likely
