"""Rows in matched sets, whose passes sum the conditional likelihood."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.data.arrays import first_cell
from likely.data.design.model import Batch, Model
from likely.data.encoding import FormulaEncoder
from likely.data.formula import MOST_COEFFICIENTS, Term
from likely.data.matrices import MatrixEncoder
from likely.errors import InputError
from likely.regression.families import Family
from likely.regression.matched.pairs import case_control_margins
from likely.regression.partition import labels_of
from likely.regression.rows import MemoryRows

# The sorted copy of the design is dense.
MOST_CELLS = 500_000_000


class _WithinSets(FormulaEncoder):
    """Codes factors as beside an intercept, and then leaves that to the sets."""

    def _choose_contrasts(self) -> dict[Term, list[bool]]:
        self.intercept = True
        choices = super()._choose_contrasts()
        self.intercept = False
        return choices


def within_sets(model: Model) -> Model:
    """The model without its intercept, which the conditional likelihood does not have."""
    old = model.encoder
    if isinstance(old, MatrixEncoder):
        return replace(model, encoder=MatrixEncoder(old.width, False, MOST_COEFFICIENTS))
    return replace(
        model, encoder=_WithinSets(old.formula, old.states, old.codings, MOST_COEFFICIENTS)
    )


class MatchedBatch(Batch):
    """Attributes:
    order: The rows that are used, set by set. The source's arrays follow it.
    """

    def __init__(self, plain: Batch, family: Family) -> None:
        super().__init__(plain.model, plain.frame, plain.blocks, plain.columns, plain.keep)
        if (cells := self.count * self.rows.columns) > MOST_CELLS:
            raise InputError(
                f"With strata= the rows times the coefficients may be {MOST_CELLS:,}, but they are "
                f"{cells:,}. Pool rare levels, or leave out the sets with no case or no control."
            )
        used = self.model.roles.used(self.frame)
        sets = labels_of(self.model.roles, self.frame, "strata", used)
        codes = sets.codes if used is None else np.where(used, sets.codes.astype(np.intp), -1)
        partition = core.glm.Partition(codes, len(sets.levels))
        self.order: Indices = partition.order
        try:
            self.source = core.glm.MatchedSource(self.rows, partition, family.native)
        except core.glm.BadRows:
            raise MemoryRows(plain).refusal(family) from None
        self._require_counts()

    def _require_counts(self) -> None:
        for role in self.columns.keys() & {"y", "trials", "frequencies"}:
            if (values := self.columns[role]).dtype.kind != "f":
                continue
            fractional = np.zeros(self.count, dtype=bool)
            fractional[self.order] = (values != np.rint(values))[self.order]
            if fractional.any():
                name = self.model.response_label if role == "y" else self.model.roles.label(role)
                raise InputError(
                    f"strata= needs whole numbers of cases and controls, but "
                    f"{first_cell(name, values, fractional)}. Give counts, with trials= or "
                    "frequencies=."
                )

    def by_row(self, values: Array) -> Floats:
        """From the order of the sets to that of the data, with NaN in the rows not used."""
        out = np.full(self.count, np.nan)
        out[self.order] = values
        return out

    def set_of_row(self) -> Indices:
        """In the order of the sets."""
        sizes = np.diff(self.source.starts)
        return np.repeat(np.arange(len(sizes)), sizes)

    def margins(self, request: "core.glm.Request", free: Floats) -> Floats:
        """How far each `free` direction lifts a case above a control of its set, for the pairs
        that the request's separating directions set aside."""
        source, sets = self.source, self.set_of_row()
        aside = np.isnan(source.residuals(request))
        rows = np.flatnonzero(np.isin(sets, sets[aside]))
        moves = source.differences[rows] @ free
        return case_control_margins(moves, sets[rows], source.cases[rows] > 0, aside[rows])

    def describe(self, request: "core.glm.Request", quantity: str) -> Floats:
        # The plain pass also checks that the data have not changed.
        plain = super().describe(request, "link" if quantity == "score" else quantity)
        return (
            self.by_row(self.source.residuals(request))[:, None] if quantity == "score" else plain
        )


class MatchedRows(MemoryRows):
    """Attributes:
    informative: Which sets have both a case and a control.
    """

    batch: MatchedBatch

    def __init__(self, batch: MatchedBatch) -> None:
        super().__init__(batch)
        source = batch.source
        cases, units = (
            np.add.reduceat(x, source.starts[:-1]) for x in (source.cases, source.units)
        )
        self.informative = (cases > 0) & (cases < units)

    @property
    def source(self) -> "core.glm.MatchedSource":
        return self.batch.source

    def sums(self, request: "core.glm.Request") -> "core.glm.Sums":
        return self.source.evaluate(request)

    def repeated(self, copies: Floats) -> Self:
        """The rows in which each set counts that many times."""
        new = copy.copy(self)
        new.batch = copy.copy(self.batch)
        new.batch.source = self.source.repeated(copies)
        return new

    def cluster_of_set(self, codes: Array) -> Array:
        """From the cluster of each row. Raises if a set lies in several."""
        own = codes[self.batch.order]
        first = own[self.source.starts[:-1]]
        if (split := own != first[self.batch.set_of_row()]).any():
            raise InputError(
                f"cluster= must hold whole sets of strata=, but row {self.batch.order[split][0]:,} "
                "is in another cluster than the first row of its set. Cluster by the set, or by "
                "something coarser."
            )
        return np.asarray(first)

    def regroups(self, other: "MatchedRows") -> bool:
        """Whether both have the very same rows, but in other sets."""
        batches = self.batch, other.batch
        shared = set(batches[0].model.encoder.columns) & set(batches[1].model.encoder.columns)
        columns = [[b.columns["y"], *map(b.frame.column, sorted(shared))] for b in batches]
        plain = [[getattr(column, "codes", column) for column in each] for each in columns]
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(*plain, strict=True)):
            return False
        # Each row is labelled by the first row of its set.
        leaders = (
            each.batch.by_row(each.batch.order[each.source.starts[:-1]][each.batch.set_of_row()])
            for each in (self, other)
        )
        return not np.array_equal(next(leaders), next(leaders), equal_nan=True)
