"""Special functions that SciPy lacks, or gives with too few digits."""

import numpy as np

from likely.distributions.parameters import Values


def digamma_minus_log(shape: Values) -> Values:
    """digamma(shape) - log(shape): the mean of the log of a gamma variable whose mean is 1."""
    from scipy.special import digamma

    direct, large = digamma(shape) - np.log(shape), shape > 40
    if not np.count_nonzero(large):
        return direct
    r = 1 / shape
    series = -r * (1 / 2 + r * (1 / 12 - r * r * (1 / 120 - r * r * (1 / 252 - r * r / 240))))
    return np.where(large, series, direct)


def trigamma(x: Values) -> Values:
    from scipy.special import zeta

    return zeta(2, x)
