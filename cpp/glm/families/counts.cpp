#include "glm/families/counts.hpp"

namespace likely::glm {
namespace {

const Registered registered[] = {{"poisson", std::type_identity<Poisson>{}},
                                 {"negative_binomial", std::type_identity<NegativeBinomial>{}}};

}  // namespace
}  // namespace likely::glm
