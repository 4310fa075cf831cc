// Requests, sums and the passes that answer them. Requests and sums pickle, to reach other
// processes.
#include "bindings/glm.hpp"
#include "glm/pass/rowwise.hpp"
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

constexpr const char* kLinks[] = {"identity", "log",     "logit",           "probit", "cloglog",
                                  "cauchit",  "inverse", "inverse_squared", "sqrt"};
constexpr const char* kPredictors[] = {"absent", "basis", "compensated", "response"};
constexpr const char* kWeightings[] = {"none", "observed", "expected", "unit", "hc0"};
constexpr const char* kQuantities[] = {"link",        "mean",     "variance", "deviance",
                                       "pearson",     "response", "working",  "leverage",
                                       "information", "score",    "weights"};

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

using PartList = std::vector<std::tuple<Index, Index, bool>>;

// The parts must take up the columns from the first on, and no column twice.
std::vector<Part> parts_from(const PartList& listed) {
  std::vector<Part> parts;
  for (const auto& [first, end, intercept] : listed) parts.push_back({first, end, intercept});
  PartList sorted = listed;
  std::ranges::sort(sorted);
  for (Index next = 0; const auto& [first, end, intercept] : sorted) {
    require(first == std::exchange(next, end) && end >= first + intercept);
  }
  return parts;
}

PartList list_of(const std::vector<Part>& parts) {
  PartList listed;
  for (const auto& [first, end, intercept] : parts) listed.emplace_back(first, end, intercept);
  return listed;
}

Request request_of(const HeldFamily& family, const Basis& basis, std::string_view predictor,
                   py::handle coef, std::string_view weighting, py::handle separating,
                   py::handle inverse, bool measure, bool extras, py::handle effects,
                   const py::list& tables) {
  const Vector own = vector_of(coef), more = vector_of(effects);
  Vector all(own.size() + more.size());
  all << own, more;
  return {{.predictor = named<Predictor>(predictor, kPredictors),
           .weighting = named<Weighting>(weighting, kWeightings),
           .extras = extras,
           .measure = measure},
          family.pointer,
          basis,
          std::move(all),
          matrix_of(separating),
          matrix_of(inverse),
          {matrices_of(tables), {}}};
}

// Calls fill(out) for as many values as the vector has.
py::array filled_like(const MatrixView<double>& vector, auto fill) {
  require(vector.cols == 1);
  py::array_t<double> out(vector.rows);
  without_gil([&, data = out.mutable_data()] { fill(data); });
  return out;
}

void bind_family(py::module_& module) {
  using Values =
      py::array_t<double, int{py::array::forcecast} | py::detail::npy_api::NPY_ARRAY_ALIGNED_>;
  const auto ends = [](auto range) { return std::pair(range.low, range.high); };
  py::class_<HeldFamily>(module, "Family", py::module_local())
      .def(py::init([](std::string name, std::string_view link, std::vector<double> parameters,
                       Index classes, const PartList& parts) {
             return HeldFamily{make_family(
                 {name, named<Link>(link, kLinks), parameters, classes, false, parts_from(parts)})};
           }),
           "name"_a, "link"_a, "parameters"_a, "classes"_a, "parts"_a = PartList{})
      .def_property_readonly("canonical", [](const HeldFamily& f) { return f->canonical(); })
      .def_property_readonly("saturated", [](const HeldFamily& f) { return f->traits.saturated; })
      .def_property_readonly("predictors", [](const HeldFamily& f) { return f->predictors(); })
      .def_property_readonly("towards_zero", [](const HeldFamily& f) { return f->towards_zero(); })
      .def_property_readonly("towards_one", [](const HeldFamily& f) { return f->towards_one(); })
      .def_property_readonly("support",
                             [=](const HeldFamily& f) { return ends(f->traits.support); })
      .def_property_readonly("means", [=](const HeldFamily& f) { return ends(f->traits.means); })
      .def_property_readonly("domain", [=](const HeldFamily& f) { return ends(f->domain()); })
      .def("link", [](const HeldFamily& f, double mean) { return link_of(f->spec.link, mean); })
      .def(
          "inverse_link",
          [](const HeldFamily& f, const Values& values, int order) {
            const auto eta = view_of<double>(values);
            return filled_like(
                eta, [&](double* out) { mean_derivative(f->spec.link, order, eta, out); });
          },
          "eta"_a, "order"_a = 0)
      .def("unit_deviance", [](const HeldFamily& f, const Values& responses, const Values& means) {
        const auto y = view_of<double>(responses), mean = view_of<double>(means);
        require(mean.rows == y.rows && mean.cols == 1 && f->spec.classes == 0 && f->width() == 1);
        return filled_like(y, [&](double* out) { unit_deviances(*f.pointer, y, mean, out); });
      });
}

void bind_request(py::module_& module) {
  const py::none none;
  py::class_<Request>(module, "Request", py::module_local())
      .def(py::init(&request_of), "family"_a, "basis"_a, "predictor"_a = "absent", "coef"_a = none,
           "weighting"_a = "none", "separating"_a = none, "inverse"_a = none, "measure"_a = false,
           "extras"_a = false, "effects"_a = none, "tables"_a = py::list())
      .def_readwrite("measure", &Request::measure)
      .def_readwrite("gram_stride", &Request::gram_stride)
      .def(py::pickle(
          [](const Request& r) {
            const Spec& spec = r.family->spec;
            return py::dict(
                "settings"_a = bytes_of<Settings>(r), "name"_a = spec.name,
                "link"_a = static_cast<int>(spec.link), "parameters"_a = spec.parameters,
                "classes"_a = spec.classes, "symmetric"_a = spec.symmetric,
                "parts"_a = list_of(spec.parts), "basis"_a = parts_of(r.basis),
                "coef"_a = array_of(r.coef), "separating"_a = array_of(r.separating),
                "inverse"_a = array_of(r.inverse), "tables"_a = arrays_of(r.group_inverse.terms));
          },
          [](const py::dict& s) {
            const auto [centre, columns, table] =
                s["basis"].cast<std::tuple<std::vector<double>, std::vector<Index>, py::object>>();
            const Spec spec{s["name"].cast<std::string>(),
                            Link{s["link"].cast<int>()},
                            s["parameters"].cast<std::vector<double>>(),
                            s["classes"].cast<Index>(),
                            s["symmetric"].cast<bool>(),
                            parts_from(s["parts"].cast<PartList>())};
            return Request{from_bytes<Settings>(s["settings"]), make_family(spec),
                           basis_of(centre, columns, table),    vector_of(s["coef"]),
                           matrix_of(s["separating"]),          matrix_of(s["inverse"]),
                           {matrices_of(s["tables"]), {}}};
          }));

  py::class_<Sums>(module, "Sums", py::module_local())
      .def_property_readonly("deviance", [](const Sums& s) { return s.fit.deviance; })
      .def_property_readonly("eta",
                             [](const Sums& s) { return std::pair(s.fit.eta.low, s.fit.eta.high); })
      .def_property_readonly("score", [](const Sums& s) { return array_of(s.score); })
      .def_property_readonly("information",
                             [](const Sums& s) { return array_of(s.bordered_information()); })
      .def_property_readonly("border", [](const Sums& s) { return array_of(s.border); })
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
            return py::dict(
                "scalars"_a = bytes_of<Scalars>(s), "score"_a = array_of(s.score),
                "class_weights"_a = array_of(s.class_weights),
                "magnitudes"_a = array_of(s.magnitudes), "information"_a = array_of(s.information),
                "border"_a = array_of(s.border), "tables"_a = arrays_of(s.groups.terms));
          },
          [](const py::dict& s) {
            return Sums{from_bytes<Scalars>(s["scalars"]), vector_of(s["score"]),
                        vector_of(s["class_weights"]),     vector_of(s["magnitudes"]),
                        matrix_of(s["information"]),       matrix_of(s["border"]),
                        {matrices_of(s["tables"]), {}}};
          }));
}

void check(const Rows& rows, const Request& request) {
  const Index p = rows.design.columns, size = p * request.family->predictors();
  const Predictor predictor = request.predictor;
  require_fitting(*request.family, p);
  require(request.gram_stride > 0);
  require(std::ssize(request.basis.centre) == p || !request.reads_design());
  require(predictor == Predictor::absent
              ? request.weighting == Weighting::none || request.weighting == Weighting::unit
          : predictor == Predictor::response
              ? request.coef.size() == 2
              : request.coef.size() == size ||
                    (size == p && request.coef.size() == size + count_effects(rows.groups)));
  const std::vector<Matrix>& tables = request.group_inverse.terms;
  require(tables.empty() || tables.size() == rows.groups.size());
  for (std::size_t f = 0; f < tables.size(); ++f) {
    const Index q = rows.groups[f].width();
    require(tables[f].rows() == rows.groups[f].levels && tables[f].cols() == q * (p + q));
  }
  const Index length = request.separating.rows();
  require(
      request.separating.size() == 0 ||
      (rows.y && (length == size || (size == p && length == size + count_effects(rows.groups)))));
  const bool square =
      request.inverse.rows() >= size && request.inverse.cols() == request.inverse.rows();
  require(square || request.inverse.size() == 0);
}

py::tuple describe_rows(const HeldRows& rows, const Request& request, std::string_view name) {
  const auto quantity = named<Quantity>(name, kQuantities);
  check(rows, request);
  require(!needs_variance(quantity) || request.inverse.size() > 0 || rows.design.columns == 0);
  py::array_t<double> out({rows.design.rows, width_of(quantity, request)});
  double* data = out.mutable_data();
  const std::uint64_t fingerprint =
      without_gil([&] { return describe(rows, request, quantity, data); });
  return py::make_tuple(out, fingerprint);
}

py::array intervals(const HeldFamily& family, const py::array& predictors,
                    const py::array& variances, double critical) {
  const auto eta = view_of<double>(predictors), variance = view_of<double>(variances);
  require(eta.cols == 1 && variance.cols == 1 && eta.rows == variance.rows);
  py::array_t<double> out({Index{4}, eta.rows});
  double* data = out.mutable_data();
  without_gil([&] { mean_intervals(*family.pointer, eta, variance, critical, data); });
  return out;
}

py::array group_sums(const HeldRows& rows, const Request& request, const py::array& scores,
                     const py::array& groups, Index count) {
  check(rows, request);
  const auto view = view_of<double>(scores);
  const Numbers codes = numbers_of(groups);
  const Index k = view.cols;
  require(view.rows == rows.design.rows && codes.rows() == view.rows);
  const bool folds = !request.family->spec.parts.empty();
  require(!folds || k == request.family->width());
  py::array_t<double> out({count, (folds ? 1 : k) * rows.design.columns});
  double* data = out.mutable_data();
  without_gil([&] { add_by_group(rows, request, view, codes, count, data); });
  return out;
}

}  // namespace

void require_fitting(const Family& family, Index columns) {
  Index taken = 0;
  for (const Part& part : family.spec.parts) taken += part.end - part.first;
  require(family.spec.parts.empty() || taken == columns);
}

void bind_passes(py::module_& module) {
  bind_basis(module);
  bind_family(module);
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
