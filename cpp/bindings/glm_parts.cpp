#include "bindings/glm_parts.hpp"

#include "glm/many/many.hpp"
#include "glm/matched/sets.hpp"
#include "linalg/basis.hpp"

namespace likely {
namespace {

using namespace glm;
using namespace py::literals;

// Read-only, and it keeps its owner alive.
template <class T>
py::array view(py::handle owner, const T* data, std::vector<Index> shape) {
  py::array array = py::array_t<T>(std::move(shape), data, owner);
  array.attr("setflags")("write"_a = false);
  return array;
}

template <class Class, class Member>
auto vector_view(Member member) {
  return [member](py::handle self) {
    const auto& values = member(self.cast<const Class&>());
    return view(self, values.data(), {std::ssize(values)});
  };
}

void bind_partition(py::module_& module) {
  py::class_<Partition>(module, "Partition", py::module_local())
      .def(py::init([](const py::array& array, Index levels) {
        const Numbers codes = numbers_of(array);
        require(levels >= 0 && codes.cols() == 1);
        return without_gil([&] { return Partition(codes, levels); });
      }))
      .def_property_readonly("order",
                             vector_view<Partition>([](auto& p) -> auto& { return p.order; }))
      .def_property_readonly("starts",
                             vector_view<Partition>([](auto& p) -> auto& { return p.starts; }));
}

MatchedSource matched(const HeldRows& rows, const Partition& partition, const HeldFamily& family) {
  require(rows.y && partition.rows == rows.design.rows && !rows.design.intercept);
  require(rows.groups.empty() && family->predictors() == 1);
  return without_gil([&] {
    Request request{{.summarise = true, .measure = true, .magnitudes = true}, family.pointer};
    request.basis.centre.resize(rows.design.columns);
    const Sums plain = evaluate(rows, request);
    const bool finite = (plain.magnitudes.array() <= kLargestValue).all();
    if (plain.response.bad > 0 || plain.response.rows == 0 || !finite) throw BadRows{};
    return MatchedSource(std::make_shared<Sets>(rows, partition), plain);
  });
}

const Request& checked(const MatchedSource& source, const Request& request) {
  const Index p = source.shape.columns;
  require(request.coef.size() == p && std::ssize(request.basis.centre) == p);
  require(request.separating.cols() == 0 || request.separating.rows() == p);
  return request;
}

void bind_matched(py::module_& module) {
  using Matched = MatchedSource;
  py::class_<Matched, Source>(module, "MatchedSource", py::module_local())
      .def(py::init(&matched))
      .def("evaluate",
           [](const Matched& source, const Request& request) {
             checked(source, request);
             return without_gil([&] { return source.evaluate(request); });
           })
      .def("residuals",
           [](const Matched& source, const Request& request) {
             checked(source, request);
             return array_of(without_gil([&] { return source.residuals(request); }));
           })
      .def("repeated",
           [](const Matched& source, py::handle values) {
             Vector copies = vector_of(values);
             require(copies.size() == source.sets->count());
             return source.repeated(std::move(copies));
           })
      .def_property_readonly("starts",
                             vector_view<Matched>([](auto& m) -> auto& { return m.sets->starts; }))
      .def_property_readonly("units",
                             vector_view<Matched>([](auto& m) -> auto& { return m.sets->units; }))
      .def_property_readonly("cases",
                             vector_view<Matched>([](auto& m) -> auto& { return m.sets->cases; }))
      .def_property_readonly("differences", [](py::handle self) {
        const Matrix& x = self.cast<const Matched&>().sets->x;
        return view(self, x.data(), {x.cols(), x.rows()});
      });
}

struct Solutions {
  std::vector<Solution> each;
  Index columns, size;
};

// A row for each fit. It is NaN if the fit has found no maximum, and for an aliased coefficient.
py::dict stacked(const Solutions& all) {
  const Index count = std::ssize(all.each);
  Matrix coef = Matrix::Constant(count, all.size, kNaN), variances = coef, centred = coef;
  Matrix centre = Matrix::Zero(count, all.columns), totals = Matrix::Constant(count, 6, kNaN);
  for (Index k = 0; k < count; ++k) {
    const Solution& s = all.each[k];
    if (!is_found(s.status)) continue;
    const Basis& basis = s.coordinates.basis;
    Vector own = s.coef.values;
    centred.row(k) = own;
    centre.row(k) = Vector::Map(basis.centre.data(), all.columns);
    for (Index j = 0; j < all.size; j += all.columns) uncentre(basis, own.data() + j);
    coef.row(k) = own;
    if (s.inverse.rows() >= all.size && all.size > 0) {
      const Matrix inverse = s.inverse.topLeftCorner(all.size, all.size);
      variances.row(k) = covariance_of(basis, inverse).diagonal();
    }
    for (const Index j : s.coordinates.dropped) coef(k, j) = variances(k, j) = kNaN;
    totals.row(k) << (s.status == Status::converged ? 1.0 : 0.0), s.fit.deviance, s.pearson,
        s.constant, s.response.nobs, s.response.weight;
  }
  return py::dict(
      "coef"_a = array_of(std::move(coef)), "variances"_a = array_of(std::move(variances)),
      "centred"_a = array_of(std::move(centred)), "centre"_a = array_of(std::move(centre)),
      "totals"_a = array_of(std::move(totals)));
}

void bind_many(py::module_& module, py::dict (*fields)(Solution)) {
  const auto of = [](std::vector<Solution> each, const Rows& rows, const Family& family) {
    const Index p = rows.design.columns;
    return Solutions{std::move(each), p, p * family.predictors()};
  };
  py::class_<Solutions>(module, "Solutions", py::module_local())
      .def("stacked", &stacked)
      .def("fields", [=](const Solutions& all, std::size_t k) { return fields(all.each.at(k)); });
  module.def(
      "solve_parts",
      [=](const HeldRows& rows, const Partition& partition, const HeldFamily& family,
          bool estimate_extras, bool firth) {
        require(rows.y && rows.groups.empty() && partition.rows == rows.design.rows);
        const Options options{.estimate_extras = estimate_extras, .firth = firth};
        return of(
            without_gil([&] { return solve_parts(rows, partition, *family.pointer, options); }),
            rows, *family.pointer);
      },
      "rows"_a, "partition"_a, "family"_a, py::kw_only(), "estimate_extras"_a, "firth"_a);
  module.def(
      "solve_resamples",
      [=](const HeldRows& rows, const Basis& basis, const py::array& table,
          const HeldFamily& family, bool estimate_extras, bool firth, py::handle start) {
        const auto frequencies = view_of<double>(table);
        const Options options{.start = {vector_of(start)},
                              .estimate_extras = estimate_extras,
                              .firth = firth,
                              .complete = false};
        const Index p = rows.design.columns, given = options.start.values.size();
        require(rows.y && rows.groups.empty() && frequencies.rows == rows.design.rows);
        require(std::ssize(basis.centre) == p && (given == 0 || given == p * family->predictors()));
        const auto solve = [&] {
          return solve_resamples(rows, basis.centre, frequencies, *family.pointer, options);
        };
        return of(without_gil(solve), rows, *family.pointer);
      },
      "rows"_a, "basis"_a, "frequencies"_a, "family"_a, py::kw_only(), "estimate_extras"_a,
      "firth"_a, "start"_a);
}

}  // namespace

void bind_parts(py::module_& module, py::dict (*fields)(Solution)) {
  bind_partition(module);
  bind_matched(module);
  bind_many(module, fields);
}

}  // namespace likely
