"""The held-out deviance of every penalty of a path."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.data.design.model import Batch
from likely.errors import InputError
from likely.learning.assignment import binned
from likely.learning.folds import Folds, Population
from likely.learning.observations import Part, copies_of
from likely.parallel import overlapped
from likely.randomness import Generator
from likely.regression.families import Family
from likely.regression.maximum import Maximum
from likely.regression.rows import MemoryRows, Rows

_BLOCKS = 20
# Coordinate descent runs on one thread, so folds are quicker side by side. Each may copy the
# design, though, and the smallest spend their time in Python.
_FEWEST_CELLS, _MOST_CELLS_AT_ONCE = 20_000, 100_000_000


class HeldOut(NamedTuple):
    """The mean deviance at each penalty, its standard error, and words for the folds."""

    loss: Floats
    se: Floats
    split: str


def cross_validate(
    rows: MemoryRows,
    used: Indices,
    solve: Callable[[Rows], list[Maximum]],
    judge: Family,
    folds: Any,
    stratify: bool,
    groups: Any,
    rng: Generator,
) -> HeldOut:
    """`solve` fits the path to some of the `used` rows, and the deviance of `judge` scores it."""
    own, stopped = _population(rows.batch, used, stratify, groups), threading.Event()
    split = Folds(own, folds, None, rng)

    def watch() -> None:
        # Ctrl-C reaches only the main thread.
        if stopped.is_set():
            raise CancelledError
        if rows.watcher:
            rows.watcher()

    def score(number: int, train: Part, test: Part) -> list[list[tuple[float, float]]]:
        _require_variety(rows.batch, judge, used[train.rows], number)
        part = MemoryRows(_training_batch(rows.batch, own, train))
        part.watcher = watch
        trained, totals = solve(part), []
        for block in [test] if split.count > 1 else _blocks(own, test, rng):
            tested = _test_batch(rows.batch, own, block)
            totals.append([(each, tested.weight) for each in _judge(tested, judge, trained)])
        return totals

    tasks = (partial(score, k, train, test) for k, (train, test, _) in enumerate(split))
    cells = rows.batch.count * rows.batch.rows.columns
    workers = min(core.thread_limit(), split.count, _MOST_CELLS_AT_ONCE // (cells + 1))
    try:
        side_by_side = workers > 1 and cells > _FEWEST_CELLS
        scored = list(overlapped(tasks, workers if side_by_side else 0))
    finally:
        stopped.set()
    totals = [block for fold in scored for block in fold]
    return HeldOut(*_mean_losses(np.array(totals)), split.description)


def _population(batch: Batch, used: Indices, stratify: bool, groups: Any) -> Population:
    def column(values: Any, name: str) -> Any:
        frame = batch.frame
        return (frame.column(values) if isinstance(values, str) else frame.beside(name, values))[
            used
        ]

    own = Population(used, batch.count, column, y=batch.columns["y"][used])
    if "frequencies" in batch.columns:
        own.copies, _ = copies_of(batch.columns["frequencies"][used].astype(float))
    if stratify:
        own.strata = binned(own.y, own.copies)
    if groups is not None:
        own.groups = own.labels(groups, "groups").codes
    return own


def _frequencies(batch: Batch, own: Population, part: Part) -> Floats:
    """Of the rows of `part`, which has only some of their copies."""
    assert part.copies is not None
    each = batch.columns["frequencies"][own.kept[part.rows]] / own.counts[part.rows]
    return np.asarray(each * part.copies)


def _training_batch(batch: Batch, own: Population, train: Part) -> Batch:
    """The whole design without a copy, of which only these observations count."""
    keep, columns = np.zeros(batch.count, dtype=bool), dict(batch.columns)
    keep[own.kept[train.rows]] = True
    if train.copies is not None:
        columns["frequencies"] = np.zeros(batch.count)
        columns["frequencies"][keep] = _frequencies(batch, own, train)
    return Batch(batch.model, batch.frame, batch.blocks, columns, keep)


def _test_batch(batch: Batch, own: Population, test: Part) -> Batch:
    part = batch.model.batch(batch.frame.take(own.kept[test.rows]))
    if test.copies is None:
        return part
    columns = part.columns | {"frequencies": _frequencies(batch, own, test)}
    return Batch(part.model, part.frame, part.blocks, columns, part.keep)


def _blocks(own: Population, test: Part, rng: Generator) -> list[Part]:
    """A single test set in random blocks, whose spread gives the standard error."""
    groups = own.groups
    groups = None if groups is None else np.unique(groups[test.rows], return_inverse=True)[1]
    units = test.size if groups is None else int(groups.max()) + 1
    if units < 2:
        return [test]
    tested = replace(own, kept=test.rows, copies=test.copies, groups=groups)
    blocks = Folds(tested, min(units, _BLOCKS), None, rng)
    return [Part(test.rows[block.rows], block.copies) for _, block, _ in blocks]


def _require_variety(batch: Batch, family: Family, train: Indices, fold: int) -> None:
    """No penalty keeps the intercept finite for an outcome that the training rows lack."""
    classes, y, absent = batch.model.classes, batch.columns["y"][train], []
    if classes:
        counts = np.bincount(y, minlength=len(classes))
        absent = [f"of the class {classes[k]!r}" for k in np.flatnonzero(counts == 0).tolist()]
    elif family.native.towards_zero and not y.any():
        absent = ["with a response above 0"]
    elif family.native.towards_one and "trials" not in batch.columns and (y == 1).all():
        absent = ["with a response below 1"]
    if absent and batch.model.encoder.intercept:
        raise InputError(
            f"Every row {absent[0]} is in fold {fold}, which leaves none to train on. Pass "
            "stratify=True, or merge rare classes."
        )


def _judge(batch: Batch, family: Family, fits: list[Maximum]) -> list[float]:
    """The deviance of rows under each fit. It is infinite if a mean is outside its range."""
    native, basis, last = family.native, fits[-1].basis, fits[-1].coef
    if family.is_linear and len(last) < 10 * len(fits):
        # The deviance is a quadratic, which one pass gives.
        sums = core.glm.evaluate(
            batch.rows, core.glm.Request(native, basis, "basis", last, "expected")
        )
        steps = np.array([fit.coef for fit in fits]) - last
        rises = np.sum((steps @ sums.information - 2 * sums.score) * steps, axis=1)
        return list(np.maximum(sums.deviance + rises, 0))
    low, high = native.domain
    passes = (
        core.glm.evaluate(batch.rows, core.glm.Request(native, basis, "basis", fit.coef))
        for fit in fits
    )
    return [
        s.deviance if low < s.eta[0] and s.eta[1] < high and s.deviance < math.inf else math.inf
        for s in passes
    ]


def _mean_losses(totals: Floats) -> tuple[Floats, Floats]:
    """From the deviance and weight of each fold at each penalty."""
    deviances, weights = totals[..., 0], totals[..., 1]
    loss = deviances.sum(axis=0) / weights.sum(axis=0)
    with np.errstate(invalid="ignore"):
        spread = np.average(np.square(deviances / weights - loss), axis=0, weights=weights)
        return loss, np.sqrt(spread / (len(totals) - 1))
