#include "glm/pass/source.hpp"

#include "linalg/tile.hpp"

namespace likely::glm {

Shape::Shape(const Rows& data)
    : rows(static_cast<double>(data.design.rows / data.stride)),
      columns(data.design.columns),
      intercept(data.design.intercept),
      has_offset(data.offset || data.exposure),
      resolution(Vector::Constant(columns, 4e-15)),
      groups(data.groups) {
  const Layout layout(data.design, {});
  row_cost = layout.row_cost;
  gram_cost = layout.gram_cost;
  for (const Panel& panel : data.design.panels) {
    if (!std::holds_alternative<MatrixView<float>>(panel.values.view)) continue;
    resolution.segment(panel.position, panel.values.cols()).setConstant(1e-7);
  }
  if (const auto& sparse = data.design.sparse; sparse && sparse->single) {
    resolution.segment(sparse->position, sparse->width).setConstant(1e-7);
  }
}

Costs::Costs(const Shape& shape, Index predictors) {
  const auto k = static_cast<double>(predictors);
  forming = (k + 1) / 2 * shape.gram_cost / shape.row_cost;
  factoring = std::pow(k * shape.columns, 3) / 25 / (shape.rows * k * shape.row_cost);
}

MemorySource::MemorySource(Rows rows, std::vector<double> centres)
    : Source(Shape(rows), std::move(centres)), rows_(std::move(rows)) {
  if (rows_.groups.size() > 1 && !rows_.crossings) {
    rows_.crossings = std::make_shared<std::vector<Crossing>>();
  }
  shape.crossings = rows_.crossings;
}

std::unique_ptr<Source> MemorySource::sample(Index coefficients) const {
  const double needed = std::max(2000.0, 50.0 * static_cast<double>(coefficients));
  const auto stride = static_cast<Index>(std::min(shape.rows / needed, 16.0));
  if (stride < 4) return nullptr;
  Rows thinned = rows_;
  thinned.stride *= stride;
  return std::make_unique<MemorySource>(std::move(thinned), centre);
}

}  // namespace likely::glm
