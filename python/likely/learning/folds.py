"""Dividing observations into those that train a model and those that test it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from likely._types import Indices
from likely.arguments import as_count
from likely.data.alignment import require_same_length
from likely.data.labels import Labels, as_labels
from likely.data.memory import require_memory
from likely.errors import InputError
from likely.learning.assignment import assign_groups, assign_rows, draw_copies, hold_out_groups
from likely.learning.observations import Part
from likely.learning.subsets import take
from likely.randomness import Generator

_DEFAULT_FOLDS = 10
NEVER = -1


@dataclass
class Population:
    """The observations that are divided.

    Attributes:
        kept: The positions of their rows among the `given` rows of the user's data.
        column: Reads an argument, a column's name or an array, on those rows.
        copies: Of each row, or None without frequencies.
        strata: Codes of the rows that each fold gets its share of.
        groups: Codes of the rows that stay together.
        X, y: For a splitter to look at: the features of the given rows, and the kept response.
    """

    kept: Indices
    given: int
    column: Callable[[Any, str], Any]
    copies: Indices | None = None
    strata: Indices | None = None
    groups: Indices | None = None
    X: Any = None
    y: Any = None

    @property
    def all(self) -> Part:
        return Part(np.arange(len(self.kept)), self.copies)

    @property
    def counts(self) -> Indices:
        return np.ones(len(self.kept), np.intp) if self.copies is None else self.copies

    def labels(self, values: Any, name: str) -> Labels:
        return as_labels(self.column(values, name), name)

    def part(self, counts: Indices) -> Part:
        return Part(np.flatnonzero(counts)) if self.copies is None else Part.counted(counts)


class Split(NamedTuple):
    train: Part
    test: Part
    #: Where the test rows stand in `Folds.listed`.
    places: Indices


class Folds:
    """The training and test observations of each fold.

    Attributes:
        listed: Every row in order, once for each fold that tests some of it.
        of_row: The fold of each listed row, or -1 for one that is never tested.
        overlap: Whether several folds may test one observation.
    """

    overlap = False

    def __init__(
        self, population: Population, folds: Any, holdout: float | None, rng: Generator
    ) -> None:
        self.population, self.listed = population, population.all
        # Training sets that are not simply the observations that their fold does not test.
        self._training: dict[int, Part] = {}
        groups = population.groups
        units = self.listed.size if groups is None else int(groups.max()) + 1
        noun = "rows" if groups is None else "groups"
        if units < 2:
            raise InputError(f"Validation needs two {noun} at least, but there is {units}.")
        if holdout is not None and folds is not None:
            raise InputError("Pass folds= or holdout=, not both.")
        if _is_splitter(folds) or _are_pairs(folds) or isinstance(folds, str) or np.ndim(folds):
            if population.strata is not None:
                raise InputError("folds= gives each row's fold, so stratify= has nothing to do.")
            if _is_splitter(folds) or _are_pairs(folds):
                self._take_splits(folds)
            else:
                self._take_labels(population.labels(folds, "folds"))
            self._require_whole_groups()
            return
        if holdout is None:
            count = as_count(min(_DEFAULT_FOLDS, units) if folds is None else folds, "folds", 2)
            if count > units:
                raise InputError(f"folds={count} is more than the {units} {noun}. Use fewer.")
            self._assign(count, [1 / count] * count, rng)
            self.description = f"{count} folds"
        else:
            if not (isinstance(holdout, Real) and 0 < holdout < 1):
                found = "an array" if np.ndim(holdout) else f"{holdout!r:.60}"
                raise InputError(
                    f"holdout must lie between 0 and 1, but it is {found}. A mask of test rows "
                    "goes in folds=."
                )
            size = self.listed.size
            share = min(max(round(size * float(holdout)), 1), size - 1) / size
            self._assign(1, [share, 1 - share], rng)
            self.description = self._held_out()
        self.description += ", stratified" * (population.strata is not None)
        self.description += f", keeping {units:,} groups whole" * (groups is not None)

    def __iter__(self) -> Iterator[Split]:
        rows, copies = self.listed
        for fold in range(self.count):
            places = np.flatnonzero(self.of_row == fold)
            test = Part(rows[places], None if copies is None else copies[places])
            yield Split(self._training.get(fold) or self._rest(test), test, places)

    def _rest(self, test: Part) -> Part:
        if self.population.copies is None:
            left = np.ones(len(self.population.kept), dtype=bool)
            left[test.rows] = False
            return Part(np.flatnonzero(left))
        counts = self.population.copies.copy()
        counts[test.rows] -= test.counts
        return Part.counted(counts)

    def _held_out(self) -> str:
        return f"{np.average(self.of_row == 0, weights=self.listed.copies):.0%} held out"

    def _assign(self, count: int, shares: list[float], rng: Generator) -> None:
        """At random. A share beyond the first `count` is never tested."""
        own, self.count = self.population, count
        groups, strata = own.groups, own.strata
        if groups is None and self.listed.size > len(own.kept):
            total = self.listed.size
            require_memory(
                48 * min(total, count * len(own.kept)), "The folds", "Pass fewer of them."
            )
            left, tests = own.counts.copy(), []
            for fold in range(count):
                size = round(shares[0] * total) if count == 1 else int(left.sum()) // (count - fold)
                drawn = draw_copies(left, size, strata, rng)
                tests.append(Part.counted(drawn))
                left -= drawn
            return self._list(tests)
        if groups is None:
            self.of_row = assign_rows(len(own.kept), np.array(shares), strata, rng)
        elif count > 1:
            self.of_row = assign_groups(groups, own.counts, count, strata, rng)[groups]
        else:
            self.of_row = hold_out_groups(groups, own.counts, shares[0], strata, rng)[groups]
        self.of_row[self.of_row >= count] = NEVER

    def _take_labels(self, labels: Labels) -> None:
        """A label a row. The label -1 is never tested, nor is False in a mask."""
        tested = np.array([not (v is False or v == NEVER) for v in labels.levels.tolist()])
        if len(tested) < 2:
            raise InputError(
                "folds needs two different labels at least, or a mask with both True and False."
            )
        self.of_row = np.where(tested, tested.cumsum() - 1, NEVER)[labels.codes]
        self.count = int(tested.sum())
        self.description = f"{self.count} given folds" if self.count > 1 else self._held_out()

    def _take_splits(self, folds: Any) -> None:
        tests = []
        for fold, (train, test) in enumerate(_given_splits(self.population, folds)):
            if not (train.any() and test.any()):
                raise InputError(f"Split {fold} of folds has no training rows or no test rows.")
            spare = self.population.counts - train - test
            if (spare < 0).any():
                raise InputError(
                    f"Split {fold} of folds uses row {self.population.kept[spare.argmin()]} twice. "
                    "A row either trains or tests, and only once."
                )
            tests.append(self.population.part(test))
            if spare.any():
                self._training[fold] = self.population.part(train)
        if not tests:
            raise InputError("folds gave no splits. Is it a generator that was already used?")
        self._list(tests)
        source = f"of {type(folds).__name__}" if _is_splitter(folds) else "given"
        self.description = f"{self.count} split{'s' * (self.count > 1)} {source}"

    def _list(self, tests: list[Part]) -> None:
        own, self.count = self.population, len(tests)
        left = own.counts.copy()
        for test in tests:
            left[test.rows] -= test.counts
        self.overlap = bool((left < 0).any())
        parts = [*tests, own.part(np.maximum(left, 0))]
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows, kind="stable")
        copies = [part.copies for part in parts if part.copies is not None]
        self.listed = Part(rows[order], np.concatenate(copies)[order] if copies else None)
        self.of_row = np.append(np.arange(self.count), NEVER).repeat([len(p.rows) for p in parts])
        self.of_row = self.of_row[order]

    def _require_whole_groups(self) -> None:
        if (groups := self.population.groups) is None:
            return
        for train, test, _ in self:
            if (shared := np.isin(groups[test.rows], groups[train.rows])).any():
                raise InputError(
                    f"folds splits the group of row {self.population.kept[test.rows[shared][0]]}. "
                    "Give each group one fold, or pass a count of folds."
                )


def _is_splitter(folds: Any) -> bool:
    return not isinstance(folds, str | bytes) and callable(getattr(folds, "split", None))


def _are_pairs(folds: Any) -> bool:
    """Whether they are pairs of training and test rows, as a splitter yields."""
    first = folds[0] if isinstance(folds, list | tuple) and folds else None
    paired = isinstance(first, list | tuple) and len(first) == 2 and np.ndim(first[0]) == 1
    return paired or isinstance(folds, Iterator)


def _given_splits(own: Population, folds: Any) -> Iterator[tuple[Indices, Indices]]:
    """How many copies of each kept row train and test in each split.

    Positions count the rows of the user's data. A splitter sees those repeated by their
    frequencies, unless it holds the fold of each row itself.
    """
    rows, counts = np.arange(own.given), own.counts
    pairs: Iterable[Any] = folds
    if _is_splitter(folds):
        if isinstance(folds, type):
            raise InputError(f"folds is the class {folds.__name__}. Pass {folds.__name__}().")
        X = np.empty((own.given, 0)) if own.X is None else own.X
        if hasattr(folds, "test_fold"):
            require_same_length("X", own.given, "folds", len(folds.test_fold))
        elif own.copies is not None:
            rows, counts = Part(own.kept, own.copies).repeated("for a splitter"), 0 * counts + 1
            X = take(X, rows)
        # A dropped row borrows the response and the group of a neighbour.
        among = np.minimum(np.searchsorted(own.kept, rows), len(own.kept) - 1)
        X = np.empty((len(rows), 0)) if isinstance(X, dict) else X
        pairs = folds.split(X, own.y[among], None if own.groups is None else own.groups[among])

    def counted(chosen: Any) -> Indices:
        try:
            return np.bincount(rows[chosen], minlength=own.given)[own.kept] * counts
        except (IndexError, ValueError):
            raise InputError(
                f"The splits of folds must hold positions from 0 to {len(rows) - 1:,}."
            ) from None

    for pair in pairs:
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise InputError("Each split of folds must be a pair: training rows and test rows.")
        yield counted(pair[0]), counted(pair[1])
