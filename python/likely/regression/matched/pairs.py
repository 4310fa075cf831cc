"""The case-control pairs that decide whether matched sets are separated.

The conditional likelihood never falls along a direction that puts no control above a case of its
set. So each pair is a facet of the cone of such directions, as a row is in logistic regression.
"""

from contextlib import suppress

import numpy as np

from likely._types import Flags, Floats, Indices
from likely.errors import ConvergenceError

# A set with more pairs than this is thinned first.
_MANY_PAIRS = 2500
_MOST_HULL, _MOST_CELLS = 6, 100_000_000


def case_control_margins(moves: Floats, sets: Indices, case: Flags, aside: Flags) -> Floats:
    """The `moves` of each case less those of each control of its set. The sets are sorted.

    The rows of a set that are not set `aside` all move alike, so one stands for them. It lies
    between the others, which then need comparing with it alone.
    """
    if not (len(sets) and moves.shape[1]):
        return np.zeros((min(len(sets), 1), moves.shape[1]))
    sets = np.cumsum(np.diff(sets, prepend=sets[0]) > 0)
    middle = np.full(sets[-1] + 1, -1)
    middle[sets[~aside]] = np.flatnonzero(~aside)
    anchored = np.flatnonzero(aside & (middle[sets] >= 0))
    signs = np.where(case[anchored], 1.0, -1.0)[:, None]
    partial = signs * (moves[anchored] - moves[middle[sets[anchored]]])

    def counts(rows: Flags) -> Indices:
        return np.bincount(sets[rows], minlength=len(middle))

    whole = middle[sets] < 0
    for large in np.flatnonzero(counts(whole & case) * counts(whole & ~case) > _MANY_PAIRS):
        rows = np.arange(*np.searchsorted(sets, [large, large + 1]))
        whole[rows] = False
        for side in (rows[case[rows]], rows[~case[rows]]):
            whole[side[_extremes(moves[side])]] = True
    cases, controls = np.flatnonzero(whole & case), np.flatnonzero(whole & ~case)
    sizes = counts(whole & ~case)
    partners, first = sizes[sets[cases]], (np.cumsum(sizes) - sizes)[sets[cases]]
    if (pairs := int(partners.sum())) * moves.shape[1] > max(_MOST_CELLS, 10 * moves.size):
        raise ConvergenceError(
            f"The sets of strata= seem to be separated, but with {pairs:,} case-control pairs "
            "there are too many to prove it. Leave out the terms that predict the cases exactly."
        )
    others = np.arange(pairs) + np.repeat(first - (np.cumsum(partners) - partners), partners)
    return np.concatenate([partial, moves[np.repeat(cases, partners)] - moves[controls[others]]])


def _extremes(points: Floats) -> Indices:
    """Some of the points, of which all the others are weighted means."""
    from scipy.spatial import ConvexHull, QhullError

    points, rows = np.unique(points, axis=0, return_index=True)
    left, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    spread = left[:, values > 1e-12 * values[0]]
    if spread.shape[1] == 1:
        return rows[[spread.argmin(), spread.argmax()]]
    if 1 < spread.shape[1] <= _MOST_HULL:
        with suppress(QhullError):
            return np.asarray(rows[ConvexHull(spread).vertices])
    return rows
