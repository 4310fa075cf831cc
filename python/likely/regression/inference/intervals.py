"""Confidence and prediction intervals for rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.data.arrays import as_numbers
from likely.data.design.model import Batch
from likely.data.frames import Frame, is_frame
from likely.data.sources import is_streamed, open_table
from likely.errors import DataWarning, InputError, check_choice, warn
from likely.regression.predictor import interval_table
from likely.regression.wald_fit import WaldFit
from likely.results.wald import critical_value

if TYPE_CHECKING:
    import pandas as pd


def predict_interval(
    fit: WaldFit,
    data: Any,
    level: float,
    scale: str,
    kind: str,
    weights: Any,
    offset: Any,
    exposure: Any,
    exclude: Any = (),
    unseen: str = "raise",
) -> Any:
    check_choice("scale", scale, ("response", "link"))
    check_choice("kind", kind, ("mean", "observation"))
    if kind == "observation" and (
        fit._family.distribution != "gaussian" or (scale == "link" and fit.link != "identity")
    ):
        raise InputError("kind='observation' needs the Gaussian family and the response scale.")
    predictor = replace(fit._predictor(), covariance=fit._covariance)
    critical, classes = critical_value(level, fit._df), fit._family.labels(scale, fit.classes)
    dispersion = fit.dispersion if kind == "observation" else None
    # An error no larger than rounding gives is none. A new observation has its own on top.
    rounding = None
    if fit._is_robust and dispersion is None and fit._maximum.absorbed is None:
        rounding = replace(predictor, covariance=fit._rounding)
    place = fit._model.roles.places.get("weights", "")
    if dispersion is not None and weights is None and data is not None and place != "":
        weights = _weights_column(place, data)

    def work(batch: Batch, own: bool) -> "pd.DataFrame":
        noise = None if dispersion is None else dispersion / _weights(batch, weights)
        columns = predictor.interval(
            batch, scale if noise is None else "response", np.nan_to_num(critical), noise, own
        )
        if np.isnan(critical):
            columns["lower"] = columns["upper"] = columns["fit"] * np.nan
        if rounding:
            floor = rounding.interval(batch, scale, 0.0, None, own)["se"]
            lost = (columns["se"] <= floor) & (floor > 0)
            columns |= {k: np.where(lost, np.nan, v) for k, v in columns.items() if k != "fit"}
        index = batch.frame.index
        if own:
            columns = {name: batch.only_used(values) for name, values in columns.items()}
            if len(columns["fit"]) < batch.count:
                index = batch.only_used(np.arange(batch.count) if index is None else index)
        return interval_table(columns, index, classes)

    like = interval_table(dict.fromkeys(("fit", "se", "lower", "upper"), np.empty(0)), None, None)
    extra = [weights] if isinstance(weights, str) else []
    return fit._over(data, offset, exposure, work, like, extra, unseen, exclude)


def _columns(data: Any) -> Collection[Any]:
    """The names in a table, a stream, one record or a list of records."""
    if is_streamed(data):
        return () if hasattr(data, "chunks") else open_table(data).names
    if is_frame(data) or getattr(getattr(data, "dtype", None), "names", None):
        return Frame(data).names
    record = data[0] if isinstance(data, list) and data else data
    return list(record.keys()) if hasattr(record, "keys") else ()


def _weights_column(place: str | None, data: Any) -> str | None:
    """The column of a weighted fit's weights, if the new data have it."""
    if place and place in _columns(data):
        return place
    lacking = f"the new rows have no column {place!r}" if place else "they were an array"
    warn(
        DataWarning(
            f"The fit has weights, but {lacking}, so the intervals are for a weight of 1. "
            "Pass weights=."
        )
    )
    return None


def _weights(batch: Batch, weights: Any) -> Any:
    """The prior weights of the responses that an interval is for; NaN where a row has none."""
    if weights is None:
        values = batch.columns.get("weights", np.ones(()))
    elif isinstance(weights, str):
        values = batch.frame.numbers(weights)
    else:
        values = as_numbers(weights, "weights")
        if values.shape not in ((), (batch.count,)) or not np.all(values > 0):
            raise InputError("weights must be above 0: one number, or one for each row.")
    if weights is not None and np.any(values < 0):
        raise InputError(f"weights must be above 0, but {weights!r} has negative values.")
    return np.where(values > 0, values, np.nan)
