"""Random assignment of rows, of their copies and of groups to folds."""

import heapq

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import order_of
from likely.randomness import Generator, dealt

MOST_BINS = 20
#: NumPy draws without replacement only from fewer items than this.
_MOST_DRAWN_FROM = 10**9


def binned(values: Floats, copies: Indices | None = None) -> Indices:
    """Strata for a numeric response: its values if they may be classes, or else quantile bins."""
    levels, codes = np.unique(values, return_inverse=True)
    reached = np.bincount(codes.ravel(), copies).cumsum()
    total = int(reached[-1])
    repeated = 2 * len(levels) <= total and (levels == np.rint(levels)).all()
    if repeated or len(levels) <= MOST_BINS:
        return codes
    bins = min(max(total // 20, 2), MOST_BINS)
    cuts = levels[np.searchsorted(reached, (total - 1) * np.arange(1, bins) // bins, "right")]
    return np.searchsorted(cuts, values)


def draw_copies(copies: Indices, size: int, strata: Indices | None, rng: Generator) -> Indices:
    """How many copies of each row are in a sample of `size`, which takes strata in proportion."""
    total = int(copies.sum())
    if size in (0, total):
        return copies * (size > 0)
    if strata is None:
        if total < _MOST_DRAWN_FROM:
            return rng.multivariate_hypergeometric(copies, size)
        return rng.binomial(copies, size / total)
    drawn, start, reached = np.zeros_like(copies), int(rng.integers(total)), 0
    for rows in np.split(order_of(strata), np.bincount(strata).cumsum()[:-1]):
        before, reached = reached, reached + int(copies[rows].sum())
        due = (reached * size + start) // total - (before * size + start) // total
        drawn[rows] = draw_copies(copies[rows], due, None, rng)
    return drawn


def assign_rows(rows: int, shares: Floats, strata: Indices | None, rng: Generator) -> Indices:
    """Rows take turns, stratum by stratum."""
    if shares[0] == shares[-1]:
        count = len(shares)
        turns = np.tile(np.arange(count, dtype=np.min_scalar_type(count)), -(-rows // count))[:rows]
        counts = rows // count + (np.arange(count) < rows % count)
    else:
        tested = round(shares[0] * rows)
        turns = np.ones(rows, dtype=np.uint8)
        turns[(np.arange(tested) * rows + rng.integers(rows)) // tested] = 0
        counts = np.array([tested, rows - tested])
    if strata is None:
        return dealt(counts.tolist(), rng)
    order, folds = rng.permutation(rows), np.empty(rows, dtype=np.intp)
    folds[order[order_of(strata[order])]] = turns
    return folds


def _large_first(sizes: Indices, rng: Generator) -> Indices:
    """Sizes are blurred, so that another seed gives another order."""
    return np.argsort(-sizes * rng.uniform(0.5, 1, len(sizes)))


def assign_groups(
    groups: Indices, copies: Indices, count: int, strata: Indices | None, rng: Generator
) -> Indices:
    """Each group joins the fold that most lacks rows like its own, large groups first."""
    sizes = np.bincount(groups, copies).astype(np.intp)
    order, folds = _large_first(sizes, rng), np.empty(len(sizes), dtype=np.intp)
    folds[order[:count]] = opening = rng.permutation(count)
    if strata is None:
        loads = list(zip(sizes[order[:count]].tolist(), opening.tolist(), strict=True))
        heapq.heapify(loads)
        for group, size in zip(order[count:].tolist(), sizes[order[count:]].tolist(), strict=True):
            load, fold = loads[0]
            folds[group] = fold
            heapq.heapreplace(loads, (load + size, fold))
        return folds
    members = np.split(order_of(groups), np.bincount(groups).cumsum()[:-1])
    totals, total = np.bincount(strata, copies), sizes.sum()
    held, filled = np.zeros((len(totals), count)), np.zeros(count)
    for turn, group in enumerate(order.tolist()):
        own, counts = strata[members[group]], copies[members[group]]
        if turn >= count:
            # Small strata leave many ties, which the sizes of the folds settle.
            folds[group] = (counts @ held[own] + filled).argmin()
        np.add.at(held[:, folds[group]], own, counts / totals[own])
        filled[folds[group]] += 1e-9 * sizes[group] / total
    return folds


def hold_out_groups(
    groups: Indices, copies: Indices, share: float, strata: Indices | None, rng: Generator
) -> Indices:
    """0 for each group that is tested, and 1 for the rest."""
    sizes, total = np.bincount(groups, copies).astype(np.intp), copies.sum()
    wanted = share * total
    order = _large_first(sizes, rng)
    # Large groups go first, so that the small ones can make up the difference.
    large = sizes[order] > max(min(wanted, total - wanted) / 2, 2 * np.median(sizes))
    rest = order[~large]
    if strata is not None and len(rest):
        # Like groups follow each other, from a random start, so each kind gives its share.
        kinds = (np.bincount(groups, strata * copies) / sizes)[rest]
        rest = np.roll(rest[np.argsort(kinds, kind="stable")], rng.integers(len(rest)))
    folds = np.ones(len(sizes), dtype=np.intp)
    first = order[large][_due(sizes[order[large]], share)]
    rate = (wanted - sizes[first].sum()) / max(sizes[rest].sum(), 1)
    # At the rate that whole groups reach, the turns are spread evenly over the kinds.
    rate = sizes[rest][_due(sizes[rest], rate)].sum() / max(sizes[rest].sum(), 1)
    folds[first] = folds[rest[_due(sizes[rest], rate)]] = 0
    if (folds == folds[0]).all():
        folds[sizes.argmin()] = 1 - folds[0]
    return folds


def _due(sizes: Indices, rate: float) -> list[int]:
    """The places of a share of these groups: each whose turn comes when half of it is due."""
    places, taken, dues = [], 0, (rate * sizes.cumsum()).tolist()
    for place, (size, due) in enumerate(zip(sizes.tolist(), dues, strict=True)):
        if taken + size / 2 <= due * (1 + 1e-12):
            places.append(place)
            taken += size
    return places
