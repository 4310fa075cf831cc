"""The linear predictor with absorbed effects: its limits and its variance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.data.design.model import Batch
from likely.regression.absorbed.graph import Graph
from likely.regression.absorbed.limits import NOISE, agreed_limits
from likely.regression.absorbed.projection import firsts_of, known_codes, moves
from likely.regression.maximum import Absorbed
from likely.regression.predictor import Combinations, Design, Predictor


def places_of(batch: Batch) -> Indices:
    """The places of each row's effects, a column for each row. One past the last is for none."""
    firsts = firsts_of(batch.model)
    places = np.empty((len(batch.groups), batch.count), dtype=np.intp)
    for own, first, (codes, levels, _) in zip(places, firsts, batch.groups, strict=False):
        known = known_codes(codes, levels)
        own[:] = np.where(known < levels, known + first, firsts[-1])
    return places


@dataclass
class AbsorbedPredictor(Predictor):
    """Gradients go on over the effects.

    Attributes:
        coefficients: The predictor of the columns alone, which knows their aliases and limits.
        variances: Of the predictors of a batch's rows; with True, unscaled and under the model.
    """

    absorbed: Absorbed = None  # type: ignore[assignment]
    coefficients: Predictor = None  # type: ignore[assignment]
    variances: Callable[[Batch, bool], Floats] = None  # type: ignore[assignment]

    @property
    def size(self) -> int:
        return len(self.coef) + len(self.absorbed.effects)

    @property
    def effects_separate(self) -> bool:
        return bool(self.absorbed.separated)

    @property
    def has_limits(self) -> bool:
        own = self.absorbed
        is_open = (
            own.hidden or own.open[: len(self.coef)].any() or max(own.set_counts, default=1) > 1
        )
        return bool(is_open or own.ray is not None or own.members is not None)

    def slopes(self, derivative: Design, coef: Floats) -> Floats:
        found, blend = derivative.times(coef), self.absorbed.open[: len(coef), None]
        if blend.any():
            moves = np.abs(derivative.times(blend))
            found[moves > NOISE * np.abs(blend).max()] = np.nan
        return found

    def effect_sums(self, design: Design, values: Floats, groups: Any, count: int) -> Floats:
        size, places = len(self.absorbed.effects) + 1, places_of(design.batch)
        places = places if groups is None else places + size * groups
        sums = [
            sum(np.bincount(own, each, count * size) for own in places).reshape(count, size)  # type: ignore[union-attr]
            for each in values.T
        ]
        return np.stack(sums, axis=1)[..., :-1]

    def in_basis(self, gradients: Floats) -> Floats:
        p = len(self.coef)
        return np.hstack([super().in_basis(gradients[:, :p]), gradients[:, p:]])

    def combine(self, rows: Floats) -> Combinations:
        return self.coefficients.combine(rows)

    def describe(
        self,
        batch: Batch,
        quantity: str,
        separating: Floats | None = None,
        own: bool = True,
        extras: bool = False,
    ) -> Floats:
        if quantity == "leverage":
            weights = super().describe(batch, "information", separating, own)
            return np.asarray(weights * self.variances(batch, True)[:, None])
        if quantity == "variance":
            return self.variances(batch, False)[:, None]
        return super().describe(batch, quantity, separating, own, extras)

    def columns(self, batch: Batch, scale: str, own: bool, check: bool = True) -> Floats:
        if own and not self.has_limits:
            return super().columns(batch, scale, own, check)
        eta = super().describe(batch, "link", own=own)
        if check and not own:
            self._check(batch, eta)
        limits = np.where(np.isnan(eta), np.nan, self.limits(batch)[:, None])
        if scale == "link":
            return np.asarray(eta + limits)
        values = self.means.in_the_limit(eta, lambda _: limits)
        return np.minimum(values, 1) if own and self.family.distribution == "binomial" else values

    def limits(self, batch: Batch) -> Floats:
        """What each row's predictor gains beyond its finite part: 0, an infinity, or NaN."""
        own, limits = self.absorbed, np.zeros(batch.count)
        # Whoever leaves a factor out takes its effects as they stand.
        judged = np.ones(batch.count, dtype=bool)
        if batch.model.unseen == "zero" or batch.model.encoder.formula.excluded:  # type: ignore[union-attr]
            judged[:] = (places_of(batch) < len(own.effects)).all(axis=0)

        def moved(direction: Floats) -> Any:
            return judged & (np.abs(moves(batch, direction[:, None])[:, 0]) > NOISE)

        if own.open.any():
            limits[moved(own.open)] = np.nan
        if own.members is not None:
            limits = np.where(np.isnan(limits), agreed_limits(moves(batch, own.members)), 0)
        if own.ray is not None:
            pair = np.pad(np.column_stack([own.ray, own.ray != 0]), [(len(self.coef), 0), (0, 0)])
            ray, touched = moves(batch, pair).T
            limits = np.where(
                touched > 0, np.where(ray == 0, np.nan, np.copysign(np.inf, ray)), limits
            )
        if own.graph:
            # A few directions cannot show every pair of levels that may go either way.
            places = places_of(batch)[:2]
            rows = np.flatnonzero(np.isinf(limits) & (places < len(own.effects)).all(axis=0))
            theirs = Graph(*own.graph).limits(*places[:, rows])
            limits[rows[(theirs != 0) & (theirs != limits[rows])]] = np.nan
        if own.aliases is not None:
            limits[moved(own.aliases)] = np.nan
        return limits

    def interval(
        self, batch: Batch, scale: str, critical: float, noise: Any, own: bool
    ) -> dict[str, Floats]:
        found = super().interval(batch, scale, critical, noise, own)
        if self.has_limits and noise is None:
            found["fit"] = self.columns(batch, scale, False, check=False)[:, 0]
        return found
