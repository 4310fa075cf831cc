"""Partitioned matrices: Schur complements and inversion by blocks."""

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import as_numbers, require_finite
from likely.distributions.parameters import as_indices
from likely.errors import InputError

_EPSILON = np.finfo(float).eps


def schur_complement(matrix: object, block: object) -> Floats:
    """What is left of `matrix` once the rows and columns at the positions `block` are eliminated.

    With D that block, A the rest, and B and C between them, it is A - B inv(D) C. For a covariance
    matrix this is the covariance of the other coordinates given those in `block`.

    Args:
        matrix: A square matrix.
        block: The positions to eliminate.

    Returns:
        A square matrix over the other positions, in their order.

    Examples:
        >>> lk.schur_complement([[2, 1], [1, 3]], [0])
        array([[2.5]])
    """
    square, inside = _partition(matrix, block)
    return eliminate(square, inside, others(inside, len(square)))[0]


def block_inverse(matrix: object, block: object) -> Floats:
    """The inverse of `matrix`, from those of its `block` and of that block's Schur complement.

    Args:
        matrix: A square matrix.
        block: The positions of a block that has an inverse.

    Returns:
        The inverse of the whole matrix.

    Examples:
        >>> lk.block_inverse([[2, 1], [1, 3]], [0]).round(3)
        array([[ 0.6, -0.2],
               [-0.2,  0.4]])
    """
    square, inside = _partition(matrix, block)
    rest = others(inside, len(square))
    a, b, c, d = _blocks(square, inside, rest)
    size, unit = len(a), np.eye(len(square), order="F")
    unit[size:, :size] = c
    solved = _solve(d, unit[size:], "The block")
    # The upper rows, once the block is eliminated: the complement, and what it is solved against.
    carried = _product(b, solved)
    right, complement = solved[:, :size], a - carried[:, :size]
    # What elimination leaves of a singular matrix is rounding error.
    scale = np.abs(a) + _product(np.abs(b), np.abs(right))
    complement[np.abs(complement) <= 4 * _EPSILON * scale] = 0
    unit[:size, size:] = -carried[:, size:]
    unit[:size] = top = _solve(complement, unit[:size], "matrix")
    unit[size:] = _product(-right, top)
    unit[size:, size:] += solved[:, size:]
    places = np.concatenate([rest, inside]).argsort()
    return unit.T.take(places, axis=0).T.take(places, axis=0)


def eliminate(square: Floats, inside: Indices, rest: Indices) -> tuple[Floats, Floats]:
    """The Schur complement A - B inv(D) C, and inv(D) C."""
    a, b, c, d = _blocks(square, inside, rest)
    right = _solve(d, c, "The block")
    return a - _product(b, right), right


def others(inside: Indices, size: int) -> Indices:
    """The positions below `size` that are not `inside`."""
    return np.flatnonzero(np.bincount(inside, minlength=size) == 0)


def _blocks(square: Floats, inside: Indices, rest: Indices) -> list[Floats]:
    strips = square.take(rest, axis=0), square.take(inside, axis=0)
    return [strip.take(columns, axis=1) for strip in strips for columns in (rest, inside)]


def _product(left: Floats, right: Floats) -> Floats:
    """By SciPy's BLAS, which solves too. NumPy has its own, whose idle threads would compete."""
    from scipy.linalg import blas

    if not (left.size and right.size):
        return left @ right
    return np.asarray(blas.dgemm(1.0, left, right))


def _partition(matrix: object, block: object) -> tuple[Floats, Indices]:
    square = as_numbers(matrix, "matrix")
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"matrix must be square, but its shape is {square.shape}.")
    require_finite(square, "matrix", "Fill that entry.")
    return square, as_indices(block, len(square), "block").reshape(-1)


def _solve(square: Floats, right: Floats, name: str) -> Floats:
    from scipy.linalg import lapack

    if not right.size:
        return right
    # Rows and columns are scaled by powers of two, so that units do not pass for singularity.
    rows, columns, *_, fault = lapack.dgeequb(square)
    if not fault:
        scaled = rows[:, None] * square * columns
        factor, pivots, fault = lapack.dgetrf(scaled)
        fault = fault or lapack.dgecon(factor, lapack.dlange("1", scaled))[0] < _EPSILON / 2
    if fault:
        raise InputError(f"{name} is singular, so it has no inverse. Drop a dependent coordinate.")
    return np.asarray(columns[:, None] * lapack.dgetrs(factor, pivots, rows[:, None] * right)[0])
