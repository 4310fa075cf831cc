"""Sums of hashes, which do not depend on how the rows are cut into batches."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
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
        rows = np.zeros(frame.rows or 0, np.uint64)
        columns = {name: _add(column, _hash(name), rows) for name, column in values.items()}
        return cls(columns, *core.fingerprint.sum_rows(rows), len(rows))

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


def _add(column: Any, seed: int, rows: Any) -> int:
    if isinstance(column, Factor):
        table = [_hash(level) if isinstance(level, str) else level for level in column.levels]
        values = np.array([*table, np.nan], dtype=float)
        return core.fingerprint.add_codes(column.codes, values, seed, rows)
    if not isinstance(column, np.ndarray):
        column = column @ np.sqrt(np.arange(column.shape[1]) + np.pi)
    return core.fingerprint.add_numbers(column, seed, rows)
