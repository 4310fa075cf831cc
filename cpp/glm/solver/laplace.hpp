// Chooses the strengths of smooths, the covariances of random effects and the extra parameters, by
// the Laplace approximation to the restricted or the marginal likelihood (Wood 2011).
#pragma once

#include "glm/solver/newton.hpp"

namespace likely::glm {

// The penalty on the design's columns is diagonal: a smooth comes in the eigenbasis of its own.
struct PenaltyOptions {
  Vector ridge, mean;  // of known strength
  Matrix smoothing;    // a column of weights for each strength that is to be chosen
  Flags random;        // by grouped term; the others are absorbed
  bool reml = true;
  bool free_dispersion = false;
  // The saturated log-likelihood less the summed constant, and its first two derivatives, at a log
  // dispersion. By default it is the normal one.
  std::function<std::array<double, 3>(double)> saturated = {};

  bool has_unknowns() const { return smoothing.cols() > 0 || std::ranges::count(random, true) > 0; }
};

struct Selection {
  Vector strengths;
  std::vector<Matrix> covariances;  // relative to the dispersion; empty for an absorbed term
  double criterion = kNaN;          // the log of the marginal or restricted likelihood
  double dispersion = 1;
  Vector extra_information =
      {};  // the criterion's curvature, with the other unknowns at their best
};

// The objective's penalty must be this one. It leaves the point near the minimum under the chosen
// penalty, with the extra parameters fixed in its family. Without shortcuts it searches once,
// on the exact criterion alone.
Status select_penalty(Irls& irls, Newton& newton, QuadraticPenalty& penalty,
                      const PenaltyOptions& options, bool shortcuts, Selection& selection);

}  // namespace likely::glm
