#include "bindings/glm.hpp"
#include "glm/pass/shifted.hpp"

namespace likely {

void bind_averages(py::module_& module) {
  module.def("shifted_sums", [](const HeldRows& rows, const glm::Request& request,
                                const std::vector<double>& shifts, bool of_slope) {
    const Index p = rows.design.columns;
    require(request.measure && request.predictor == glm::Predictor::basis);
    require(request.family->width() == 1 && request.separating.size() == 0);
    require(request.coef.size() == p && std::ssize(request.basis.centre) == p);
    require(request.inverse.size() == 0);
    const auto found = without_gil([&] { return shifted_sums(rows, request, shifts, of_slope); });
    return py::make_tuple(array_of(found.sums), found.fingerprint);
  });
}

}  // namespace likely
