"""Wald, score and likelihood-ratio tests of linear hypotheses about a likelihood's parameters."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers, by_label, require_finite
from likely.errors import InputError


def combinations(
    hypothesis: Any, value: Any, places: Callable[[Any], list[int]], size: int
) -> tuple[Floats, Floats]:
    """The rows and targets of `rows @ coef == targets`."""
    rows, targets = _rows_of(by_label(hypothesis), places, size), as_numbers(value, "value")
    require_finite(rows, "hypothesis", "Give finite weights.")
    if targets.shape not in ((), (len(rows),)) or np.isnan(targets).any():
        raise InputError(f"value needs one number, or {len(rows)}, but it is {value!r:.60}.")
    scaled = rows / np.maximum(np.abs(rows).max(axis=0, initial=0), 1e-300)
    if not len(rows) or np.linalg.matrix_rank(scaled) < len(rows):
        raise InputError(
            "The hypothesis is empty, or some of its rows follow from others. Remove those."
        )
    return rows, np.broadcast_to(targets, len(rows))


def _rows_of(hypothesis: Any, places: Callable[[Any], list[int]], size: int) -> Floats:
    if isinstance(hypothesis, str):
        return np.equal.outer(places(hypothesis), range(size)).astype(float)
    if isinstance(hypothesis, Mapping):
        row = np.zeros((1, size))
        for name, weight in hypothesis.items():
            weights, own = as_numbers(weight, f"The weight of {name}").ravel(), places(name)
            if len(weights) != len(own):
                raise InputError(f"{name!r} needs {len(own)} weights, but has {len(weights)}.")
            row[0, own] = weights
        return row
    if (
        isinstance(hypothesis, list | tuple)
        and hypothesis
        and isinstance(hypothesis[0], str | Mapping)
    ):
        return np.concatenate([_rows_of(each, places, size) for each in hypothesis])
    rows = np.atleast_2d(as_numbers(hypothesis, "hypothesis"))
    if rows.ndim != 2 or rows.shape[1] != size:
        raise InputError(
            f"hypothesis needs {size} columns, one a parameter, but its shape is {rows.shape}."
        )
    return rows


def require_possible(rows: Floats, targets: Floats, low: Floats, high: Floats, edge: bool) -> None:
    """Raise unless each target is inside the range of its combination, or if `edge` at its end."""
    with np.errstate(invalid="ignore"):
        ends = np.where(rows == 0, 0.0, [rows * low, rows * high])
    least, most = ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)
    inside = (least < targets) & (targets < most)
    if edge:
        inside |= ((least == targets) | (targets == most)) & (np.count_nonzero(rows, axis=1) == 1)
    if not inside.all():
        j = int(inside.argmin())
        raise InputError(
            f"A value of {targets[j]:g} is not inside the parameter space, which runs from "
            f"{least[j]:g} to {most[j]:g} here. Give the value to test as value=. Only "
            "method='lrt' can test one on the boundary."
        )


def wald_statistic(distance: Floats, root: Floats) -> float:
    """From a root of the covariance of `distance`. NaN if that is singular."""
    scales = np.linalg.norm(root, axis=1)
    if not (np.isfinite(distance).all() and (scales > 0).all()):
        return math.nan
    solved, _, rank, _ = np.linalg.lstsq(root / scales[:, None], distance / scales, rcond=1e-7)
    return float(solved @ solved) if rank == len(distance) else math.nan
