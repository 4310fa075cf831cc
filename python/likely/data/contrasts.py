"""The matrices that code a factor by contrasts other than differences from its first level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from likely._types import Array
from likely.data.factors import Level


@dataclass(frozen=True)
class Scheme:
    """A kind of contrast.

    Attributes:
        matrix: From each level's score to a row for each level, with one column fewer than rows.
        labels: From the levels to the names of those columns.
        constant: patsy's name for the column of ones that it adds where a term needs every level.
    """

    matrix: Callable[[Array], Array]
    labels: Callable[[Sequence[Level]], list[str]]
    constant: str


def _sum(scores: Array) -> Array:
    # Bytes, which the core reads in place, take an eighth of the memory.
    matrix = np.eye(len(scores), len(scores) - 1, dtype=np.int8)
    matrix[-1] = -1
    return matrix


def _helmert(scores: Array) -> Array:
    level, column = np.ogrid[: len(scores), 1 : len(scores)]
    matrix = np.where(level < column, -1, column * (level == column))
    return matrix.astype(np.min_scalar_type(-len(scores)))


def _differences(scores: Array) -> Array:
    level, column = np.ogrid[: len(scores), 1 : len(scores)]
    return np.asarray(column / len(scores) - (level < column))


def _polynomials(scores: Array) -> Array:
    """Arnoldi's iteration, which stays orthonormal at degrees where powers would not."""
    centred, rows = scores - scores.mean(), np.empty((len(scores), len(scores)))
    rows[0] = len(scores) ** -0.5
    for k in range(1, len(scores)):
        row = centred * rows[k - 1]
        for _ in range(2):
            row -= (rows[:k] @ row) @ rows[:k]
        rows[k] = row / np.linalg.norm(row)
    return rows[1:].T


def _degrees(levels: Sequence[Level]) -> list[str]:
    named = [".Linear", ".Quadratic", ".Cubic"]
    return [named[k - 1] if k <= 3 else f"^{k}" for k in range(1, len(levels))]


SCHEMES = {
    "sum": Scheme(_sum, lambda levels: [f"S.{each}" for each in levels[:-1]], "mean"),
    "helmert": Scheme(_helmert, lambda levels: [f"H.{each}" for each in levels[1:]], "H.intercept"),
    "diff": Scheme(_differences, lambda levels: [f"D.{each}" for each in levels[:-1]], "mean"),
    "poly": Scheme(_polynomials, _degrees, ".Constant"),
}
