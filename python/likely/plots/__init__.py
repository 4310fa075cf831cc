"""Figures of the results. Each function takes `ax=` and returns its axes. Needs matplotlib."""

from likely.plots.densities import density, distribution_fit, prior_posterior
from likely.plots.diagnostics import diagnostics, leverage, residuals, scale_location
from likely.plots.distances import concentration, concentration_curve
from likely.plots.effects import dose_response, effect, monotone_curve, smooth_curve
from likely.plots.estimates import coefficients, profile
from likely.plots.learning import (
    bias_variance,
    fold_losses,
    learning_curve,
    neighbor_curve,
    validation_curve,
)
from likely.plots.penalties import penalty_loss, penalty_path
from likely.plots.quantiles import qq
from likely.plots.resampling import permutation_null, sampling_distribution

__all__ = [
    "bias_variance",
    "coefficients",
    "concentration",
    "concentration_curve",
    "density",
    "diagnostics",
    "distribution_fit",
    "dose_response",
    "effect",
    "fold_losses",
    "learning_curve",
    "leverage",
    "monotone_curve",
    "neighbor_curve",
    "penalty_loss",
    "penalty_path",
    "permutation_null",
    "prior_posterior",
    "profile",
    "qq",
    "residuals",
    "sampling_distribution",
    "scale_location",
    "smooth_curve",
    "validation_curve",
]
