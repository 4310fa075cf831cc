"""The part of a mean that lies above a point, in closed form."""

import math
from typing import Any

import numpy as np

from likely._types import Floats
from likely.distributions.families.beta import Beta
from likely.distributions.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from likely.distributions.families.gamma import ChiSquared, Gamma, InverseGamma
from likely.distributions.families.location import Logistic, Normal, StudentT
from likely.distributions.families.positive import Exponential, LogNormal, Weibull
from likely.distributions.families.predictive import Lomax
from likely.distributions.parameters import Values


def excess_above(law: Any, x: Floats) -> Values:
    """The mean of X - E[X] where X > x and 0 elsewhere, or NaN if there is no formula.

    For most laws it is the density times a quadratic (Diaconis and Zabell 1991), whose two factors
    are kept apart so that neither overflows.
    """
    from scipy.special import entr, gammainc, ndtr

    x = np.floor(x) if law.discrete else x
    match law:
        case LogNormal():
            z = (np.log(np.maximum(x, 0)) - law.loc) / law.scale
            return law.mean() * (ndtr(z) - ndtr(z - law.scale))
        case Weibull():
            return law.mean() * (law.cdf(x) - gammainc(1 + 1 / law.shape, -law.logsf(x)))
        case Logistic():
            return law.scale * (entr(law.cdf(x)) + entr(law.sf(x)))
        case Normal():
            first, second = law.scale, law.scale
        case StudentT():
            first = np.hypot(law.scale, (x - law.loc) / np.sqrt(law.df))
            second = first / (1 - 1 / law.df)
        case Exponential():
            first, second = x, law.scale
        case Gamma() | ChiSquared():
            first, second = x, law._scale
        case InverseGamma():
            first, second = x, x / (law.shape - 1)
        case Lomax():
            first, second = x, (x + law.scale) / (law.shape - 1)
        case Beta():
            first, second = x, (1 - x) / (law.a + law.b)
        case Poisson():
            first, second = law.rate, 1.0
        case Bernoulli() | Binomial():
            first, second = law.n - x, law.p
        case NegativeBinomial():
            first, second = law.mu, 1 + x / law.theta
        case _:
            return math.nan
    product = np.exp(np.log(first) + np.log(second) + law.logpdf(x))
    return np.where((first > 0) & (second > 0), product, 0.0)
