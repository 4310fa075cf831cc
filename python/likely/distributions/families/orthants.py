"""The log of P(Z <= limits) for correlated standard normals, to relative precision in the tails."""

import math
from collections.abc import Callable

import numpy as np

from likely._types import Flags, Floats

_LOG_TWO_PI = math.log(2 * math.pi)
#: How far the log of an integrand falls before the rest is left out.
_DEPTH = 40.0
_POINTS = 2**14


def log_orthant(limits: Floats, correlation: Floats) -> Floats:
    """For each row of `limits`. SciPy's error is absolute, so small probabilities are redone."""
    from scipy.special import log_ndtr, logsumexp, ndtr
    from scipy.stats import multivariate_normal

    dim = len(correlation)
    if dim == 1:
        return np.asarray(log_ndtr(limits[:, 0]))
    # Only the integral in three dimensions or more is random.
    seed = np.random.RandomState(0) if dim > 2 else None
    p = np.atleast_1d(multivariate_normal(cov=correlation).cdf(limits, rng=seed))
    logs: Floats = np.log(p)
    least = 1e-5 if dim == 2 else 0.05
    known = ~np.isnan(limits).any(axis=1)
    logs[~known] = math.nan
    small = known & ~(p >= least)
    logs[small] = _log_small(limits[small], correlation)
    large = known & (ndtr(-limits).sum(axis=1) < least)
    if large.any():
        # The complement, split by the first coordinate that exceeds its limit.
        parts = []
        for size in range(1, dim + 1):
            signs = np.append(np.ones(size - 1), -1.0)
            flipped = correlation[:size, :size] * np.outer(signs, signs)
            parts.append(_log_small(limits[large, :size] * signs, flipped))
        logs[large] = np.log1p(-np.exp(logsumexp(parts, axis=0)))
    return logs


def _log_small(limits: Floats, correlation: Floats) -> Floats:
    from scipy.special import log_ndtr

    logs = np.full(len(limits), -math.inf)
    possible = (log_ndtr(limits) > -math.inf).all(axis=1)
    # A limit this far up binds nothing, whatever the others are.
    binding = limits < 1e9 * (1 - np.minimum(limits.min(axis=1, keepdims=True), 0))
    for kept in np.unique(binding[possible], axis=0):
        rows = np.flatnonzero(possible & (binding == kept).all(axis=1))
        own, matrix = limits[np.ix_(rows, kept)], correlation[np.ix_(kept, kept)]
        if len(matrix) < 2:
            logs[rows] = log_ndtr(own).sum(axis=1)
        elif len(matrix) == 2:
            runs = np.array_split(own, len(own) // 2000 + 1)
            logs[rows] = np.hstack([_log_bivariate(run, matrix[0, 1]) for run in runs])
        else:
            logs[rows] = [_log_by_tilting(row, matrix) for row in own]
    return logs


def _log_bivariate(limits: Floats, rho: float) -> Floats:
    """Plackett's (1954) integral of the density over the correlation, which has no negative part.

    It runs from -1, in w = atanh(correlation), where the integrand is log-concave.
    """
    from scipy.special import log_ndtr, logsumexp

    a, b = limits.min(axis=1, keepdims=True), limits.max(axis=1, keepdims=True)
    along, across = (a + b) ** 2 / 8, (a - b) ** 2 / 8

    def integrand(w: Floats) -> Floats:
        exponent = along * (1 + np.exp(-2 * w)) + across * (1 + np.exp(2 * w))
        return np.asarray(-exponent - np.log(np.cosh(w)))

    def is_rising(w: Floats) -> Flags:
        return np.asarray(2 * (along * np.exp(-2 * w) - across * np.exp(2 * w)) > np.tanh(w))

    first, last = np.full(a.shape, -70.0), np.full(a.shape, math.atanh(rho))
    mode = _bisect(is_rising, first, last)
    floor = integrand(mode) - _DEPTH
    nodes, weights = np.polynomial.legendre.leggauss(16)
    shares = ((np.arange(16)[:, None] + (nodes + 1) / 2) / 16).ravel()
    # At a correlation of -1 the probability is that of -b < Z <= a.
    parts = [log_ndtr(a) + np.log(-np.expm1(np.minimum(log_ndtr(-b) - log_ndtr(a), 0)))]
    for end in (first, last):
        span = _bisect(lambda w: integrand(w) > floor, mode, end) - mode
        masses = np.log(np.abs(span) * np.tile(weights, 16) / 32)
        parts.append(integrand(mode + span * shares) + masses - _LOG_TWO_PI)
    return np.asarray(logsumexp(np.hstack(parts), axis=1))


def _bisect(holds: Callable[[Floats], Flags], good: Floats, bad: Floats) -> Floats:
    for _ in range(60):
        middle = (good + bad) / 2
        inside = holds(middle)
        good, bad = np.where(inside, middle, good), np.where(inside, bad, middle)
    return bad


def _log_by_tilting(limits: Floats, correlation: Floats) -> float:
    """Draws each coordinate in turn below its limit, under Botev's (2017) minimax tilting."""
    from scipy.optimize import root
    from scipy.special import log_ndtr, logsumexp, ndtri_exp
    from scipy.stats import qmc

    bounds, slopes, start = _ordered_factor(limits, correlation)
    dim = len(bounds)

    def saddle(both: Floats) -> tuple[Floats, Floats]:
        x, shift = both[:dim], both[dim:]
        room = bounds - slopes @ x - shift
        hazard = _reversed_hazard(room)
        change, unit = -hazard * (room + hazard), np.eye(dim)
        cross = change[:, None] * slopes - unit
        jacobian = [[slopes.T @ (change[:, None] * slopes), cross.T], [cross, np.diag(1 + change)]]
        return np.hstack([-shift - slopes.T @ hazard, shift - x - hazard]), np.block(jacobian)

    # Any shift gives an unbiased estimate, and this one the least error.
    shift = root(saddle, np.hstack([start, np.zeros(dim)]), jac=True).x[dim:]
    shift[-1] = 0.0
    levels = np.log(qmc.Sobol(dim, seed=0).random(_POINTS) + 2.0**-31)
    draws, logs = np.zeros((_POINTS, dim)), np.zeros(_POINTS)
    for j in range(dim):
        mass = log_ndtr(bounds[j] - draws @ slopes[j] - shift[j])
        draws[:, j] = shift[j] + ndtri_exp(levels[:, j] + mass)
        logs += mass + shift[j] * (shift[j] / 2 - draws[:, j])
    return float(logsumexp(logs) - math.log(_POINTS))


def _reversed_hazard(z: Floats) -> Floats:
    from scipy.special import erfcx

    return np.asarray(math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))


def _ordered_factor(limits: Floats, correlation: Floats) -> tuple[Floats, Floats, Floats]:
    """The event as z <= bounds - slopes @ z for independent z, the tightest limit first (Genz).

    The last array holds the mean of each z, given those before it at theirs.
    """
    dim = len(limits)
    factor, means = np.zeros((dim, dim)), np.zeros(dim)
    rest, order = list(range(dim)), []
    for j in range(dim):
        spread = np.sqrt(np.maximum(1 - (factor[rest] ** 2).sum(axis=1), 1e-16))
        room = (limits[rest] - factor[rest] @ means) / spread
        place = int(room.argmin())
        order.append(chosen := rest.pop(place))
        factor[rest, j] = (correlation[rest, chosen] - factor[rest] @ factor[chosen]) / spread[
            place
        ]
        factor[chosen, j], means[j] = spread[place], -_reversed_hazard(room[place])
    pivots = factor[order].diagonal()
    return limits[order] / pivots, np.tril(factor[order] / pivots[:, None], -1), means
