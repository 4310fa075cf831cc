#include <algorithm>
#include <optional>

#include "bindings/bindings.hpp"
#include "likelihood/decisions.hpp"
#include "likelihood/fit.hpp"
#include "likelihood/monotone.hpp"
#include "likelihood/newton.hpp"
#include "likelihood/quantiles.hpp"
#include "likelihood/vectors.hpp"

namespace likely::likelihood {
namespace {

using Doubles = py::array_t<double, py::array::c_style>;

// Releasing the GIL costs more than a pass over a few rows.
class Unlocked {
 public:
  explicit Unlocked(Index work) {
    if (work > 512) release_.emplace();
  }

 private:
  std::optional<WithoutGil> release_;
};

Table table_of(const py::array& array) {
  const auto from = [](const auto& view, Column::Type type) {
    return Table{view.rows, view.cols, {view.data, view.row_step, type}, view.col_step};
  };
  if (holds<double>(array)) return from(view_of<double>(array), Column::Type::float64);
  if (holds<float>(array)) return from(view_of<float>(array), Column::Type::float32);
  return from(view_of<std::int64_t>(array), Column::Type::int64);
}

Column column_of(py::handle values, Index size) {
  if (values.is_none()) return {};
  const Table table = table_of(values.cast<py::array>());
  if (table.rows != size || table.cols != 1) throw py::value_error("columns differ in length");
  return table.first;
}

// From the tuple (x, weights, censored, upper, truncated), which must outlive it.
Batch batch_of(const py::tuple& columns) {
  const Table x = table_of(columns[0].cast<py::array>());
  Batch batch{x.rows, x.first, column_of(columns[1], x.rows)};
  if (!columns[2].is_none()) {
    const auto flags = view_of<bool>(columns[2].cast<py::array>());
    if (flags.rows != x.rows || (flags.row_step != 1 && flags.rows > 1)) {
      throw py::value_error("censoring flags must be contiguous, one a row");
    }
    batch.censored = flags.data;
  }
  batch.upper = column_of(columns[3], x.rows);
  batch.truncated = column_of(columns[4], x.rows);
  return batch;
}

// Structs of doubles cross as plain arrays, which Python can add, pickle and send.
template <class Struct>
Doubles packed(const Struct& value) {
  Doubles array(sizeof value / sizeof(double));
  std::copy_n(reinterpret_cast<const double*>(&value), array.size(), array.mutable_data());
  return array;
}

template <class Struct>
Struct unpacked(py::handle values) {
  const auto array = values.cast<Doubles>();
  if (array.nbytes() != sizeof(Struct)) throw py::value_error("the array has the wrong length");
  Struct value;
  std::copy_n(array.data(), array.size(), reinterpret_cast<double*>(&value));
  return value;
}

// The place of each member of a `Summary` in its array.
py::dict summary_fields() {
  py::dict places;
#define LIKELY_FIELD(name) places[#name] = offsetof(Summary, name) / sizeof(double)
  LIKELY_FIELD(negated_lowest), LIKELY_FIELD(highest), LIKELY_FIELD(highest_censored);
  LIKELY_FIELD(invalid), LIKELY_FIELD(weight), LIKELY_FIELD(censored_weight), LIKELY_FIELD(total);
  LIKELY_FIELD(drift), LIKELY_FIELD(centred), LIKELY_FIELD(carrier), LIKELY_FIELD(truncated_weight);
  LIKELY_FIELD(interval_weight), LIKELY_FIELD(fingerprint), LIKELY_FIELD(highest_lower_limit);
  LIKELY_FIELD(lowest_upper_limit);
#undef LIKELY_FIELD
  return places;
}

Doubles merged(const Doubles& first, const Doubles& second) {
  return packed(unpacked<Summary>(first) += unpacked<Summary>(second));
}

Parameters parameters_of(const py::tuple& values) {
  Parameters parameters{};
  for (std::size_t j = 0; j < values.size(); ++j) parameters.at(j) = values[j].cast<double>();
  return parameters;
}

// Rows that Python reaches in batches. See `Passes` in likelihood.pyi.
class PythonRows final : public Rows {
 public:
  explicit PythonRows(py::handle passes) : passes_(passes) {}

  Batch pilot() override { return batch_of(pilot_ = call_python(passes_.attr("pilot"))); }
  Summary summarise(const Family&, const Frame& frame) override {
    return unpacked<Summary>(call_python(passes_.attr("summarise"), packed(frame)));
  }
  Terms evaluate(const Family&, const Parameters& parameters) override {
    return unpacked<Terms>(call_python(passes_.attr("evaluate"), packed(parameters)));
  }

 private:
  py::handle passes_;
  py::tuple pilot_;
};

py::dict fit_rows(std::string_view name, py::handle source, const py::tuple& held, py::handle frame,
                  py::handle summary, py::handle near) {
  const Family& family = family_named(name);
  const Parameters fixed = parameters_of(held);
  const bool known = !summary.is_none();
  std::optional<Parameters> start;
  if (!near.is_none()) start = parameters_of(near.cast<py::tuple>());
  FirstPass first;
  if (known) first = {unpacked<Frame>(frame), unpacked<Summary>(summary)};
  const auto run = [&](Rows&& rows, Index work) {
    const Unlocked unlocked(work);
    if (!known) first = first_pass(family, rows, fixed);
    return fit(family, rows, first, fixed, known, start);
  };
  const bool in_memory = py::isinstance<py::tuple>(source);
  const Batch batch = in_memory ? batch_of(py::reinterpret_borrow<py::tuple>(source)) : Batch{};
  const Estimate estimate =
      in_memory ? run(BatchRows(batch), batch.size) : run(PythonRows(source), 0);

  std::vector<int> free;
  for (int j = 0; j < family.traits.size; ++j) {
    if (std::isnan(fixed[j])) free.push_back(j);
  }
  const Index size = std::ssize(free);
  Doubles coef(size), se(size), root({size, size});
  for (Index i = 0; i < size; ++i) {
    coef.mutable_at(i) = estimate.parameters[free[i]];
    se.mutable_at(i) = estimate.se[free[i]];
    for (Index j = 0; j < size; ++j) root.mutable_at(i, j) = estimate.root[free[i]][free[j]];
  }
  constexpr std::array kOutcomes{"converged",    "boundary", "invalid",   "empty",
                                 "all_censored", "constant", "no_maximum"};
  using namespace py::literals;
  return py::dict("outcome"_a = kOutcomes[static_cast<int>(estimate.outcome)],
                  "loglik"_a = estimate.loglik, "coef"_a = coef, "se"_a = se, "root"_a = root,
                  "frame"_a = packed(first.frame), "summary"_a = packed(first.summary));
}

Doubles scores_of(std::string_view name, const py::tuple& values, const py::tuple& columns) {
  const Family& family = family_named(name);
  const Batch batch = batch_of(columns);
  const Parameters parameters = parameters_of(values);
  const Index size = family.traits.size;
  Doubles scores({batch.size, size});
  double* out = scores.mutable_data();
  {
    const Unlocked unlocked(batch.size);
    row_scores(family, parameters, batch, out);
  }
  for (double* row = out; row < out + batch.size * size; row += size) {
    Vector score{};
    std::copy_n(row, size, score.begin());
    std::copy_n(score_in_parameters(family.traits, parameters, score).begin(), size, row);
  }
  return scores;
}

py::object derivatives(std::string_view name, const py::tuple& columns, const py::tuple& values) {
  const Family& family = family_named(name);
  const Batch batch = batch_of(columns);
  const Parameters parameters = parameters_of(values);
  std::optional<Terms> terms;
  {
    const Unlocked unlocked(batch.size);
    if (summarise(family, {0.5, 1, family.traits.trials(parameters)}, batch).invalid == 0) {
      terms = in_parameters(family.traits, parameters, evaluate(family, parameters, batch));
    }
  }
  if (!terms) return py::none();
  const Index size = family.traits.size;
  Doubles hessian({size, size});
  for (Index i = 0; i < size; ++i)
    std::copy_n(terms->hessian[i].begin(), size, hessian.mutable_data(i));
  return py::make_tuple(Doubles(size, terms->score.data()), hessian);
}

Doubles apply_function(std::string_view name, int function, const py::array& x,
                       const py::tuple& values) {
  const Table table = table_of(x);
  Parameters parameters{};
  std::array<Column, kMostParameters> columns{};
  for (std::size_t j = 0; j < values.size(); ++j) {
    if (py::isinstance<py::float_>(values[j])) {
      parameters.at(j) = values[j].cast<double>();
    } else {
      columns.at(j) = column_of(values[j], table.rows);
    }
  }
  Doubles out(table.rows);
  double* results = out.mutable_data();
  {
    const Unlocked unlocked(table.rows);
    apply(family_named(name), Function{function}, parameters, columns, table.first, table.rows,
          results);
  }
  return out;
}

void require_size(const Doubles& array, Index size) {
  if (array.size() != size) throw py::value_error("the array does not match the columns of x");
}

Doubles conditioned(std::string_view name, const py::array& x, const Doubles& first, double second,
                    double level, double total, double slack) {
  const Table table = table_of(x);
  require_size(first, table.cols);
  std::vector<Parameters> parameters;
  for (Index j = 0; j < table.cols; ++j) parameters.push_back({first.data()[j], second});
  Doubles out(table.rows);
  double* results = out.mutable_data();
  {
    const Unlocked unlocked(x.size());
    conditioned_log_density(family_named(name), parameters, table, level, total, slack, results);
  }
  return out;
}

Doubles normal_density(const py::array& x, const Doubles& loc, const Doubles& whitener,
                       double level) {
  const Table table = table_of(x);
  require_size(loc, table.cols);
  require_size(whitener, table.cols * table.cols);
  Doubles out(table.rows);
  double* results = out.mutable_data();
  {
    const Unlocked unlocked(x.size());
    normal_log_density(table, loc.data(), whitener.data(), level, results);
  }
  return out;
}

Doubles scatter_of(const py::array& x, py::handle weights, const Doubles& centre) {
  const Table table = table_of(x);
  require_size(centre, table.cols);
  const Column column = column_of(weights, table.rows);
  Doubles sums((table.cols + 1) * (table.cols + 1));
  double* results = sums.mutable_data();
  {
    const Unlocked unlocked(x.size());
    scatter(table, column, centre.data(), results);
  }
  return sums;
}

py::tuple normal_fit(const Doubles& sums, const Doubles& centre) {
  const Index cols = centre.size();
  require_size(sums, (cols + 1) * (cols + 1));
  Doubles coef(cols * (cols + 3) / 2), se(coef.size());
  double *values = coef.mutable_data(), *errors = se.mutable_data();
  NormalEstimate found;
  {
    const Unlocked unlocked(sums.size());
    found = normal_estimate(sums.data(), centre.data(), cols, values, errors);
  }
  return py::make_tuple(coef, se, found.loglik, found.dependent, found.off_centre);
}

py::tuple cheapest_actions(const py::array& p, const py::array& costs, double slack) {
  const Table table = table_of(p);
  const auto cost = view_of<double>(costs);
  if (cost.rows != table.cols) throw py::value_error("the costs do not match the states");
  py::array_t<Index> best(table.rows);
  const bool valid = [&, out = best.mutable_data()] {
    const Unlocked unlocked(p.size());
    return cheapest(table, cost, slack, out);
  }();
  return py::make_tuple(best, valid);
}

py::tuple error_sums(const py::array& x, double action) {
  const Table table = table_of(x);
  const ErrorSums sums = [&] {
    const Unlocked unlocked(table.rows);
    return sum_errors(table.first, table.rows, action);
  }();
  return py::make_tuple(sums.squares, sums.over, sums.under);
}

// One number stands for a column of it.
MatrixView<double> counts_of(const py::array& counts, Index rows) {
  if (counts.ndim() == 0 && holds<double>(counts)) {
    return {static_cast<const double*>(counts.data()), rows, 1};
  }
  const auto view = view_of<double>(counts);
  if (view.rows != rows) throw py::value_error("columns differ in length");
  return view;
}

py::object monotone_curve(const py::array& x, const py::array& hits, const py::array& trials,
                          bool rising) {
  const Index size = view_of<double>(x).rows;
  const Doses rows{view_of<double>(x), counts_of(hits, size), counts_of(trials, size)};
  Doubles table({Index{4}, size});
  double* out = table.mutable_data();
  Index kept;
  {
    const Unlocked unlocked(size);
    kept = tally_doses(rows, out);
    pool_violators({out + size, kept, 1, 1}, {out + 2 * size, kept, 1, 1}, rising, out + 3 * size);
    for (Index j = 1; j < 4 && kept < size; ++j) {
      std::memmove(out + j * kept, out + j * size, kept * sizeof(double));
    }
  }
  if (kept < size) table.resize({Index{4}, kept}, false);
  return kept > 0 ? py::object(table) : py::none();
}

Doubles pooled(const py::array& hits, const py::array& trials) {
  const auto counts = view_of<double>(hits), sizes = counts_of(trials, counts.rows);
  Doubles levels(counts.rows);
  double* results = levels.mutable_data();
  {
    const Unlocked unlocked(counts.rows);
    pool_violators(counts, sizes, true, results);
  }
  return levels;
}

// One pass over one batch, for a caller that adds the pieces.
template <class Argument, auto pass>
Doubles piece(std::string_view name, const Doubles& argument, const py::tuple& columns) {
  const Batch batch = batch_of(columns);
  const auto at = unpacked<Argument>(argument);
  return packed([&] {
    const Unlocked unlocked(batch.size);
    return pass(family_named(name), at, batch);
  }());
}

const Submodule submodule("likelihood", [](py::module_& module) {
  module.attr("STEP_SLACK") = kSlack;
  module.attr("SUMMARY_FIELDS") = summary_fields();
  module.def("merge_summaries", merged);
  module.def("row_scores", scores_of);
  module.def("apply", apply_function);
  module.def("derivatives", derivatives);
  module.def("fit", fit_rows);
  module.def("summarise", piece<Frame, summarise>);
  module.def("evaluate", piece<Parameters, evaluate>);
  module.def("conditioned_log_density", conditioned);
  module.def("normal_log_density", normal_density);
  module.def("scatter", scatter_of);
  module.def("normal_estimate", normal_fit);

  module.def("cheapest", cheapest_actions);
  module.def("sum_errors", error_sums);
  module.def("monotone_curve", monotone_curve);
  module.def("pool_violators", pooled);
});

}  // namespace
}  // namespace likely::likelihood
