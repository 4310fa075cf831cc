// How the sums of two sets of rows add.
#include "glm/pass/pass.hpp"
#include "linalg/dense.hpp"

namespace likely::glm {

void Totals::operator+=(const Totals& other) {
  deviance += other.deviance;
  size += other.size;
  score += other.score;
  expected += other.expected;
  observed += other.observed;
  squares += other.squares;
  eta += other.eta;
}

void Sums::operator+=(const Sums& other) {
  response.bad += other.response.bad;
  response.rows += other.response.rows;
  response.nobs += other.response.nobs;
  response.weight += other.response.weight;
  response.response += other.response.response;
  response.offset += other.response.offset;
  response.fractions += other.response.fractions;
  response.offsets += other.response.offsets;
  response.fingerprint += other.response.fingerprint;
  fit += other.fit;
  null += other.null;
  constant += other.constant;
  pearson += other.pearson;
  masked += other.masked;
  fingerprint += other.fingerprint;
  score += other.score;
  class_weights += other.class_weights;
  information += other.information;
  border += other.border;
  groups += other.groups;
  for (Index j = 0; j < magnitudes.size(); ++j) raise_magnitude(magnitudes[j], other.magnitudes[j]);
}

Matrix Sums::bordered_information() const {
  const Index m = border.cols();
  Matrix whole = copy_of(information);
  if (m == 0) return whole;
  const Index p = whole.rows();
  whole.conservativeResize(p + m, p + m);
  whole.rightCols(m) << border.topRows(p), border.bottomRows(m);
  whole.bottomLeftCorner(m, p) = border.topRows(p).transpose();
  return whole;
}

}  // namespace likely::glm
