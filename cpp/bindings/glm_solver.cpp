// The solvers, and the sources that they read.
#include <numeric>

#include "base/arrays.hpp"
#include "bindings/glm_parts.hpp"
#include "glm/solver/path.hpp"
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
    const WithGil held;
    return call_python(passes_, Request(request)).cast<Sums>();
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
    const WithGil held;
    call_python(watcher_);
    return sums;
  }
  std::unique_ptr<Source> sample(Index size) const override { return source_.sample(size); }
  const Rows* in_memory() const override { return source_.in_memory(); }

 private:
  const Source& source_;
  py::handle watcher_;
};

constexpr const char* kStatuses[] = {"converged", "boundary", "diverging", "infeasible", "failed"};

const char* name_of(Status status) { return kStatuses[static_cast<int>(status)]; }

std::optional<PenaltyOptions> penalty_of(py::handle given, const Source& source,
                                         const Family& family) {
  if (given.is_none()) return std::nullopt;
  const auto random = given.attr("random").cast<std::vector<bool>>();
  PenaltyOptions own{
      vector_of(given.attr("ridge")),     vector_of(given.attr("mean")),
      matrix_of(given.attr("smoothing")), {random.begin(), random.end()},
      given.attr("reml").cast<bool>(),    given.attr("free_dispersion").cast<bool>()};
  const Index p = source.shape.columns;
  require(own.ridge.size() == p && own.mean.size() == p && own.smoothing.rows() == p);
  require(random.size() == source.shape.groups.size() && family.predictors() == 1);
  // The caller keeps the function alive.
  if (const py::handle saturated = given.attr("saturated"); !saturated.is_none()) {
    own.saturated = [saturated](double at) {
      const WithGil held;
      return call_python(saturated, at).cast<std::array<double, 3>>();
    };
  }
  return own;
}

std::shared_ptr<FirstPass> first_pass_of(py::handle given, const Source& source) {
  if (given.is_none()) return nullptr;
  auto first = std::make_shared<FirstPass>(
      FirstPass{given.attr("request").cast<Request>(), given.attr("sums").cast<Sums>()});
  const Index size = source.shape.columns * first->request.family->predictors();
  require(first->request.basis.centre == source.centre && first->request.coef.size() == size);
  require(first->sums.information.rows() == size);
  return first;
}

// The covariances between two terms, a row for each pair of levels, which leads it as one number,
// in rising order. Where a level meets many others they are small, and too many to keep.
py::list pairs_of(const Shape& shape, const std::vector<Matrix>& covariances) {
  constexpr Index kMostPerLevel = 16;
  py::list tables;
  for (std::size_t c = 0; shape.crossings && c < covariances.size(); ++c) {
    const Crossing& crossing = (*shape.crossings)[c];
    const Index first = shape.groups[crossing.first].levels,
                second = shape.groups[crossing.second].levels;
    const Matrix& own = covariances[c];
    Matrix table(own.rows() <= kMostPerLevel * (first + second) ? own.rows() : 0, 1 + own.cols());
    std::vector<Index> order(table.rows());
    parallel_indices(table.rows() > 0 ? first : 0, 4096, [&](Index l) {
      const auto begin = order.begin() + crossing.starts[l],
                 end = order.begin() + crossing.starts[l + 1];
      std::iota(begin, end, crossing.starts[l]);
      std::sort(begin, end,
                [&](Index a, Index b) { return crossing.levels[a] < crossing.levels[b]; });
      for (Index k = crossing.starts[l]; k < crossing.starts[l + 1]; ++k) {
        table(k, 0) = static_cast<double>(l * second + crossing.levels[order[k]]);
        for (Index j = 0; j < own.cols(); ++j) table(k, 1 + j) = own(order[k], j);
      }
    });
    tables.append(array_of(std::move(table)));
  }
  return tables;
}

// The fields of Penalised in regression/maximum.py.
py::dict penalised_fields(Solution& s) {
  Vector& coef = s.coef.values;
  const Index dense = std::min(s.coordinates.dense(), coef.size());
  const py::array effects = array_of(Vector(coef.tail(coef.size() - dense)));
  coef.conservativeResize(dense);
  return py::dict("strengths"_a = array_of(s.selection.strengths), "ridge"_a = array_of(s.ridge),
                  "covariances"_a = arrays_of(std::move(s.selection.covariances)),
                  "criterion"_a = s.selection.criterion, "dispersion"_a = s.selection.dispersion,
                  "value"_a = s.penalty, "effects"_a = effects,
                  "spherical"_a = arrays_of(std::move(s.effects_inverse.spherical)),
                  "tables"_a = arrays_of(std::move(s.effects_inverse.groups.terms)));
}

// The first fields of Absorbed there.
py::dict absorbed_fields(const Solution& s) {
  const Vector& coef = s.coef.values;
  const Identification& known = s.identification;
  const Index count = s.coordinates.effects;
  const bool is_known = known.open.size() > 0;
  return py::dict("effects"_a = array_of(Vector(coef.tail(std::min(count, coef.size())))),
                  "rank"_a = is_known ? known.rank : count, "hidden"_a = known.hidden,
                  "set_counts"_a = known.set_counts,
                  "open"_a = array_of(is_known ? known.open : Vector::Zero(count)));
}

// Python matches interned names to parameters by address, and others letter by letter. The names
// are those of the first call.
template <class... Fields>
py::dict keywords(const Fields&... fields) {
  static PyObject* const names[] = {PyUnicode_InternFromString(fields.name)...};
  py::dict named;
  for (auto* name = names; const py::arg_v* field : {&fields...}) named[*name++] = field->value;
  return named;
}

// The fields of Maximum there.
py::dict fields_of(Solution s, bool penalised = false, bool absorbed = false) {
  Coordinates& own = s.coordinates;
  const py::object effects = absorbed ? py::object(absorbed_fields(s)) : py::none();
  const py::object more = penalised ? py::object(penalised_fields(s)) : py::none();
  if (absorbed) s.coef.values.conservativeResize(std::min(own.dense(), s.coef.values.size()));
  Vector estimates = s.coef.values;
  for (Index j = 0; j < estimates.size(); j += own.columns)
    uncentre(own.basis, estimates.data() + j);
  const Index size = std::min(own.dense(), s.inverse.rows());
  const py::array border = array_of(Matrix(s.inverse.rightCols(s.inverse.cols() - size)));
  s.inverse.conservativeResize(size, size);
  const bool plain = own.basis.replacements.empty() &&
                     std::ranges::all_of(own.basis.centre, [](double c) { return c == 0; });
  const py::object changed = plain ? py::object() : array_of(covariance_of(own.basis, s.inverse));
  const py::array inverse = array_of(std::move(s.inverse));
  return keywords(
      "status"_a = name_of(s.status), "coef"_a = array_of(std::move(s.coef.values)),
      "estimates"_a = array_of(std::move(estimates)), "basis"_a = std::move(own.basis),
      "inverse"_a = inverse, "unscaled"_a = plain ? inverse : changed, "inverse_border"_a = border,
      "dropped"_a = own.dropped, "null_space"_a = array_of(std::move(own.null_space)),
      "magnitudes"_a = array_of(std::move(own.raw_magnitudes)),
      "divergence"_a =
          s.divergence.size() > 0 ? py::object(array_of(std::move(s.divergence))) : py::none(),
      "masked"_a = s.masked, "deviance"_a = s.fit.deviance, "pearson"_a = s.pearson,
      "null_deviance"_a = s.null_deviance, "log_determinant"_a = s.log_determinant,
      "parameters"_a = s.parameters,
      "extra_information"_a =
          std::vector<double>(s.extra_information.begin(), s.extra_information.end()),
      "rows"_a = s.response.rows, "nobs"_a = s.response.nobs, "weight"_a = s.response.weight,
      "constant"_a = s.constant, "response_fingerprint"_a = s.response.fingerprint,
      "fingerprint"_a = s.fingerprint, "passes"_a = s.passes, "penalised"_a = more,
      "absorbed"_a = effects);
}

py::dict solve_model(const Source& source, const HeldFamily& family, py::handle watcher,
                     bool estimate_extras, bool firth, bool separation_ruled_out, bool complete,
                     const std::vector<bool>& wanted, py::handle start, py::handle separating,
                     py::handle constraints, py::handle targets, py::handle penalty,
                     py::handle first_pass) {
  const Options options{.wanted = {wanted.begin(), wanted.end()},
                        .start = {vector_of(start)},
                        .separating = matrix_of(separating),
                        .constraints = {matrix_of(constraints), vector_of(targets)},
                        .penalty = penalty_of(penalty, source, *family.pointer),
                        .first_pass = first_pass_of(first_pass, source),
                        .estimate_extras = estimate_extras,
                        .firth = firth,
                        .separation_ruled_out = separation_ruled_out,
                        .complete = complete};
  const Index size = source.shape.columns * family->predictors();
  const Constraints& held = options.constraints;
  require_fitting(*family.pointer, source.shape.columns);
  require(wanted.empty() || std::ssize(wanted) == size);
  const Index given = options.start.values.size();
  require(given == 0 || given == size || given == size + count_effects(source.shape.groups));
  const bool absorbed = absorbs(source.shape, options);
  for (const Grouping& term : absorbed ? source.shape.groups : std::span<const Grouping>()) {
    require(term.width() == 1 && !term.values[0] && !source.shape.intercept);
    require(family->width() == 1 && !firth);
  }
  require(source.shape.groups.size() < 2 || source.in_memory());
  require(!(firth && options.penalty));
  require(family->spec.parts.empty() || !(firth || options.penalty));
  require(options.separating.size() == 0 ||
          options.separating.rows() == size + absorbed * count_effects(source.shape.groups));
  require(held.rows.rows() == held.targets.size() && (held.empty() || held.rows.cols() == size));
  Solution found =
      without_gil([&] { return solve(WatchedSource(source, watcher), family.pointer, options); });
  const py::list pairs = pairs_of(source.shape, found.effects_inverse.groups.pairs);
  const py::dict fields = fields_of(std::move(found), !penalty.is_none(), absorbed);
  if (!penalty.is_none()) fields["penalised"]["pairs"] = pairs;
  return fields;
}

// What the fits share, and the fields in which each differs.
py::tuple solve_penalised(const Source& source, const HeldFamily& family, py::handle watcher,
                          bool estimate_extras, py::handle strengths, double l1_ratio,
                          py::handle scales, py::handle factors, bool relative, double tolerance) {
  const PathOptions options{vector_of(strengths), l1_ratio,  vector_of(scales), relative,
                            estimate_extras,      tolerance, vector_of(factors)};
  require(source.shape.groups.empty() && family->spec.parts.empty());
  require(factors.is_none() || options.factors.size() == source.shape.columns);
  require(scales.is_none() || options.scales.size() == source.shape.columns);
  Path path = without_gil(
      [&] { return solve_path(WatchedSource(source, watcher), family.pointer, options); });
  py::list fits;
  for (PathFit& fit : path.fits) {
    fits.append(py::dict(
        "status"_a = name_of(fit.status), "coef"_a = array_of(std::move(fit.coef.values)),
        "deviance"_a = fit.deviance, "constant"_a = fit.constant, "parameters"_a = fit.parameters,
        "strength"_a = fit.strength, "penalty"_a = fit.penalty));
  }
  return py::make_tuple(fields_of(std::move(path.last)), fits);
}

py::tuple refine(const Basis& basis, py::handle inverse, py::handle start, int rounds,
                 const py::function& sums) {
  const Matrix solver = matrix_of(inverse);
  Matrix coef = matrix_of(start);
  require(solver.rows() == coef.rows() && solver.cols() == coef.rows() &&
          std::ssize(basis.centre) == coef.rows());
  const auto checked = [&](const Matrix& at) {
    const Matrix found = matrix_of(call_python(sums, array_of(at)));
    require(found.rows() == at.rows() + 1 && found.cols() == at.cols());
    return found;
  };
  Vector squares = refine_least_squares(
      basis, coef, rounds, checked, [&](Vector score) { return Vector(product(solver, score)); });
  return py::make_tuple(array_of(std::move(coef)), array_of(std::move(squares)));
}

py::tuple project(const py::array_t<double, py::array::c_style>& facets, py::handle point) {
  const Vector target = vector_of(point);
  require(facets.ndim() == 2 && facets.shape(1) == target.size());
  const auto columns = Matrix::Map(facets.data(), facets.shape(1), facets.shape(0));
  Projection found = without_gil([&] { return project_on_cone(columns, target); });
  return py::make_tuple(array_of(std::move(found.nearest)), found.active);
}

void bind(py::module_& module) {
  bind_rows(module);
  bind_passes(module);
  bind_averages(module);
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
      .def("sample", &Source::sample, py::keep_alive<0, 1>())
      .def("products",
           [](const Source& source) {
             Request unit{{.weighting = Weighting::unit}};
             unit.basis.centre = source.centre;
             return array_of(without_gil([&] { return source.evaluate(unit).information; }));
           })
      .def_readwrite("centre", &Source::centre);
  module.def("solve", &solve_model, "source"_a, "family"_a, py::kw_only(), "watcher"_a,
             "estimate_extras"_a, "firth"_a, "separation_ruled_out"_a, "complete"_a, "wanted"_a,
             "start"_a, "separating"_a, "constraints"_a, "targets"_a, "penalty"_a, "first_pass"_a);
  module.def("solve_path", &solve_penalised, "source"_a, "family"_a, py::kw_only(), "watcher"_a,
             "estimate_extras"_a, "strengths"_a, "l1_ratio"_a, "scales"_a, "factors"_a,
             "relative"_a, "tolerance"_a);
  bind_parts(module, [](Solution s) { return fields_of(std::move(s)); });
  module.def("refine_least_squares", &refine);
  module.def("project_on_cone", &project);
}

const Submodule registered("glm", bind);

}  // namespace
}  // namespace likely
