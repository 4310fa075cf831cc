"""Fits a learner to the training rows of each fold, and finds its loss on every row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from likely._types import Floats
from likely.learning.assignment import binned
from likely.learning.fallbacks import Fallbacks
from likely.learning.folds import Folds, Population
from likely.learning.losses import LossLike
from likely.learning.observations import Part
from likely.learning.scoring import Scorer
from likely.learning.subsets import take
from likely.learning.task import Learner, Task
from likely.randomness import Seed, generator


class Mean(NamedTuple):
    value: float
    se: float

    @property
    def is_positive(self) -> bool:
        """By more than two standard errors."""
        return self.value > 2 * self.se


class Losses(NamedTuple):
    """What one learner lost."""

    #: The observations that were ever trained on, and their mean loss when they were.
    trained: Part
    train: Floats
    #: Of each row that the folds list, or NaN where it is never tested.
    test: Floats
    #: The training size, the test size, and the mean loss of each, in each fold.
    by_fold: list[tuple[int, int, float, float]]
    fallbacks: Fallbacks
    #: On the causes of infinite losses.
    advice: list[str]

    def notes(self) -> list[str]:
        if not self.advice:
            return self.fallbacks.notes()
        infinite = (
            f"The loss is infinite on {np.isinf(self.test).sum():,} of the test rows, whose "
            f"outcome the model held impossible. {' '.join(self.advice)}"
        )
        return [*self.fallbacks.notes(), infinite]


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

        def column(values: Any, name: str) -> Any:
            return take(task.beside(values, name), task.kept)

        self.population = own = Population(
            task.kept, task.given_rows, column, task.copies, X=task.source, y=task.values
        )
        if isinstance(stratify, bool | np.bool_):
            if stratify:
                categorical = task.is_categorical
                own.strata = task.labels.codes if categorical else binned(task.numbers, task.copies)
        elif stratify is not None:
            own.strata = own.labels(stratify, "stratify").codes
        if groups is not None:
            own.groups = own.labels(groups, "groups").codes
        self.folds = Folds(own, folds, holdout, self.rng)

    def run(self, learner: Learner, samples: Iterator[Part] | None = None) -> Losses:
        """`samples` gives what to train on in each fold, among the observations that it allows."""
        task, X, fallbacks = self.task, self.task.inputs(learner), Fallbacks()
        totals, times = np.zeros(len(task)), np.zeros(len(task), np.intp)
        tested, by_fold, advice = np.full(len(self.folds.of_row), np.nan), [], []
        for number, (allowed, test, places) in enumerate(self.folds):
            train = allowed if samples is None else next(samples)
            try:
                model = task.fit(learner, train)
                if number == 0:
                    self.scorer.settle(model)
                score = partial(self.scorer, model, fallbacks=fallbacks)
                own = score(take(X, train.rows), train)
                new = fallbacks.apply(partial(score, part=test), model, X, train, test.rows)
            except Exception as error:
                where = f"in fold {number}, with {train.size:,} training rows"
                raise task.blame(learner, error, where) from error.__cause__
            if len(lost := test.rows[np.isinf(new)]):
                advice.append(self.scorer.advice(model, train.rows, lost))
            # It may be large, and the next fold fits another.
            del model, score
            tested[places] = new
            totals[train.rows] += own if train.copies is None else own * train.copies
            times[train.rows] += 1 if train.copies is None else train.copies
            means = task.average(own, train), task.average(new, test)
            by_fold.append((train.size, test.size, *means))
        trained = self.population.part(np.minimum(times, self.population.counts))
        means_of_rows = totals[trained.rows] / times[trained.rows]
        return Losses(
            trained, means_of_rows, tested, by_fold, fallbacks, list(dict.fromkeys(advice))
        )

    def mean(self, losses: Floats, part: Part | None = None) -> Mean:
        """Of the losses of `part`, or else of the listed rows that were tested.

        The standard error takes observations, or else groups, as independent.
        """
        if part is None:
            losses, part = self.tested(losses)
        rows, weights, groups = part.rows, self.task.weights_of(part), self.population.groups
        with np.errstate(all="ignore"):
            value = float(np.average(losses, weights=weights))
            terms = (losses - value) * (
                1 / len(rows) if weights is None else weights / weights.sum()
            )
            if groups is not None:
                terms = np.bincount(groups[rows], terms)[np.bincount(groups[rows]) > 0]
            squares, count = np.square(terms).sum(), float(len(terms))
            if groups is None and (part.copies is not None or self.folds.overlap):
                # Each copy is an observation, and only one however many splits test it.
                times = np.bincount(rows, part.counts, len(self.task)) / self.population.counts
                distinct = part.counts / np.maximum(times[rows], 1)
                squares, count = (np.square(terms) / distinct).sum(), distinct.sum()
        return Mean(value, math.sqrt(squares * count / (count - 1)) if count > 1 else math.nan)

    def tested(self, values: Floats) -> tuple[Floats, Part]:
        """Of values for the listed rows, those of rows that are tested; and these observations."""
        (rows, copies), tested = self.folds.listed, self.folds.of_row >= 0
        if tested.all():
            return values, self.folds.listed
        return values[tested], Part(rows[tested], None if copies is None else copies[tested])

    def cap_of(self, losses: Floats) -> float:
        """The 90th percentile of test losses.

        A few wild predictions swell a standard error as much as the mean. So a large difference
        that is not significant is tested again with the losses capped here.
        """
        values, part = self.tested(losses)
        return float(np.quantile(values, 0.9, weights=part.copies, method="inverted_cdf"))

    def facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"rows": len(self.task)}
        if self.task.copies is not None:
            facts["observations"] = self.population.all.size
        if self.task.n_dropped:
            facts["dropped for a missing value"] = self.task.n_dropped
        return facts | {"split": self.folds.description, "loss": self.scorer.label}
