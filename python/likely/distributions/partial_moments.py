"""The part of a mean that lies above a point, in closed form."""

import math
from typing import Any

import numpy as np

from likely._types import Floats
from likely.distributions.families.beta import Beta
from likely.distributions.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from likely.distributions.families.extremes import GeneralizedPareto, Lomax, Pareto
from likely.distributions.families.gamma import ChiSquared, Gamma, InverseGamma
from likely.distributions.families.location import Logistic, Normal, StudentT
from likely.distributions.families.positive import Exponential, LogNormal, Weibull
from likely.distributions.families.uniform import Uniform
from likely.distributions.parameters import Values


def excess_above(dist: Any, x: Floats) -> Values:
    """The mean of X - E[X] where X > x and 0 elsewhere, or NaN if there is no formula.

    For most distributions it is the density times a quadratic (Diaconis and Zabell 1991), whose two
    factors are kept apart so that neither overflows.
    """
    from scipy.special import entr, gammainc, ndtr

    x = np.floor(x) if dist.discrete else x
    match dist:
        case LogNormal():
            z = (np.log(np.maximum(x, 0)) - dist.loc) / dist.scale
            return dist.mean() * (ndtr(z) - ndtr(z - dist.scale))
        case Weibull():
            return dist.mean() * (dist.cdf(x) - gammainc(1 + 1 / dist.shape, -dist.logsf(x)))
        case Logistic():
            return dist.scale * (entr(dist.cdf(x)) + entr(dist.sf(x)))
        case Normal():
            first, second = dist.scale, dist.scale
        case StudentT():
            first = np.hypot(dist.scale, (x - dist.loc) / np.sqrt(dist.df))
            second = first / (1 - 1 / dist.df)
        case Exponential():
            first, second = x, dist.scale
        case Gamma() | ChiSquared():
            first, second = x, dist._scale
        case InverseGamma():
            first, second = x, x / (dist.shape - 1)
        case Lomax():
            first, second = x, (x + dist.scale) / (dist.shape - 1)
        case Beta():
            first, second = x, (1 - x) / (dist.a + dist.b)
        case Poisson():
            first, second = dist.rate, 1.0
        case Bernoulli() | Binomial():
            first, second = dist.n - x, dist.p
        case NegativeBinomial():
            first, second = dist.mu, 1 + x / dist.theta
        case GeneralizedPareto():
            first, second = x, (dist.scale + dist.shape * x) / (1 - dist.shape)
        case Pareto():
            first, second = x - dist.scale, x / (dist.shape - 1)
        case Uniform():
            first, second = x - dist.low, (dist.high - x) / 2
        case _:
            return math.nan
    product = np.exp(np.log(first) + np.log(second) + dist.logpdf(x))
    return np.where((first > 0) & (second > 0), product, 0.0)
