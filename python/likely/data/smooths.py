"""Penalised smooths, with the knots, penalties and centring of Wood (2017, chapter 5).

A smooth's columns are eigenvectors of its penalty, so every penalty is diagonal. The states hold
those vectors, whose signs may differ from one machine to the next.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from likely._types import Array, Floats
from likely.data import splines
from likely.data.bases import Splines, null_space, whole_number
from likely.data.blocks import Banded, BSplines, Margin
from likely.data.summaries import Values

BASES = ("cr", "cc", "ps")
DIRECTIONS = {"increasing": 1, "decreasing": -1}
_MOST_MARGINS, _MOST_COLUMNS = 3, 2000
# Knots are quantiles of all the distinct values, or of a fair sample of about this many.
_MOST_DISTINCT = 1 << 21


class Smooth(NamedTuple):
    """One penalised curve or surface of a design: a term, or one level of its `by` factor.

    Attributes:
        term: The label of its term.
        level: The place of its level, or None.
        penalties: A row for each column, and a column for each smoothing parameter.
    """

    label: str
    term: str
    level: int | None
    columns: range
    penalties: Floats


class Curve(NamedTuple):
    """A smooth's columns as functions of its arguments.

    Attributes:
        names: Of the arguments.
        combinations: Of the eigenvectors, one for each column.
    """

    names: list[str]
    state: Mapping[str, Any]
    combinations: Floats

    @property
    def knots(self) -> list[list[float]]:
        """Of each margin, from one end of its range to the other."""
        return [m["knots"][3:-3] if m["bs"] == "ps" else m["knots"] for m in self.state["margins"]]

    def at(self, *values: Floats) -> Floats:
        block = smooth(*values, **self.state).block
        return block._replace(transform=block.transform @ self.combinations).written_out()

    def rises(self) -> Floats:
        """Independent rows that weigh the coefficients. If none is negative the curve is monotone,
        for they are the steps from one B-spline's coefficient to the next."""
        [margin] = self.state["margins"]
        steps = np.diff(margin["shapes"] @ self.combinations, axis=0) * self.state["direction"]
        # With no curvature at an end, the two steps there are in proportion.
        return np.asarray(steps[1:-1] if margin["bs"] == "cr" else steps)


def _quantiles_of_distinct(x: Values, count: int, ends: Sequence[float]) -> Floats:
    distinct = x.distinct_sample(_MOST_DISTINCT)
    if len(distinct) < count:
        raise ValueError(
            f"its column has {len(distinct)} distinct value{'s' * (len(distinct) > 1)}, too few "
            f"for k={count}. "
            + (f"Set k={len(distinct)}, or use" if len(distinct) > 3 else "Use")
            + " a straight line or a factor"
        )
    if ends[0] < distinct[0] or distinct[-1] < ends[1]:
        distinct = np.union1d(distinct, ends)
    places, left = np.divmod(np.arange(count) * (len(distinct) - 1), count - 1)
    below = distinct[places]
    return np.asarray(below + (distinct[places + (left > 0)] - below) * (left / (count - 1)))


def _knots(x: Values, basis: str, k: Any, given: Any, default: int) -> Floats:
    """Those of a P-spline include three beyond each end."""
    _, low, high = x.extent
    extra = 4 * (basis == "ps")
    own = None if given is None else np.sort(np.atleast_1d(np.array(given, dtype=float)))
    if own is not None and not (len(own) > 1 and np.isfinite(own).all() and np.diff(own).all()):
        raise ValueError("knots must be two ends, or all the knots, each once")
    whole = own is not None and len(own) > 2
    if own is not None and whole and k is None:
        k = len(own) - extra
    count = whole_number(default if k is None else k, "k", 3 if basis == "cr" else 4)
    if own is not None and whole:
        if len(own) != count + extra:
            raise ValueError(f"k={count} needs {count + extra} knots, or just the two ends")
        _quantiles_of_distinct(x, 3, (low, high))
        return own
    if own is not None and basis != "cc" and not own[0] <= low <= high <= own[1]:
        raise ValueError(f"its knots must span its values, from {low:g} to {high:g}")
    low, high = (low, high) if own is None else own
    if x.extent[1] < low or high < x.extent[2]:
        x = x.mapped(lambda v: low + (v - low) % (high - low))
    knots = _quantiles_of_distinct(x, count, (low, high))
    if basis != "ps":
        return knots
    margin = (high - low) / 1000
    return low - margin + (high - low + 2 * margin) / (count - 3) * np.arange(-3, count + 1)


def _b_splines(basis: str, knots: Sequence[float]) -> BSplines:
    if basis == "ps":
        return splines.b_splines(np.array(knots), linear=True)
    return splines.cardinal(tuple(knots), basis == "cc")[0]


def _margin(x: Values, basis: str, knots: Floats, in_tensor: bool) -> dict[str, Any]:
    """The eigenvectors of one penalty: the constant, any straight line, and ever rougher curves."""
    shapes: Array
    if basis == "ps":
        shapes = np.eye(len(knots) - 4)
        root, line = np.diff(shapes, 2, axis=0), np.arange(len(shapes), dtype=float)
        if in_tensor:
            # Each margin is smoothed with the others held, so its coefficients must be heights.
            grid = Margin(np.linspace(*x.extent[1:], len(shapes)), _b_splines(basis, list(knots)))
            heights = Banded([grid], shapes).written_out()
            shapes = np.linalg.inv(heights)
            root, line = root @ shapes, heights @ line
    else:
        _, shapes, powers = splines.cardinal(tuple(knots.tolist()), basis == "cc")
        line = (knots - knots[0]) / (knots[-1] - knots[0])
        spans = (line[1:] - line[:-1])[:, None]
        second, third = powers[2:, 1:-1] @ shapes / spans**1.5
        # Its squares sum to the integral of the squared second derivative.
        root = np.concatenate([2 * second + 3 * third, math.sqrt(3) * third])
    size = shapes.shape[1]
    free = np.ones((1 if basis == "cc" else 2, size))
    if basis != "cc":
        line -= line.sum() / size
        free[1] = line * math.sqrt(size / (line @ line))
    # As rows that outweigh the penalty, the free curves keep the smoothest others apart from them.
    heavy = 2 * math.sqrt(np.vdot(root, root)) * free
    _, roots, turn = np.linalg.svd(np.concatenate([heavy, root]), full_matrices=False)
    rough = slice(None, len(free) - 1, -1)
    vectors = np.concatenate([free, math.sqrt(size) * turn[rough]])
    penalty = np.concatenate([np.zeros(len(free)), (roots[rough] / roots[-1]) ** 2])
    return {"bs": basis, "knots": knots.tolist(), "shapes": shapes @ vectors.T, "penalty": penalty}


def _each(value: Any, count: int, name: str) -> list[Any]:
    values = value if isinstance(value, list) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} must be one value" + ", or one for each column" * (count > 1))
    return values


def _checked_bases(bs: Any, count: int) -> list[str]:
    for basis in (bases := _each(bs, count, "bs")):
        if basis not in BASES:
            other = ". For a random effect write (1 | g)" * (basis == "re")
            raise ValueError(f"bs must be 'cr', 'cc' or 'ps', but it is {basis!r:.20}{other}")
    return bases


def learn_s(
    x: Values, *, k: Any = None, bs: Any = "cr", knots: Any = None, monotone: Any = None
) -> dict[str, Any]:
    [basis] = _checked_bases(bs, 1)
    if monotone is not None and (not isinstance(monotone, str) or monotone not in DIRECTIONS):
        raise ValueError("monotone must be 'increasing' or 'decreasing'")
    if monotone and basis == "cc":
        raise ValueError("bs='cc' and monotone= exclude each other, as a cycle must come back")
    own = _knots(x, basis, _each(k, 1, "k")[0], knots, 10)
    return {
        "margins": [_margin(x, basis, own, False)],
        "direction": DIRECTIONS.get(monotone or "", 0),
    }


def learn_tensor(*columns: Any, k: Any = None, bs: Any = "cr", knots: Any = None) -> dict[str, Any]:
    """`knots` are the two ends of the cyclic margins."""
    if len(columns) > _MOST_MARGINS or not all(isinstance(x, Values) for x in columns):
        raise TypeError(f"it takes up to {_MOST_MARGINS} columns, and then keywords")
    bases, sizes = _checked_bases(bs, len(columns)), _each(k, len(columns), "k")
    if knots is not None and "cc" not in bases:
        raise ValueError("its knots are those of a cyclic margin, but it has none")
    margins = [
        _margin(x, basis, _knots(x, basis, size, knots if basis == "cc" else None, 5), True)
        for x, basis, size in zip(columns, bases, sizes, strict=True)
    ]
    if math.prod(len(each["penalty"]) for each in margins) > _MOST_COLUMNS:
        raise ValueError(f"it would have more than {_MOST_COLUMNS:,} columns. Lower k")
    return {"margins": margins, "direction": 0}


def _kronecker(parts: Sequence[Floats]) -> Floats:
    """The first varies fastest."""
    return parts[0] if len(parts) == 1 else np.asarray(np.kron(_kronecker(parts[1:]), parts[0]))


def smooth(*columns: Floats, margins: Sequence[Mapping[str, Any]], direction: int = 0) -> Splines:
    """All the eigenvectors, before centring."""
    pairs = zip(columns, margins, strict=True)
    own = [Margin(x, _b_splines(each["bs"], each["knots"])) for x, each in pairs]
    return Splines(Banded(own, _kronecker([each["shapes"] for each in margins])))


def _penalties(margins: Sequence[Floats]) -> Floats:
    if len(margins) == 1:
        return margins[0][:, None]
    return np.column_stack([grid.ravel("F") for grid in np.meshgrid(*margins, indexing="ij")])


def constrain(state: Mapping[str, Any], means: Floats, how: str) -> dict[str, Any]:
    """The combinations of a smooth's eigenvectors that become its columns, with their penalties.

    Args:
        state: What the smooth learnt.
        means: Of the eigenvectors, over the rows of the fit.
        how: "free" keeps them all, "centred" gives the smooth a mean of 0, and "interaction" does
            that to each margin.
    """
    own = [each["penalty"] for each in state["margins"]]
    if how == "interaction":
        table, parts = means.reshape([len(each) for each in own], order="F"), []
        for axis, penalty in enumerate(own):
            along = table[tuple(slice(None) if k == axis else 0 for k in range(len(own)))]
            centred = null_space(along[None])
            _, roots, turn = np.linalg.svd(np.sqrt(penalty)[:, None] * centred)
            parts.append(centred @ turn[::-1].T)
            own[axis] = np.where(penalty[1:] > 0, roots[::-1] ** 2, 0)
        return {"columns": _kronecker(parts), "penalties": _penalties(own)}
    penalties, columns = _penalties(own), np.eye(len(means))
    if how == "free":
        return {"columns": columns, "penalties": penalties}
    columns[0] -= means
    columns, penalties = columns[:, 1:], penalties[1:]
    # Adding unpenalised columns changes no penalty. This choice gives mgcv's marginal likelihood.
    rough = penalties.any(axis=1)
    # The columns overlap only through their means, so the projection has rank one.
    flat = means[1:] * ~rough
    columns -= (columns @ flat)[:, None] * (means[1:] * rough / (1 + flat @ flat))
    return {"columns": columns, "penalties": penalties}
