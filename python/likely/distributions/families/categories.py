"""Draws from a finite set of categories: one at a time, or counted."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.arrays import to_numpy
from likely.distributions.exponential_family import ExponentialFamily
from likely.distributions.families.counts import Binomial, Poisson
from likely.distributions.finite import Finite
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.proportions import (
    category_names,
    fit_categorical,
    fit_multinomial,
)
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import (
    COUNT,
    NON_NEGATIVE,
    PROBABILITY,
    Derivatives,
    Values,
    as_probabilities,
    indexed,
)
from likely.distributions.vector import Vector, diagonal_matrices
from likely.errors import InputError
from likely.randomness import Generator


class _Proportions(ExponentialFamily):
    """The last probability is 1 less the others, which leaves k - 1 free parameters."""

    discrete = True
    _fit_kind = "proportions"
    n: Values
    p: Floats

    @property
    def free_parameters(self) -> list[str]:
        return list(indexed("p", self.p.shape[-1] - 1))

    def _counts(self, batch: Batch) -> Floats:
        raise NotImplementedError

    def _derivatives(self, batch: Batch) -> Derivatives:
        self._require_support(batch)
        counts = self._counts(batch.weighted())
        slopes = np.where(counts > 0, counts / self.p, 0.0)
        curvatures = np.where(counts > 0, slopes / self.p, 0.0)
        return slopes[:-1] - slopes[-1], lambda: np.diag(curvatures[:-1]) + curvatures[-1]

    def _information(self) -> Values:
        curvatures = self.n[..., None] / self.p
        own = np.eye(curvatures.shape[-1] - 1, dtype=bool)
        return np.where(own, curvatures[..., :-1, None], 0.0) + curvatures[..., -1:, None]

    def _natural(self) -> Floats:
        return np.asarray(np.log(self.p[..., :-1]) - np.log(self.p[..., -1:]))

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        from scipy.special import softmax

        log_odds = np.moveaxis(np.concatenate([eta, np.zeros((1, *eta.shape[1:]))]), 0, -1)
        return cls(*known.values(), softmax(log_odds, axis=-1))

    def expected_statistics(self) -> Floats:
        expected: Floats = self._property(lambda: self.n[..., None] * self.p[..., :-1], ndim=1)
        return expected

    def _log_normalizer(self) -> Values:
        return -self.n * np.log(self.p[..., -1])

    def _divergence(self, other: Self) -> Values:
        from scipy.special import rel_entr

        # A last probability of 0 has no log-odds, so this does without the natural parameters.
        shared = min(self.p.shape[-1], other.p.shape[-1])
        ours, theirs = self.p[..., :shared], other.p[..., :shared]
        # The differences sum to 0, and take out the rounding of each distribution's total.
        each = rel_entr(ours, theirs).sum(axis=-1) + (theirs - ours).sum(axis=-1)
        each += other.p[..., shared:].sum(axis=-1)
        each = np.where(self.p[..., shared:].any(axis=-1), np.inf, each)
        return np.where(self.n == other.n, np.where(self.n > 0, self.n * each, 0.0), np.inf)


class Categorical(Finite, _Proportions):
    """The category j, from 0 to k - 1, with probability `p[j]`.

    Args:
        p: The probabilities, which sum to 1.
        labels: A text for each category. `pdf`, `logpdf` and `loglik` then take those too. Draws
            and quantiles are positions in it.

    Examples:
        >>> lk.Categorical.fit(["sun", "rain", "sun", "sun"]).dist.pdf(["rain", "sun"])
        array([0.25, 0.75])
    """

    _domains: ClassVar = {"p": PROBABILITY}
    _support_words = "category codes 0, 1, 2 and so on"
    _remedy = "To treat other numbers as labels, convert them to text."
    _takes_labels = True
    n = np.float64(1)
    labels: tuple[str, ...] | None = None

    def __init__(self, p: object, labels: Sequence[str] | None = None) -> None:
        checked = as_probabilities(p)
        self._store({"p": checked.shape[:-1]}, p=checked)
        if labels is not None:
            names = tuple(labels) if np.ndim(labels) == 1 else ()
            texts = {name for name in names if isinstance(name, str)}
            if not len(names) == len(texts) == checked.shape[-1]:
                raise InputError(f"labels must list {checked.shape[-1]} different texts, one a p.")
            self._set(labels=tuple(map(str, names)))

    @property
    def params(self) -> dict[str, Any]:
        return super().params | ({"labels": self.labels} if self.labels else {})

    @property
    def free_parameters(self) -> list[str]:
        return list(category_names(self.labels or range(self.p.shape[-1])))[:-1]

    def logpdf(self, x: object) -> Values:
        return super().logpdf(self._as_values(x))

    def pdf(self, x: object) -> Values:
        return super().pdf(self._as_values(x))

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self.labels == getattr(other, "labels", None)

    __hash__ = Finite.__hash__

    def _as_values(self, x: object) -> Array:
        """Labels become their codes, and one that is not known a code of no mass."""
        values = to_numpy(x, "x")
        if self.labels is None or values.dtype.kind not in "OUT":
            return super()._as_values(x)
        codes = {label: code for code, label in enumerate(self.labels)}
        found = [codes.get(v, -1) if isinstance(v, str) else v for v in values.ravel().tolist()]
        return super()._as_values(found).reshape(values.shape)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        return np.arange(self.p.shape[-1], dtype=np.float64), self.p

    @cached_property
    def _masses(self) -> Floats:
        return self.p

    def _own_axes(self) -> tuple[int, ...]:
        return (1,)

    def _steps_up_to(self, x: Array) -> Array:
        last = self.p.shape[-1] - 1
        return np.asarray(np.floor(np.fmin(np.fmax(x, -1), last)), dtype=np.intp) + 1

    def _in_support(self, x: Array) -> Values:
        return COUNT.holds(x) & (x < self.p.shape[-1])

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        if self._batch:
            return super()._sample(rng, shape).astype(np.int64)
        levels, cuts = rng.random(shape), self._steps[0][1:-1]
        if len(cuts) > 64 or levels.size < 1000:
            return cuts.searchsorted(levels, side="right")
        # Counting the cuts below each level has no branches to mispredict, as a search has.
        codes = np.zeros(shape, dtype=np.uint8)
        for cut in cuts:
            codes += levels >= cut
        return codes.astype(np.int64)

    def _counts(self, batch: Batch) -> Floats:
        return np.bincount(batch.x.astype(np.intp), batch.weights, len(self.p)).astype(float)

    def _statistics(self, x: Floats) -> Floats:
        return np.asarray(x[..., None] == np.arange(self.p.shape[-1] - 1), dtype=float)

    def _log_carrier(self, x: Floats) -> Values:
        return 0.0

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        return fit_categorical(cls, rows, fixed)


class Multinomial(Vector, _Proportions):
    """The counts in each category of `n` draws with probabilities `p`.

    Args:
        n: The number of draws. A fit to rows with different totals gives the distribution of one
            draw.
        p: The probabilities, which sum to 1.

    Examples:
        >>> lk.Multinomial(10, [0.2, 0.8]).mean()
        array([2., 8.])
    """

    _domains: ClassVar = {"n": COUNT, "p": PROBABILITY}
    _known = ("n",)
    _support_words = "rows of whole numbers, at least 0, that sum to n"

    def __init__(self, n: object, p: object) -> None:
        trials, checked = COUNT.check("n", n), as_probabilities(p)
        self._store({"n": trials.shape, "p": checked.shape[:-1]}, n=trials, p=checked)

    @classmethod
    def from_poisson(cls, rates: object, total: object) -> Self:
        """Independent Poisson counts with these `rates`, given that they sum to `total`.

        Args:
            rates: The mean of each count.
            total: Their sum.

        Returns:
            The multinomial distribution of the counts.

        Examples:
            >>> lk.Multinomial.from_poisson([2, 3, 5], total=20)
            Multinomial(n=20, p=[0.2, 0.3, 0.5])
        """
        means = NON_NEGATIVE.check("rates", rates.rate if isinstance(rates, Poisson) else rates)
        if means.ndim == 0 or not (means.sum(axis=-1) > 0).all():
            raise InputError("rates must list the mean of each count, and one must be above 0.")
        return cls(COUNT.check("total", total), means / means.sum(axis=-1, keepdims=True))

    @property
    def dim(self) -> int:
        return int(self.p.shape[-1])

    def _own_axes(self) -> tuple[int, ...]:
        return 0, 1

    def _marginals(self, index: int | slice) -> Binomial:
        return Binomial(self.n if isinstance(index, int) else self.n[..., None], self.p[..., index])

    @cached_property
    def _level(self) -> Values:
        return -Poisson(self.n).logpdf(self.n)

    def _row_logpdf(self, x: Array) -> Floats:
        return core.likelihood.conditioned_log_density(
            "poisson", x, self.n * self.p, 0.0, self._level, self.n, 0.0
        )

    def _broadcast_logpdf(self, x: Array) -> Floats:
        joint = Poisson(self._mean()).logpdf(x).sum(axis=-1) + self._level
        return np.where(np.abs(x.sum(axis=-1, dtype=float) - self.n) > 0, -np.inf, joint)

    def _in_support(self, x: Array) -> Values:
        whole = COUNT.holds(self._points(x))
        on_total = x.sum(axis=-1, dtype=float) == self.n
        return whole & (on_total | ~whole.all(axis=-1))[..., None]

    def _mean(self) -> Values:
        return self.n[..., None] * self.p

    def _var(self) -> Values:
        return self._mean() * (1 - self.p)

    def _covariance(self) -> Floats:
        return diagonal_matrices(self._mean()) - self._mean()[..., None] * self.p[..., None, :]  # type: ignore[no-any-return]

    def _mode(self) -> Values:
        def greedy(member: Self) -> Floats:
            import heapq

            # A mode is nowhere below the whole part of the mean (Finucan 1964).
            counts: Floats = np.floor(member._mean())
            gains = sorted(zip(-member.p / (counts + 1), range(self.dim), strict=True))
            for _ in range(int(member.n - counts.sum())):
                j = gains[0][1]
                counts[j] += 1
                heapq.heapreplace(gains, (-member.p[j] / (counts[j] + 1), j))
            return counts

        return self._each(greedy)

    def _entropy(self) -> Values:
        def summed(member: Self) -> float:
            total = -member._level
            # A few categories at a time, since each may have 100,000 counts to sum over.
            for start in range(0, self.dim, 16):
                p = member.p[start : start + 16]
                rules = Binomial(member.n, p)._rules()
                x, weights = map(np.concatenate, zip(*rules, strict=True))
                p = p.repeat([len(points) for points, _ in rules])
                masses = weights * Binomial(member.n, p).pdf(x)
                total -= (masses * Poisson(member.n * p).logpdf(x)).sum(where=masses > 0)
            return float(total)

        return self._each(summed)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        return rng.multinomial(
            self.n.astype(np.int64) if self.n.ndim else int(self.n), self.p, shape
        )

    def _to_scipy(self, stats: Any) -> Any:
        return stats.multinomial(self.n.astype(np.int64), self.p)

    def _counts(self, batch: Batch) -> Floats:
        return np.asarray(batch.sum(batch.x))

    def _statistics(self, x: Floats) -> Floats:
        return x[..., :-1].copy()

    def _log_carrier(self, x: Floats) -> Values:
        from scipy.special import gammaln

        return gammaln(self.n + 1) - gammaln(x + 1).sum(axis=-1)

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        return fit_multinomial(cls, rows, fixed)
