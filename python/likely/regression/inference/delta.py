"""From values and their gradients to estimates with errors, by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likely._types import Flags, Floats
from likely.errors import AliasWarning, DataWarning, SeparationWarning, warn
from likely.regression.base import RegressionFit
from likely.regression.predictor import Combinations
from likely.regression.wald_fit import WaldFit
from likely.results.estimates import Estimates, Labels
from likely.results.wald import check_level, critical_value, two_sided_p

_BLOCK = 256
_NO_ROWS = "The errors of the absorbed effects need the rows of the fit, which it no longer holds."


@dataclass
class Linearised:
    """Functions of the coefficients, to first order.

    Attributes:
        gradient: In the basis, a row for each value. It is NaN where a value has no error.
        causes: Why some are missing, each as the warning to give.
    """

    value: Floats
    gradient: Floats
    causes: list[Warning] = field(default_factory=list)

    @classmethod
    def of(cls, found: Combinations, shift: Floats | float = 0.0) -> "Linearised":
        own = cls(found.finite + shift + found.limit, found.gradient)
        own.aliased(found.aliased)
        own.separated((found.limit != 0) & ~found.aliased)
        return own

    def aliased(self, rows: Flags) -> None:
        words = "not estimable: an empty cell or an aliased column leaves the value open"
        self._lose(rows, AliasWarning, words, np.nan)

    def separated(self, rows: Flags, value: float | None = None) -> None:
        words = "without an error, as separation makes coefficients infinite"
        self._lose(rows, SeparationWarning, words, value)

    def undefined(self, rows: Flags, why: str, value: float | None = np.nan) -> None:
        self._lose(rows, DataWarning, f"undefined: {why}", value)

    def _lose(self, rows: Flags, kind: type[Warning], words: str, value: float | None) -> None:
        if not (count := np.count_nonzero(rows)):
            return
        self.gradient = np.where(rows[:, None], np.nan, self.gradient)
        if value is not None:
            self.value = np.where(rows, value, self.value)
        some = f"{count:,} of the {len(rows):,} estimates {'is' if count == 1 else 'are'}"
        self.causes.append(kind(f"{some if len(rows) > 1 else 'The estimate is'} {words}."))


def has_errors(fit: RegressionFit) -> bool:
    return isinstance(fit, WaldFit)


def errors_of(fit: RegressionFit, gradient: Floats) -> tuple[Floats, Floats, list[str]]:
    """The standard errors, their degrees of freedom, and why any are missing."""
    se, df = np.full((2, len(gradient)), np.nan)
    if not isinstance(fit, WaldFit):
        return se, df, ["A penalised fit has no standard errors."]
    known = np.flatnonzero(np.isfinite(gradient).all(axis=1))
    for first in range(0, len(known), _BLOCK):
        rows = known[first : first + _BLOCK]
        se[rows] = np.sqrt(np.maximum(fit._covariance_of(gradient[rows]).diagonal(), 0))
    df[known] = fit._reference_df(gradient[known])
    return se, df, [note] if (note := fit._error_note(gradient[known])) else []


def wald(
    fit: RegressionFit,
    found: Linearised,
    level: float,
    title: str,
    labels: Labels,
    quantity: str,
    null: float | None = 0.0,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """The members of `Estimates`, with symmetric limits. It gives the warnings too."""
    check_level(level)
    given, p = found.gradient, len(fit._maximum.coef)
    if fit._maximum.absorbed is not None and not np.nan_to_num(given[:, p:]).any():
        # The effects cancel, as in a linear model's differences, so their errors are not needed.
        given = given[:, :p]
    gradient, covariance = given, np.empty((0, 0))
    if isinstance(fit, WaldFit):
        gradient, covariance = fit._among(given)
    if isinstance(fit, WaldFit) and gradient is not given:
        se, df = (
            np.sqrt(
                np.where(covariance.diagonal() >= 0, covariance.diagonal(), np.nan)
                * gradient.diagonal()
            ),
            np.full(len(gradient), fit._df),
        )
        missing = [_NO_ROWS] * bool(fit._rows is None and np.isnan(se).all())
    else:
        se, df, missing = errors_of(fit, gradient)
    for cause in found.causes:
        warn(cause)
    with np.errstate(all="ignore"):
        # What no coefficient can move is a fact of the model, with nothing to test.
        statistic = np.where(se > 0, found.value / se, np.nan)
    margin = critical_value(level, df) * se
    return {
        "value": found.value,
        "se": se,
        "statistic": statistic,
        "df": df,
        "p_value": two_sided_p(statistic, df),
        "lower": found.value - margin,
        "upper": found.value + margin,
        "level": level,
        "notes": (*notes, *map(str, found.causes), *missing),
        "_title": title,
        "_labels": labels,
        "_quantity": quantity,
        "_null": null,
        "_gradient": gradient,
        "_covariance": covariance,
    }


def exponentiated(members: dict[str, Any]) -> Estimates:
    """Ratios, from the members for their logs."""
    with np.errstate(all="ignore"):
        ratios = {name: np.exp(members[name]) for name in ("value", "lower", "upper")}
        ratios["se"] = ratios["value"] * members["se"]
        ratios["_gradient"] = ratios["value"][:, None] * members["_gradient"]
    return Estimates(**members | ratios | {"_null": 1.0})


def class_labels(fit: RegressionFit, scale: str = "response") -> Labels:
    """Those of the means, or of the linear predictors, if a row has several."""
    labels = fit._family.labels(scale, fit.classes)
    return {"part" if fit._family.zeros else "class": labels} if labels else {}


def response_name(fit: RegressionFit, scale: str = "response") -> str:
    name, classes = fit._model.response_label, fit._model.classes
    if scale == "link":
        return f"Linear predictor of {name}"
    if fit._family.classes:
        return f"Probability of each {name}"
    if fit.classes:
        return f"Probability that {name} is {classes[1]}" if classes else f"Probability of {name}"
    return f"Mean {name}"
