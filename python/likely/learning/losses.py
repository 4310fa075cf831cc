"""What it costs to predict one thing when another is true."""

import contextlib
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np

from likely._types import Array, Floats, Indices
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, first_cell, require_finite, to_numpy
from likely.data.containers import is_pandas
from likely.distributions.base import Distribution
from likely.errors import InputError, check_choice, listing
from likely.regression.families import Family, choose_family
from likely.results.report import Report, Result

LossLike: TypeAlias = Any

LOSS_NAMES = ("squared", "absolute", "quantile", "zero_one", "log", "deviance")
_RUN = 1 << 14


class Loss(Result):
    """A loss, called as `loss(y, prediction)` for one value a row.

    Args:
        kind: "squared", "absolute", "quantile", "zero_one", "log" or "deviance"; a cost matrix,
            with a row for each true state and a column for each action; or a function of `y` and
            the prediction.
        q: The level of the quantile loss, which charges q for each unit that the prediction falls
            short and 1 - q for each unit over.
        family: For the deviance, as in `glm`, with its `power` or `theta`.

    Examples:
        >>> lk.Loss("quantile", q=0.9)([10, 10], [8, 12]).round(2)
        array([1.8, 0.2])
    """

    name: str
    q: float
    cost: Floats
    #: The labels of a cost matrix that is a data frame.
    states: Array | None = None
    actions: Array | None = None
    _family: Family | None = None
    _function: Callable[[Any, Any], Any]

    def __init__(
        self,
        kind: LossLike,
        *,
        q: float | None = None,
        family: str | None = None,
        power: float | None = None,
        theta: float | None = None,
    ) -> None:
        if isinstance(kind, str):
            name = kind.replace("-", "_")
            check_choice("loss", name, LOSS_NAMES)
            self._set(name=name)
        elif callable(kind):
            self._set(name="function", _function=kind)
        else:
            self._set_cost(kind)
        if self.name == "quantile":
            if not (isinstance(q, Real) and 0 < q < 1):
                raise InputError(
                    f"The quantile loss needs a level between 0 and 1, but q is {q!r}. Write "
                    "lk.Loss('quantile', q=0.9)."
                )
            self._set(q=float(q))
        elif q is not None:
            raise InputError(f"q= belongs to the quantile loss, but this is {self.name!r}.")
        if family is not None and self.name == "deviance":
            chosen = choose_family(family, None, power, theta)
            if chosen.estimates_theta:
                raise InputError("The negative binomial deviance needs its theta. Pass theta=.")
            if chosen.estimates_power:
                raise InputError("The Tweedie deviance needs its power. Pass power=.")
            if chosen.name == "ordinal":
                chosen = choose_family("multinomial", None, None, None)
            if chosen.estimates_extras:
                raise InputError(
                    f"The {family} deviance depends on the fitted {chosen.kind.extra}, so it does "
                    "not compare between fits. Use loss='squared' or 'absolute'."
                )
            self._set(_family=chosen)
        elif any(setting is not None for setting in (family, power, theta)):
            raise InputError("family=, power= and theta= belong to Loss('deviance', family=...).")

    def _set_cost(self, matrix: Any) -> None:
        cost = as_numbers(matrix, "cost").copy()
        if cost.ndim != 2 or cost.size == 0:
            raise InputError(
                "A cost matrix needs a row for each true state and a column for each action, but "
                f"its shape is {cost.shape}."
            )
        require_finite(cost, "cost", "Give a forbidden action a large cost.")
        self._set(name="cost", cost=cost)
        if is_pandas(matrix):
            self._set(states=np.array(matrix.index), actions=np.array(matrix.columns))

    @property
    def label(self) -> str:
        """The name with its settings."""
        if self.name == "function":
            return getattr(self._function, "__name__", "function")
        if self._family is not None:
            return f"{self._family.name} deviance"
        return f"quantile {self.q:g}" if self.name == "quantile" else self.name

    def __call__(self, y: Any, prediction: Any) -> Floats:
        """The loss of each prediction.

        Args:
            y: The true values.
            prediction: One for each. For the log loss it is a distribution, the probability that
                `y` is 1, or a row of probabilities that `y` indexes.

        Returns:
            A value for each row.
        """
        vectors = all(type(each) is np.ndarray and each.ndim == 1 for each in (y, prediction))
        if not vectors:
            require_aligned(y=y, prediction=prediction)
        if self.name == "function":
            return as_numbers(self._function(y, prediction), "The result of loss")
        if vectors and len(y) == len(prediction) > _RUN:
            # Temporaries of a run stay in the cache. A refusal is redone, for its row number.
            with contextlib.suppress(InputError):
                losses = np.empty(len(y))
                for first in range(0, len(y), _RUN):
                    run = slice(first, first + _RUN)
                    losses[run] = self._losses(y[run], prediction[run])
                return losses
        return cast(Floats, self._losses(y, prediction))

    def _losses(self, y: Any, prediction: Any) -> Any:
        if self.name == "log" and isinstance(prediction, Distribution):
            return -prediction.logpdf(y)
        if self.name == "log" or (self._family and self._family.distribution == "multinomial"):
            return _log_loss(y, prediction) * (1 if self.name == "log" else 2)
        if self.name in ("zero_one", "cost"):
            y, prediction = _paired(to_numpy(y, "y"), to_numpy(prediction, "prediction"))
            if self.name == "zero_one":
                return np.asarray(y != prediction, dtype=float)[()]
            rows, columns = self.cost.shape
            state = positions(y, self.states, rows, "y")
            return self.cost[state, positions(prediction, self.actions, columns, "prediction")]
        y, prediction = _paired(as_numbers(y, "y"), as_numbers(prediction, "prediction"))
        if self.name == "deviance":
            return self._deviance(y, prediction)
        error = y - prediction
        if self.name == "quantile":
            return np.maximum(self.q * error, (self.q - 1) * error)
        with np.errstate(over="ignore"):
            return np.square(error) if self.name == "squared" else np.abs(error)

    def _deviance(self, y: Floats, mean: Floats) -> Any:
        family = self._family
        if family is None:
            raise InputError(
                "The deviance needs a family. Write lk.Loss('deviance', family='poisson')."
            )
        outside, allowed = family.outside_range(y, None)
        if outside is not None and outside.any():
            raise InputError(
                f"The {self.label} needs {allowed}, but {first_cell('y', y, outside)}."
            )
        y, mean = np.broadcast_arrays(y, mean)
        deviance = family.native.unit_deviance(y.ravel(), mean.ravel()).reshape(y.shape)
        # The core takes its responses as checked.
        deviance = np.where(np.isnan(y), np.nan, deviance + 0.0)
        low, high = family.native.means
        if np.min(deviance, initial=0) >= 0 and is_within(mean, low, high):
            return deviance[()]
        # A mean that the family cannot have gives the data no probability.
        impossible = (mean < low) | (mean > high) | np.isnan(deviance) & ~np.isnan(y + mean)
        return np.where(y == mean, 0, np.where(impossible, np.inf, np.maximum(deviance, 0)))[()]

    def summary(self) -> Report:
        return Report(f"Loss: {self.label}")


def as_loss(loss: LossLike) -> Loss:
    return loss if isinstance(loss, Loss) else Loss(loss)


def positions(values: Array, labels: Array | None, count: int, name: str) -> Indices:
    """Where each value stands among `labels`, which by default count from 0."""
    import pandas as pd

    known = np.arange(count) if labels is None else labels
    values = values.astype(np.intp) if values.dtype.kind == "b" and labels is None else values
    try:
        found: Indices = pd.Index(known).get_indexer(values.ravel()).reshape(values.shape)
    except TypeError as error:
        raise InputError(f"{name} must hold labels, but has an {error}.") from None
    if (found < 0).any():
        raise InputError(
            f"{name} must be one of {listing(known.tolist())}, but "
            f"{first_cell(name, values.astype(object), found < 0)}."
        )
    return found


def is_within(values: Floats, low: float, high: float) -> bool:
    return bool(values.min(initial=np.inf) >= low and values.max(initial=-np.inf) <= high)


def require_probabilities(values: Floats, name: str) -> None:
    if not is_within(values, 0, 1):
        bad = ~((values >= 0) & (values <= 1))
        raise InputError(f"{name} must lie from 0 to 1, but {first_cell(name, values, bad)}.")


def _paired(y: Array, prediction: Array) -> tuple[Array, Array]:
    # A column against a vector would broadcast to every pair of rows.
    if y.ndim and prediction.ndim and y.shape != prediction.shape:
        if y.squeeze().shape != prediction.squeeze().shape:
            raise InputError(
                f"y and prediction need one shape, but have {y.shape} and {prediction.shape}."
            )
        return y.squeeze(), prediction.squeeze()
    return y, prediction


def _log_loss(y: Any, prediction: Any) -> Any:
    y, p = as_numbers(y, "y"), as_numbers(prediction, "prediction")
    require_probabilities(p, "prediction")
    if p.shape[:-1] == y.shape and p.shape[-1:] > (1,):
        chosen = positions(y, None, p.shape[-1], "y")
        return 0.0 - _times_log(1.0, np.take_along_axis(p, chosen[..., None], -1)[..., 0])
    y, p = _paired(y, p)
    require_probabilities(y, "y")
    with np.errstate(divide="ignore"):
        return 0.0 - _times_log(y, p) - (1 - y) * np.log1p(np.where(y == 1, 0.0, -p))


def _times_log(weight: Any, value: Any) -> Any:
    """0 where the weight is 0, whatever the value."""
    with np.errstate(divide="ignore"):
        return weight * np.log(np.where(weight == 0, 1.0, value))
