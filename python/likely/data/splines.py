"""B-splines as the cubic pieces that the core evaluates, and the usual combinations of them."""

import functools
from collections.abc import Sequence

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.blocks import BSplines

_ORDER = 4


def b_splines(knots: Floats, degree: int = 3, linear: bool = False, period: float = 0) -> BSplines:
    """The B-splines on these knots.

    Args:
        knots: With `degree` more beyond each end, or on it.
        degree: At most 3.
        linear: Whether they go on as straight lines beyond the ends, or as the outer pieces.
        period: If positive, values are wrapped into the range of the knots.
    """
    pieces = core.bases.b_splines(knots, degree)
    if linear:
        pieces[:: len(pieces) - 1, 3 + 2 * _ORDER :] = 0
    return BSplines(pieces[1:, 1], pieces, len(knots) + 2 - 2 * degree, period)


def clamped(knots: Sequence[float], degree: int = 3) -> Floats:
    return np.array([*[knots[0]] * degree, *knots, *[knots[-1]] * degree], dtype=float)


def periodic(knots: Sequence[float]) -> Floats:
    own = np.array(knots, dtype=float)
    turns, places = np.divmod(np.arange(-3, len(own) + 3), len(own) - 1)
    padded = own[places] + turns * (own[-1] - own[0])
    padded[3:-3] = own
    return np.asarray(padded)


def by_piece(splines: BSplines) -> Floats:
    """The coefficient of each power, in each piece, of each B-spline."""
    count = len(splines.pieces)
    table = np.zeros((_ORDER, count, splines.size))
    places = splines.pieces[:, :1].astype(np.intp) + np.arange(_ORDER)
    powers = splines.pieces[:, 3:].reshape(count, _ORDER, _ORDER)
    table[:, np.arange(count)[:, None], places] = powers.transpose(1, 0, 2)
    return table


def derivative(splines: BSplines) -> BSplines:
    pieces = splines.pieces.copy()
    pieces[:, 3:-_ORDER] = pieces[:, 3 + _ORDER :] * np.repeat([1, 2, 3], _ORDER) * pieces[:, 2:3]
    pieces[:, -_ORDER:] = 0
    return splines._replace(pieces=pieces)


def end_curvatures(knots: Floats) -> Floats:
    """Two rows, in proportion to the second derivatives of clamped cubic B-splines at the ends."""
    rows = np.zeros((2, len(knots) - _ORDER))
    for row, own in ((rows[0], knots.tolist()), (rows[1, ::-1], knots.tolist()[::-1])):
        # Knots that ties have put on an end make B-splines that are 0 everywhere.
        idle = own.count(own[0]) - _ORDER
        share = (own[idle + _ORDER] - own[0]) / (own[idle + _ORDER + 1] - own[0])
        row[idle : idle + 3] = 1, -1 - share, share
    return rows


@functools.lru_cache(maxsize=32)
def cardinal(knots: tuple[float, ...], cyclic: bool) -> tuple[BSplines, Floats, Floats]:
    """B-splines; their natural or cyclic combinations that are 1 at one knot and else 0; and the
    B-splines `by_piece`."""
    count = len(knots) - cyclic
    if cyclic:
        powers = by_piece(splines := b_splines(periodic(knots), period=knots[-1] - knots[0]))
        wrapped = np.eye(count)[np.arange(splines.size) % count]
        return splines, wrapped @ np.linalg.inv(powers[0, 1:-1] @ wrapped), powers
    powers = by_piece(splines := b_splines(padded := clamped(knots), linear=True))
    conditions = np.concatenate([powers[0, 1:], end_curvatures(padded)])
    return splines, np.asarray(np.linalg.inv(conditions)[:, :count]), powers
