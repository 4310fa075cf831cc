"""From linear predictors to means: all that prediction and effects need to know of a family.

Throughout, `eta` has shape (rows, predictors) and `mean` has shape (rows, means).
"""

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
    def link(self, eta: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Each mean on the scale where its limits are symmetric, and its `slopes` on that scale."""

    @abstractmethod
    def limits(self, centre: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The limits of the means, from a centre and a margin on that scale."""

    @abstractmethod
    def observed(self, y: Floats) -> Floats:
        """The responses, shaped like the means that predict them."""

    @abstractmethod
    def deviance(self, y: Floats, mean: Floats, weights: Floats) -> float:
        """Of the `observed` responses, in total."""


class OneMean(Means):
    """One predictor, and one mean through the family's link."""

    def of(self, eta: Floats) -> Floats:
        return self.family.native.inverse_link(eta[:, 0])[:, None]

    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        return self._derivative(1, eta)[:, :, None]

    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        return (self._derivative(2, eta) * move)[:, :, None]

    def _derivative(self, order: int, eta: Floats) -> Floats:
        values = self.family.native.inverse_link(eta[:, 0], order)[:, None]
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

    def link(self, eta: Floats, mean: Floats) -> tuple[Floats, Floats]:
        return eta, np.ones((len(eta), 1, 1))

    def limits(self, centre: Floats, margin: Floats) -> tuple[Floats, Floats]:
        _, _, lower, upper = self.intervals(centre, centre, np.square(margin)[:, None], 1.0)
        return np.where(np.isnan(margin), np.nan, lower), np.where(np.isnan(margin), np.nan, upper)

    def observed(self, y: Floats) -> Floats:
        return y[:, None]

    def deviance(self, y: Floats, mean: Floats, weights: Floats) -> float:
        return float(weights @ self.family.native.unit_deviance(y[:, 0], mean[:, 0]))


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
        return np.asarray(change[:, :, None] * relative - mean[:, :, None] * change[:, None, 1:])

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
        centre, slopes = self.link(eta, mean)
        se = np.sqrt(np.maximum(np.einsum("nca,nca->nc", slopes @ covariance, slopes), 0))
        return Intervals(mean, mean * (1 - mean) * se, *self.limits(centre, critical * se))

    def link(self, eta: Floats, mean: Floats) -> tuple[Floats, Floats]:
        # A class that is certain or impossible has no log odds to vary.
        rest = np.where((mean == 0) | (mean == 1), np.nan, 1 - mean)
        return np.log(mean / rest), self._log_slopes(mean) / rest[:, :, None]

    def limits(self, centre: Floats, margin: Floats) -> tuple[Floats, Floats]:
        from scipy.special import expit

        return expit(centre - margin), expit(centre + margin)

    def observed(self, y: Floats) -> Floats:
        return np.asarray(np.equal.outer(y, np.arange(self.count)), dtype=float)

    def deviance(self, y: Floats, mean: Floats, weights: Floats) -> float:
        with np.errstate(divide="ignore"):
            return float(-2 * weights @ np.log(np.where(y > 0, mean, 1)).sum(axis=1))


def means_of(family: Family) -> Means:
    return ClassMeans(family) if family.classes else OneMean(family)
