"""Fits a learner to the training rows of each fold, and finds its loss on every row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from likely._types import Floats, Indices
from likely.data.labels import as_labels
from likely.learning.fallbacks import StandIns
from likely.learning.folds import Folds, binned
from likely.learning.losses import LossLike
from likely.learning.scoring import Scorer
from likely.learning.subsets import take
from likely.learning.task import Learner, Task
from likely.randomness import Seed, generator


class Mean(NamedTuple):
    value: float
    se: float


class Losses(NamedTuple):
    """Each row's loss: when tested, and on average when trained on. NaN where it never was."""

    train: Floats
    test: Floats
    #: The training rows, the test rows, and the mean loss of each, in each fold.
    by_fold: list[tuple[int, int, float, float]]
    stand_ins: StandIns
    #: On the causes of infinite losses.
    advice: list[str]

    def notes(self) -> list[str]:
        if not self.advice:
            return self.stand_ins.notes()
        infinite = (
            f"The loss is infinite on {np.isinf(self.test).sum():,} of the test rows, whose "
            f"outcome the model held impossible. {' '.join(self.advice)}"
        )
        return [*self.stand_ins.notes(), infinite]


class Trials:
    """The data, the folds and the loss that learners are compared on."""

    def __init__(
        self,
        learners: Sequence[Learner],
        X: Any,
        y: Any,
        loss: LossLike,
        folds: Any,
        holdout: float | None,
        stratify: Any,
        groups: Any,
        rng: Seed,
        options: Mapping[str, Any],
    ) -> None:
        reserved = {k: v for k, v in (("groups", groups), ("folds", folds)) if isinstance(v, str)}
        self.task = task = Task(learners, X, y, options, reserved)
        self.scorer = Scorer(task, loss)
        self.rng = generator(rng)

        def codes(values: Any, name: str) -> Indices:
            return as_labels(take(task.beside(values, name), task.kept), name).codes

        strata = None
        if isinstance(stratify, bool | np.bool_):
            if stratify:
                strata = task.labels.codes if task.is_categorical else binned(task.numbers)
        elif stratify is not None:
            strata = codes(stratify, "stratify")
        folds = codes(folds, "folds") if isinstance(folds, str) or np.ndim(folds) else folds
        grouped = None if groups is None else codes(groups, "groups")
        self.folds = Folds(len(task), folds, holdout, strata, grouped, self.rng)

    def run(self, learner: Learner, samples: Iterator[Indices] | None = None) -> Losses:
        """`samples` gives the rows to train on in each fold, among those that it allows."""
        task, X, stand_ins = self.task, self.task.inputs(learner), StandIns()
        totals, times, tested = np.zeros(len(task)), np.zeros(len(task)), np.full(len(task), np.nan)
        by_fold, advice = [], []
        for number, (allowed, test) in enumerate(self.folds):
            train = allowed if samples is None else next(samples)
            try:
                model = task.fit(learner, train)
                if number == 0:
                    self.scorer.settle(model)
                score = partial(self.scorer, model, stand_ins=stand_ins)
                own = score(take(X, train), train)
                tested[test] = stand_ins.apply(partial(score, rows=test), model, X, train, test)
            except Exception as error:
                where = f"in fold {number}, with {len(train):,} training rows"
                raise task.blame(learner, error, where) from error.__cause__
            if len(lost := test[np.isinf(tested[test])]):
                advice.append(self.scorer.advice(model, train, lost))
            # It may be large, and the next fold fits another.
            del model, score
            totals[train] += own
            times[train] += 1
            means = self._average(own, train), self._average(tested[test], test)
            by_fold.append((len(train), len(test), *means))
        trained = totals / np.where(times > 0, times, np.nan)
        return Losses(trained, tested, by_fold, stand_ins, list(dict.fromkeys(advice)))

    def _average(self, losses: Floats, rows: Indices) -> float:
        weights = self.task.weights
        return float(np.average(losses, weights=None if weights is None else weights[rows]))

    def mean(self, losses: Floats) -> Mean:
        """Over the rows that have a loss. The error takes rows, or else groups, as independent."""
        rows = np.flatnonzero(~np.isnan(losses))
        if not len(rows):
            return Mean(math.nan, math.nan)
        weights, groups = self.task.weights, self.folds.groups
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        with np.errstate(all="ignore"):
            value = self._average(losses[rows], rows)
            pulls = (losses[rows] - value) * (shares / shares.sum())
            if groups is not None:
                pulls = np.bincount(groups[rows], pulls)[np.bincount(groups[rows]) > 0]
            count = len(pulls)
            variance = np.square(pulls).sum() * count / (count - 1) if count > 1 else math.nan
        return Mean(value, math.sqrt(variance))

    def gap(self, train: Floats, test: Floats) -> Mean:
        """The test loss less the training loss, row by row if each row has both."""
        if self.folds.count > 1:
            with np.errstate(invalid="ignore"):
                return self.mean(test - train)
        tested, trained = self.mean(test), self.mean(train)
        return Mean(tested.value - trained.value, math.hypot(tested.se, trained.se))

    def facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"rows": len(self.task)}
        if self.task.n_dropped:
            facts["dropped for a gap"] = self.task.n_dropped
        return facts | {"split": self.folds.description, "loss": self.scorer.loss.label}
