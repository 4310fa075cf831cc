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
        else:
            self.of_row = _deal_groups(groups, shares, strata, rng)[groups]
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


def _deal_groups(
    groups: Indices, shares: Floats, strata: Indices | None, rng: Generator
) -> Indices:
    """Each group joins the fold that most lacks rows like its own, large groups first.

    Between unequal shares half of the group counts as held already (Sainte-Laguë's rule), which
    keeps a large group out of a small fold.
    """
    sizes = np.bincount(groups)
    # Sizes are blurred, so that another seed gives other folds.
    order = np.argsort(-sizes * rng.uniform(0.5, 1, len(sizes)))
    folds = np.empty(len(sizes), dtype=np.intp)
    opening = rng.permutation(len(shares)).tolist() if shares[0] == shares[-1] else []
    folds[order[: len(opening)]] = opening
    if strata is not None:
        members = np.split(strata[order_of(groups)], sizes.cumsum()[:-1])
        totals = np.bincount(strata)
        held, rows = np.zeros((len(totals), len(shares))), np.zeros(len(shares))
        for turn, group in enumerate(order.tolist()):
            own, counts = np.unique(members[group], return_counts=True)
            parts = counts / totals[own]
            if turn >= len(opening):
                # Small strata leave many ties, which the sizes of the folds settle.
                load = counts @ held[own] + counts @ parts / 2 + 1e-9 * rows / len(groups)
                folds[group] = (load / shares).argmin()
            held[own, folds[group]] += parts
            rows[folds[group]] += sizes[group]
    elif opening:
        loads = [(sizes[order[i]] / shares[fold], fold) for i, fold in enumerate(opening)]
        heapq.heapify(loads)
        for group in order[len(shares) :].tolist():
            load, fold = loads[0]
            folds[group] = fold
            heapq.heapreplace(loads, (load + sizes[group] / shares[fold], fold))
    else:
        tested, due = 0, (shares[0] * sizes[order].cumsum()).tolist()
        for group, size, wanted in zip(order.tolist(), sizes[order].tolist(), due, strict=True):
            folds[group] = stays = tested + size / 2 > wanted
            tested += 0 if stays else size
    if (folds == folds[0]).all():
        folds[order[sizes[order].argmin()]] = 1 - folds[0]
    return folds
