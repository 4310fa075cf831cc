"""The Dirichlet distribution."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.families.beta import Beta
from likely.distributions.families.gamma import Gamma
from likely.distributions.fitting.dirichlet import fit_dirichlet
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import POSITIVE, Derivatives, Values, indexed
from likely.distributions.special import digamma_minus_log, trigamma
from likely.distributions.vector import Vector, diagonal_matrices
from likely.errors import InputError
from likely.randomness import Generator

# How far a row may sum from 1, which lets single precision through.
_SLACK = 1e-6


class Dirichlet(Vector, ExponentialFamily):
    """Proportions with density proportional to the product of x[j]^(alpha[j] - 1).

    Args:
        alpha: A concentration for each proportion.

    Examples:
        >>> lk.Dirichlet([1, 1, 2]).mean()
        array([0.25, 0.25, 0.5 ])
    """

    _fit_kind = "dirichlet"
    _domains: ClassVar = {"alpha": POSITIVE}
    _support_words = "rows of values above 0 that sum to 1"
    _remedy = "Divide each row by its sum, and model exact zeros apart."
    alpha: Floats

    def __init__(self, alpha: object) -> None:
        checked = POSITIVE.check("alpha", alpha)
        if checked.ndim == 0 or checked.shape[-1] < 2:
            raise InputError("alpha must list two or more concentrations, as in [1, 1, 1].")
        self._store({"alpha": checked.shape[:-1]}, alpha=checked)

    @property
    def dim(self) -> int:
        return int(self.alpha.shape[-1])

    @property
    def free_parameters(self) -> list[str]:
        return list(indexed("alpha", self.dim))

    @cached_property
    def _total(self) -> Floats:
        return np.asarray(self.alpha.sum(axis=-1, keepdims=True))

    def _own_axes(self) -> tuple[int, ...]:
        return (1,)

    def _rest(self) -> Floats:
        """The total of the other concentrations."""
        # Subtracting from the total would lose small concentrations beside a huge one.
        rest = np.zeros(self.alpha.shape)
        np.add.accumulate(self.alpha[..., :-1], axis=-1, out=rest[..., 1:])
        rest[..., -2::-1] += np.add.accumulate(self.alpha[..., :0:-1], axis=-1)
        return rest

    def _marginals(self, index: int | slice) -> Beta:
        return Beta(self.alpha[..., index], self._rest()[..., index])

    @cached_property
    def _level(self) -> Values:
        return -Gamma(self._total, 1 / self._total).logpdf(1.0)[..., 0]

    def _row_logpdf(self, x: Array) -> Floats:
        return core.likelihood.conditioned_log_density(
            "gamma", x, self.alpha, 1 / self._total[0], self._level, 1.0, _SLACK
        )

    def _broadcast_logpdf(self, x: Array) -> Floats:
        joint = Gamma(self.alpha, 1 / self._total).logpdf(x).sum(axis=-1) + self._level
        return np.where(np.abs(x.sum(axis=-1, dtype=float) - 1) > _SLACK, -np.inf, joint)

    def _in_support(self, x: Array) -> Values:
        positive = (self._points(x) > 0) & (x < math.inf)
        on_total = np.abs(np.einsum("...j->...", x, dtype=float) - 1) <= _SLACK
        if positive.all() and on_total.all():
            return positive
        return positive & (on_total | ~positive.all(axis=-1))[..., None]

    def _mean(self) -> Values:
        return self.alpha / self._total

    def _var(self) -> Values:
        return self._mean() * (self._rest() / self._total) / (self._total + 1)

    def _covariance(self) -> Floats:
        mean = self._mean()
        matrix: Floats = mean[..., None] * (mean / (-1 - self._total))[..., None, :]
        np.einsum("...ii->...i", matrix)[...] = self._var()
        return matrix

    def _mode(self) -> Values:
        excess = np.maximum(self.alpha - 1, 0)
        return excess / excess.sum(axis=-1, keepdims=True)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        if not self._batch:
            return rng.dirichlet(self.alpha, shape)
        from scipy.special import softmax

        # On the log scale, since gamma draws of tiny shape underflow.
        shape = (*shape, self.dim)
        logs = np.log(rng.standard_gamma(self.alpha + 1, shape))
        return softmax(logs - rng.standard_exponential(shape) / self.alpha, axis=-1)

    def _derivatives(self, batch: Batch) -> Derivatives:
        self._require_support(batch)
        batch = batch.weighted()
        logs = batch.sum(np.log(batch.x / self._mean()))
        score = logs - batch.weight * self._anchor().statistics
        return score, lambda: batch.weight * self._information()

    def _information(self) -> Values:
        return diagonal_matrices(trigamma(self.alpha)) - trigamma(self._total)[..., None]

    def _to_scipy(self, stats: Any) -> Any:
        self._require_single("to_scipy")
        return stats.dirichlet(self.alpha)

    def _natural(self) -> Floats:
        return self.alpha

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        return cls(np.moveaxis(eta, 0, -1))

    def _statistics(self, x: Floats) -> Floats:
        return np.log(x, dtype=float)

    def _anchor(self) -> Anchor:
        logs = digamma_minus_log(self.alpha) - digamma_minus_log(self._total)
        return Anchor(self._mean(), logs, -logs.sum(axis=-1))

    def _log_normalizer(self) -> Values:
        from scipy.special import gammaln

        return gammaln(self.alpha).sum(axis=-1) - gammaln(self._total[..., 0])

    def _log_carrier(self, x: Floats) -> Values:
        return -np.log(x).sum(axis=-1)

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        return fit_dirichlet(cls, rows, fixed)
