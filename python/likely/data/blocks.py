"""The kinds of block that make up a design. A dense block is a plain array."""

from typing import NamedTuple, TypeAlias

from likely._types import Array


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


Block: TypeAlias = Array | Coded | Sparse
