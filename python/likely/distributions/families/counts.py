"""Distributions of counts."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.discrete import Counts
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.parameters import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE_OR_INFINITE,
    PROBABILITY,
    Values,
)
from likely.distributions.shapes import stacked, symmetric
from likely.distributions.univariate import CDF, PDF, SF
from likely.randomness import Generator


class _CountFamily(Counts, Compiled, ExponentialFamily):
    """A family whose sufficient statistic is the count itself."""

    def _quantile(self, q: Floats, upper: bool) -> Values:
        search = super()._quantile
        if self._batch or q.size < 2000:
            return search(q, upper)
        # Many levels share a few counts, so a table of those is quicker than a search for each.
        first, last = search(np.array([1e-4, 1 - 1e-4]), False)
        if not (last - first < q.size / 4 and last < 2**52):
            return search(q, upper)
        central = np.arange(first - 1, last + 1)
        steps = -self.sf(central) if upper else self.cdf(central)
        slack = core.likelihood.STEP_SLACK * np.minimum(q, 1 - q)
        places = steps.searchsorted((-q if upper else q) - slack)
        counts, outside = (
            places + (first - 1),
            (places == 0) | (places == len(steps)) | (slack == 0),
        )
        counts[outside] = search(q[outside], upper)
        return counts

    def _statistics(self, x: Floats) -> Floats:
        return stacked(x)

    def _anchor(self) -> Anchor:
        mean = self._mean()
        return Anchor(np.round(mean), stacked(mean - np.round(mean)))


class Poisson(_CountFamily):
    """The Poisson distribution with mean `rate`.

    Args:
        rate: The mean, which is also the variance.

    Examples:
        >>> lk.Poisson(2).pdf([0, 1]).round(3)
        array([0.135, 0.271])
    """

    _family = "poisson"
    _domains: ClassVar = {"rate": NON_NEGATIVE}
    rate: Values

    def __init__(self, rate: object) -> None:
        super().__init__(rate)

    def _mean(self) -> Values:
        return self.rate

    def _var(self) -> Values:
        return self.rate

    def _mode(self) -> Values:
        return np.floor(self.rate)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.poisson(self.rate, shape)

    def _information(self) -> Values:
        return symmetric((1 / self.rate,))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.poisson(self.rate)

    def _natural(self) -> Floats:
        return stacked(np.log(self.rate))

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        (log_rate,) = eta
        return cls(np.exp(log_rate))

    def _log_normalizer(self) -> Values:
        return self.rate

    def _log_carrier(self, x: Floats) -> Values:
        from scipy.special import gammaln

        return -gammaln(x + 1)


class _Trials(_CountFamily):
    """The successes in `n` independent trials."""

    _family = "binomial"
    n: Values
    p: Values

    def _in_support(self, x: Array) -> Values:
        return COUNT.holds(x) & (x <= self.n)

    def _can_censor(self, x: Array) -> Values:
        return COUNT.holds(x) & (x < self.n)

    def _mean(self) -> Values:
        return self.n * self.p

    def _var(self) -> Values:
        return self.n * self.p * (1 - self.p)

    def _mode(self) -> Values:
        return np.minimum(np.floor((self.n + 1) * self.p), self.n)

    def _information(self) -> Values:
        return symmetric((self.n / (self.p * (1 - self.p)),))

    def _natural(self) -> Floats:
        from scipy.special import logit

        return stacked(logit(self.p))

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        from scipy.special import expit

        (log_odds,) = eta
        return cls(*known.values(), expit(log_odds))

    def _log_normalizer(self) -> Values:
        return -self.n * np.log1p(-self.p)

    def _log_carrier(self, x: Floats) -> Values:
        from scipy.special import betaln

        return -np.log1p(self.n) - betaln(x + 1, self.n - x + 1)


class Binomial(_Trials):
    """The successes in `n` trials of probability `p`. A fit needs `fixed={"n": ...}`.

    Args:
        n: The number of trials.
        p: The probability of success in each.

    Examples:
        >>> lk.Binomial.fit([3, 5, 4], fixed={"n": 10}).dist
        Binomial(n=10, p=0.4)
    """

    _domains: ClassVar = {"n": COUNT, "p": PROBABILITY}
    _given = _known = ("n",)
    _support_words = "whole numbers from 0 to n"

    def __init__(self, n: object, p: object) -> None:
        super().__init__(n, p)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.binomial(self.n.astype(np.int64), self.p, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.binom(self.n.astype(np.int64), self.p)


class Bernoulli(_Trials):
    """1 with probability `p`, and otherwise 0.

    Args:
        p: The probability of 1.

    Examples:
        >>> lk.Bernoulli.fit([True, False, False, False]).dist
        Bernoulli(p=0.25)
    """

    _domains: ClassVar = {"p": PROBABILITY}
    _support_words = "values of 0 or 1"
    n = np.float64(1)

    def __init__(self, p: object) -> None:
        super().__init__(p)

    @classmethod
    def _for_core(cls, params: Mapping[str, Values]) -> tuple[Values, ...]:
        return params["p"], 1.0

    def _evaluate(self, function: int, x: Array) -> Values:
        # These are p itself, which a round trip through its log would blur.
        if function not in (PDF, CDF, SF):
            return super()._evaluate(function, x)
        self._against(x.shape)
        if function == PDF:
            value = (x == 1) * self.p + (x == 0) * (1 - self.p)
        else:
            certain = x < 0 if function == SF else x >= 1
            value = ((x >= 0) & (x < 1)) * (self.p if function == SF else 1 - self.p) + certain
        return np.where(np.isnan(x), math.nan, value)[()]

    def _quantile(self, q: Floats, upper: bool) -> Values:
        one = ((q < self.p) if upper else (q > 1 - self.p)) | (self.p == 1)
        return np.where(np.isnan(q), math.nan, one | ((q == 1 - upper) & (self.p > 0)))

    def _entropy(self) -> Values:
        from scipy.special import entr, xlog1py

        return entr(self.p) - xlog1py(1 - self.p, -self.p)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return (rng.random(shape) < self.p).astype(np.int64)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.bernoulli(self.p)


class NegativeBinomial(_CountFamily):
    """Counts with mean `mu` and variance mu + mu^2 / theta. Infinite `theta` is the Poisson.

    It is an exponential family when `theta` is known.

    Args:
        mu: The mean.
        theta: The smaller it is, the more the counts are overdispersed.

    Examples:
        >>> float(lk.NegativeBinomial(4, 2).var())
        12.0
    """

    _family = "negative_binomial"
    _domains: ClassVar = {"mu": NON_NEGATIVE, "theta": POSITIVE_OR_INFINITE}
    _known = ("theta",)
    _orthogonal = ("mu",)
    _special_cases: ClassVar = {"Poisson": ({"theta": math.inf}, ("mu",))}
    mu: Values
    theta: Values

    def __init__(self, mu: object, theta: object) -> None:
        super().__init__(mu, theta)

    @property
    def _size(self) -> Values:
        """`theta`, made finite where that changes nothing."""
        return np.minimum(self.theta, 1e100)

    def _mean(self) -> Values:
        return self.mu

    def _var(self) -> Values:
        return self.mu * (1 + self.mu / self.theta)

    def _mode(self) -> Values:
        return np.floor(self.mu * np.maximum(1 - 1 / self.theta, 0))

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.poisson(rng.gamma(self._size, self.mu / self._size, shape))

    def _information(self) -> Values:
        def of_theta(member: Self) -> float:
            if member.mu == 0:
                return 0.0
            return float(member.observed_information(*member._atoms())[1, 1])

        return symmetric((1 / self._var(),), (0.0, self._each(of_theta)))

    def _to_scipy(self, stats: Any) -> Any:
        if np.all(self.theta == math.inf):
            return stats.poisson(self.mu)
        return stats.nbinom(self.theta, self.theta / (self.theta + self.mu))

    def _natural(self) -> Floats:
        return stacked(np.log(self.mu) - np.log1p(self.mu / self.theta))

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        (log_rate,) = eta
        theta = POSITIVE_OR_INFINITE.check("theta", known["theta"])
        return cls(np.exp(log_rate) / -np.expm1(log_rate - np.log(theta)), theta)

    def _log_normalizer(self) -> Values:
        return self._size * np.log1p(self.mu / self._size)

    def _log_carrier(self, x: Floats) -> Values:
        # The member whose natural parameter is -log(1 + 1 / theta) has this carrier too.
        member = NegativeBinomial(1.0, self.theta)
        return member.logpdf(x) - x * member._natural()[..., 0] + member._log_normalizer()
