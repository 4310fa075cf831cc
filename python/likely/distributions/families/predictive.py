"""Distributions that arise as the priors and predictions of conjugate models."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.families.beta import Beta
from likely.distributions.families.categories import Multinomial
from likely.distributions.families.counts import Binomial, NegativeBinomial
from likely.distributions.families.dirichlet import Dirichlet
from likely.distributions.families.gamma import InverseGamma
from likely.distributions.families.location import LOG_ROOT_TWO_PI, Normal, StudentT
from likely.distributions.finite import Finite
from likely.distributions.parameters import COUNT, POSITIVE, REAL, Values
from likely.distributions.shapes import stacked
from likely.distributions.univariate import CDF, LOGCDF, LOGPDF, LOGSF, PDF, SF
from likely.distributions.vector import Vector
from likely.errors import InputError
from likely.randomness import Generator

_MOST_TRIALS = 10**8
#: Up to this value of the cdf, the other tail loses at most a digit by being taken from 1.
_COMPLEMENTED = 0.9


def _running(masses: Floats) -> Floats:
    return masses.cumsum(axis=-1).clip(max=1.0)


class BetaBinomial(Finite, Compiled):
    """The successes in `n` trials whose shared probability is drawn from Beta(a, b).

    Args:
        n: The number of trials. A fit needs `fixed={"n": ...}`.
        a: The first shape of the beta.
        b: Its second shape.

    Examples:
        >>> lk.BetaBinomial(3, 1, 1).pdf([0, 1, 2, 3]).round(3)
        array([0.25, 0.25, 0.25, 0.25])
    """

    _family = "beta_binomial"
    _domains: ClassVar = {"n": COUNT, "a": POSITIVE, "b": POSITIVE}
    _given = ("n",)
    _support_words = "whole numbers from 0 to n"
    _without_maximum = (
        "It keeps rising towards the edge of the parameter space, as it does if the counts vary no "
        "more than a Binomial's, or are all 0 or n"
    )
    n: Values
    a: Values
    b: Values

    def __init__(self, n: object, a: object, b: object) -> None:
        super().__init__(n, a, b)

    def _evaluate(self, function: int, x: Array) -> Values:
        if function in (LOGPDF, PDF):
            hits, misses, level = self._factors
            logs = hits.logpdf(x) + misses.logpdf(self.n - x) - level
            return np.exp(logs) if function == PDF else logs
        if function in (CDF, SF) and not self._batch and "_table" not in vars(self):
            # The first counts need no table of them all.
            most = x.max(initial=0)
            if most < min(self.n, _MOST_TRIALS) and (most < 100 or most < self.n / 4):
                sums = _running(self.pdf(np.arange(-1.0, int(most) + 1)))
                if function == CDF or sums[-1] < _COMPLEMENTED:
                    below = sums[np.floor(np.maximum(x, -1)).astype(np.intp) + 1]
                    return below if function == CDF else 1 - below
        value = super()._evaluate(function, x)
        if function in (LOGCDF, LOGSF) and (far := np.asarray(value < -600)).any():
            # The masses underflow out here, so their logs are summed.
            logs = self._over_counts(self.logpdf)
            order = slice(None, None, 1 if function == LOGCDF else -1)
            padded = np.concatenate([np.full((*self._batch, 1), -np.inf), logs[..., order]], -1)
            tails = np.logaddexp.accumulate(padded, axis=-1)[..., order]
            return np.where(far, self._look_up(tails, self._steps_up_to(x)), np.asarray(value))[()]
        return value

    @cached_property
    def _factors(self) -> tuple[NegativeBinomial, NegativeBinomial, Values]:
        """The counts of each outcome are independent negative binomials, given their total."""
        total = self.a + self.b
        hits, misses = (NegativeBinomial(self.n * (own / total), own) for own in (self.a, self.b))
        return hits, misses, NegativeBinomial(self.n, total).logpdf(self.n)

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """Not scaled to their total, so that the first are the same with or without the rest."""
        masses, zero = self._table[1], np.zeros((*self._batch, 1))
        below = _running(np.concatenate([zero, masses], axis=-1))
        above = _running(np.concatenate([zero, masses[..., ::-1]], axis=-1))[..., ::-1]
        return np.where(above > 0, below, 1.0), np.where(below < _COMPLEMENTED, 1 - below, above)

    def _in_support(self, x: Array) -> Values:
        return COUNT.holds(x) & (x <= self.n)

    def _can_censor(self, x: Array) -> Values:
        return COUNT.holds(x) & (x < self.n)

    def _information(self) -> Values:
        def expected(member: Self) -> Floats:
            return member.observed_information(*member._atoms())

        return self._each(expected)

    def _ends(self) -> tuple[Values, Values]:
        return 0.0, self.n

    def _over_counts(self, function: Callable[[Floats], Floats]) -> Floats:
        """With a count at each place of the last axis."""
        counts = np.arange(self.n.max() + 1, dtype=np.float64)
        return np.moveaxis(function(counts.reshape(-1, *[1] * len(self._batch))), 0, -1)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        if (self.n.max() + 1) * math.prod(self._batch) > _MOST_TRIALS:
            raise InputError(
                f"Tails of a BetaBinomial are summed over every count, up to {_MOST_TRIALS:,} of "
                "them. With more trials, use the beta distribution of the proportion."
            )
        return np.arange(self.n.max() + 1, dtype=np.float64), self._over_counts(self.pdf)

    def _mean(self) -> Values:
        return self.n * self.a / (self.a + self.b)

    def _var(self) -> Values:
        return self.n * (self.n + self.a + self.b) * Beta(self.a, self.b)._var()

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return Binomial(self.n, rng.beta(self.a, self.b, shape))._sample(rng, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.betabinom(self.n.astype(np.int64), self.a, self.b)


class DirichletMultinomial(Vector):
    """The counts of `n` draws whose shared probabilities are drawn from Dirichlet(alpha).

    Args:
        n: The number of draws.
        alpha: A concentration for each category.

    Examples:
        >>> lk.DirichletMultinomial(8, [1, 3]).mean()
        array([2., 6.])
    """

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
        # As for the beta-binomial, the counts are negative binomials given their total.
        counts, total = self._points(x), self.alpha.sum(axis=-1)
        means = self.n[..., None] * (self.alpha / total[..., None])
        with np.errstate(all="ignore"):
            joint = NegativeBinomial(means, self.alpha).logpdf(counts).sum(axis=-1)
            off = np.abs(counts.sum(axis=-1, dtype=float) - self.n) > 0
        return np.where(off, -np.inf, joint - NegativeBinomial(self.n, total).logpdf(self.n))[()]

    @cached_property
    def _mixing(self) -> Dirichlet:
        return Dirichlet(self.alpha)

    def _marginals(self, index: int | slice) -> BetaBinomial:
        beta = self._mixing._marginals(index)
        return BetaBinomial(self.n if isinstance(index, int) else self.n[..., None], beta.a, beta.b)

    def _spread(self) -> Values:
        """How many times the variances of the probabilities those of the counts are."""
        trials = self.n[..., None]
        return trials * (trials + self._mixing._total)

    def _mean(self) -> Values:
        return self.n[..., None] * self.alpha / self._mixing._total

    def _var(self) -> Values:
        return self._spread() * self._mixing._var()

    def _covariance(self) -> Floats:
        return np.asarray(self._spread()[..., None] * self._mixing._covariance())

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return Multinomial(self.n, self._mixing._sample(rng, shape))._sample(rng, shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.dirichlet_multinomial(self.alpha, self.n)


class NormalInverseGamma(Vector):
    """The pair (mean, variance) of a normal distribution.

    The variance is InverseGamma(shape, scale). Given it, the mean is normal about `loc` with that
    variance divided by `count`, as if `count` observations had been seen.

    Args:
        loc: The centre of the mean.
        count: How many observations that centre is worth.
        shape: The shape of the variance's distribution.
        scale: Its scale.

    Examples:
        >>> lk.NormalInverseGamma(0, 1, 3, 8).marginal(1)
        InverseGamma(shape=3, scale=8)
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
