"""The loss of a fitted model on each row, whichever way the model gives its predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.data.arrays import as_numbers, to_numpy
from likely.distributions.base import Distribution
from likely.errors import InputError, check_choice, listing
from likely.learning.auc import auc_losses
from likely.learning.fallbacks import Fallbacks
from likely.learning.losses import (
    LOSS_NAMES,
    Loss,
    LossLike,
    as_loss,
    is_within,
    positions,
    require_probabilities,
)
from likely.learning.observations import Part
from likely.learning.task import Task
from likely.regression.base import RegressionFit

#: A mean that lies on the edge of its range may be computed this far past it.
_ROUNDING = 1e-9
#: Scores, and the loss that reads a model's predictions as each does.
_SCORES = {"accuracy": "zero_one", "r2": "squared", "auc": "log"}
AUC_LOSS = "1 - AUC"


class LossChanged(Exception):
    """The open loss was settled anew, so the learners before this one must run again."""


class Scorer:
    """One loss on one task. A loss that was left open is settled by the models."""

    def __init__(self, task: Task, loss: LossLike) -> None:
        self._task = task
        if isinstance(loss, str):
            check_choice("loss", loss.replace("-", "_"), (*LOSS_NAMES, *_SCORES))
        self._auc = isinstance(loss, str) and loss == "auc"
        loss = _SCORES.get(loss, loss) if isinstance(loss, str) else loss
        self._given = None if loss is None else as_loss(loss)
        #: The response as the last numeric loss read it.
        self.numbers: Floats | None = None
        self._loss = self._given
        self._defaults: dict[str, Loss] = {}

    @property
    def loss(self) -> Loss:
        assert self._loss is not None
        return self._loss

    @property
    def label(self) -> str:
        return AUC_LOSS if self._auc else self.loss.label

    def settle(self, model: Any) -> None:
        """Models whose own losses differ are judged by a plain one, whichever came first."""
        given, categorical = self._given, self._task.is_categorical
        if given is not None and (given.name != "deviance" or given._family):
            return
        if isinstance(model, RegressionFit):
            own = _own_loss(model, as_deviance=given is not None)
        else:
            classifies = classes_of(model) is not None or categorical
            own = given or Loss("zero_one" if classifies else "squared")
        before = self._loss if self._defaults else None
        self._defaults[f"{own.label} {own._family and own._family.shape}"] = self._loss = own
        if len(self._defaults) > 1:
            if given is not None:
                raise InputError(
                    "The learners have different deviances, which do not compare. Name one, as in "
                    "lk.Loss('deviance', family='poisson')."
                )
            labels = all(each.name in ("log", "zero_one") for each in self._defaults.values())
            self._loss = Loss("zero_one" if labels or categorical else "squared")
        if before is not None and before.label != self.loss.label:
            raise LossChanged

    def __call__(self, model: Any, X: Any, part: Part, fallbacks: Fallbacks) -> Floats:
        loss, task, rows = self.loss, self._task, part.rows
        predict = partial(_predict, model, X, rows, fallbacks)
        of_classes = loss._family is not None and loss._family.distribution in (
            "binomial",
            "multinomial",
        )
        if self._auc:
            losses = self._of_ranks(model, X, part, predict)
        elif loss.name in ("zero_one", "log", "cost") or of_classes:
            losses = self._of_classes(model, X, rows, predict)
        else:
            losses = self._of_numbers(model, predict(), rows)
        losses = losses.mean(axis=1) if losses.ndim == 2 and len(losses) == len(rows) else losses
        if losses.shape != rows.shape:
            raise InputError(
                f"loss must give a value for each of the {len(rows)} rows, but gave shape "
                f"{losses.shape}. Leave the mean out of it."
            )
        if (
            isinstance(model, RegressionFit)
            and not model._family.is_multivariate
            and np.isnan(losses).any()
        ):
            # Under some links a linear predictor outside its range has no mean at all.
            losses = np.where(
                np.isnan(losses) & np.isfinite(model.predict(X, "link")), np.inf, losses
            )
        if np.isnan(losses).any():
            raise InputError(_no_prediction(model, task.kept[rows[np.isnan(losses).argmax()]]))
        return np.asarray(losses)

    def advice(self, model: Any, train: Indices, lost: Indices) -> str:
        """Why the loss of these test rows is infinite, and what to do about it."""
        task, fit = self._task, _glm_of(model)
        shares = _of_zeros_and_ones(model) and not task.is_binary
        if classes_of(model) is not None and not shares:
            codes = task.labels.codes
            if not np.isin(codes[lost], codes[train]).all():
                return (
                    "The training rows lacked a class. Pass stratify=True, or merge rare classes."
                )
        if fit is not None and fit.status == "separated":
            return (
                "The training rows were separated, as by a level with no events, so some "
                "coefficients were infinite. Fit with a penalty or firth=True."
            )
        if fit is not None and np.isfinite(fit._family.native.domain).any():
            return f"The {fit.link} link lets a mean leave its range. Use another link."
        return "Choose another loss, or a learner that is less sure."

    def _of_numbers(self, model: Any, prediction: Any, rows: Indices) -> Floats:
        task = self._task
        if self.loss.name == "function":
            return np.asarray(self.loss(task.values[rows], prediction))
        if isinstance(prediction, Distribution):
            prediction = prediction.mean()
        self.numbers = task.numbers_for(model)
        return np.asarray(self.loss(self.numbers[rows], prediction))

    def _of_ranks(self, model: Any, X: Any, part: Part, predict: Callable[[], Any]) -> Floats:
        task, classes = self._task, classes_of(model)
        if _of_zeros_and_ones(model) and classes is not None:
            y = task.numbers[part.rows]
        else:
            codes, levels = task.labels
            if len(levels) != 2:
                raise InputError(f"The AUC needs two classes, but y has {len(levels):,} values.")
            positive = levels[-1] if classes is None else classes[-1]
            y = (levels == positive)[codes[part.rows]].astype(float)
        method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
        scores = as_numbers(method(X) if method else predict(), "The score for the AUC")
        scores = scores[:, -1] if scores.ndim == 2 else scores
        return np.where(np.isnan(scores), np.nan, auc_losses(scores, y, task.weights_of(part)))

    def _of_classes(self, model: Any, X: Any, rows: Indices, predict: Callable[[], Any]) -> Floats:
        loss, task = self.loss, self._task
        if loss.name != "zero_one" and hasattr(model, "predict_proba"):
            return self._of_probabilities(model, as_numbers(model.predict_proba(X), "p"), rows)
        prediction = predict()
        if isinstance(prediction, Distribution):
            if loss.name != "log":
                raise InputError("A predicted distribution needs loss='log' or a numeric loss.")
            return np.asarray(loss(task.numbers[rows], prediction))
        if isinstance(model, RegressionFit) and model.classes is None:
            raise InputError(
                f"The {loss.label} loss needs classes, but the model is a {model.family} "
                "regression. Use loss='deviance' or 'squared', or another family."
            )
        if prediction.dtype.kind == "f":
            fractions = loss.name not in ("zero_one", "cost")
            fractions = fractions or not np.isin(prediction, task.labels.levels).all()
            if fractions or prediction.ndim == 2 or isinstance(model, RegressionFit):
                return self._of_probabilities(model, prediction, rows)
        codes, levels = task.labels
        if loss.name == "zero_one":
            return np.asarray(loss(task.values[rows], prediction))
        if loss.name != "cost":
            raise InputError(
                f"The {loss.label} loss needs probabilities, but the model predicts labels and has "
                "no predict_proba. Use loss='zero_one'."
            )
        actions = levels if loss.actions is None else loss.actions
        return np.asarray(self._cost(levels)[codes[rows], positions(prediction, actions, 0, "y")])

    def _of_probabilities(self, model: Any, p: Floats, rows: Indices) -> Floats:
        loss = self.loss
        if (
            loss.name == "log"
            and _of_zeros_and_ones(model)
            and self._task.is_binary
            and is_within(p, 0, 1)
        ):
            # The commonest case needs one log a row, and no table of classes.
            chance = np.add(self._task.numbers[rows] - 1, p)
            with np.errstate(divide="ignore"):
                return np.asarray(0.0 - np.log(np.abs(chance, out=chance), out=chance))
        unknown = np.isnan(p).reshape(len(p), -1).any(axis=1)
        p = np.where(np.isnan(p), 0.5, p)
        if _glm_of(model) is None:
            require_probabilities(p, "The predicted probability")
        given, p = p, np.clip(p, 0, 1)
        outside = (np.abs(given - p) > _ROUNDING).reshape(len(p), -1).any(axis=1)
        p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
        if _of_zeros_and_ones(model):
            # The response may be a proportion: part of the row is a success, and the rest is not.
            y = self._task.numbers[rows]
            if loss.name in ("log", "deviance"):
                losses = loss(y, p[:, 1])
            else:
                both = [self._by_class(np.full(len(y), k), np.arange(2), p) for k in range(2)]
                losses = (1 - y) * both[0] + y * both[1]
        else:
            codes, levels = self._task.labels
            classes = classes_of(model)
            known = levels if classes is None else np.array(list(classes), dtype=object)
            if p.shape[1] != len(known):
                raise InputError(
                    f"The model predicts neither labels of y nor a probability for each of "
                    f"{listing(known.tolist())}. For numbers use loss='squared'."
                )
            # A class that the training rows lacked has no probability.
            column = {label: j for j, label in enumerate(known.tolist())}
            padded = np.column_stack([p, np.zeros(len(p))])
            aligned = padded[:, [column.get(level, -1) for level in levels.tolist()]]
            losses = self._by_class(codes[rows], levels, aligned)
        if loss.name in ("log", "deviance"):
            losses = np.where(outside, np.inf, losses)
        return np.where(unknown, np.nan, losses)

    def _by_class(self, codes: Indices, levels: Array, p: Floats) -> Floats:
        name = self.loss.name
        if name == "zero_one":
            return np.asarray(p.argmax(axis=1) != codes, dtype=float)
        if name == "cost":
            cost = self._cost(levels)
            return np.asarray(cost[codes, core.likelihood.cheapest(p, cost, np.inf)[0]])
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(p[np.arange(len(p)), codes]) * (-1 if name == "log" else -2))

    def _cost(self, levels: Array) -> Floats:
        """The rows of the cost matrix in the order of the classes."""
        loss = self.loss
        if loss.states is not None:
            return loss.cost[positions(levels, loss.states, 0, "The class")]
        if len(loss.cost) != len(levels):
            raise InputError(
                f"The cost matrix needs a row for each of {listing(levels.tolist())}, but it has "
                f"{len(loss.cost)}."
            )
        return loss.cost


def _of_zeros_and_ones(model: Any) -> bool:
    """Whether the model is a GLM of successes or proportions, as opposed to one of labels."""
    return isinstance(model, RegressionFit) and model._model.classes is None


def _glm_of(model: Any) -> RegressionFit | None:
    """The model, or the fit within an estimator or at the end of a pipeline, if that is a GLM."""
    last = model[-1] if type(model).__name__ == "Pipeline" else model
    fit = getattr(last, "model_", last)
    return fit if isinstance(fit, RegressionFit) else None


def classes_of(model: Any) -> Any:
    return getattr(model, "classes_", getattr(model, "classes", None))


def _own_loss(model: RegressionFit, as_deviance: bool) -> Loss:
    family = model._family
    if not as_deviance and (family.classes or family.distribution in ("gaussian", "binomial")):
        return Loss("squared" if family.distribution == "gaussian" else "log")
    if family.classes:
        return Loss("deviance", family="multinomial")
    if family.estimates_power:
        # Each fold has its own power too, so the middle of the range judges them all.
        return Loss("deviance", family="tweedie", power=1.5)
    if family.estimates_theta:
        # Each fold has its own theta, and deviances at different thetas do not compare.
        return Loss("deviance", family="poisson")
    if family.estimates_extras and not as_deviance:
        return Loss("squared")
    shape = {"tweedie": "power", "negative_binomial": "theta"}.get(family.name)
    return Loss("deviance", family=family.name, **({shape: family.shape} if shape else {}))


def _predict(model: Any, X: Any, rows: Indices, fallbacks: Fallbacks) -> Any:
    prediction = fallbacks.predict(model, X, rows)
    if isinstance(prediction, Distribution):
        return prediction
    array = to_numpy(prediction, "The prediction")
    if array.shape[:1] != rows.shape:
        raise InputError(
            f"predict must give a value for each of the {len(rows)} rows of X, but gave shape "
            f"{array.shape}."
        )
    if isinstance(model, RegressionFit) and not is_within(array, *model._family.native.means):
        edge = np.clip(array, *model._family.native.means)
        array = np.where(np.isclose(array, edge, 0, _ROUNDING), edge, array)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _no_prediction(model: Any, row: int) -> str:
    if getattr(model, "status", None) == "separated":
        return (
            f"The training rows of a fold are separated, which leaves row {row} with no prediction."
            " Fit with a penalty."
        )
    return f"The loss of row {row} is NaN. Look for a missing value there, or in its prediction."
