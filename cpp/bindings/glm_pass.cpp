// Requests, sums and the passes that answer them. Requests and sums pickle, to reach other
// processes.
#include "bindings/glm.hpp"
#include "glm/rowwise.hpp"
#include "linalg/basis.hpp"

namespace likely {
namespace {

using namespace glm;
using namespace py::literals;

template <class Enum, std::size_t N>
Enum named(std::string_view name, const char* const (&names)[N]) {
  const auto found = std::find(names, names + N, name);
  require(found != names + N);
  return static_cast<Enum>(found - names);
}

constexpr const char* kLaws[] = {
    "gaussian",         "binomial", "poisson",           "gamma",
    "inverse_gaussian", "tweedie",  "negative_binomial", "multinomial"};
constexpr const char* kLinks[] = {"identity", "log",     "logit",           "probit", "cloglog",
                                  "cauchit",  "inverse", "inverse_squared", "sqrt"};
constexpr const char* kPredictors[] = {"absent", "basis", "compensated", "response"};
constexpr const char* kWeightings[] = {"none", "observed", "expected", "unit", "hc0", "hc3"};
constexpr const char* kQuantities[] = {"link",     "mean",    "variance", "deviance",  "pearson",
                                       "response", "working", "leverage", "influence", "score"};

template <class Plain>
py::bytes bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Plain>
Plain from_bytes(py::handle bytes) {
  const auto view = bytes.cast<std::string_view>();
  require(view.size() == sizeof(Plain));
  Plain value;
  std::memcpy(static_cast<void*>(&value), view.data(), sizeof value);
  return value;
}

Basis basis_of(std::vector<double> centre, const std::vector<Index>& columns,
               py::handle combinations) {
  Basis basis{std::move(centre), {}};
  const Matrix table = matrix_of(combinations);
  const Index p = std::ssize(basis.centre);
  require(columns.empty() || (table.rows() == p && table.cols() == std::ssize(columns)));
  for (Index r = 0; r < std::ssize(columns); ++r) {
    require(columns[r] > (r > 0 ? columns[r - 1] : -1) && columns[r] < p);
    basis.replacements.push_back({columns[r], {table.col(r).begin(), table.col(r).end()}});
  }
  return basis;
}

py::tuple parts_of(const Basis& basis) {
  std::vector<Index> columns;
  Matrix table(basis.centre.size(), basis.replacements.size());
  for (const auto& [column, combination] : basis.replacements) {
    std::ranges::copy(combination, table.col(std::ssize(columns)).data());
    columns.push_back(column);
  }
  return py::make_tuple(basis.centre, columns, array_of(std::move(table)));
}

// Applies a map of one predictor's coefficients to every predictor in every column.
template <void (*... Maps)(const Basis&, double*)>
py::array mapped(const Basis& basis, const py::array& values) {
  Matrix table = matrix_of(values);
  const auto p = std::ssize(basis.centre);
  require(p == 0 ? table.size() == 0 : table.rows() % p == 0);
  for (Index first = 0; first < table.size(); first += p) (Maps(basis, table.data() + first), ...);
  return values.ndim() == 1 ? array_of(Vector(table)) : array_of(std::move(table));
}

void bind_basis(py::module_& module) {
  py::class_<Basis>(module, "Basis", py::module_local())
      .def(py::init(&basis_of))
      .def("parts", &parts_of)
      .def_property_readonly("refined", [](const Basis& b) { return !b.replacements.empty(); })
      .def("covariance",
           [](const Basis& basis, py::handle values) {
             Matrix inverse = matrix_of(values);
             require(inverse.rows() == inverse.cols() &&
                     (inverse.size() == 0 ||
                      (!basis.centre.empty() && inverse.rows() % basis.centre.size() == 0)));
             return array_of(covariance_of(basis, std::move(inverse)));
           })
      .def("to_centred", &mapped<to_centred>)
      .def("from_centred", &mapped<from_centred>)
      .def("centre", &mapped<centre_coefficients>)
      .def("uncentre", &mapped<uncentre>)
      .def("centre_rows", &mapped<centre_functional>)
      .def("rows_from_design", &mapped<centre_functional, functional_from_centred>);
}

Request request_of(const Family& family, const Basis& basis, std::string_view predictor,
                   py::handle coef, std::string_view weighting, py::handle rays, py::handle inverse,
                   bool measure) {
  Request request;
  request.family = family;
  request.basis = basis;
  request.predictor = named<Predictor>(predictor, kPredictors);
  request.coef = vector_of(coef);
  request.weighting = named<Weighting>(weighting, kWeightings);
  request.rays = matrix_of(rays);
  request.inverse = matrix_of(inverse);
  request.measure = measure;
  return request;
}

void bind_request(py::module_& module) {
  py::class_<Family>(module, "Family", py::module_local())
      .def(py::init([](std::string_view law, std::string_view link, double shape, Index classes) {
        const Family family{named<Law>(law, kLaws), named<Link>(link, kLinks), shape, classes};
        require(family.law == Law::multinomial ? classes >= 2 : classes == 0);
        return family;
      }))
      .def_property_readonly("canonical", &Family::canonical)
      .def_property_readonly("towards_zero", &Family::towards_zero)
      .def_property_readonly("towards_one", &Family::towards_one)
      .def_property_readonly(
          "domain", [](const Family& f) { return std::pair(f.domain().low, f.domain().high); })
      .def("link", &Family::link_of)
      .def("inverse_link", [](const Family& family, py::handle values) {
        const Vector eta = vector_of(values);
        Vector padded = Vector::Ones(round_up(eta.size(), kLanes));
        padded.head(eta.size()) = eta;
        inverse_link(family.link, padded.data(), padded.size());
        padded.conservativeResize(eta.size());
        return array_of(std::move(padded));
      });

  const py::none none;
  py::class_<Request>(module, "Request", py::module_local())
      .def(py::init(&request_of), "family"_a, "basis"_a, "predictor"_a = "absent", "coef"_a = none,
           "weighting"_a = "none", "separating"_a = none, "inverse"_a = none, "measure"_a = false)
      .def_readwrite("measure", &Request::measure)
      .def(py::pickle(
          [](const Request& r) {
            return py::make_tuple(bytes_of<Settings>(r), parts_of(r.basis), array_of(r.coef),
                                  array_of(r.rays), array_of(r.inverse));
          },
          [](const py::tuple& s) {
            const auto [centre, columns, table] =
                s[1].cast<std::tuple<std::vector<double>, std::vector<Index>, py::object>>();
            return Request{from_bytes<Settings>(s[0]), basis_of(centre, columns, table),
                           vector_of(s[2]), matrix_of(s[3]), matrix_of(s[4])};
          }));

  py::class_<Sums>(module, "Sums", py::module_local())
      .def_property_readonly("deviance", [](const Sums& s) { return s.fit.deviance; })
      .def_property_readonly("pearson", [](const Sums& s) { return s.fit.pearson; })
      .def_property_readonly("eta",
                             [](const Sums& s) { return std::pair(s.fit.eta.low, s.fit.eta.high); })
      .def_property_readonly("score", [](const Sums& s) { return array_of(s.score); })
      .def_property_readonly("information", [](const Sums& s) { return array_of(s.information); })
      .def_readonly("fingerprint", &Sums::fingerprint)
      .def("__add__",
           [](Sums total, const Sums& other) {
             require(total.score.size() == other.score.size() &&
                     total.information.size() == other.information.size());
             total += other;
             return total;
           })
      .def(py::pickle(
          [](const Sums& s) {
            return py::make_tuple(bytes_of<Scalars>(s), array_of(s.score), array_of(s.theta_cross),
                                  array_of(s.class_weights), array_of(s.magnitudes),
                                  array_of(s.information));
          },
          [](const py::tuple& s) {
            return Sums{from_bytes<Scalars>(s[0]), vector_of(s[1]), vector_of(s[2]),
                        vector_of(s[3]),           vector_of(s[4]), matrix_of(s[5])};
          }));
}

void check(const Rows& rows, const Request& request) {
  const Index p = rows.design.columns, size = p * request.family.predictors();
  const Predictor predictor = request.predictor;
  require(std::ssize(request.basis.centre) == p || !request.reads_design());
  require(predictor == Predictor::absent ||
          request.coef.size() == (predictor == Predictor::response ? 2 : size));
  require(request.rays.size() == 0 || (request.rays.rows() == size && rows.y));
  const bool square = request.inverse.rows() == size && request.inverse.cols() == size;
  require(square || (request.inverse.size() == 0 && request.weighting != Weighting::hc3));
}

py::tuple describe_rows(const HeldRows& rows, const Request& request, std::string_view name) {
  const auto quantity = named<Quantity>(name, kQuantities);
  check(rows, request);
  require(!needs_variance(quantity) || request.inverse.size() > 0 || rows.design.columns == 0);
  py::array_t<double> out({rows.design.rows, width_of(quantity, request.family)});
  double* data = out.mutable_data();
  const std::uint64_t fingerprint =
      without_gil([&] { return describe(rows, request, quantity, data); });
  return py::make_tuple(out, fingerprint);
}

py::array intervals(const Family& family, const py::array& predictors, const py::array& variances,
                    double critical) {
  const auto eta = view_of<double>(predictors), variance = view_of<double>(variances);
  require(eta.cols == 1 && variance.cols == 1 && eta.rows == variance.rows);
  py::array_t<double> out({Index{4}, eta.rows});
  double* data = out.mutable_data();
  without_gil([&] { mean_intervals(family, eta, variance, critical, data); });
  return out;
}

py::array group_sums(const HeldRows& rows, const Request& request, const py::array& scores,
                     const py::array& groups, Index count) {
  check(rows, request);
  const auto view = view_of<double>(scores);
  const Numbers codes = numbers_of(groups);
  const Index k = request.family.predictors();
  require(view.rows == rows.design.rows && view.cols == k && codes.rows() == view.rows);
  py::array_t<double> out({count, k * rows.design.columns});
  double* data = out.mutable_data();
  without_gil([&] { add_by_group(rows, request, view, codes, count, data); });
  return out;
}

}  // namespace

void bind_passes(py::module_& module) {
  bind_basis(module);
  bind_request(module);
  module.def("evaluate", [](const HeldRows& rows, const Request& request) {
    check(rows, request);
    require(static_cast<bool>(rows.y));
    return without_gil([&] { return evaluate(rows, request); });
  });
  module.def("describe", &describe_rows);
  module.def("mean_intervals", &intervals);
  module.def("group_sums", &group_sums);
  module.def("multiply", [](const HeldRows& rows, const Basis& basis, py::handle values) {
    const Matrix coef = matrix_of(values);
    require(coef.rows() == rows.design.columns && std::ssize(basis.centre) == coef.rows());
    return array_of(without_gil([&] { return multiply(rows, basis, coef); }));
  });
  module.def("residual_sums", [](const HeldRows& rows, const Basis& basis, py::handle y,
                                 py::handle values, bool compensated) {
    const Matrix coef = matrix_of(values);
    const Numbers responses = numbers_of(y);
    require(coef.rows() == rows.design.columns && std::ssize(basis.centre) == coef.rows());
    require(responses.rows() == rows.design.rows && responses.cols() == coef.cols());
    return array_of(
        without_gil([&] { return residual_sums(rows, basis, responses, coef, compensated); }));
  });
}

}  // namespace likely
