"""A fitted linear predictor: its means, their limits under separation, and their derivatives.

Whatever follows a fit sees the model only through this class and its `Means`.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats, Indices
from likely.data.arrays import row_number
from likely.data.design.model import Batch, Model
from likely.data.frames import Frame
from likely.data.matrices import MatrixEncoder
from likely.errors import AliasWarning, DataWarning, SeparationWarning, warn
from likely.parallel import overlapped
from likely.regression.bad_values import check_prediction
from likely.regression.cone import Cone
from likely.regression.families import Family
from likely.regression.means import Intervals, Means, means_of
from likely.regression.separation import along, by_predictor, owners

if TYPE_CHECKING:
    import pandas as pd

_RUN_CELLS = 1_000_000
_PLAIN = Family("gaussian", "identity")


class Design(NamedTuple):
    """Some columns of a design matrix, as an operator. No matrix is formed.

    Attributes:
        places: The coefficient of each column, within one predictor.
        centre: What is taken from each column.
    """

    batch: Batch
    places: Indices
    centre: Floats

    @classmethod
    def of(cls, batch: Batch, centre: Sequence[float] | None = None) -> "Design":
        """All the columns of a batch."""
        width = batch.rows.columns
        bare = Batch(batch.model, batch.frame, batch.blocks, {}, batch.keep, batch.groups)
        return cls(bare, np.arange(width), np.zeros(width) if centre is None else np.array(centre))

    @classmethod
    def apart(
        cls, model: Model, frame: Frame, blocks: list[Any], places: Sequence[int]
    ) -> "Design":
        """The blocks of some columns alone, with no intercept."""
        width = len(places)
        batch = Batch(
            replace(model, encoder=MatrixEncoder(width, False, width)), frame, blocks, {}, None
        )
        return cls(batch, np.array(places, dtype=np.intp), np.zeros(width))

    def narrow(self, blocks: list[Any], places: Sequence[int], centred: bool = True) -> "Design":
        """Other values for some of the columns, in the same rows."""
        design = self.apart(self.batch.model, self.batch.frame, blocks, places)
        return design._replace(centre=self.centre[design.places]) if centred else design

    @property
    def _basis(self) -> "core.glm.Basis":
        return core.glm.Basis(self.centre.tolist(), (), None)

    def times(self, coef: Floats) -> Floats:
        """X b for each column b of `coef`, which has a row for every coefficient."""
        if not len(self.places):
            return np.zeros((self.batch.count, coef.shape[1]))
        return core.glm.multiply(self.batch.rows, self._basis, coef[self.places])

    def sums(self, values: Floats, groups: Array | None = None, count: int = 1) -> Floats:
        """X' v within each group, for each column v of `values`: shape (count, values, places)."""
        rows, width = self.batch.rows, len(self.places)
        if not (width and values.size):
            return np.zeros((count, values.shape[1], width))
        if groups is None:
            zeros = np.zeros((width, values.shape[1]))
            return core.glm.residual_sums(rows, self._basis, values, zeros, False)[None, :width].mT
        request = core.glm.Request(_PLAIN.native, self._basis, measure=True)
        return core.glm.group_sums(rows, request, values, groups, count).reshape(count, -1, width)

    def matrix(self) -> Floats:
        """The columns written out, with NaN in the rows that are left out."""
        count, keep = self.batch.count, self.batch.keep
        matrix = self.sums(np.ones((count, 1)), np.arange(count), count)[:, 0]
        if keep is not None:
            matrix[~keep] = np.nan
        return matrix


class Combinations(NamedTuple):
    """Linear combinations of the coefficients.

    Attributes:
        finite: Their values, with whatever diverges under separation left out.
        limit: What that adds: 0, an infinity, or NaN if it has no limit.
        aliased: Which depend on how an aliased coefficient is chosen.
        gradient: In the basis, a row for each.
    """

    finite: Floats
    limit: Floats
    aliased: Flags
    gradient: Floats


@dataclass
class Predictor:
    """All that prediction needs of a fit. It travels to workers, so the basis comes in parts.

    Attributes:
        aliases: Directions that moved no row of the fit, scaled so that a move of 1 is real.
        covariance: In the basis; None where only point predictions are wanted.
        magnitudes: The size of each coefficient's column in the fit, if there are aliases.
        effects: Those of the grouped terms, if there are any.
        tables: Their part of the covariance, on the same scale as `covariance`.
    """

    family: Family
    basis: tuple[list[float], list[int], Floats]
    coef: Floats
    cone: Cone | None = None
    aliases: Floats | None = None
    covariance: Floats | None = None
    magnitudes: Floats | None = None
    effects: Floats | None = None
    tables: Sequence[Floats] = ()

    @property
    def means(self) -> Means:
        return means_of(self.family)

    @property
    def size(self) -> int:
        """The length of a gradient, which may go on over effects."""
        return len(self.coef)

    @property
    def effects_separate(self) -> bool:
        """Whether a fit with absorbed effects is separated."""
        return False

    @property
    def has_limits(self) -> bool:
        """Whether `columns` may find limits that `free_directions` does not show."""
        return False

    def slopes(self, derivative: Design, coef: Floats) -> Floats:
        """Of the linear predictors, from the derivative of the design."""
        return derivative.times(coef)

    def effect_sums(self, design: Design, values: Floats, groups: Any, count: int) -> Floats:
        """As `Design.sums`, for the part of a gradient that follows the coefficients."""
        return np.empty((count, values.shape[1], 0))

    def by_predictor(self, coef: Floats) -> Floats:
        """A vector like the coefficients, with a column for each linear predictor."""
        return by_predictor(self.family, coef)

    def gathered(self, gradients: Floats) -> Floats:
        """Gradients in the coefficients, from a last axis with every column for each predictor."""
        if not self.family.parts:
            return gradients
        columns = np.arange(len(self.coef))
        return gradients[..., owners(self.family) * len(columns) + columns]

    def free_directions(self) -> list[Floats | None]:
        """A blend of the aliased directions and one of the separating ones, `by_predictor`.

        Whatever they move by more than 1 has no finite estimate.
        """
        separating = None if self.cone is None else self.cone.directions / self.cone.floors
        return [
            None if each is None else self.by_predictor(_blend(each))
            for each in (self.aliases, separating)
        ]

    def in_basis(self, gradients: Floats) -> Floats:
        """From gradients in the centred coefficients, a row each."""
        centre, replaced, combinations = self.basis
        if not (replaced and gradients.size):
            return gradients
        basis = core.glm.Basis([0.0] * len(centre), replaced, combinations)
        return basis.rows_from_design(gradients.T).T

    def combine(self, rows: Floats) -> Combinations:
        """`rows` weigh the coefficients of the design's own columns."""
        centred = core.glm.Basis(*self.basis).centre_rows(rows.T).T
        aliased = np.zeros(len(rows), dtype=bool)
        if self.aliases is not None and self.magnitudes is not None:
            scaled = np.abs(centred) / np.where(self.magnitudes > 0, self.magnitudes, np.inf)
            aliased = np.abs(centred @ self.aliases).max(axis=1) > 0.01 * scaled.max(axis=1)
        limit = np.zeros(len(rows)) if self.cone is None else self.cone.limits_of(centred)
        return Combinations(centred @ self.coef, limit, aliased, self.in_basis(centred))

    def describe(
        self,
        batch: Batch,
        quantity: str,
        separating: Floats | None = None,
        own: bool = True,
        extras: bool = False,
    ) -> Floats:
        """One of the core's quantities for each row. The fit's `own` rows are fingerprinted."""
        basis = core.glm.Basis(*self.basis)
        predictor = "compensated" if basis.refined else "basis"
        inverse = self.covariance if quantity in ("variance", "leverage") else None
        request = core.glm.Request(
            self.family.native,
            basis,
            predictor,
            self.coef,
            separating=separating,
            inverse=inverse,
            measure=own,
            extras=extras,
            effects=self.effects,
            tables=[] if inverse is None else list(self.tables),
        )
        return batch.describe(request, quantity)

    def predict(self, batch: Batch, scale: str, own: bool, check: bool = True) -> Floats:
        """One value a row, or one for each of the family's `labels`."""
        return self._shown(self.columns(batch, scale, own, check), scale)

    def _shown(self, values: Floats, scale: str) -> Floats:
        return values if len(self.family.shape_of(scale)) == 2 else values[:, 0]

    def columns(self, batch: Batch, scale: str, own: bool, check: bool = True) -> Floats:
        """A column for each mean, or on the link scale for each linear predictor."""
        linear = scale == "link" or self.cone is not None
        values = self.describe(batch, "link" if linear else "mean", own=own)
        if check and not own:
            self._check(batch, values)
        if self.cone is not None:
            limits = functools.partial(self._limits, batch, values)
            if scale == "link":
                return values + limits([(k + 1, 0) for k in range(self.family.width)])
            values = self.means.in_the_limit(values, limits)
        if own and scale == "response" and self.family.distribution == "binomial":
            np.minimum(values, 1, out=values)
        return values

    def _check(self, batch: Batch, values: Floats) -> None:
        if np.isnan(values.min(initial=0)):
            check_prediction(batch, np.isnan(values[:, 0]))
        if self.aliases is not None:
            moved = np.zeros(batch.count, dtype=bool)
            for part, moves in self._moves(batch, values, self.aliases, 1.0):
                moved[part] = (np.abs(moves) > 1).any(axis=(1, 2))
            if moved.any():
                warn(
                    AliasWarning(
                        f"A dependence that the fitted columns had is broken in {_rows(moved)}. "
                        "Predictions there take the aliased coefficients as 0."
                    )
                )

    def _moves(
        self, batch: Batch, values: Floats, directions: Floats, floors: Floats | float
    ) -> Iterator[tuple[Indices, Floats]]:
        """Runs of the rows that some direction moves by more than its floor, with their moves."""
        centre, blend = self.basis[0], _blend(directions / floors)
        moved = (np.abs(along(batch, self.family, centre, blend[:, None])) > 0.1).any(axis=(1, 2))
        moving = np.flatnonzero(moved & ~np.isnan(values[:, 0]))
        run = _RUN_CELLS // (directions.shape[1] * self.family.width) + 1
        for first in range(0, len(moving), run):
            part = moving[first : first + run]
            yield part, along(batch.take(part), self.family, centre, directions)

    def _limits(self, batch: Batch, values: Floats, pairs: list[tuple[int, int]]) -> Floats:
        """Where each row's predictor for one class less another's goes, a column for each pair."""
        assert self.cone is not None
        cone, limits = self.cone, np.zeros((batch.count, len(pairs)))
        for part, moves in self._moves(batch, values, cone.directions, cone.floors):
            for k, (a, b) in enumerate(pairs):
                limits[part, k] = cone.limits(moves[:, a] - moves[:, b])
        if not cone.is_whole and np.isnan(limits).any():
            warn(
                SeparationWarning(
                    "Some predictions are NaN, because their limits depend on the separated rows, "
                    "which a loaded or unpickled fit does not hold. Fit with firth=True instead."
                )
            )
        return limits

    def interval(
        self, batch: Batch, scale: str, critical: float, noise: Any, own: bool
    ) -> dict[str, Floats]:
        """Limits on the link scale, carried over. `noise` is the variance of a new response."""
        eta = fit = self.columns(batch, "link", own)
        if scale != "link":
            plain = self.cone is None and self.family.width == 1
            fit = self.means.of(eta) if plain else self.columns(batch, scale, False, check=False)
        found = Intervals(fit, *np.full((3, *fit.shape), np.nan))

        def fill(run: Any, covariance: Floats) -> None:
            if scale == "link":
                se = np.sqrt(np.maximum(np.einsum("nkk->nk", covariance), 0))
                se[~np.isfinite(eta[run])] = np.nan
                part = Intervals.symmetric(eta[run], se, critical)
            else:
                part = self.means.intervals(eta[run], fit[run], covariance, critical)
            found.se[run], found.lower[run], found.upper[run] = part[1:]

        fills = (functools.partial(fill, *each) for each in self._covariances(batch, fit))
        threads, is_long = core.thread_limit(), fit.size * self.family.width > _RUN_CELLS
        list(overlapped(fills, threads if is_long and min(threads, self.family.width) > 1 else 0))
        found = Intervals(*(self._shown(values, scale) for values in found))
        if noise is not None:
            found = Intervals.symmetric(found.fit, np.sqrt(found.se**2 + noise), critical)
        elif np.isnan(found.lower.min(initial=0)) and not self.family.is_multivariate:
            variance = self.describe(batch, "variance", own=False)[:, 0]
            outside = np.isnan(found.lower) & np.isfinite(eta[:, 0] + variance * critical)
            if outside.any():
                warn(
                    DataWarning(
                        f"The model ({self.family.describe()}) has no valid mean in "
                        f"{_rows(outside)}, so the limits there are NaN. Predict nearer the data, "
                        "or use another link."
                    )
                )
        return found._asdict()

    def _covariances(self, batch: Batch, fit: Floats) -> Iterator[tuple[Any, Floats]]:
        """Those of the predictors, for rows that include all that have a `fit`."""
        if self.family.width == 1:
            yield slice(None), self.describe(batch, "variance", own=False)[:, :, None]
            return
        rows = np.flatnonzero(~np.isnan(fit).all(axis=1))
        for run, covariance in self.class_covariances(batch, rows):
            yield run if len(rows) == len(fit) else rows[run], covariance

    def class_covariances(self, batch: Batch, rows: Indices) -> Iterator[tuple[slice, Floats]]:
        """The covariance of the predictors of each of `rows`, a run of them at a time."""
        k = self.family.width
        length = _RUN_CELLS // (k * k) + 1
        for first in range(0, len(rows), length):
            run = slice(first, first + length)
            part = batch
            if min(length, len(rows)) < batch.count:
                part = batch.take(run if len(rows) == batch.count else rows[run])
            yield run, self.describe(part, "variance", own=False).reshape(-1, k, k)


def _blend(directions: Floats) -> Floats:
    """One arbitrary blend of some directions moves whatever any of them moves."""
    return np.asarray(directions @ np.sqrt(np.arange(directions.shape[1]) + np.pi))


def _rows(flags: Flags) -> str:
    others = np.count_nonzero(flags) - 1
    return f"row {row_number(int(np.argmax(flags)))}" + (f" and {others:,} more" if others else "")


def interval_table(columns: Mapping[str, Floats], index: Any, classes: Any) -> "pd.DataFrame":
    """One row a case, or for the multinomial family one for each case and class."""
    import pandas as pd

    fit = columns["fit"]
    if fit.ndim == 2:
        rows = range(len(fit)) if index is None else index
        index = pd.MultiIndex.from_product([rows, classes[-fit.shape[1] :]], names=["row", "class"])
    return pd.DataFrame(
        {name: values.ravel() for name, values in columns.items()}, index=index, copy=False
    )


def used_flags(batch: Batch) -> Flags:
    used = batch.model.roles.used(batch.frame)
    return np.ones(batch.count, dtype=bool) if used is None else used
