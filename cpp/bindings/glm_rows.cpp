// Arrays in and out, and rows made of them.
#include "bindings/glm.hpp"
#include "linalg/codes.hpp"

namespace likely {
namespace {

template <std::size_t I = 0>
Numbers typed(const py::array& array) {
  using Variant = decltype(Numbers::view);
  using T = std::remove_cvref_t<decltype(*std::variant_alternative_t<I, Variant>::data)>;
  if constexpr (I + 1 < std::variant_size_v<Variant>) {
    if (!holds<T>(array)) return typed<I + 1>(array);
  }
  return {view_of<T>(array, true)};
}

Numbers column_of(py::handle array, Index rows) {
  const Numbers column = numbers_of(array);
  require(!column || (column.rows() == rows && column.cols() == 1));
  return column;
}

// The columns of a frame often lie in one matrix, which is faster to read as such.
bool extend(Design& design, const Numbers& next) {
  if (design.panels.empty() || next.cols() != 1) return false;
  Panel& last = design.panels.back();
  if (last.position + last.values.cols() != design.columns) return false;
  return std::visit(
      [&](auto& view) {
        const auto* column = std::get_if<std::remove_cvref_t<decltype(view)>>(&next.view);
        const bool next_to = column && column->data == view.data + 1;
        const Index step = view.cols > 1 ? view.col_step : next_to ? 1 : view.rows;
        if (!column || column->row_step != view.row_step ||
            column->data != view.data + view.cols * step)
          return false;
        view.col_step = step;
        ++view.cols;
        return true;
      },
      last.values.view);
}

CodedFactor factor_of(py::handle factor, Index rows) {
  const auto shifts = factor.attr("shifts").cast<py::array>();
  const auto table = view_of<std::int32_t>(shifts);
  require(table.rows > 0 && (table.row_step == 1 || table.rows == 1));
  return {column_of(factor.attr("codes"), rows), {table.data, table.data + table.rows}};
}

CodedTerm coded_of(py::handle block, Index rows) {
  CodedTerm term{{},
                 column_of(block.attr("multiplier"), rows),
                 0,
                 block.attr("positions").cast<std::vector<Index>>()};
  term.width = std::ssize(term.positions);
  for (const py::handle factor : block.attr("factors"))
    term.factors.push_back(factor_of(factor, rows));
  require(!term.factors.empty());
  return term;
}

Margin margin_of(py::handle x, py::handle splines, Index rows) {
  const Vector breaks = vector_of(splines.attr("breaks"));
  const Matrix pieces = matrix_of(splines.attr("pieces"));
  Margin margin{column_of(x, rows),
                {breaks.begin(), breaks.end()},
                {},
                splines.attr("size").cast<Index>(),
                splines.attr("period").cast<double>()};
  constexpr Index kPowers = Margin::kOrder * Margin::kOrder;
  require(margin.x && pieces.rows() == breaks.size() + 1 && pieces.cols() == 3 + kPowers);
  for (const auto row : pieces.rowwise()) {
    require(row[0] >= 0 && row[0] + Margin::kOrder <= margin.size);
    margin.pieces.push_back({{}, row[1], row[2], static_cast<std::int32_t>(row[0])});
    std::ranges::copy(row.tail(kPowers), margin.pieces.back().powers);
  }
  return margin;
}

BandedTerm banded_of(py::handle block, Index rows, Index position) {
  BandedTerm term;
  Index products = 1;
  for (const py::handle margin : block.attr("margins")) {
    term.margins.push_back(margin_of(margin.attr("x"), margin.attr("splines"), rows));
    products *= term.margins.back().size;
  }
  term.multiplier = column_of(block.attr("multiplier"), rows);
  term.levels = block.attr("levels").cast<Index>();
  if (const py::object by = block.attr("by"); !by.is_none()) {
    term.by = factor_of(by, rows);
    require(std::ranges::max(term.by->shifts) < term.levels);
  }
  const Matrix transform = matrix_of(block.attr("transform")).transpose();
  term.transform.assign(transform.data(), transform.data() + transform.size());
  term.width = transform.rows();
  term.position = position;
  require(!term.margins.empty() && term.levels > 0 && transform.cols() == products);
  require(term.width > 0 && term.width <= products);
  return term;
}

SparsePanel sparse_of(py::handle block, Index rows, Index position) {
  const auto starts = view_of<std::int64_t>(block.attr("starts"));
  const auto columns = view_of<std::int32_t>(block.attr("columns"));
  const auto values = view_of<double>(block.attr("values"));
  require(starts.rows == rows + 1 && columns.rows == values.rows);
  require(values.rows < 2 || (values.row_step == 1 && columns.row_step == 1));
  return {starts,
          columns.data,
          values.data,
          values.rows,
          block.attr("width").cast<Index>(),
          position,
          block.attr("single").cast<bool>()};
}

// Blocks come in the order of their coefficients. data/blocks.py has their kinds.
Design design_of(Index rows, bool intercept, const py::list& blocks) {
  Design design{rows, intercept, intercept, {}, {}, {}};
  for (const py::handle block : blocks) {
    if (py::isinstance<py::array>(block)) {
      const Numbers values = numbers_of(block);
      require(values.rows() == rows);
      if (!extend(design, values)) design.panels.push_back({values, design.columns});
      design.columns += values.cols();
    } else if (py::hasattr(block, "factors")) {
      design.columns += design.terms.emplace_back(coded_of(block, rows)).width;
    } else if (py::hasattr(block, "margins")) {
      const BandedTerm& term = design.banded.emplace_back(banded_of(block, rows, design.columns));
      design.columns += term.levels * term.width;
    } else {
      require(!design.sparse);
      design.sparse = sparse_of(block, rows, design.columns);
      design.columns += design.sparse->width;
    }
  }
  require(!design.sparse || (design.terms.empty() && design.banded.empty()));
  for (const CodedTerm& term : design.terms) {
    for (const Index j : term.positions) require(j >= 0 && j < design.columns);
  }
  return design;
}

HeldRows rows_of(Index count, bool intercept, const py::list& blocks, const py::dict& columns,
                 py::handle keep, bool ordered, const py::list& groups) {
  using glm::Rows;
  using Role = std::pair<std::string_view, Numbers Rows::*>;
  constexpr Role kRoles[] = {
      {"y", &Rows::y},           {"weights", &Rows::weights}, {"frequencies", &Rows::frequencies},
      {"trials", &Rows::trials}, {"offset", &Rows::offset},   {"exposure", &Rows::exposure}};
  HeldRows rows;
  rows.design = design_of(count, intercept, blocks);
  rows.ordered = ordered;
  rows.keep = column_of(keep, count);
  rows.arrays = py::make_tuple(py::tuple(blocks), columns.attr("copy")(), keep, py::tuple(groups));
  for (const py::handle group : groups) {
    glm::Grouping& term = rows.groups.emplace_back();
    term.codes = column_of(group.attr("codes"), count);
    term.levels = group.attr("levels").cast<Index>();
    for (const py::handle values : group.attr("values"))
      term.values.push_back(column_of(values, count));
    require(term.codes && term.levels > 0 && term.levels < INT32_MAX && term.width() > 0);
  }
  require(groups.size() < 2 || count < INT32_MAX);
  for (const auto& [name, values] : columns) {
    const auto* role = std::ranges::find(kRoles, name.cast<std::string_view>(), &Role::first);
    if (role != std::end(kRoles)) rows.*role->second = column_of(values, count);
  }
  return rows;
}

py::array_t<bool> codes_present(const py::array& array, Index levels, py::handle kept) {
  const Numbers codes = numbers_of(array), keep = column_of(kept, codes.rows());
  const auto seen = without_gil([&] { return levels_present(codes, levels, keep); });
  py::array_t<bool> result(levels);
  std::ranges::copy(seen, result.mutable_data());
  return result;
}

py::array_t<std::int64_t> combined_codes(Index rows, const py::list& factors) {
  std::vector<Numbers> codes;
  std::vector<Index> counts;
  for (const py::handle factor : factors) {
    codes.push_back(column_of(factor[py::int_(0)], rows));
    counts.push_back(factor[py::int_(1)].cast<Index>());
  }
  py::array_t<std::int64_t> keys(rows);
  without_gil([&, out = keys.mutable_data()] { combine_levels(codes, counts, out); });
  return keys;
}

// Given the values, pybind11 would make one array to view them and another to copy it.
py::array filled(py::array array, const auto& values) {
  std::copy_n(values.data(), values.size(), static_cast<double*>(array.mutable_data()));
  return array;
}

}  // namespace

void require(bool condition) {
  if (!condition) throw py::value_error("the core was given parts that do not fit together");
}

Matrix matrix_of(py::handle array) {
  if (array.is_none()) return {};
  // Arrays that Dask unpickles may lie at any address.
  constexpr int aligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  const auto values =
      array.cast<py::array_t<double, py::array::f_style | py::array::forcecast | aligned>>();
  require(values.ndim() == 1 || values.ndim() == 2);
  return Matrix::Map(values.data(), values.shape(0), values.ndim() == 2 ? values.shape(1) : 1);
}

Vector vector_of(py::handle array) { return matrix_of(array).reshaped(); }

py::array array_of(Vector values) { return filled(py::array_t<double>(values.size()), values); }

py::array array_of(Matrix values) {
  using Array = py::array_t<double, py::array::f_style>;
  if (values.size() < 4096) return filled(Array({values.rows(), values.cols()}), values);
  auto* held = new Matrix(std::move(values));
  const py::capsule owner(held, [](void* matrix) { delete static_cast<Matrix*>(matrix); });
  return Array({held->rows(), held->cols()}, held->data(), owner);
}

py::list arrays_of(std::vector<Matrix> each) {
  py::list arrays;
  for (Matrix& values : each) arrays.append(array_of(std::move(values)));
  return arrays;
}

std::vector<Matrix> matrices_of(py::handle each) {
  std::vector<Matrix> matrices;
  for (const py::handle values : each) matrices.push_back(matrix_of(values));
  return matrices;
}

Numbers numbers_of(py::handle array) {
  return array.is_none() ? Numbers{} : typed(array.cast<py::array>());
}

void bind_rows(py::module_& module) {
  py::class_<HeldRows>(module, "Rows", py::module_local())
      .def(py::init(&rows_of), py::arg("count"), py::arg("intercept"), py::arg("blocks"),
           py::arg("columns") = py::dict(), py::arg("keep") = py::none(),
           py::arg("ordered") = false, py::arg("groups") = py::list())
      .def_property_readonly("columns", [](const HeldRows& rows) { return rows.design.columns; });
  module.def("codes_present", &codes_present);
  module.def("level_totals", [](const py::array& array, Index levels, py::handle column) {
    const Numbers codes = numbers_of(array), values = column_of(column, codes.rows());
    require(levels >= 0 && values);
    const auto totals = without_gil([&] { return level_totals(codes, levels, values); });
    return py::array_t<double>({levels, Index{2}}, totals.data());
  });
  module.def("combined_codes", &combined_codes);
}

}  // namespace likely
