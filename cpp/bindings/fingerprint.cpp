// Hashes of columns and of rows, by which a stream notices that its data have changed.
#include <algorithm>
#include <bit>
#include <cstring>

#include "base/random.hpp"
#include "bindings/bindings.hpp"

namespace likely {
namespace {

using Word = std::uint64_t;
using Words = py::array_t<Word, py::array::c_style>;

// Every type is hashed as a double, since a missing value turns one batch of integers into floats.
Word hash_of(double value, Word multiplier) {
  const Word bits = value == value ? std::bit_cast<Word>(value) : ~Word{0};
  const Word product = (bits ^ (bits >> 32)) * multiplier;
  return product ^ (product >> 29);
}

// Adds the hash of each value to that of its row, and returns their sum.
template <class T>
Word add_column(const T* values, Index step, Index count, Word seed, Word* __restrict rows,
                auto as_double) {
  const Word multiplier = scramble(seed + 1) | 1;
  const auto run = [&](auto stride) {
    Word total = 0;
    for (Index i = 0; i < count; ++i) {
      T value;
      std::memcpy(&value, values + i * stride, sizeof value);
      const Word hash = hash_of(as_double(value), multiplier);
      rows[i] += hash;
      total += hash;
    }
    return total;
  };
  return step == 1 ? run(std::integral_constant<Index, 1>{}) : run(step);
}

template <class T, class... Others>
Word add_typed(const py::array& array, Word seed, Words& rows, auto as_double) {
  if constexpr (sizeof...(Others) > 0) {
    if (!holds<T>(array)) return add_typed<Others...>(array, seed, rows, as_double);
  }
  const auto view = view_of<T>(array, true);
  if (view.rows != rows.size()) throw py::value_error("the values do not fit the rows");
  Word* out = rows.mutable_data();
  const py::gil_scoped_release unlocked;
  // A run of rows stays in the cache for all the columns of a matrix.
  const Index run = view.cols > 1 ? 256 : view.rows;
  Word total = 0;
  for (Index first = 0; first < view.rows; first += run) {
    for (Index j = 0; j < view.cols; ++j) {
      total += add_column(view.data + first * view.row_step + j * view.col_step, view.row_step,
                          std::min(run, view.rows - first), seed + j, out + first, as_double);
    }
  }
  return total;
}

Word add_numbers(const py::array& values, Word seed, Words rows) {
  return add_typed<double, float, std::int64_t, std::int32_t, std::int16_t, std::int8_t,
                   std::uint8_t>(values, seed, rows, [](auto x) { return static_cast<double>(x); });
}

Word add_codes(const py::array& codes, const py::array_t<double, py::array::c_style>& table,
               Word seed, Words rows) {
  if (table.size() == 0) throw py::value_error("the table needs an entry for missing values");
  const auto look_up = [values = table.data(), last = static_cast<Word>(table.size() - 1)](
                           std::int64_t code) { return values[std::min<Word>(code, last)]; };
  return add_typed<std::int32_t, std::int64_t, std::int16_t, std::int8_t, std::uint8_t>(
      codes, seed, rows, look_up);
}

py::tuple sum_rows(const Words& rows) {
  Word total = 0, by_position = 0;
  const Word* hashes = rows.data();
  for (Index i = 0, count = rows.size(); i < count; ++i) {
    const Word hash = scramble(hashes[i]);
    total += hash;
    by_position += hash * static_cast<Word>(i);
  }
  return py::make_tuple(total, by_position);
}

const Submodule fingerprint_module("fingerprint", [](py::module_& module) {
  module.def("add_numbers", add_numbers);
  module.def("add_codes", add_codes);
  module.def("sum_rows", sum_rows);
});

}  // namespace
}  // namespace likely
