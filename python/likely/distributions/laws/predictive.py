"""Distributions that arise as the priors and predictions of conjugate models."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from likely._types import Array, Floats
from likely.distributions.base import stacked
from likely.distributions.finite import Finite
from likely.distributions.laws.beta import Beta
from likely.distributions.laws.categories import Multinomial
from likely.distributions.laws.counts import Binomial, NegativeBinomial
from likely.distributions.laws.dirichlet import Dirichlet
from likely.distributions.laws.gamma import InverseGamma
from likely.distributions.laws.location import LOG_ROOT_TWO_PI, Normal, StudentT
from likely.distributions.laws.positive import Exponential, cumulative_hazard
from likely.distributions.parameters import COUNT, POSITIVE, REAL, Values
from likely.distributions.univariate import LOGPDF, PDF, Univariate
from likely.distributions.vector import Vector
from likely.errors import InputError
from likely.randomness import Generator

_MOST_TRIALS = 10**8


def _polya_logpdf(n: Values, alpha: Floats, x: Array) -> Values:
    """Such counts are independent negative binomials, given their total."""
    total = alpha.sum(axis=-1)
    means = n[..., None] * (alpha / total[..., None])
    with np.errstate(all="ignore"):
        joint = NegativeBinomial(means, alpha).logpdf(x).sum(axis=-1)
        on_total = ~(np.abs(x.sum(axis=-1, dtype=float) - n) > 0)
    return np.where(on_total, joint - NegativeBinomial(n, total).logpdf(n), -np.inf)[()]


class BetaBinomial(Finite):
    """The successes in `n` trials whose shared probability is drawn from Beta(a, b)."""

    _domains: ClassVar = {"n": COUNT, "a": POSITIVE, "b": POSITIVE}
    n: Values
    a: Values
    b: Values

    def __init__(self, n: object, a: object, b: object) -> None:
        super().__init__(n, a, b)

    def _evaluate(self, function: int, x: Array) -> Values:
        if function not in (LOGPDF, PDF):
            return super()._evaluate(function, x)
        logs = _polya_logpdf(self.n, stacked(self.a, self.b), stacked(x, self.n - x))
        return np.exp(logs) if function == PDF else logs

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        if (self.n.max() + 1) * math.prod(self._batch) > _MOST_TRIALS:
            raise InputError(
                f"Tails of a BetaBinomial are summed over every count, up to {_MOST_TRIALS:,} of "
                "them. With more trials, use the beta distribution of the proportion."
            )
        counts = np.arange(self.n.max() + 1, dtype=np.float64)
        masses = self.pdf(counts.reshape(-1, *[1] * len(self._batch)))
        return counts, np.moveaxis(masses, 0, -1)

    def _mean(self) -> Values:
        return self.n * self.a / (self.a + self.b)

    def _var(self) -> Values:
        return self.n * (self.n + self.a + self.b) * Beta(self.a, self.b)._var()

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return Binomial(self.n, rng.beta(self.a, self.b, shape))._sample(rng, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.betabinom(self.n.astype(np.int64), self.a, self.b)


class DirichletMultinomial(Vector):
    """The counts of `n` draws whose shared probabilities are drawn from Dirichlet(alpha)."""

    discrete = True
    _domains: ClassVar = {"n": COUNT, "alpha": POSITIVE}
    n: Values
    alpha: Floats

    def __init__(self, n: object, alpha: object) -> None:
        trials, mixing = COUNT.check("n", n), Dirichlet(alpha)
        self._store({"n": trials.shape, "alpha": mixing._batch}, n=trials, alpha=mixing.alpha)

    @property
    def dim(self) -> int:
        return int(self.alpha.shape[-1])

    def logpdf(self, x: object) -> Values:
        return _polya_logpdf(self.n, self.alpha, self._points(x))

    def _marginals(self, index: int | slice) -> BetaBinomial:
        beta = Dirichlet(self.alpha)._marginals(index)
        return BetaBinomial(self.n if isinstance(index, int) else self.n[..., None], beta.a, beta.b)

    def _mean(self) -> Values:
        return self._marginals(slice(None))._mean()

    def _var(self) -> Values:
        return self._marginals(slice(None))._var()

    def _covariance(self) -> Floats:
        spread = self.n * (self.n + self.alpha.sum(axis=-1))
        return np.asarray(spread[..., None, None] * Dirichlet(self.alpha)._covariance())

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return Multinomial(self.n, Dirichlet(self.alpha)._sample(rng, shape))._sample(rng, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.dirichlet_multinomial(self.alpha, self.n)


class Lomax(Univariate):
    """The Pareto distribution of the second kind, whose upper tail is (1 + x / scale)^-shape."""

    _domains: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    shape: Values
    scale: Values

    def __init__(self, shape: object, scale: object = 1.0) -> None:
        super().__init__(shape, scale)

    def _evaluate(self, function: int, x: Array) -> Values:
        # The log of 1 + x / scale is exponential.
        self._against(x.shape)
        y = np.where(x < 0, -1.0, np.log1p(np.abs(x.astype(float)) / self.scale))
        of_log = Exponential(1 / self.shape)
        if function not in (LOGPDF, PDF):
            return of_log._evaluate(function, y)
        logs = of_log.logpdf(y) - y - np.log(self.scale)
        return np.exp(logs) if function == PDF else logs

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self.scale * np.expm1(cumulative_hazard(q, upper) / self.shape)

    def _mean(self) -> Values:
        return InverseGamma(self.shape, self.scale)._mean()

    def _var(self) -> Values:
        return self.shape * InverseGamma(self.shape, self.scale)._var()

    def _mode(self) -> Values:
        return 0.0

    def _entropy(self) -> Values:
        return np.log(self.scale / self.shape) + 1 / self.shape + 1

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return self.scale * rng.pareto(self.shape, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.lomax(self.shape, scale=self.scale)


class NormalInverseGamma(Vector):
    """The pair (mean, variance) of a normal distribution.

    The variance is InverseGamma(shape, scale). Given it, the mean is normal about `loc` with that
    variance divided by `count`, as if `count` observations had been seen.
    """

    _domains: ClassVar = {"loc": REAL, "count": POSITIVE, "shape": POSITIVE, "scale": POSITIVE}
    loc: Values
    count: Values
    shape: Values
    scale: Values

    def __init__(self, loc: object, count: object, shape: object, scale: object) -> None:
        super().__init__(loc, count, shape, scale)

    @property
    def dim(self) -> int:
        return 2

    def logpdf(self, x: object) -> Values:
        mean, variance = np.moveaxis(self._points(x), -1, 0)
        spread = np.sqrt(np.where(POSITIVE.holds(variance), variance, 1.0) / self.count)
        return self._marginals(1).logpdf(variance) + Normal(self.loc, spread).logpdf(mean)

    def median(self) -> Values:
        return stacked(self.loc, self._marginals(1).median())

    def _marginals(self, index: int | slice) -> Any:
        if index == 1:
            return InverseGamma(self.shape, self.scale)
        return StudentT(2 * self.shape, self.loc, np.sqrt(self.scale / (self.shape * self.count)))

    def _mean(self) -> Values:
        return stacked(self._marginals(0)._mean(), self._marginals(1)._mean())

    def _var(self) -> Values:
        return stacked(self._marginals(0)._var(), self._marginals(1)._var())

    def _covariance(self) -> Floats:
        return np.where(np.eye(2, dtype=bool), self._var()[..., None], 0.0)

    def _mode(self) -> Values:
        return stacked(self.loc, self.scale / (self.shape + 1.5))

    def _entropy(self) -> Values:
        variance = self._marginals(1)
        log_spread = (variance.expected_statistics()[..., 0] - np.log(self.count)) / 2
        return variance._entropy() + log_spread + LOG_ROOT_TWO_PI + 0.5

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        variance = self._marginals(1)._sample(rng, shape)
        spread = np.sqrt(variance / self.count)
        return stacked(self.loc + spread * rng.standard_normal(shape), variance)
