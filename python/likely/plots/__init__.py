"""Figures of the results. They need matplotlib.

Each function takes `ax=` and returns its axes. Each also takes `color=` for its main marks,
`label=` for their name in the legend, and `title=`.
"""

from likely.plots.curves import monotone_curve, smooth_curve
from likely.plots.densities import density, distribution_fit, prior_posterior
from likely.plots.diagnostics import (
    binned_residuals,
    diagnostics,
    leverage,
    residuals,
    scale_location,
)
from likely.plots.distances import concentration, concentration_curve
from likely.plots.effects import dose_response, effect
from likely.plots.groups import groups
from likely.plots.intervals import coefficients, estimates, profile
from likely.plots.learning import (
    bias_variance,
    fold_losses,
    learning_curve,
    neighbor_curve,
    validation_curve,
)
from likely.plots.penalties import penalty_loss, penalty_path
from likely.plots.pricing import calibration, double_lift, lift, lorenz, relativities
from likely.plots.quantiles import qq
from likely.plots.resampling import permutation_null, sampling_distribution
from likely.plots.smooths import smooths
from likely.plots.tails import mean_excess, tail

__all__ = [
    "bias_variance",
    "binned_residuals",
    "calibration",
    "coefficients",
    "concentration",
    "concentration_curve",
    "density",
    "diagnostics",
    "distribution_fit",
    "dose_response",
    "double_lift",
    "effect",
    "estimates",
    "fold_losses",
    "groups",
    "learning_curve",
    "leverage",
    "lift",
    "lorenz",
    "mean_excess",
    "monotone_curve",
    "neighbor_curve",
    "penalty_loss",
    "penalty_path",
    "permutation_null",
    "prior_posterior",
    "profile",
    "qq",
    "relativities",
    "residuals",
    "sampling_distribution",
    "scale_location",
    "smooth_curve",
    "smooths",
    "tail",
    "validation_curve",
]
