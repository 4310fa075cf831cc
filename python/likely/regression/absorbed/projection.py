"""The normal equations Z'WZ of the absorbed factors, and what they explain of the columns.

A direction runs over the coefficients of the design's own columns, and then over the effects.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats, Indices
from likely.data.design.model import Batch, Model
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.rows import MemoryRows, Rows

LEAST_SQUARES = Family("gaussian", "identity")


class Projection(Protocol):
    """Each array has a column for each of several problems."""

    def regressions(self, combinations: Floats, /) -> Floats:
        """The effects that best reproduce these combinations of the design's columns."""

    def solve(self, sums: Floats, /) -> Floats:
        """A solution of the normal equations, for sums over rows that the fit identifies."""

    def variances(self, places: Indices, /) -> Floats:
        """z' inverse(Z'WZ) z for each row z, given as a column of the places of its effects."""

    def sets(self) -> list[tuple[int, int, Array]]:
        """For every two factors, the connected set of each of their levels, or -1 for none."""


class OneFactor(NamedTuple):
    """The weight of each level and its weighted sums of the columns, which add over batches."""

    totals: Floats
    sums: Floats

    def solve(self, sums: Floats) -> Floats:
        return np.asarray(sums / np.where(self.totals > 0, self.totals, np.inf)[:, None])

    def regressions(self, combinations: Floats) -> Floats:
        return self.solve(self.sums @ combinations)

    def variances(self, places: Indices) -> Floats:
        return np.asarray(self.solve(np.ones((len(self.totals), 1)))[places[0], 0])

    def sets(self) -> list[tuple[int, int, Array]]:
        return []


def firsts_of(model: Model) -> list[int]:
    """Where each factor's effects start, and then their number."""
    return np.cumsum([0, *(each.count for each in model.groups)]).tolist()  # type: ignore[no-any-return]


def plain_basis(batch: Batch) -> "core.glm.Basis":
    return core.glm.Basis([0.0] * batch.rows.columns, (), None)


def known_codes(codes: Array, levels: int) -> Indices:
    """With `levels` in the place of any code that is outside them."""
    return np.where((codes >= 0) & (codes < levels), codes, np.intp(levels)).astype(
        np.intp, copy=False
    )


def moves(batch: Batch, directions: Floats) -> Floats:
    """How far each direction moves each row's predictor; NaN for the rows that are left out."""
    p, basis = batch.rows.columns, plain_basis(batch)
    rows = Batch(batch.model, batch.frame, batch.blocks, {}, batch.keep, batch.groups)
    found = np.empty((batch.count, directions.shape[1]), order="F")
    for k, each in enumerate(directions.T):
        request = core.glm.Request(LEAST_SQUARES.native, basis, "basis", each[:p], effects=each[p:])
        found[:, k] = rows.describe(request, "link")[:, 0]
    return found


def fitted_rows(batch: Batch, family: Family, separating: Floats | None) -> Flags:
    """The rows that are used, and that the directions do not set aside."""
    if separating is None:
        used = batch.model.roles.used(batch.frame)
        return np.ones(batch.count, dtype=bool) if used is None else used
    p, zeros = batch.rows.columns, np.zeros(len(separating))
    request = core.glm.Request(
        family.native, plain_basis(batch), "basis", zeros[:p], "none", separating, effects=zeros[p:]
    )
    return np.asarray(~np.isnan(batch.describe(request, "link")[:, 0]))


def project(rows: Rows, family: Family, maximum: Maximum, weighted: bool = True) -> Projection:
    """Of the rows that are not separated, with their working weights or with equal ones."""
    assert maximum.absorbed is not None
    coef, effects, separating = maximum.coef, maximum.absorbed.effects, maximum.separating

    def weights(batch: Batch) -> Floats:
        if not weighted:
            return np.where(fitted_rows(batch, family, separating), 1.0, np.nan)
        request = core.glm.Request(
            family.native, plain_basis(batch), "basis", coef, "none", separating, effects=effects
        )
        request.measure = True
        own = batch.describe(request, "information")[:, 0]
        return own * batch.columns["frequencies"] if "frequencies" in batch.columns else own

    if len(rows.model.groups) > 1:
        assert isinstance(rows, MemoryRows)
        own = rows.map(weights, None) if weighted else weights(rows.batch)
        return core.absorbed.Projection(rows.batch.rows, plain_basis(rows.batch), own)

    def sums(batch: Batch) -> tuple[Floats, Floats, int]:
        [(codes, levels, _)], own = batch.groups, np.nan_to_num(weights(batch), copy=False)
        request = core.glm.Request(LEAST_SQUARES.native, plain_basis(batch), measure=True)
        table = core.glm.group_sums(batch.rows, request, own[:, None], codes, levels)
        totals = np.bincount(known_codes(codes, levels), own, levels + 1)[:-1]
        return totals.astype(float), table, batch.fingerprint or 0

    totals, table, fingerprint = rows.reduce(
        sums, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )
    if weighted:
        rows.verify(fingerprint % 2**64)
    return OneFactor(totals, table)


def with_effects(projection: Projection, combinations: Floats) -> Floats:
    """Directions that move each row by what the effects leave of these combinations."""
    return np.vstack([combinations, -projection.regressions(combinations)])


def rank_of(counts: Sequence[int], set_counts: Sequence[int], kept: Sequence[int]) -> int:
    """Of a constant and the `kept` factors. For more than two it may be an upper bound."""
    shared = (
        max(set_counts[f * (f - 1) // 2 + g] for g in kept[:k]) for k, f in enumerate(kept) if k
    )
    return max(sum(counts[f] for f in kept) - sum(shared), 1)
