"""Arrays of the shapes that broadcast parameters call for."""

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import Values


def expanded(values: Array, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to`, which is slow to find that it has nothing to do."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def stacked(*columns: Values) -> Floats:
    """The columns along a last axis, broadcast together."""
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)


def symmetric(*rows: tuple[Values, ...]) -> Floats:
    """Matrices along the last two axes, from the rows of their lower triangle."""
    size = range(len(rows))
    flat = stacked(*(rows[max(i, j)][min(i, j)] for i in size for j in size))
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows))
