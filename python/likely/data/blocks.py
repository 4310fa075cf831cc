"""The kinds of block that make up a design. A dense block is a plain array."""

import itertools
from typing import NamedTuple, TypeAlias

import numpy as np

from likely._native import core
from likely._types import Array, Floats


class CodedFactor(NamedTuple):
    """`shifts` is what each code adds to the row's column within its block, or -1 for no column.

    Its last entry serves every code that is missing or out of range.
    """

    codes: Array
    shifts: Array


class Coded(NamedTuple):
    """Factors and their interactions: at most one entry a row, which is 1 or the multiplier."""

    factors: list[CodedFactor]
    multiplier: Array | None
    #: Of its columns among the coefficients.
    positions: list[int]


class BSplines(NamedTuple):
    """Cubic pieces, in each of which at most four consecutive B-splines are not 0."""

    #: Where each piece but the first starts.
    breaks: Floats
    #: A row a piece: its first B-spline, an origin, a scale, and then for each power of
    #: (x - origin) * scale, from the 0th, its coefficient in the four B-splines.
    pieces: Floats
    size: int
    #: If positive, x is wrapped into one period from the first origin.
    period: float = 0.0


class Margin(NamedTuple):
    x: Array
    splines: BSplines


class Banded(NamedTuple):
    """Splines, which the core evaluates: the row-wise products of the margins' B-splines, with the
    first fastest, times `transform` and the multiplier.

    With `by`, whose shifts are levels, each level has its own columns, which are 0 in other rows.
    """

    margins: list[Margin]
    transform: Floats
    multiplier: Array | None = None
    by: CodedFactor | None = None
    levels: int = 1

    def times(self, factor: Array) -> "Banded":
        own = self.multiplier
        return self._replace(multiplier=factor if own is None else own * factor)

    def of_level(self, level: int, combinations: Floats) -> "Banded":
        """Combinations of the columns of one level."""
        by = self.by and CodedFactor(self.by.codes, (self.by.shifts == level).astype(np.int32) - 1)
        return Banded(self.margins, self.transform @ combinations, self.multiplier, by)

    def written_out(self) -> Floats:
        rows, basis = _rows_of([self])
        return core.glm.multiply(rows, basis, np.eye(rows.columns))


def _rows_of(blocks: list[Banded], **beside: Array) -> tuple["core.glm.Rows", "core.glm.Basis"]:
    rows = core.glm.Rows(len(blocks[0].margins[0].x), False, list(blocks), beside)
    return rows, core.glm.Basis([0.0] * rows.columns, (), None)


def column_sums(blocks: list[Banded], weights: Array) -> list[Floats]:
    """Of each block's columns. A row of weight 0 is left out, whatever it holds."""
    rows, basis = _rows_of(blocks, weights=weights)
    ones = np.broadcast_to(1.0, len(weights))
    sums = core.glm.residual_sums(rows, basis, ones, np.zeros((rows.columns, 1)), False)[:, 0]
    ends = itertools.accumulate((b.levels * b.transform.shape[1] for b in blocks), initial=0)
    return [sums[first:end] for first, end in itertools.pairwise(ends)]


class Sparse(NamedTuple):
    """Compressed rows. `single` says that the values were stored in single precision."""

    starts: Array
    columns: Array
    values: Array
    width: int
    single: bool


class Grouped(NamedTuple):
    """Random or absorbed effects, which are not columns. A code outside the levels has none."""

    codes: Array
    levels: int
    #: What each effect of a level multiplies, or None for an intercept.
    values: list[Array | None]


Block: TypeAlias = Array | Coded | Banded | Sparse
