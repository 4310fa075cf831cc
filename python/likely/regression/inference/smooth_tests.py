"""Tests that a smooth is zero (Wood 2013, Biometrika 100, 221-228 and 1005-1010), and that its
basis is large enough."""

import math

import numpy as np

from likely._types import Flags, Floats


def chi_square_sum_tail(weights: Floats, x: float, df: float = math.inf) -> float:
    """The chance that a weighted sum of squared normals exceeds x, times a chi-square over `df`.

    The inversion integral runs along a hyperbola through the saddlepoint, so that a small chance
    keeps its digits.
    """
    if not 0 < x < math.inf:
        return math.nan if math.isnan(x) else float(x <= 0)
    weights, x = weights / weights.max(), x / weights.max()

    def log_integrand(s: np.ndarray) -> np.ndarray:
        own = -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(s)
        return np.asarray(own - (s * x if df == math.inf else df / 2 * np.log(1 + 2 * s * x / df)))

    line = 0.5 / (1 + np.exp(np.linspace(-12, 12, 97)))
    saddle = line[log_integrand(line).argmin()]
    width = (saddle**-2 + np.sum(2 * (weights / (1 - 2 * saddle * weights)) ** 2)) ** -0.5
    step = 0.08
    u = np.arange(step / 2, 40, step)
    s = saddle + width * ((np.cosh(u) - 1) / 2 + 1j * np.sinh(u))
    terms = np.exp(log_integrand(s)) * (np.sinh(u) / 2 + 1j * np.cosh(u))
    return float(np.clip(terms.imag.sum() * width * step / math.pi, 0, 1))


def information_of(covariance: Floats, ridge: Floats) -> Floats:
    """The unpenalised information, with zeros for columns that have no variance."""
    free = covariance.diagonal() > 0
    sizes = np.sqrt(covariance.diagonal()[free])
    scales, places = np.outer(sizes, sizes), np.ix_(free, free)
    information = np.zeros_like(covariance)
    information[places] = np.linalg.inv(covariance[places] / scales) / scales - np.diag(ridge[free])
    return information


def wald_p_value(coef: Floats, covariance: Floats, gram: Floats, rank: float, df: float) -> float:
    """For a smooth with an unpenalised part: a Wald test of its values, of fractional rank."""
    values, vectors = np.linalg.eigh(gram)
    root = (vectors * np.sqrt(values.clip(0))).T
    variances, axes = np.linalg.eigh(root @ covariance @ root.T)
    count = np.count_nonzero(variances > 1e-14 * variances[-1])
    if not count:
        return math.nan
    z = (axes.T @ root @ coef)[::-1][:count] / np.sqrt(variances[::-1][:count])
    whole, part = divmod(float(np.clip(rank, 1, count)), 1)
    k, weights = int(whole), np.ones(int(whole) + (part > 0))
    if part == 0:
        return chi_square_sum_tail(weights, z[:k] @ z[:k], df)
    weights[-2:] = (1 + part + np.array([1, -1]) * math.sqrt(1 - part * part)) / 2
    squares, cross = (
        z[:k] @ z[:k] + part * z[k] ** 2,
        math.sqrt(2 * part * (1 - part)) * z[k - 1] * z[k],
    )
    # The sign of an eigenvector is arbitrary, so both count.
    return sum(chi_square_sum_tail(weights, squares + sign * cross, df) for sign in (1, -1)) / 2


def variance_p_value(coef: Floats, covariance: Floats, sampling: Floats, df: float) -> float:
    """For a smooth that is penalised throughout, and so is zero if a variance is.

    `covariance` is the posterior one, and `sampling` that of the estimates if the smooth is zero.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    weights = np.asarray(np.linalg.eigvalsh(whitening @ sampling @ whitening.T), float)
    if not weights[-1] > 0:
        return 1.0
    return chi_square_sum_tail(weights[weights > 0], float(np.sum((whitening @ coef) ** 2)), df)


def misfit_p_value(sums: Floats, dispersion: float) -> float:
    """A score test of a step for each cell, from its sums of scores, their squares and weights.

    It errs on the safe side: it takes no degrees of freedom off, and the larger of two variances.
    """
    from scipy.special import chdtrc

    variances = np.maximum(sums[1], dispersion * sums[2])
    used: Flags = variances > 0
    return float(chdtrc(used.sum(), np.sum(sums[0, used] ** 2 / variances[used])))
