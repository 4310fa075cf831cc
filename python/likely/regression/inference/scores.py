"""What sandwiches and influence measures need of each row: its score, information and leverage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.data.design.model import Batch
from likely.regression.families import choose_family
from likely.regression.predictor import Predictor, used_flags
from likely.regression.wald_fit import WaldFit

#: A leverage this close to 1 is 1: the inverse information of an iterative fit has no more digits.
LEAST_FREEDOM = 1.5e-8
LEAST_SQUARES = choose_family("gaussian", None, None, None)


@dataclass
class RowScores:
    """The rows' share in a fit. It travels to workers, so it holds no rows itself.

    Its results cover every row of a batch. A row stands for as many units as its frequency.
    """

    #: Its covariance is the bread: the inverse information in the basis, with any extra
    #: parameter held.
    predictor: Predictor
    separating: Floats | None
    #: The score of the coefficients that moves them as a unit score of the extra parameter does.
    extra: Floats | None = None
    #: Whether each unit of a row is a group of its own, so that their squares add.
    by_unit: bool = False

    @classmethod
    def of(cls, fit: WaldFit) -> Self:
        maximum = fit._maximum
        bread, extra = maximum.inverse, None
        if fit._has_joint_extra:
            cross, variance = maximum.inverse_border[:-1, 0], maximum.inverse_border[-1, 0]
            free, extra = bread.diagonal() > 0, np.zeros(len(bread))
            extra[free] = np.linalg.solve(bread[np.ix_(free, free)], cross[free])
            bread = bread - np.outer(cross, cross) / variance
        plain = cls(replace(fit._predictor(), covariance=bread), maximum.separating, extra)
        own: Self = fit._own_scores(plain)
        return own

    @property
    def size(self) -> int:
        """How many coefficients have a score."""
        return len(self.predictor.coef)

    @property
    def bread(self) -> Floats:
        assert self.predictor.covariance is not None
        return self.predictor.covariance

    def describe(self, batch: Batch, quantity: str) -> Floats:
        return self.predictor.describe(batch, quantity, self.separating)

    def scores(self, batch: Batch) -> Floats:
        """The derivative of each row's log-likelihood by each linear predictor."""
        values = self.describe(batch, "score")
        return values if self.separating is None else np.nan_to_num(values, copy=False)

    def leverage(self, batch: Batch) -> Floats:
        """Of one unit. With several predictors, the trace of its block of the hat matrix."""
        values = self.describe(batch, "leverage")[:, 0]
        if not self.predictor.family.is_multivariate:
            values[values > 1 - LEAST_FREEDOM] = 1
        return values

    def information(self, batch: Batch) -> Floats:
        """The working weight of one unit; NaN for a row that has no part in the fit."""
        return self.describe(batch, "information")[:, 0]

    def corrected(self, batch: Batch, power: float) -> Floats:
        """The scores times (I - H)^-power, for each unit's own block H of the hat matrix.

        They are NaN where that has an eigenvalue of 1, and 0 in rows that have no part in the fit.
        """
        used = used_flags(batch)
        scores = np.where(used[:, None], self.scores(batch), 0)
        if not power:
            return scores
        rows, root_at = np.flatnonzero(used), self._roots(batch)
        for run, covariance in self.predictor.class_covariances(batch, rows):
            # With a root R of the information, H is similar to R' C R.
            at = rows[run]
            root = root_at(at)
            values, vectors = np.linalg.eigh(root.mT @ covariance @ root)
            values = np.where(values > 1 - LEAST_FREEDOM, np.nan, np.maximum(values, 1e-100))
            gains, root = np.expm1(-power * np.log1p(-values)) / values, root @ vectors
            moves = root.mT @ covariance @ scores[at, :, None]
            scores[at] += (root @ (gains[:, :, None] * moves))[..., 0]
        return scores

    def _roots(self, batch: Batch) -> Callable[[Indices], Floats]:
        """For some rows, R such that R R' is the information between one unit's predictors."""
        family = self.predictor.family
        if family.parts:
            blocks = np.nan_to_num(self.describe(batch, "weights"), copy=False)

            def of_parts(at: Indices) -> Floats:
                values, vectors = np.linalg.eigh(blocks[at].reshape(len(at), family.width, -1))
                return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[:, None, :])

            return of_parts
        means = self.describe(batch, "mean")[:, 1:]
        weights = batch.columns.get("weights", np.ones(batch.count))

        def of_classes(at: Indices) -> Floats:
            """The information is w (diag(p) - p p')."""
            mean, rest = means[at], np.sqrt(np.maximum(1 - means[at].sum(axis=1), 0))
            root = np.eye(mean.shape[1]) - (mean / (1 + rest[:, None]))[:, :, None]
            return np.asarray(root * np.sqrt(weights[at, None] * mean)[:, None, :])

        return of_classes

    def design(self, batch: Batch, combinations: Floats) -> Floats:
        """The design in the basis, times a matrix."""
        basis = core.glm.Basis(*self.predictor.basis)
        return core.glm.multiply(batch.rows, basis, basis.to_centred(combinations))

    def group_sums(self, batch: Batch, scores: Floats, groups: Array, count: int) -> Floats:
        """The score of the coefficients in the basis, for each of the first `count` groups."""
        basis = core.glm.Basis(*self.predictor.basis)
        request = core.glm.Request(self.predictor.family.native, basis, measure=True)
        sums = core.glm.group_sums(batch.rows, request, scores, groups, count)
        if self.extra is not None:
            inside = used_flags(batch) & (groups >= 0) & (groups < count)
            totals = np.bincount(groups[inside], self._extra_scores(batch)[inside], count)
            sums += np.outer(totals, self.extra)
        return sums

    def _extra_scores(self, batch: Batch) -> Floats:
        """By the log of the extra parameter."""
        scores = np.nan_to_num(
            self.predictor.describe(batch, "score", self.separating, extras=True)
        )
        return np.asarray(scores[:, -1] / (np.sqrt(units_of(batch)) if self.by_unit else 1))

    def squares(self, batch: Batch, factors: Floats) -> Floats:
        """The sum over units of the outer products of their scores, each times its row's factor."""
        # A score is proportional to its prior weight.
        columns = batch.columns | {"weights": factors * batch.columns.get("weights", 1)}
        rows = Batch(batch.model, batch.frame, batch.blocks, columns, batch.keep).rows
        native, basis = self.predictor.family.native, core.glm.Basis(*self.predictor.basis)
        coef = basis.from_centred(self.predictor.coef)
        request = core.glm.Request(native, basis, "basis", coef, "hc0", self.separating)
        return core.glm.evaluate(rows, request).information


def units_of(batch: Batch) -> Floats:
    """How many identical units each row stands for; 1 where it is not used."""
    if "frequencies" not in batch.columns:
        return np.ones(batch.count)
    return np.where(used_flags(batch), batch.columns["frequencies"], 1.0)
