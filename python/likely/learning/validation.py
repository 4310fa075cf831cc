"""How well a learner predicts rows that it has not seen."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from likely._types import Floats, Indices
from likely.data.factors import Level
from likely.errors import InputError
from likely.learning.losses import LossLike
from likely.learning.task import Learner
from likely.learning.trials import Losses, Trials
from likely.randomness import Seed
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

#: The share of the test loss that must be absent from the training loss to count as overfitting.
_MATERIAL = 0.25

_VERDICTS = {
    "overfit": "Overfit: the loss on new rows is clearly above that on the training rows.",
    "unclear": "Unclear: the loss on new rows is higher, but no more than chance could make it.",
    "not overfit": "Not overfit: new rows are predicted about as well as the training rows.",
}


class Validation(Result):
    """A learner's mean loss on its training rows and on new rows.

    Attributes:
        verdict: "overfit" if the training loss is under three quarters of the test loss and the
            gap is over two standard errors; "unclear" if only the first holds; or "not overfit".
        rows: The positions of the rows that were used, which `folds` and `losses` follow.
        folds: The fold that tested each row, or -1.
        losses: The test loss of each row, or NaN if it was never tested.
    """

    loss: str
    train_loss: float
    train_se: float
    test_loss: float
    test_se: float
    verdict: Literal["overfit", "unclear", "not overfit"]
    rows: Indices
    folds: Indices
    losses: Floats
    n_dropped: int
    _unseen: dict[str, list[Level]]
    _by_fold: list[tuple[int, int, float, float]]
    _facts: dict[str, object]
    _notes: list[str]

    plot = plotted_by("fold_losses")

    def __init__(self, trials: Trials, losses: Losses) -> None:
        train, test = trials.mean(losses.train), trials.mean(losses.test)
        self._set(
            loss=trials.scorer.loss.label,
            train_loss=train.value,
            train_se=train.se,
            test_loss=test.value,
            test_se=test.se,
            verdict=_judge(trials, losses, train.value, test.value),
            rows=trials.task.kept,
            folds=trials.folds.of_row,
            losses=losses.test,
            n_dropped=trials.task.n_dropped,
            _unseen=losses.stand_ins.levels,
            _by_fold=losses.by_fold,
            _facts=trials.facts(),
            _notes=losses.notes(),
        )

    @property
    def overfit(self) -> bool:
        """Whether `verdict` is "overfit"."""
        return self.verdict == "overfit"

    @property
    def unseen_levels(self) -> dict[str, list[Level]]:
        """By variable, the levels that test rows had and their training rows lacked."""
        return {name: list(levels) for name, levels in self._unseen.items()}

    @property
    def train_accuracy(self) -> float:
        """The share of training rows classed rightly, under the zero-one loss."""
        return self._accuracy(self.train_loss)

    @property
    def test_accuracy(self) -> float:
        """The share of test rows classed rightly, under the zero-one loss."""
        return self._accuracy(self.test_loss)

    def _accuracy(self, loss: float) -> float:
        if self.loss != "zero_one":
            raise _NoAccuracy(f"The loss was {self.loss}. For an accuracy, pass loss='accuracy'.")
        return 1 - loss

    def table(self) -> "pd.DataFrame":
        """The sizes and mean losses of each fold."""
        import pandas as pd

        columns = ["train_rows", "test_rows", "train_loss", "test_loss"]
        return pd.DataFrame(self._by_fold, columns=columns).rename_axis("fold")

    def summary(self) -> Report:
        columns = {"loss": [self.train_loss, self.test_loss], "se": [self.train_se, self.test_se]}
        if self.loss == "zero_one":
            columns = {"accuracy": [self.train_accuracy, self.test_accuracy], **columns}
        notes = [_VERDICTS[self.verdict], *self._notes]
        return Report("Validation", self._facts, ["training", "test"], columns, notes)


class _NoAccuracy(InputError, AttributeError):
    pass


def _judge(trials: Trials, losses: Losses, train: float, test: float) -> str:
    if math.isinf(test):
        return "overfit" if train < test else "unclear"
    if test - train <= _MATERIAL * abs(test) or test <= _rounding(trials):
        return "not overfit"
    # A few wild predictions swell the standard error as much as the gap, so they are also capped.
    for cap in (math.inf, np.nanquantile(losses.test, 0.9)):
        gap = trials.gap(np.minimum(losses.train, cap), np.minimum(losses.test, cap))
        if gap.value > 2 * gap.se:
            return "overfit"
    return "unclear"


def _rounding(trials: Trials) -> float:
    """The loss of predictions that are right to ten digits."""
    loss = trials.scorer.loss
    if loss.name not in ("squared", "absolute", "quantile") or trials.task.is_categorical:
        return -math.inf
    return float(np.mean(loss(trials.task.numbers * 1e-10, 0)))


def validate(
    learner: Learner,
    X: Any,
    y: Any = None,
    loss: LossLike = None,
    *,
    folds: Any = None,
    holdout: float | None = None,
    stratify: Any = False,
    groups: Any = None,
    rng: Seed = None,
    **options: Any,
) -> Validation:
    """Estimate a learner's loss on new rows, by k-fold cross-validation or on held-out rows.

    Args:
        learner: A formula; a function `(X, y) -> model` whose model has `predict`; or a
            scikit-learn estimator, which is cloned.
        X: An array or a data frame.
        y: The response, or the name of its column. A formula names its own.
        loss: Anything that `Loss` takes, or "accuracy". By default a GLM is judged by the loss that
            it minimises, another classifier by zero-one, and the rest by squared error.
        folds: How many, 10 by default; or a column or array with the fold of each row.
        holdout: The share of rows to test on, for a single split instead.
        stratify: True gives each fold the same mix of responses. A column or array of labels gives
            each the same mix of those.
        groups: A column or array of labels. Rows that share one are never split.
        options: For a formula, keywords of `glm` such as `family`.
    """
    trials = Trials([learner], X, y, loss, folds, holdout, stratify, groups, rng, options)
    return Validation(trials, trials.run(learner))
