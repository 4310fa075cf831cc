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
        native = self.family.of_the_mean.native
        return float(weights @ native.unit_deviance(y[:, 0], mean[:, 0]))


class TwoPartMean(OneMean):
    """The overall mean of a zero-inflated or hurdle model. Its log is a sum of one function of
    each predictor, and its limits are symmetric on the log scale."""

    @np.errstate(all="ignore")
    def _logs(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The two functions and their first and second derivatives, each shaped like `eta`."""
        from scipy.special import expit, log_expit

        sign = 1 if self.family.zeros == "hurdle" else -1
        count, odds = eta[:, 0], sign * eta[:, 1]
        own = count, np.ones_like(count), np.zeros_like(count)
        if sign > 0:
            # Beyond these the mean of the positive counts is 1, or that of all.
            held, theta = np.clip(count, -100, 300), self.family.shape or np.inf
            mean = np.exp(held)
            loss = mean if theta == np.inf else theta * np.log1p(mean / theta)
            slope, ratio = mean / (1 + mean / theta), 1 / np.expm1(loss)
            curvature = ratio * slope * ((1 + ratio) * slope - 1 / (1 + mean / theta))
            own = np.maximum(count, -100) - np.log(-np.expm1(-loss)), 1 - ratio * slope, curvature
        other = log_expit(odds), sign * expit(-odds), -expit(odds) * expit(-odds)
        value, first, second = map(np.column_stack, zip(own, other, strict=True))
        return value, first, second

    @np.errstate(all="ignore")
    def of(self, eta: Floats) -> Floats:
        logs = self._logs(eta)[0]
        # A factor that is 0 decides, whatever becomes of the other.
        return np.where((logs == -np.inf).any(axis=1), 0, np.exp(logs.sum(axis=1)))[:, None]

    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        return np.where(mean == 0, 0, mean * self._logs(eta)[1])[:, None]

    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        _, first, second = self._logs(eta)
        own = first * (first * move).sum(axis=1, keepdims=True) + second * move
        return np.where(mean == 0, 0, mean * own)[:, None]

    def in_the_limit(self, eta: Floats, limits: Limits) -> Floats:
        return self.of(eta + limits([(1, 0), (2, 0)]))

    def intervals(
        self, eta: Floats, mean: Floats, covariance: Floats, critical: float
    ) -> Intervals:
        centre, slopes = self.link(eta, mean)
        se = _errors(slopes, covariance)
        return Intervals(mean, mean * se, *self.limits(centre, critical * se))

    @np.errstate(all="ignore")
    def link(self, eta: Floats, mean: Floats) -> tuple[Floats, Floats]:
        return np.log(mean), self.slopes(eta, mean) / mean[:, :, None]

    def limits(self, centre: Floats, margin: Floats) -> tuple[Floats, Floats]:
        return np.exp(centre - margin), np.exp(centre + margin)


def _errors(slopes: Floats, covariance: Floats) -> Floats:
    """The standard errors of functions of each row's predictors, which have these slopes."""
    variances = np.einsum("nca,nca->nc", slopes @ covariance, slopes)
    return np.asarray(np.sqrt(np.maximum(variances, 0)))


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
        se = _errors(slopes, covariance)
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


class RankMeans(ClassMeans):
    """The probability of each ordered class. The predictors are x'b and then the thresholds."""

    def _cumulative(self, cuts: Floats, order: int) -> Floats:
        """The inverse link or a derivative, with a column before and after for the two ends."""
        values = self.family.native.inverse_link(cuts.ravel(), order).reshape(cuts.shape)
        values = np.where(np.isinf(cuts), (order == 0) & (cuts > 0), values)
        return np.pad(values, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, order == 0)])

    @np.errstate(all="ignore")
    def _between(self, cuts: Floats) -> Floats:
        # A difference within the upper tail needs that tail itself.
        if self.family.link == "cloglog":
            above = np.pad(
                np.exp(-np.exp(cuts)), [(0, 0), (1, 1)], constant_values=[(0, 0), (1, 0)]
            )
        else:
            above = self._cumulative(-cuts[:, ::-1], 0)[:, ::-1]
        below = self._cumulative(cuts, 0)
        return np.abs(np.where(below[:, 1:] < above[:, :-1], np.diff(below), np.diff(above)))

    @staticmethod
    def _cuts(eta: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return eta[:, 1:] - eta[:, :1]

    def _chained(self, by_cut: Floats) -> Floats:
        """From the derivative of each cumulative probability in its own cut."""
        unit = np.eye(self.count, self.count - 1)
        own = (unit - np.roll(unit, 1, axis=0)) * by_cut[:, None, 1:-1]
        return np.concatenate([-own.sum(axis=2, keepdims=True), own], axis=2)

    def _finite_cuts(self, eta: Floats, mean: Floats) -> Floats:
        """Under separation the predictors may be infinite, but the means still tell the cuts."""
        cuts = self._cuts(eta)
        if np.isfinite(eta).all():
            return cuts
        below = mean.cumsum(axis=1)[:, :-1]
        known, places = np.unique(below, return_inverse=True)
        link = self.family.native.link
        found = [link(p) if 0 < p < 1 - 1e-15 else np.inf * (p - 0.5) for p in known.tolist()]
        return np.where(np.isfinite(cuts), cuts, np.array(found)[places].reshape(cuts.shape))

    def of(self, eta: Floats) -> Floats:
        return self._between(self._cuts(eta))

    def slopes(self, eta: Floats, mean: Floats) -> Floats:
        return self._chained(self._cumulative(self._finite_cuts(eta, mean), 1))

    def curvatures(self, eta: Floats, mean: Floats, move: Floats) -> Floats:
        second = self._cumulative(self._finite_cuts(eta, mean), 2)
        return self._chained(second * np.pad(self._cuts(move), [(0, 0), (1, 1)]))

    def in_the_limit(self, eta: Floats, limits: Limits) -> Floats:
        return self._between(self._cuts(eta) + limits([(t + 2, 1) for t in range(self.count - 1)]))

    @np.errstate(all="ignore")
    def link(self, eta: Floats, mean: Floats) -> tuple[Floats, Floats]:
        rest = np.where((mean == 0) | (mean == 1), np.nan, 1 - mean)
        return np.log(mean / rest), self.slopes(eta, mean) / (mean * rest)[:, :, None]


def means_of(family: Family) -> Means:
    if family.parts:
        return TwoPartMean(family) if family.zeros else RankMeans(family)
    return ClassMeans(family) if family.classes else OneMean(family)
