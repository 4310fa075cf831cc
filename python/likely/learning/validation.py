"""How well a learner predicts rows that it has not seen."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from likely._types import Floats, Indices
from likely.data.factors import Level
from likely.errors import InputError
from likely.learning.losses import LossLike
from likely.learning.scoring import AUC_LOSS
from likely.learning.task import Learner
from likely.learning.trials import Losses, Mean, Trials
from likely.randomness import Seed
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_VERDICTS = {
    "overfit": "Overfit: the loss on new rows is clearly above that on the training rows.",
    "unclear": "Unclear: the loss on new rows is higher, but no more than chance could make it.",
    "not overfit": "Not overfit: new rows are predicted about as well as the training rows.",
}


class Validation(Result):
    """A learner's mean loss on its training rows and on new rows. `validate` returns it.

    Attributes:
        train_loss, test_loss: The mean losses.
        train_se, test_se: Their standard errors.
        verdict: "overfit" if the test loss exceeds the training loss by more than two standard
            errors, `hypot(train_se, test_se)`. Otherwise "not overfit", or "unclear" if the
            training loss is still under three quarters of the test loss.
        rows: The positions of the rows that were used, which the next three follow. A row that
            several folds test is listed once for each.
        folds: The fold that tested each row, or -1.
        losses: The test loss of each row, or NaN if it was never tested.
        frequencies: How many copies of the row were in that fold, or None without frequencies.

    Examples:
        >>> data = {"x": np.arange(12.0), "y": np.arange(12.0) + np.cos(np.arange(12))}
        >>> result = lk.validate("y ~ x", data, folds=np.arange(12) % 3)
        >>> print(f"{result.test_loss:.2f} {result.test_r2:.2f} {result.verdict}")
        0.52 0.95 not overfit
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
    frequencies: Indices | None
    n_dropped: int
    #: Of the response, on the training and the test rows, under the squared loss.
    _variances: tuple[float, float] | None
    _response: str
    _unseen: dict[str, list[Level]]
    _by_fold: list[tuple[int, int, float, float]]
    _facts: dict[str, object]
    _notes: list[str]

    plot = plotted_by("fold_losses")

    def __init__(self, trials: Trials, losses: Losses) -> None:
        train, test = trials.mean(losses.train, losses.trained), trials.mean(losses.test)
        self._set(
            loss=trials.scorer.label,
            train_loss=train.value,
            train_se=train.se,
            test_loss=test.value,
            test_se=test.se,
            verdict=_judge(trials, losses, train, test),
            rows=trials.task.kept[trials.folds.listed.rows],
            frequencies=trials.folds.listed.copies,
            _variances=_variances(trials, losses),
            _response=trials.task.response_name,
            folds=trials.folds.of_row,
            losses=losses.test,
            n_dropped=trials.task.n_dropped,
            _unseen=losses.fallbacks.levels,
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
        """The share of training rows classed rightly, under `loss="accuracy"`."""
        return self._score("accuracy")[0]

    @property
    def test_accuracy(self) -> float:
        """The share of test rows classed rightly, under `loss="accuracy"`."""
        return self._score("accuracy")[1]

    @property
    def train_auc(self) -> float:
        """The area under the ROC curve on the training rows, under `loss="auc"`."""
        return self._score("auc")[0]

    @property
    def test_auc(self) -> float:
        """The area under the ROC curve of each test fold, averaged, under `loss="auc"`."""
        return self._score("auc")[1]

    @property
    def train_r2(self) -> float:
        """1 less the training loss over the variance of the response, under the squared loss."""
        return self._score("r2")[0]

    @property
    def test_r2(self) -> float:
        """1 less the test loss over the variance of tested responses, under the squared loss."""
        return self._score("r2")[1]

    def _scores(self) -> dict[str, list[float]]:
        """The score that goes with the loss, if any, on the training and the test rows."""
        losses = self.train_loss, self.test_loss
        if self._variances is not None:
            pairs = zip(losses, self._variances, strict=True)
            return {"r2": [1 - loss / each if each else math.nan for loss, each in pairs]}
        name = {"zero_one": "accuracy", AUC_LOSS: "auc"}.get(self.loss)
        return {name: [1 - loss for loss in losses]} if name else {}

    def _score(self, name: str) -> list[float]:
        if name not in (scores := self._scores()):
            raise _NoScore(f"The loss was {self.loss}. For the {name}, pass loss={name!r}.")
        return scores[name]

    def table(self) -> "pd.DataFrame":
        """The sizes and mean losses of each fold."""
        import pandas as pd

        columns = ["train_rows", "test_rows", "train_loss", "test_loss"]
        return pd.DataFrame(self._by_fold, columns=columns).rename_axis("fold")

    def summary(self) -> Report:
        columns = {"loss": [self.train_loss, self.test_loss], "se": [self.train_se, self.test_se]}
        columns = self._scores() | columns
        notes = [_VERDICTS[self.verdict], *self._notes]
        return Report("Validation", self._facts, ["training", "test"], columns, notes)


class _NoScore(InputError, AttributeError):
    pass


def _variances(trials: Trials, losses: Losses) -> tuple[float, float] | None:
    y, task = trials.scorer.numbers, trials.task
    if trials.scorer.loss.name != "squared" or y is None:
        return None
    variances = []
    for part in (losses.trained, trials.tested(losses.test)[1]):
        own = y[part.rows].reshape(len(part.rows), -1)
        own = own - own[0]
        with np.errstate(over="ignore"):
            centred = own - np.average(own, axis=0, weights=task.weights_of(part))
            variances.append(task.average(np.square(centred).mean(axis=1), part))
    return variances[0], variances[1]


def is_far_below(lower: float, higher: float) -> bool:
    """Whether a difference of losses is too large to dismiss, even if it is not significant."""
    return higher - lower > abs(higher) / 4


def _judge(trials: Trials, losses: Losses, train: Mean, test: Mean) -> str:
    if math.isinf(test.value):
        return "overfit" if train.value < test.value else "unclear"
    if test.value <= max(train.value, rounding_loss(trials)):
        return "not overfit"

    def unpaired(own: Mean, new: Mean) -> Mean:
        # Paired row by row, even a true model does slightly but surely worse when tested.
        return Mean(new.value - own.value, math.hypot(new.se, own.se))

    if unpaired(train, test).is_positive:
        return "overfit"
    if not is_far_below(train.value, test.value):
        return "not overfit"
    cap = trials.cap_of(losses.test)
    own = trials.mean(np.minimum(losses.train, cap), losses.trained)
    new = trials.mean(np.minimum(losses.test, cap))
    return "overfit" if unpaired(own, new).is_positive else "unclear"


def rounding_loss(trials: Trials) -> float:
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
        loss: Anything that `Loss` takes; or "accuracy", "auc" or "r2". By default a GLM is judged
            by the loss that it minimises, another classifier by zero-one, and the rest by squared
            error.
        folds: How many, 10 by default. Or a column or array with the fold of each row, where -1
            is never tested. Or a Boolean mask of the test rows. Or a scikit-learn splitter, or its
            pairs of training and test positions.
        holdout: The share of rows to test on, for a single random split instead.
        stratify: True gives every fold the same class proportions, or quantile bins of a
            continuous response. A column or array of labels stratifies by those.
        groups: A column or array of labels. Rows that share one are never split.
        rng: A seed or a generator, for the folds.
        **options: For a formula, keywords of `glm` such as `family`. Any learner takes
            `frequencies`, whose copies of a row are spread over the folds as repeated rows are.

    Returns:
        The training and test losses, their standard errors, and a verdict on overfitting.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> data = {"x": rng.normal(size=200)}
        >>> data["y"] = data["x"] + rng.normal(size=200) > 0
        >>> result = lk.validate("y ~ x", data, loss="auc", family="binomial", folds=5, rng=0)
        >>> print(f"{result.test_auc:.2f} {result.verdict}")
        0.82 not overfit
    """
    trials = Trials([learner], X, y, loss, folds, holdout, stratify, groups, rng, options)
    return Validation(trials, trials.run(learner))
