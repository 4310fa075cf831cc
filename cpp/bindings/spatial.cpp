#include "base/parallel.hpp"
#include "bindings/bindings.hpp"
#include "spatial/energy.hpp"
#include "spatial/groups.hpp"
#include "spatial/knn.hpp"
#include "spatial/pairs.hpp"
#include "spatial/queries.hpp"

namespace likely::spatial {
namespace {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Integers = py::array_t<Index, py::array::c_style | py::array::forcecast>;

Points points_of(const py::array& array) {
  if (holds<double>(array)) return view_of<double>(array);
  return view_of<float>(array);
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

// Checks what the searches assume, so that the common call needs no checks in Python.
Points queries_for(const KDTree& tree, const py::array& queries) {
  const Points points = points_of(queries);
  if ((queries.ndim() == 2 ? queries.shape(1) : 1) != tree.cloud().dims()) {
    throw py::value_error("the queries have the wrong width");
  }
  return points;
}

py::tuple query(const KDTree& tree, const py::array& queries, Index k, int route) {
  const Points points = queries_for(tree, queries);
  if (k < 1 || k > tree.cloud().size()) throw py::value_error("k is out of range");
  Doubles distances({queries.shape(0), k});
  Integers rows({queries.shape(0), k});
  double* to_distances = distances.mutable_data();
  Index* to_rows = rows.mutable_data();
  without_gil([&] { nearest(tree, points, k, Route{route}, to_distances, to_rows); });
  return py::make_tuple(std::move(distances), std::move(rows));
}

// Each query's answer is a view of the store, which lives for as long as any of them.
py::object query_radius(const KDTree& tree, const py::array& queries, const Doubles& radii,
                        int route, Index most) {
  const Points points = queries_for(tree, queries);
  const Index count = queries.shape(0);
  if (radii.size() != count) throw py::value_error("each query needs a radius");
  auto store = without_gil([&] { return within(tree, points, radii.data(), Route{route}, most); });
  if (!store) return py::none();
  const auto& lists = store->lists;
  const py::capsule owner(store.release(), [](void* held) { delete static_cast<Balls*>(held); });
  const auto& numpy = py::detail::npy_api::get();
  const auto view = [&](const py::dtype& type, Py_intptr_t size, void* data) {
    PyObject* array =
        numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, type.inc_ref().ptr(), 1, &size, nullptr,
                                    data, py::detail::npy_api::NPY_ARRAY_WRITEABLE_, nullptr);
    if (array == nullptr) throw py::error_already_set();
    numpy.PyArray_SetBaseObject_(array, owner.inc_ref().ptr());
    return array;
  };
  py::list distances(count), rows(count);
  const auto real = py::dtype::of<double>(), whole = py::dtype::of<Index>();
  for (Index q = 0; q < count; ++q) {
    PyList_SET_ITEM(distances.ptr(), q, view(real, lists[q].count, lists[q].distance));
    PyList_SET_ITEM(rows.ptr(), q, view(whole, lists[q].count, lists[q].row));
    if (q % 4096 == 4095) check_interrupt();
  }
  return py::make_tuple(distances, rows);
}

py::array points(const KDTree& tree) {
  const Cloud& cloud = tree.cloud();
  Doubles result({cloud.size(), cloud.dims()});
  without_gil([&, to = result.mutable_data()] { cloud.restore(to); });
  return result;
}

// The members of likely.neighbors.training.Tallies, which keeps the arrays alive.
Training training_of(const KDTree& tree, const py::tuple& tallies) {
  const auto integers = [&](int i) { return view_of<Index>(tallies[i]).data; };
  return {tree,
          integers(0),
          integers(1),
          integers(2),
          view_of<double>(tallies[3]).data,
          tallies[4].cast<Index>(),
          tallies[5].cast<bool>()};
}

py::array predict(const KDTree& tree, const py::tuple& tallies, const py::array& queries, Index k,
                  bool classes) {
  const Training training = training_of(tree, tallies);
  const Points points = queries_for(tree, queries);
  py::array result = classes ? py::array(Integers(queries.shape(0)))
                             : py::array(Doubles({queries.shape(0), training.width}));
  void* to = result.mutable_data();
  without_gil([&] {
    classes ? predict_classes(training, points, k, static_cast<Index*>(to))
            : predict_means(training, points, k, static_cast<double*>(to));
  });
  return result;
}

void bind_neighbours(py::module_& module) {
  py::class_<KDTree>(module, "Tree", py::module_local());
  // Functions, because they are quicker to call than a constructor and methods.
  module.def("build", [](const py::array& array, double p, Index leaf_size) {
    const Points view = points_of(array);
    return without_gil([&] {
      auto tree = std::make_unique<KDTree>(KDTree::of(view, p, leaf_size));
      tree->add_narrow_copy();
      return tree;
    });
  });
  module.def("points", points);
  module.def("query", query);
  module.def("query_radius", query_radius);
  module.def("group_rows", [](const py::array& array, const py::array& responses) {
    const Points view = points_of(array);
    const auto values = view_of<double>(responses);
    const Groups groups = without_gil([&] { return group_rows(view, values); });
    return py::make_tuple(to_array(groups.rows), to_array(groups.starts));
  });
  module.def("predict", predict);
  module.def("leave_one_out", [](const KDTree& tree, const py::tuple& tallies,
                                 const py::array& array, const py::object& scatter, Index most) {
    const Training training = training_of(tree, tallies);
    const Points view = queries_for(tree, array);
    const double* squares = scatter.is_none() ? nullptr : view_of<double>(scatter).data;
    return to_array(without_gil([&] { return leave_one_out(training, view, squares, most); }));
  });
}

Pairs pairs_of(const py::array& x, const py::object& y, double p) {
  return {points_of(x), y.is_none() ? std::nullopt : std::optional(points_of(y)), p};
}

void bind_pairs(py::module_& module) {
  module.def("distance_matrix", [](const py::array& x, const py::object& y, double p) {
    const Pairs pairs = pairs_of(x, y, p);
    Doubles matrix({rows_of(pairs.x), rows_of(pairs.y.value_or(pairs.x))});
    without_gil([&, to = matrix.mutable_data()] { distance_matrix(pairs, to); });
    return matrix;
  });
  module.def("summarize", [](const py::array& x, const py::object& y, double p) {
    const Pairs pairs = pairs_of(x, y, p);
    const Summary summary = without_gil([&] { return summarize(pairs); });
    return py::make_tuple(summary.mean, summary.deviation, summary.least, summary.most);
  });
  module.def("histogram",
             [](const py::array& x, const py::object& y, double p, const Doubles& edges) {
               const Pairs pairs = pairs_of(x, y, p);
               const std::span<const double> view(edges.data(), edges.size());
               return to_array(without_gil([&] { return histogram(pairs, view); }));
             });
  module.def("extremes", [](const py::array& x, double p) {
    const Points view = points_of(x);
    Doubles both({Index{2}, rows_of(view)});
    without_gil([&, to = both.mutable_data()] { extremes(view, p, to, to + rows_of(view)); });
    return both;
  });
}

void bind_energy(py::module_& module) {
  module.def("energy_distance", [](const py::array& x, const py::array& y) {
    return without_gil([a = points_of(x), b = points_of(y)] { return energy_distance(a, b); });
  });
  module.def(
      "energy_exceedances", [](const py::array& x, Index first, Index draws, std::uint64_t seed) {
        return without_gil(
            [&, pooled = points_of(x)] { return energy_exceedances(pooled, first, draws, seed); });
      });
  module.def("dependence", [](const py::array& x, const py::array& y, bool corrected) {
    const Points a = points_of(x), b = points_of(y);
    const Dependence result = without_gil([&] { return distance_dependence(a, b, corrected); });
    return py::make_tuple(result.covariance, result.correlation);
  });
  module.def("dependence_exceedances",
             [](const py::array& x, const py::array& y, Index draws, std::uint64_t seed) {
               const Points a = points_of(x), b = points_of(y);
               return without_gil([&] { return dependence_exceedances(a, b, draws, seed); });
             });
}

const Submodule registered("spatial", [](py::module_& module) {
  bind_neighbours(module);
  bind_pairs(module);
  bind_energy(module);
});

}  // namespace
}  // namespace likely::spatial
