"""From linear predictors to means: all that prediction and effects need to know of a family.

Throughout, `eta` has shape (rows, predictors) and `mean` has shape (rows, means).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.regression.families import Family

#: Takes pairs of predictors, numbered from 1 with 0 for a constant 0. For each row and pair it
#: gives where the first less the second goes under separation: 0, an infinity or NaN.
Limits: TypeAlias = Callable[[list[tuple[int, int]]], Floats]


class Intervals(NamedTuple):
    fit: Floats
    se: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def symmetric(cls, fit: Floats, se: Floats, critical: Floats | float) -> "Intervals":
        return cls(fit, se, fit - critical * se, fit + critical * se)


@dataclass(frozen=True)
class Means(ABC):
    """The inverse link of a family, with its derivatives."""

    family: Family

    @property
    def count(self) -> int:
        """The means of one row."""
        return self.family.classes or 1

    @abstractmethod
    def of(self, eta: Floats) -> Floats:
        """The means."""

    @abstractmethod
    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        """The derivatives of the means in the predictors, shape (rows, means, predictors)."""

    @abstractmethod
    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        """The derivatives of `slopes` along `move`, which is shaped like `eta`."""

    @abstractmethod
    def in_the_limit(self, eta: Floats, limits: Limits) -> Floats:
        """The means under separation, from the finite part of the predictors."""

    @abstractmethod
    def intervals(
        self, eta: Floats, mean: Floats, covariance: Floats, critical: float
    ) -> Intervals:
        """Limits that stay within the range of the means. `covariance` is that of each `eta`."""

    @abstractmethod
    def link(self, mean: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """Each mean on the scale of its `intervals`, and its `slopes` on that scale."""

    @abstractmethod
    def observed(self, y: Floats) -> Floats:
        """The responses, shaped like the means that predict them."""


def _normal(eta: Floats) -> Floats:
    return np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)


_Derivative: TypeAlias = Callable[[Floats, Floats], Floats]
#: The first and second derivatives of each inverse link, from the predictor and the mean.
_DERIVATIVES: dict[str, tuple[_Derivative, _Derivative]] = {
    "identity": (lambda e, m: np.ones_like(e), lambda e, m: np.zeros_like(e)),
    "log": (lambda e, m: m, lambda e, m: m),
    "logit": (lambda e, m: m * (1 - m), lambda e, m: m * (1 - m) * (1 - 2 * m)),
    "probit": (lambda e, m: _normal(e), lambda e, m: -e * _normal(e)),
    "cloglog": (
        lambda e, m: np.exp(e - np.exp(e)),
        lambda e, m: np.exp(e - np.exp(e)) - np.exp(2 * e - np.exp(e)),
    ),
    "cauchit": (
        lambda e, m: 1 / (math.pi * (1 + e * e)),
        lambda e, m: -2 * e / (math.pi * (1 + e * e) ** 2),
    ),
    "inverse": (lambda e, m: -m * m, lambda e, m: 2 * m * m * m),
    "inverse_squared": (lambda e, m: -m / (2 * e), lambda e, m: 0.75 * m / (e * e)),
    "sqrt": (lambda e, m: 2 * e, lambda e, m: np.full_like(e, 2)),
}


class OneMean(Means):
    """One predictor, and one mean through the family's link."""

    def of(self, eta: Floats) -> Floats:
        return self.family.native.inverse_link(eta[:, 0])[:, None]

    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        return self._derivative(0, eta, mean)[:, :, None]

    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        return (self._derivative(1, eta, mean) * move)[:, :, None]

    def _derivative(self, which: int, eta: Floats, mean: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = _DERIVATIVES[self.family.link][which](eta, mean)
        return np.where(far, 0.0, values) if (far := np.isinf(eta)).any() else values

    def in_the_limit(self, eta: Floats, limits: Limits) -> Floats:
        native, limit = self.family.native, limits([(1, 0)])
        far = np.where(
            np.sign(limit) == native.towards_zero, 0, 1 if native.towards_one else np.inf
        )
        return np.where(limit == 0, self.of(eta), np.where(np.isnan(limit), np.nan, far))

    def intervals(
        self, eta: Floats, mean: Floats, covariance: Floats, critical: float
    ) -> Intervals:
        found = core.glm.mean_intervals(self.family.native, eta[:, 0], covariance[:, 0], critical)
        return Intervals(mean, *found[1:, :, None])

    def link(self, mean: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        eta = np.array([self.family.native.link(value) for value in mean[:, 0].tolist()])
        return eta[:, None], np.ones_like(slopes)

    def observed(self, y: Floats) -> Floats:
        return y[:, None]


class ClassMeans(Means):
    """The probability of each class, from its log odds against the first."""

    def of(self, eta: Floats) -> Floats:
        return self._shares(np.pad(eta, [(0, 0), (1, 0)]))

    @staticmethod
    def _shares(eta: Floats) -> Floats:
        odds = np.exp(eta - eta.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _log_slopes(self, mean: Floats) -> Floats:
        return np.asarray(np.eye(self.count)[:, 1:] - mean[:, None, 1:])

    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        return mean[:, :, None] * self._log_slopes(mean)

    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        relative = self._log_slopes(mean)
        change = mean * np.einsum("nca,na->nc", relative, move)
        return change[:, :, None] * relative - mean[:, :, None] * change[:, None, 1:]

    def in_the_limit(self, eta: Floats, limits: Limits) -> Floats:
        above, below = np.triu_indices(self.count, 1)
        leads = np.zeros((len(eta), self.count, self.count))
        leads[:, above, below] = limits(list(zip(above, below, strict=True)))
        leads[:, below, above] = -leads[:, above, below]
        # A class that another leaves infinitely far behind is out. The rest share what remains.
        beaten = (leads == -np.inf).any(axis=2)
        unsure = (np.isnan(leads) & ~beaten[:, :, None] & ~beaten[:, None, :]).any(axis=(1, 2))
        shares = self._shares(np.where(beaten, -np.inf, np.pad(eta, [(0, 0), (1, 0)])))
        return np.where(unsure[:, None] & ~beaten, np.nan, shares)

    def intervals(
        self, eta: Floats, mean: Floats, covariance: Floats, critical: float
    ) -> Intervals:
        from scipy.special import expit, logit

        slopes = self._log_slopes(mean)
        relative = np.sqrt(np.maximum(np.einsum("nca,nca->nc", slopes @ covariance, slopes), 0))
        relative[(mean == 0) | (mean == 1)] = np.nan
        margin = critical * relative / (1 - mean)
        return Intervals(
            mean, mean * relative, expit(logit(mean) - margin), expit(logit(mean) + margin)
        )

    def link(self, mean: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            return np.log(mean / (1 - mean)), slopes / (mean * (1 - mean))[:, :, None]

    def observed(self, y: Floats) -> Floats:
        return np.asarray(np.equal.outer(y, np.arange(self.count)), dtype=float)


def means_of(family: Family) -> Means:
    return ClassMeans(family) if family.classes else OneMean(family)
