"""Residuals, leverage and influence of the rows that a fit used."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers
from likely.data.design.model import Batch
from likely.errors import InputError, check_choice
from likely.randomness import generator
from likely.regression.inference.quantile_residuals import quantile_residuals
from likely.regression.predictor import Predictor, used_flags

if TYPE_CHECKING:
    from likely.regression.fit import GLMFit


def new_weights(batch: Batch, weights: Any) -> Any:
    """The prior weights of the responses that an interval is for."""
    if weights is None:
        return (
            np.where(own == 0, np.nan, own)
            if (own := batch.columns.get("weights")) is not None
            else 1.0
        )
    values = (
        batch.frame.numbers(weights) if isinstance(weights, str) else as_numbers(weights, "weights")
    )
    if values.shape not in ((), (batch.count,)) or not np.all(values > 0):
        raise InputError("weights must be above 0: one number, or one for each row.")
    return values


def residuals(fit: "GLMFit", kind: str, rng: Any) -> Any:
    family, predictor, separating = fit._family, fit._predictor(), fit._maximum.separating
    kinds = ("deviance", "pearson", "response", "working", "quantile")
    check_choice("kind", kind, kinds[:3] if family.classes else kinds)
    seed, dispersion = int(generator(rng).integers(2**63)), fit.dispersion

    def work(batch: Batch) -> Floats:
        if family.classes:
            by_class: Floats = batch.only_used(predictor.describe(batch, kind, separating))
            return by_class[:, 0] if kind == "deviance" else by_class
        if kind == "quantile":
            mean = batch.only_used(predictor.predict(batch, "response", True))
            columns = {role: batch.only_used(values) for role, values in batch.columns.items()}
            # Each batch draws its own numbers, on whichever worker it runs.
            own = np.random.default_rng([seed, batch.fingerprint or 0])
            return quantile_residuals(family, columns, mean, dispersion, own)
        values = batch.only_used(predictor.describe(batch, kind, separating)[:, 0])
        # A separated row is fitted exactly.
        return (
            values
            if separating is None or kind == "working"
            else np.nan_to_num(values, copy=False, posinf=np.inf, neginf=-np.inf)
        )

    return fit._data.map(
        work, np.empty((0, family.classes) if family.classes and kind != "deviance" else 0)
    )


def influence(fit: "GLMFit", quantity: str) -> Any:
    predictor = replace(fit._predictor(), covariance=fit._maximum.inverse)
    separating, classes = fit._maximum.separating, fit._family.classes
    divisor = fit.dispersion * fit._rank if quantity == "influence" else 1.0

    def work(batch: Batch) -> Floats:
        if classes and quantity == "influence":
            values = class_influence(predictor, batch, separating)[1]
        else:
            values = batch.only_used(predictor.describe(batch, quantity, separating)[:, 0])
        with np.errstate(all="ignore"):
            return values if divisor == 1 else np.divide(values, divisor, out=values)

    return fit._data.map(work, np.empty(0))


def class_influence(
    predictor: Predictor, batch: Batch, separating: Floats | None
) -> tuple[Floats, Floats]:
    """For one unit of each row of a multinomial fit: its score at the fit that leaves it out, to
    first order, and the squared length of that move (Lesaffre and Albert 1989)."""
    unit = np.eye(predictor.family.predictors)
    mean = batch.only_used(predictor.describe(batch, "mean", separating))[:, 1:]
    weights = (
        batch.only_used(batch.columns["weights"])[:, None] if "weights" in batch.columns else 1
    )
    scores = weights * batch.only_used(predictor.describe(batch, "response", separating))[:, 1:]
    weighted, lengths = weights * mean, np.empty(len(mean))
    for run, covariance in predictor.class_covariances(batch, np.flatnonzero(used_flags(batch))):
        free = unit - weighted[run, :, None] * (unit - mean[run, None, :]) @ covariance
        pinned = np.abs(np.linalg.det(free)) < 1e-11
        free[pinned] = unit
        steps = np.linalg.solve(free, scores[run, :, None])[..., 0]
        steps[pinned] = np.nan
        scores[run], lengths[run] = steps, np.einsum("na,nab,nb->n", steps, covariance, steps)
    return scores, lengths
