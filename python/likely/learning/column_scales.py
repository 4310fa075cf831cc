"""The weighted standard deviation of each column of a design, in one pass over any source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Array, Floats, Indices
from likely.data.blocks import Banded, Coded, Sparse
from likely.data.design.model import WEIGHTS, Batch
from likely.regression.rows import Rows

_RUN_CELLS = 1 << 16
#: A spread under this share of the mean is the rounding of a constant.
_CONSTANT = 1e-12


@dataclass(frozen=True)
class _Moments:
    """The total weight, and each column's mean and sum of squares about it."""

    weight: float
    mean: Floats
    squares: Floats

    def __add__(self, other: "_Moments") -> "_Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, step = self.weight + other.weight, other.mean - self.mean
        between = np.square(step) * (self.weight * (other.weight / weight))
        mean = self.mean + step * (other.weight / weight)
        return _Moments(weight, mean, self.squares + other.squares + between)


def column_scales(rows: Rows) -> Floats:
    """With the total weight as the divisor, as in glmnet. A constant column keeps its own size."""
    moments = rows.reduce(_moments)
    with np.errstate(all="ignore"):
        spread, size = np.sqrt(moments.squares / moments.weight), np.abs(moments.mean)
        scales = np.where(spread > _CONSTANT * size, spread, size)
    # The solver names any value that is not finite.
    return np.where((scales > 0) & (scales < np.inf), scales, 1.0)


@np.errstate(all="ignore")
def _moments(batch: Batch) -> _Moments:
    weights = np.ones(batch.count)
    for role in WEIGHTS:
        weights *= batch.columns.get(role, 1)
    used = np.flatnonzero((weights > 0) & (True if batch.keep is None else batch.keep))
    weights, width = weights[used], len(batch.model.encoder.names)
    mean, squares = np.zeros(width), np.zeros(width)
    if len(used):
        for places, block in _placed(batch, width):
            find = _of_dense if isinstance(block, np.ndarray) else _of_sparse
            mean[places], squares[places] = find(block, used, weights)
    return _Moments(float(weights.sum()), mean, squares)


def _placed(batch: Batch, width: int) -> Iterator[tuple[Indices, Any]]:
    """Each block with its columns. A coded term names its own, and the others fill the rest."""
    free = np.arange(width) >= batch.model.encoder.intercept
    others = []
    for block in batch.blocks:
        if isinstance(block, np.ndarray):
            others.append(block[:, None] if block.ndim == 1 else block)
        elif isinstance(block, Banded):
            others.append(block.written_out())
        elif isinstance(block, Sparse):
            from scipy.sparse import csr_array

            parts = block.values, block.columns, block.starts
            others.append(csr_array(parts, (batch.count, block.width)))
        else:
            free[block.positions] = False
            yield np.array(block.positions), _as_sparse(block, batch.count)
    rest = np.flatnonzero(free)
    for block in others:
        yield rest[: block.shape[1]], block
        rest = rest[block.shape[1] :]


def _as_sparse(block: Coded, rows: int) -> Any:
    from scipy.sparse import csr_array

    factors, multiplier, shape = block.factors, block.multiplier, (rows, len(block.positions))
    shifts = np.array([table[np.maximum(codes.astype(np.intp), -1)] for codes, table in factors])
    filled = (shifts >= 0).all(axis=0)
    values = np.ones(filled.sum()) if multiplier is None else multiplier[filled].astype(float)
    return csr_array((values, shifts.sum(axis=0)[filled], np.append(0, filled.cumsum())), shape)


def _of_dense(matrix: Array, used: Indices, weights: Floats) -> tuple[Floats, Floats]:
    total = _Moments(0.0, np.empty(0), np.empty(0))
    step = max(_RUN_CELLS // max(matrix.shape[1], 1), 16)
    for first in range(0, len(used), step):
        run, own = (
            matrix[used[first : first + step]].astype(float, copy=False),
            weights[first : first + step],
        )
        origin = run[0].copy()
        run -= origin
        run -= (mean := own @ run / own.sum())
        total += _Moments(float(own.sum()), origin + mean, own @ np.square(run, out=run))
    return total.mean, total.squares


def _of_sparse(matrix: Any, used: Indices, weights: Floats) -> tuple[Floats, Floats]:
    part, width, total = matrix[used], matrix.shape[1], weights.sum()
    part.sum_duplicates()
    columns, own = part.indices, weights.repeat(np.diff(part.indptr))
    full = np.bincount(columns, minlength=width) == len(used)
    held = np.bincount(columns, own, width)
    mean = np.bincount(columns, own * part.data, width) / np.where(full, held, total)
    squares = np.bincount(columns, own * np.square(part.data - mean[columns]), width)
    return mean, squares + np.where(full, 0, total - held) * np.square(mean)
