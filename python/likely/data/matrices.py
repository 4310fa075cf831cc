"""A matrix that the user gave, as the blocks of a design."""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from likely._types import Array, Flags
from likely.data.blocks import Block, Sparse
from likely.data.encoding import Derivative, refuse_if_wide
from likely.data.frames import Frame
from likely.data.smooths import Smooth
from likely.errors import InputError


class MatrixEncoder:
    """Takes the frame's given matrix `X` as it is."""

    columns: tuple[str, ...] = ()
    formula = None
    names: tuple[str, ...]
    parametric: int
    smooths: Sequence[Smooth] = ()

    def __init__(self, width: int, intercept: bool, most: int) -> None:
        refuse_if_wide(width + intercept, most, lambda: "Is X transposed? It needs one row a case.")
        self.width, self.intercept = width, intercept
        self.names = _matrix_names(width, intercept)
        self.parametric = len(self.names)

    def smoothing(self) -> Array:
        return np.zeros((len(self.names), 0))

    @property
    def terms(self) -> dict[str, range]:
        return {name: range(j, j + 1) for j, name in enumerate(self.names) if j >= self.intercept}

    def derivative_blocks(self, frame: Frame, column: str, keep: Flags | None = None) -> Derivative:
        """`column` is the name of a coefficient, such as "x0"."""
        own = list(self.terms.get(column, ()))
        return Derivative([np.ones(frame.rows or 0) for _ in own], own, None)

    def blocks(
        self, frame: Frame, keep: Flags | None, only: Collection[str] | None = None
    ) -> list[Block]:
        matrix = frame.given["X"]
        if matrix.shape[1] != self.width:
            raise InputError(
                f"X has {matrix.shape[1]} columns, but the fit has {self.width}. Give one row for "
                "each case, with the same columns."
            )
        if only is not None:
            matrix = matrix[:, [j for j, name in enumerate(self.terms) if name in only]]
        if isinstance(matrix, np.ndarray):
            return [matrix] if matrix.shape[1] else []
        indices = np.ascontiguousarray(matrix.indices, dtype=np.int32)
        values = np.ascontiguousarray(matrix.data, dtype=np.float64)
        starts = np.asarray(matrix.indptr, dtype=np.int64)
        return [Sparse(starts, indices, values, matrix.shape[1], matrix.dtype == np.float32)]


@functools.lru_cache(maxsize=16)
def _matrix_names(width: int, intercept: bool) -> tuple[str, ...]:
    return ("Intercept",) * intercept + tuple(f"x{j}" for j in range(width))
