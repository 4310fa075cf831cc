"""Sums of hashes, which do not depend on how the rows are cut into batches."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.factors import Factor
from likely.data.frames import Frame

_WORD = 2**64


class Fingerprint(NamedTuple):
    """Of some columns of some rows.

    Attributes:
        columns: One sum for each column, by which passes that read different columns compare.
        joint: Of whole rows in any order. It changes if values move between rows.
        order: Of whole rows and their positions.
    """

    columns: Mapping[str, int]
    joint: int
    order: int
    rows: int

    @classmethod
    def of(cls, frame: Frame, names: Collection[str]) -> "Fingerprint":
        """The named columns of a frame, and the arrays that came beside it."""
        values = {name: frame.column(name) for name in names}
        values |= {f"{role}=": given for role, given in frame.given.items()}
        columns, rows = [(_hash(name), *_as_numbers(v)) for name, v in values.items()], frame.rows
        sums, joint, order = core.fingerprint.sum_hashes(columns, rows or 0)
        return cls(dict(zip(values, sums.tolist(), strict=True)), joint, order, rows or 0)

    def then(self, later: "Fingerprint") -> "Fingerprint":
        """Of these rows followed by those."""
        return Fingerprint(
            {name: (own + later.columns[name]) % _WORD for name, own in self.columns.items()},
            (self.joint + later.joint) % _WORD,
            (self.order + later.order + self.rows * later.joint) % _WORD,
            self.rows + later.rows,
        )

    def agrees(self, other: "Fingerprint") -> bool:
        """Whether both may come from the same rows, in any order."""
        same = all(other.columns.get(name, own) == own for name, own in self.columns.items())
        return same and (self.joint == other.joint or self.columns.keys() != other.columns.keys())


def _hash(text: str) -> int:
    # Python's own hash of text differs between the workers of a cluster.
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _as_numbers(column: Any) -> tuple[Array, Floats | None]:
    """Numbers, or codes with a number for each level and then one for a missing value."""
    if isinstance(column, Factor):
        table = [_hash(level) if isinstance(level, str) else level for level in column.levels]
        return column.codes, np.array([*table, np.nan], dtype=float)
    if isinstance(column, np.ndarray):
        return column, None
    return column @ np.sqrt(np.arange(column.shape[1]) + np.pi), None
