"""Rows as observations: a row with a frequency is that many copies, which may be parted."""

from typing import NamedTuple

import numpy as np

from likely._types import Floats, Indices
from likely.data.memory import require_memory
from likely.errors import InputError


class Part(NamedTuple):
    """Some observations: their rows, and how many copies of each, or None without frequencies."""

    rows: Indices
    copies: Indices | None = None

    @classmethod
    def counted(cls, copies: Indices) -> "Part":
        """From the number of copies of every row."""
        rows = np.flatnonzero(copies)
        return cls(rows, copies[rows])

    @property
    def counts(self) -> Indices:
        return np.ones(len(self.rows), np.intp) if self.copies is None else self.copies

    @property
    def size(self) -> int:
        return len(self.rows) if self.copies is None else int(self.copies.sum())

    def repeated(self, why: str) -> Indices:
        """A row for each observation."""
        if self.copies is None:
            return self.rows
        require_memory(
            64 * self.size,
            f"Repeating the rows by their frequencies, {why},",
            "Use a formula and a count of folds, which repeat nothing.",
        )
        return self.rows.repeat(self.copies)


def copies_of(frequencies: Floats) -> tuple[Indices, Floats]:
    """The whole number of copies of each row, and the frequency of one: 1 but for fractions."""
    if not frequencies.sum() < 2**53:
        raise InputError("The frequencies sum to more than 2**53, which is too many to count.")
    copies = np.maximum(np.rint(frequencies), 1)
    return copies.astype(np.intp), frequencies / copies
