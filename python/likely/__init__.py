"""Likelihood inference and statistical learning: R's answers at the speed of the hardware."""

import importlib
from typing import TYPE_CHECKING

from likely import migrations
from likely._native import VERSION
from likely.config import set_threads, show_config
from likely.distributions.base import Distribution
from likely.distributions.bayes import ConjugateModel, conjugate
from likely.distributions.blocks import block_inverse, schur_complement
from likely.distributions.density import smooth_density
from likely.distributions.divergence import cross_entropy, deviance, kl_divergence
from likely.distributions.families.beta import Beta
from likely.distributions.families.categories import Categorical, Multinomial
from likely.distributions.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from likely.distributions.families.dirichlet import Dirichlet
from likely.distributions.families.dispersion import InverseGaussian, Tweedie
from likely.distributions.families.empirical import Empirical
from likely.distributions.families.extremes import (
    GeneralizedExtremeValue,
    GeneralizedPareto,
    Lomax,
    Pareto,
)
from likely.distributions.families.gamma import ChiSquared, Gamma, InverseGamma
from likely.distributions.families.location import Cauchy, Logistic, Normal, StudentT
from likely.distributions.families.multivariate_normal import MultivariateNormal
from likely.distributions.families.positive import Exponential, LogNormal, Weibull
from likely.distributions.families.predictive import (
    BetaBinomial,
    DirichletMultinomial,
    NormalInverseGamma,
)
from likely.distributions.families.uniform import Uniform
from likely.distributions.fitting.custom import mle
from likely.distributions.fitting.goodness import GoodnessOfFit
from likely.distributions.fitting.result import DistributionFit, NoMaximumError
from likely.distributions.monotone import MonotoneBinomial, monotone_binomial
from likely.distributions.ranking import Ranking, fit_distributions
from likely.distributions.shrinkage import Shrinkage, shrink
from likely.distributions.smoothing import SmoothCounts, SmoothDensity, smooth_counts
from likely.errors import AliasWarning, ConvergenceError, DataWarning, InputError, SeparationWarning
from likely.inference.design import Design, randomize
from likely.inference.fisher import FisherResult, fisher_exact
from likely.inference.permutation import correlation_test, k_sample_test, permutation_test
from likely.inference.stratified import MantelHaenszelResult, mantel_haenszel
from likely.learning.curves import LearningCurve, learning_curve
from likely.learning.decisions import bayes_estimate, decide, expected_loss
from likely.learning.decomposition import BiasVariance, bias_variance
from likely.learning.losses import Loss
from likely.learning.path import PenaltyPath, glm_path
from likely.learning.sampling import SamplingDistribution, sampling_distribution
from likely.learning.selection import Selection, select
from likely.learning.validation import Validation, validate
from likely.neighbors.concentration import (
    Concentration,
    ConcentrationCurve,
    curse_of_dimensionality,
    distance_concentration,
)
from likely.neighbors.energy import (
    distance_correlation,
    distance_covariance,
    energy_distance,
    energy_test,
    independence_test,
)
from likely.neighbors.knn import (
    NeighborClassifier,
    NeighborRegressor,
    knn_classifier,
    knn_regressor,
)
from likely.neighbors.pairwise import DistanceSummary, distance_summary, pairwise_distances
from likely.neighbors.tree import KDTree
from likely.pickling import restore
from likely.regression.absorbed.fit import AbsorbedFit, AbsorbedLinearFit
from likely.regression.absorbed.smooth_fit import AbsorbedSmoothFit
from likely.regression.api import glm, lm
from likely.regression.fit import GLMFit
from likely.regression.inference.marginal_means import MarginalMeans
from likely.regression.inference.scoring import Evaluation
from likely.regression.linear import LinearFit, LinearFits
from likely.regression.many.result import FitsByGroup
from likely.regression.matched.fit import ConditionalFit
from likely.regression.mixed import MixedFit
from likely.regression.penalised import PenalisedFit
from likely.results.bootstrap import Bootstrap
from likely.results.compare import compare
from likely.results.estimates import Estimates
from likely.results.fit import Fit, load
from likely.results.model_table import ModelTable, model_table
from likely.results.permutation import PermutationResult
from likely.results.wald import Estimate

__version__ = VERSION


__all__ = [
    "AbsorbedFit",
    "AbsorbedLinearFit",
    "AbsorbedSmoothFit",
    "AliasWarning",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "BiasVariance",
    "Binomial",
    "Bootstrap",
    "Categorical",
    "Cauchy",
    "ChiSquared",
    "Concentration",
    "ConcentrationCurve",
    "ConditionalFit",
    "ConjugateModel",
    "ConvergenceError",
    "DataWarning",
    "Design",
    "Dirichlet",
    "DirichletMultinomial",
    "DistanceSummary",
    "Distribution",
    "DistributionFit",
    "Empirical",
    "Estimate",
    "Estimates",
    "Evaluation",
    "Exponential",
    "FisherResult",
    "Fit",
    "FitsByGroup",
    "GLMFit",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "GoodnessOfFit",
    "InputError",
    "InverseGamma",
    "InverseGaussian",
    "KDTree",
    "LearningCurve",
    "LinearFit",
    "LinearFits",
    "LogNormal",
    "Logistic",
    "Lomax",
    "Loss",
    "MantelHaenszelResult",
    "MarginalMeans",
    "MixedFit",
    "ModelTable",
    "MonotoneBinomial",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NeighborClassifier",
    "NeighborRegressor",
    "NoMaximumError",
    "Normal",
    "NormalInverseGamma",
    "Pareto",
    "PenalisedFit",
    "PenaltyPath",
    "PermutationResult",
    "Poisson",
    "Ranking",
    "SamplingDistribution",
    "Selection",
    "SeparationWarning",
    "Shrinkage",
    "SmoothCounts",
    "SmoothDensity",
    "StudentT",
    "Tweedie",
    "Uniform",
    "Validation",
    "Weibull",
    "bayes_estimate",
    "bias_variance",
    "block_inverse",
    "compare",
    "conjugate",
    "correlation_test",
    "cross_entropy",
    "curse_of_dimensionality",
    "decide",
    "deviance",
    "distance_concentration",
    "distance_correlation",
    "distance_covariance",
    "distance_summary",
    "energy_distance",
    "energy_test",
    "expected_loss",
    "fisher_exact",
    "fit_distributions",
    "glm",
    "glm_path",
    "independence_test",
    "k_sample_test",
    "kl_divergence",
    "knn_classifier",
    "knn_regressor",
    "learning_curve",
    "lm",
    "load",
    "mantel_haenszel",
    "mle",
    "model_table",
    "monotone_binomial",
    "pairwise_distances",
    "permutation_test",
    "randomize",
    "restore",
    "sampling_distribution",
    "schur_complement",
    "select",
    "set_threads",
    "show_config",
    "shrink",
    "smooth_counts",
    "smooth_density",
    "validate",
]

migrations.answer_for_old_modules()

# These two need extras, so they load on first use and `import *` leaves them out.
if TYPE_CHECKING:
    from likely import plots as plots
    from likely import sklearn as sklearn
else:

    def __getattr__(name: str) -> object:
        if name in ("plots", "sklearn"):
            return importlib.import_module(f"likely.{name}")
        raise AttributeError(f"module 'likely' has no attribute {name!r}")
