"""Dividing rows into those that train a model and those that test it."""

import heapq
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import order_of
from likely.data.labels import as_labels
from likely.errors import InputError
from likely.randomness import Generator, dealt

_DEFAULT_FOLDS = 10
MOST_BINS = 20


class Folds:
    """The fold of each row, or -1 for a row that is never tested.

    Attributes:
        groups: Codes of the rows that stay together, or None.
        strata: Codes of the rows that each fold gets its share of, or None.
    """

    def __init__(
        self,
        rows: int,
        folds: Any,
        holdout: float | None,
        strata: Indices | None,
        groups: Indices | None,
        rng: Generator,
    ) -> None:
        self.groups, self.strata = groups, strata
        units, noun = (rows, "rows") if groups is None else (int(groups.max()) + 1, "groups")
        if units < 2:
            raise InputError(f"Validation needs two {noun} at least, but there is {units}.")
        if holdout is not None and folds is not None:
            raise InputError("Pass folds= or holdout=, not both.")
        if np.ndim(folds):
            if strata is not None:
                raise InputError("folds= gives each row's fold, so stratify= has nothing to do.")
            self.of_row, levels = as_labels(folds, "folds", rows)
            self.count, self.description = len(levels), f"{len(levels)} given folds"
            if self.count < 2:
                raise InputError("folds needs two different labels at least.")
            if groups is not None:
                fold_of = np.empty(units, dtype=np.intp)
                fold_of[groups] = self.of_row
                if (split := fold_of[groups] != self.of_row).any():
                    raise InputError(
                        f"folds splits the group of row {split.argmax()}. Give each group one "
                        "fold, or pass a count of folds."
                    )
            return
        if holdout is None:
            self.count = as_count(
                min(_DEFAULT_FOLDS, units) if folds is None else folds, "folds", 2
            )
            if self.count > units:
                raise InputError(f"folds={self.count} is more than the {units} {noun}. Use fewer.")
            shares = np.full(self.count, 1 / self.count)
        else:
            if not (isinstance(holdout, Real) and 0 < holdout < 1):
                raise InputError(f"holdout must lie between 0 and 1, but it is {holdout!r}.")
            self.count = 1
            share = min(max(round(rows * float(holdout)), 1), rows - 1) / rows
            shares = np.array([share, 1 - share])
        if groups is None:
            self.of_row = _deal_rows(rows, shares, strata, rng)
        elif holdout is None:
            self.of_row = _deal_groups(groups, self.count, strata, rng)[groups]
        else:
            self.of_row = _hold_out_groups(groups, shares[0], strata, rng)[groups]
        self.of_row[self.of_row >= self.count] = -1
        self.description = (
            f"{self.count} folds"
            if holdout is None
            else f"{np.mean(self.of_row == 0):.0%} held out"
        )
        self.description += ", stratified" * (strata is not None)
        self.description += f", keeping {units:,} groups whole" * (groups is not None)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        """The training rows and the test rows of each fold."""
        for fold in range(self.count):
            yield np.flatnonzero(self.of_row != fold), np.flatnonzero(self.of_row == fold)


def binned(values: Floats) -> Indices:
    """Strata for a numeric response: its values if they may be classes, or else ranges of them."""
    levels, codes = np.unique(values, return_inverse=True)
    repeated = 2 * len(levels) <= len(values) and (levels == np.rint(levels)).all()
    if repeated or len(levels) <= MOST_BINS:
        return codes
    bins = min(max(len(values) // 20, 2), MOST_BINS)
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def _deal_rows(rows: int, shares: Floats, strata: Indices | None, rng: Generator) -> Indices:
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


def _deal_groups(groups: Indices, count: int, strata: Indices | None, rng: Generator) -> Indices:
    """Each group joins the fold that most lacks rows like its own, large groups first."""
    sizes = np.bincount(groups)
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
    members = np.split(strata[order_of(groups)], sizes.cumsum()[:-1])
    totals = np.bincount(strata)
    held, filled = np.zeros((len(totals), count)), np.zeros(count)
    for turn, group in enumerate(order.tolist()):
        own = members[group]
        if turn >= count:
            # Small strata leave many ties, which the sizes of the folds settle.
            folds[group] = (held[own].sum(axis=0) + filled).argmin()
        np.add.at(held[:, folds[group]], own, 1 / totals[own])
        filled[folds[group]] += 1e-9 * len(own) / len(groups)
    return folds


def _hold_out_groups(
    groups: Indices, share: float, strata: Indices | None, rng: Generator
) -> Indices:
    """0 for each group that is tested, and 1 for the rest."""
    sizes, wanted = np.bincount(groups), share * len(groups)
    order = _large_first(sizes, rng)
    # Large groups go first, so that the small ones can make up the difference.
    large = sizes[order] > max(min(wanted, len(groups) - wanted) / 2, 2 * np.median(sizes))
    rest = order[~large]
    if strata is not None and len(rest):
        # Like groups follow each other, from a random start, so each kind gives its share.
        kinds = (np.bincount(groups, strata) / sizes)[rest]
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
