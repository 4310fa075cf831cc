"""Variances that involve absorbed effects.

Take from each column what the effects explain of it (Frisch, Waugh and Lovell). The coefficients
of these remainders are then the fit's, and under the model are uncorrelated with the effects.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.design.model import Batch
from likely.errors import InputError
from likely.regression.absorbed.predictor import places_of
from likely.regression.absorbed.projection import (
    OneFactor,
    Projection,
    firsts_of,
    known_codes,
    moves,
    plain_basis,
    with_effects,
)
from likely.regression.inference.clusters import labels_of
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.predictor import Design, used_flags
from likely.regression.rows import Rows

_RUN_CELLS = 20_000_000
#: The most levels beside the largest factor's for which the inverse is formed.
MOST_INVERTED = 12_000
# Beyond that, or with a sandwich, each row takes its own pass over the fit's rows.
_MOST_PASSED_CELLS = 2_000_000_000


def _runs(batch: Batch, directions: Floats, rows: Any = None) -> Iterator[tuple[Any, Floats]]:
    """Runs of the batch's rows, with how far each direction moves them. Others may hold NaN."""
    p, length = batch.rows.columns, _RUN_CELLS // max(directions.shape[1], 1) + 1
    runs: Sequence[Any] = [slice(None)]
    if batch.count > length:
        rows = np.flatnonzero(used_flags(batch) if rows is None else rows)
        runs = [slice(first, first + length) for first in range(0, len(rows), length)]
        runs = runs if len(rows) == batch.count else [rows[run] for run in runs]
    for run in runs:
        part = batch.take(run) if batch.count > length else batch
        found = core.glm.multiply(part.rows, plain_basis(part), directions[:p])
        for first, (codes, levels, _) in zip(firsts_of(batch.model), part.groups, strict=False):
            known = codes.astype(np.intp, copy=False)
            for column, effects in zip(found.T, directions[p + first :][:levels].T, strict=True):
                column += effects.take(known, mode="clip")
        yield run, found


@dataclass
class AbsorbedScores(RowScores):
    """The scores of some directions, which take the place of the columns in the basis."""

    directions: Floats = None  # type: ignore[assignment]
    #: How the effects follow an extra parameter that is estimated with them.
    pull: Floats | None = None

    def _extra_scores(self, batch: Batch) -> Floats:
        """Less the part that the effects' own scores explain."""
        assert self.pull is not None
        scores = np.nan_to_num(moves(batch, self.pull) * self.scores(batch))[:, 0]
        return super()._extra_scores(batch) - scores / np.sqrt(
            units_of(batch) if self.by_unit else 1
        )

    @property
    def size(self) -> int:
        return int(self.directions.shape[1])

    def design(self, batch: Batch, combinations: Floats) -> Floats:
        found = np.zeros((batch.count, combinations.shape[1]))
        for run, columns in _runs(batch, self.directions @ combinations):
            found[run] = columns
        return found

    def group_sums(self, batch: Batch, scores: Floats, groups: Array, count: int) -> Floats:
        codes = np.where(used_flags(batch), known_codes(groups, count), count)
        sums = np.zeros((count, self.size))
        for run, columns in _runs(batch, self.directions, codes < count):
            for total, column in zip(sums.T, columns.T, strict=True):
                total += np.bincount(codes[run], column * scores[run, 0], count + 1)[:-1]
        if self.extra is not None:
            totals = np.bincount(codes, self._extra_scores(batch), count + 1)[:-1]
            sums += np.outer(totals, self.extra)
        return sums

    def squares(self, batch: Batch, factors: Floats) -> Floats:
        return self.products(batch, factors * self.scores(batch)[:, 0] / np.sqrt(units_of(batch)))

    def products(self, batch: Batch, roots: Floats) -> Floats:
        """The Gram matrix of the rows times these roots of their weights."""
        total = np.zeros((self.size, self.size))
        counted = used_flags(batch) & ~np.isnan(roots)
        for run, columns in _runs(batch, self.directions):
            columns *= roots[run, None]
            columns[~counted[run]] = 0
            total += columns.T @ columns
        return total


@dataclass
class Errors:
    """The covariance of a fit's coefficients and effects together, as an operator.

    Attributes:
        project: Makes the projection. It raises if that needs rows and there are none.
        inverse: The unscaled covariance of the coefficients in the basis.
        extra: Of a parameter that is estimated with them, its column of the joint covariance, and
            what gives its information with the effects.
        sandwich: For a robust fit, that of the scores of some directions.
    """

    project: Callable[[], Projection]
    basis: tuple[list[float], list[int], Floats]
    inverse: Floats
    dispersion: float
    rows: float
    extra: tuple[Floats, Callable[[], Floats]] | None = None
    sandwich: Callable[..., Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Workers need the projection only if it is already in use, and can take only a table."""
        known = vars(self).get("projection")
        own: dict[str, Any] = {"projection": known} if isinstance(known, OneFactor) else {}
        sandwich = self.sandwich and _stays_home
        if own and self.extra:
            own["pull"] = self.pull
        extra = self.extra and (self.extra[0], _stays_home)
        return vars(replace(self, project=_stays_home, extra=extra, sandwich=sandwich)) | own

    @cached_property
    def projection(self) -> Projection:
        return self.project()

    @cached_property
    def remainders(self) -> Floats:
        """For each column of the basis, the direction that moves a row by its remainder."""
        columns = core.glm.Basis(*self.basis).to_centred(np.eye(len(self.inverse)))
        return np.asfortranarray(with_effects(self.projection, columns))

    @cached_property
    def pull(self) -> Floats | None:
        """How far the effects fall as the extra parameter rises."""
        if self.extra is None:
            return None
        return np.pad(self.projection.solve(self.extra[1]()), [(len(self.inverse), 0), (0, 0)])

    @property
    def _joint(self) -> tuple[Floats, Floats]:
        """The remainders and their covariance, with the extra parameter as one more column."""
        if self.extra is None or self.pull is None:
            return self.remainders, self.inverse
        border = self.extra[0]
        inverse = np.hstack([np.vstack([self.inverse, border[:-1].T]), border])
        return np.hstack([self.remainders, -self.pull]), inverse

    def of_gradients(self, gradients: Floats) -> Floats:
        """The covariance of functions whose gradients run over the basis and the effects."""
        p, (remainders, inverse) = len(self.inverse), self._joint
        reduced = gradients[:, p:] @ remainders[p:]
        reduced[:, :p] += gradients[:, :p]
        effects, shares = self.projection.solve(gradients[:, p:].T), inverse @ reduced.T
        if self.sandwich is None:
            found = reduced @ shares + gradients[:, p:] @ effects
            return np.asarray(self.dispersion * (found + found.T) / 2)
        directions = self.remainders @ shares[:p]
        directions[p:] += effects
        extra = None if self.extra is None else shares[p]
        return self.sandwich(directions=directions, extra=extra, pull=self.pull)

    def of_rows(self, batch: Batch, unscaled: bool) -> Floats:
        """The variance of each row's predictor. It means nothing where that is not identified."""
        if unscaled and self.extra is not None:
            # Leverages hold the extra parameter.
            cross, variance = self.extra[0][:-1], self.extra[0][-1]
            own = replace(self, inverse=self.inverse - cross @ cross.T / variance, extra=None)
            vars(own).update(projection=self.projection, remainders=self.remainders)
            return own.of_rows(batch, True)
        firsts, places = firsts_of(batch.model), places_of(batch)
        known = (places < firsts[-1]).all(axis=0)
        known &= True if batch.keep is None else batch.keep
        found = np.full(batch.count, np.nan)
        is_robust = self.sandwich is not None and not unscaled
        if is_robust or firsts[-1] - firsts[1] > MOST_INVERTED:
            own = self if is_robust else replace(self, sandwich=None)
            own = replace(own, dispersion=1.0 if unscaled else own.dispersion)
            vars(own).update(projection=self.projection, remainders=self.remainders, pull=self.pull)
            found[known] = own._one_by_one(batch, np.flatnonzero(known), places)
            # A multiway sandwich may be negative.
            return np.where(found >= 0, found, np.nan)
        remainders, inverse = self._joint
        for run, columns in _runs(batch, remainders, known):
            found[run] = np.einsum("ij,ij->i", columns @ inverse, columns)
        found[known] += self.projection.variances(places[:, known])
        found[~known] = np.nan
        return found if unscaled else found * self.dispersion

    def _one_by_one(self, batch: Batch, rows: Array, places: Array) -> Floats:
        if len(rows) * self.rows > _MOST_PASSED_CELLS:
            cause = "robust errors" if self.sandwich else f"over {MOST_INVERTED:,} further levels"
            raise InputError(
                f"With absorbed effects and {cause}, the error or leverage of each row takes a "
                f"pass over the fit's rows, so at most {_MOST_PASSED_CELLS / self.rows:,.0f} rows "
                "can have one. Use avg_predictions, or predict_interval on fewer rows."
            )
        (size, p), basis = self.remainders.shape, core.glm.Basis(*self.basis)
        found, length = np.empty(len(rows)), min(_RUN_CELLS // size + 1, 128)
        for first in range(0, len(rows), length):
            own = rows[first : first + length]
            gradients = np.zeros((len(own), size))
            gradients[:, :p] = basis.rows_from_design(Design.of(batch.take(own)).matrix().T).T
            gradients[np.arange(len(own)), p + places[:, own]] = 1
            blank = ~np.isfinite(gradients).all(axis=1)
            gradients[blank] = 0
            found[first : first + length] = np.where(
                blank, np.nan, self.of_gradients(gradients).diagonal()
            )
        return found


def _stays_home(*_: Any) -> Any:
    raise InputError(
        "With several absorbed factors or robust errors, intervals need the new rows in this "
        "process. Pass them in memory, or as a file."
    )


def nested_factors(rows: Rows, ways: Sequence[Any]) -> list[bool]:
    """For each absorbed factor, whether some cluster variable is constant within its levels."""

    def work(batch: Batch) -> list[Any]:
        """For each factor and way, the label of each level's cluster; None if one has two."""
        used, found = used_flags(batch), list[Any]()
        clusters = [labels_of(batch, way)[0] for way in ways]
        for codes, levels, _ in batch.groups:
            for factor in clusters:
                table, own, labels = np.full(levels, -1), codes[used], factor.codes[used]
                table[own] = labels
                if (table[own] != labels).any():
                    found.append(None)
                elif batch.model.in_memory:
                    found.append(table)
                else:
                    found.append(np.fromiter([*factor.levels, None], object)[table])
        return found

    def merge(first: Any, second: Any) -> Any:
        if first is None or second is None:
            return None
        new = np.equal(first, None)  # type: ignore[call-overload]
        clash = ~new & np.not_equal(second, None) & (first != second)  # type: ignore[call-overload]
        return None if clash.any() else np.where(new, second, first)

    names = [way for way in ways if isinstance(way, str)]
    found = rows.reduce(work, lambda a, b: list(map(merge, a, b)), names)
    nested = np.array([each is not None for each in found]).reshape(-1, len(ways))
    return [bool(each.any()) for each in nested]
