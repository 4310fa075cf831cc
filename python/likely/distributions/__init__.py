"""Distributions, maximum likelihood, information and conjugate Bayes."""

from likely.distributions.base import Distribution
from likely.distributions.bayes import ConjugateModel, conjugate
from likely.distributions.blocks import block_inverse, schur_complement
from likely.distributions.divergence import cross_entropy, deviance, kl_divergence
from likely.distributions.fitting.custom import mle
from likely.distributions.fitting.result import DistributionFit, NoMaximumError
from likely.distributions.laws.beta import Beta
from likely.distributions.laws.categories import Categorical, Multinomial
from likely.distributions.laws.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from likely.distributions.laws.dirichlet import Dirichlet
from likely.distributions.laws.empirical import Empirical
from likely.distributions.laws.gamma import ChiSquared, Gamma, InverseGamma
from likely.distributions.laws.location import Cauchy, Logistic, Normal, StudentT
from likely.distributions.laws.multivariate_normal import MultivariateNormal
from likely.distributions.laws.positive import Exponential, LogNormal, Weibull
from likely.distributions.laws.predictive import (
    BetaBinomial,
    DirichletMultinomial,
    Lomax,
    NormalInverseGamma,
)
from likely.distributions.monotone import MonotoneBinomial, monotone_binomial
from likely.distributions.ranking import Ranking, fit_distributions
from likely.distributions.smoothing import (
    SmoothCounts,
    SmoothDensity,
    smooth_counts,
    smooth_density,
)

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChiSquared",
    "ConjugateModel",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "DistributionFit",
    "Empirical",
    "Exponential",
    "Gamma",
    "InverseGamma",
    "LogNormal",
    "Logistic",
    "Lomax",
    "MonotoneBinomial",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "NoMaximumError",
    "Normal",
    "NormalInverseGamma",
    "Poisson",
    "Ranking",
    "SmoothCounts",
    "SmoothDensity",
    "StudentT",
    "Weibull",
    "block_inverse",
    "conjugate",
    "cross_entropy",
    "deviance",
    "fit_distributions",
    "kl_divergence",
    "mle",
    "monotone_binomial",
    "schur_complement",
    "smooth_counts",
    "smooth_density",
]
