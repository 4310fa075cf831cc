"""Partitioned matrices: Schur complements and inversion by blocks."""

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import as_numbers, require_finite
from likely.distributions.vector import as_indices
from likely.errors import InputError


def schur_complement(matrix: object, block: object) -> Floats:
    """What is left of `matrix` once the rows and columns at the positions `block` are eliminated.

    With D that block, A the rest, and B and C between them, it is A - B inv(D) C. For a covariance
    matrix this is the covariance of the other coordinates given those in `block`.
    """
    square, inside, rest = _partition(matrix, block)
    return eliminate(square, inside, rest)[0]


def block_inverse(matrix: object, block: object) -> Floats:
    """The inverse of `matrix`, from those of its `block` and of that block's Schur complement."""
    square, inside, rest = _partition(matrix, block)
    complement, right = eliminate(square, inside, rest)
    of_block = _solve(square[np.ix_(inside, inside)], np.eye(len(inside)), "The block")
    scale = np.abs(square[np.ix_(rest, rest)]) + np.abs(square[np.ix_(rest, inside)]) @ np.abs(
        right
    )
    # What elimination leaves of a singular matrix is rounding error.
    complement[np.abs(complement) <= 4 * np.finfo(float).eps * scale] = 0
    of_complement = _solve(complement, np.eye(len(rest)), "matrix")
    left = square[np.ix_(rest, inside)] @ of_block
    inverse = np.empty(square.shape)
    inverse[np.ix_(rest, rest)] = of_complement
    inverse[np.ix_(rest, inside)] = -of_complement @ left
    inverse[np.ix_(inside, rest)] = -right @ of_complement
    inverse[np.ix_(inside, inside)] = of_block + right @ of_complement @ left
    return inverse


def eliminate(square: Floats, inside: Indices, rest: Indices) -> tuple[Floats, Floats]:
    """The Schur complement A - B inv(D) C, and inv(D) C."""
    right = _solve(square[np.ix_(inside, inside)], square[np.ix_(inside, rest)], "The block")
    return square[np.ix_(rest, rest)] - square[np.ix_(rest, inside)] @ right, right


def _partition(matrix: object, block: object) -> tuple[Floats, Indices, Indices]:
    square = as_numbers(matrix, "matrix")
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"matrix must be square, but its shape is {square.shape}.")
    require_finite(square, "matrix", "Fill that entry.")
    inside = np.atleast_1d(as_indices(block, len(square), "block"))
    return square, inside, np.setdiff1d(np.arange(len(square)), inside)


def _solve(square: Floats, right: Floats, name: str) -> Floats:
    from scipy.linalg import lapack

    if not right.size:
        return right
    # The expert driver equilibrates first, so that units do not pass for singularity.
    *_, solution, _, _, _, fault = lapack.dgesvx(square, right)
    if fault:
        raise InputError(f"{name} is singular, so it has no inverse. Drop a dependent coordinate.")
    return np.asarray(solution)
