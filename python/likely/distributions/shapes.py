"""Arrays of the shapes that broadcast parameters call for."""

import numpy as np

from likely._types import Array, Floats
from likely.distributions.parameters import Values


def expanded(values: Array, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to`, which is slow to find that it has nothing to do."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def stacked(*columns: Values) -> Floats:
    """The columns along a last axis, broadcast together."""
    shapes = {np.shape(column) for column in columns} - {()} or {()}
    joined = np.empty(
        (*(shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)), len(columns))
    )
    for place, column in enumerate(columns):
        joined[..., place] = column
    return joined


def symmetric(*rows: tuple[Values, ...]) -> Floats:
    """Matrices along the last two axes, from the rows of their lower triangle."""
    size = range(len(rows))
    flat = stacked(*(rows[max(i, j)][min(i, j)] for i in size for j in size))
    return flat.reshape(*flat.shape[:-1], len(rows), len(rows))
