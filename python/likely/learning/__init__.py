"""Losses and decisions, and how well a learner or an estimator does."""

from likely.learning.curves import LearningCurve, learning_curve
from likely.learning.decisions import bayes_estimate, decide, expected_loss
from likely.learning.decomposition import BiasVariance, bias_variance
from likely.learning.losses import Loss
from likely.learning.path import PenaltyPath, glm_path
from likely.learning.sampling import SamplingDistribution, sampling_distribution
from likely.learning.selection import Selection, select
from likely.learning.validation import Validation, validate

__all__ = [
    "BiasVariance",
    "LearningCurve",
    "Loss",
    "PenaltyPath",
    "SamplingDistribution",
    "Selection",
    "Validation",
    "bayes_estimate",
    "bias_variance",
    "decide",
    "expected_loss",
    "glm_path",
    "learning_curve",
    "sampling_distribution",
    "select",
    "validate",
]
