"""How a fit does on rows with known responses: overall figures, and actual against expected."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Floats, Indices
from likely.data.design.model import OFFSETS, WEIGHTS, Batch, Model
from likely.data.frames import Frame
from likely.errors import InputError
from likely.regression.bad_values import diagnose
from likely.regression.base import RegressionFit
from likely.regression.inference import delta
from likely.regression.inference.grid import total_offset
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.row_sums import Groups, RowSource, Totals, drops, grouping
from likely.regression.maximum import Problem, require_found
from likely.regression.predictor import Predictor
from likely.regression.preparation import prepare
from likely.regression.separation import maximise
from likely.results.estimates import crossed, index_of
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd


def exposure_of(model: Model, link: str) -> str | None:
    """The column of exposures that a formula holds as `offset(log(column))`, unless the fit has
    an exposure or weights of its own."""
    formula = model.encoder.formula
    if link != "log" or not formula or model.roles.places.keys() & {"exposure", "weights"}:
        return None
    for offset in formula.offsets if model.formula_offsets else ():
        inner = offset.tree.arguments[0]
        if inner.head == "log" and [each.kind for each in inner.arguments] == ["column"]:
            return None if inner.keywords else offset.columns[0]
    return None


def volumes(batch: Batch, link: str) -> tuple[Floats, Floats]:
    """Each row's weight in a tariff's tables, and the multiple of its mean that it adds to them.

    The weight is the exposure if there is one, else the prior weight, else 1; times the frequency.
    """
    columns, written = batch.columns, exposure_of(batch.model, link)
    counts = np.ones(batch.count) * columns.get("frequencies", 1.0)
    exposure = batch.frame.numbers(written) if written else columns.get("exposure")
    counts = counts * columns.get("trials", 1.0)
    if exposure is not None:
        return counts * exposure, counts
    counts = counts * columns.get("weights", 1.0)
    return counts, counts


class Scored(NamedTuple):
    """Rows with their predictions. `y` and `mean` have a column for each mean.

    Attributes:
        y: The response on the scale of the mean, so a proportion where there are trials.
        weight: Each row's weight in the tables, such as its exposure.
        units: The multiple of `y` and `mean` that a row adds to the totals.
        prior: The weight of the row in the deviance, with its trials and frequency.
    """

    y: Floats
    mean: Floats
    weight: Floats
    units: Floats
    prior: Floats
    counts: Floats
    offset: Floats

    @property
    def actual(self) -> Floats:
        return self.y * self.units[:, None]

    @property
    def expected(self) -> Floats:
        return self.mean * self.units[:, None]

    @property
    def rate(self) -> Floats:
        return self.expected / self.weight[:, None]


@dataclass
class _Scorer:
    """Scores one run. It travels to workers."""

    predictor: Predictor
    model: Model
    own: bool

    def __call__(self, frame: Frame) -> tuple[Scored, Frame]:
        model, predictor = self.model, self.predictor
        if (used := model.roles.used(frame)) is not None:
            frame = frame.take(used)
        batch = model.batch(frame)
        if not self.own:
            diagnose(batch, predictor.family)
            if not np.all(tried := batch.columns.get("trials", 1) != 0):
                return self(frame.take(tried))
        columns, ones = batch.columns, np.ones(batch.count)
        y = np.asarray(columns["y"], dtype=float) / columns.get("trials", 1.0)
        prior = np.prod([ones, *(columns[role] for role in WEIGHTS if role in columns)], axis=0)
        scored = Scored(
            predictor.means.observed(y),
            predictor.columns(batch, "response", False, check=not self.own),
            *volumes(batch, predictor.family.link),
            prior,
            ones * columns.get("frequencies", 1.0),
            total_offset(batch),
        )
        return scored, frame


def source_of(
    fit: RegressionFit,
    data: Any,
    roles: Mapping[str, Any],
    missing: str | None,
    beside: Mapping[str, Any] = {},
    responses: bool = True,
) -> RowSource:
    """Rows with responses. `roles` may replace the fit's response, weights and offsets."""
    places = fit._model.roles.places
    if unknown := [role for role in roles if role not in ("y", *WEIGHTS, *OFFSETS)]:
        raise TypeError(f"{unknown[0]!r} is not one of the keywords, which are those of glm.")
    given = {role: value for role, value in roles.items() if value is not None}
    if data is None and given:
        raise InputError(f"A new {next(iter(given))}= needs the data too. Pass them first.")
    if "y" in given and "y" not in places:
        raise InputError("The formula names the response, so the data must hold it. Leave out y=.")
    fit._offsets(data, given.get("offset"), given.get("exposure"))
    optional = ("frequencies",) if responses else ("frequencies", "y")
    wanted = {role: None for role in places if role not in optional} | given
    return RowSource(fit, data, wanted, beside, responses, drops(fit, missing))


def gather(fit: RegressionFit, source: RowSource) -> Scored:
    """All the rows, which ranking needs: a few numbers for each."""
    scorer = _Scorer(fit._predictor(), source.model, source.own)
    parts = source.reduce(lambda frame: [scorer(frame)[0]])
    scored = Scored(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(scored.y):
        raise InputError("There are no rows to score: all are missing, or have no weight.")
    return scored


def ranks(score: Floats) -> Indices:
    """Each row's place among the distinct scores. Those that differ by rounding alone are tied."""
    return core.levels.rank(score, 1e-13)[0]


def cumulative_shares(places: Indices, *amounts: Floats) -> list[Floats]:
    """Of each amount, from 0 to 1 by rising place."""
    totals = [np.append(0, np.bincount(places, each).cumsum()) for each in amounts]
    with np.errstate(all="ignore"):
        return [each / each[-1] for each in totals]


def tenths(score: Floats, weight: Floats, count: int = 10) -> Indices:
    """Bins of nearly equal weight, by rising score. Tied rows stay together."""
    places = ranks(score)
    [shares] = cumulative_shares(places, weight)
    middles = (shares[1:] + shares[:-1]) / 2
    return np.asarray(np.minimum((middles * count).astype(np.intp), count - 1)[places])


def lorenz(scored: Scored, k: int = 0) -> list[Floats]:
    """The cumulative shares of the weight and of the response, by rising predicted rate."""
    return cumulative_shares(ranks(scored.rate[:, k]), scored.weight, scored.actual[:, k])


def gini(weight: Floats, response: Floats) -> float:
    return float(1 - 2 * np.trapezoid(response, weight))


class Evaluation(Result):
    """How well a fit predicts some rows. A multinomial fit has `actual_over_expected` and `gini`
    for each class.

    Attributes:
        deviance: The mean deviance per row. Lower is better.
        d2: The share of the deviance of one constant rate, fitted to these rows, that is explained.
        actual_over_expected: The total response over the total prediction.
        gini: 1 less twice the area under the Lorenz curve. It is not normalised.
        auc: For two classes, the area under the ROC curve; otherwise None.
        brier: For two classes, the mean squared error of the probability; otherwise None.
        nobs: The rows that were scored.

    Examples:
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
        >>> round(lk.glm("y ~ x", data, "binomial").evaluate(data).auc, 3)
        0.889
    """

    deviance: float
    d2: float
    actual_over_expected: Any
    gini: Any
    auc: float | None
    brier: float | None
    nobs: float

    def __init__(self, **members: Any) -> None:
        self._set(**members)

    def summary(self) -> Report:
        """The printable report."""
        facts = {
            "Observations": self.nobs,
            "Deviance per row": self.deviance,
            "Deviance explained": self.d2,
            "Actual / expected": self.actual_over_expected,
            "Gini": self.gini,
            "AUC": self.auc,
            "Brier score": self.brier,
        }
        shown = {k: np.round(v, 4).tolist() if np.ndim(v) else v for k, v in facts.items()}
        return Report("Evaluation", {k: v for k, v in shown.items() if v is not None})


def evaluate(fit: RegressionFit, source: RowSource) -> Evaluation:
    scored, means = gather(fit, source), fit._predictor().means
    deviance, count = means.deviance(scored.y, scored.mean, scored.prior), scored.counts.sum()
    # Not every family's deviance is 0 where the means are the responses.
    null, least = _null_deviance(fit, scored), means.deviance(scored.y, scored.y, scored.prior)
    with np.errstate(all="ignore"):
        ratios = scored.actual.sum(axis=0) / scored.expected.sum(axis=0)
    known = not np.isnan(scored.mean).any()
    ginis = np.array([gini(*lorenz(scored, k)) if known else np.nan for k in range(means.count)])
    varies = np.ptp(scored.y, axis=0).any() or np.ptp(scored.offset) > 0
    auc = brier = None
    if len(fit.classes or ()) == 2:
        y, mean, prior = scored.y[:, -1], scored.mean[:, -1], scored.prior
        misses, hits = cumulative_shares(ranks(mean), prior * (1 - y), prior * y)
        auc = float(1 - np.trapezoid(hits, misses)) if known else math.nan
        brier = float(np.average(y * (1 - mean) ** 2 + (1 - y) * mean**2, weights=prior))
    return Evaluation(
        deviance=deviance / count,
        d2=(null - deviance) / (null - least) if null > least and varies else math.nan,
        actual_over_expected=ratios if means.count > 1 else float(ratios[0]),
        gini=ginis if means.count > 1 else float(ginis[0]),
        auc=auc,
        brier=brier,
        nobs=int(count) if count.is_integer() else float(count),
    )


def _null_deviance(fit: RegressionFit, scored: Scored) -> float:
    """Of an intercept beside the offsets, with any other parameter held."""
    # The mean of classes is their shares. A single response's need not be its average.
    if scored.y.shape[1] > 1 and np.ptp(scored.offset) == 0:
        mean = np.broadcast_to(np.average(scored.y, axis=0, weights=scored.prior), scored.y.shape)
        return fit._predictor().means.deviance(scored.y, mean, scored.prior)
    family, y = replace(fit._family.of_the_mean, estimates_extras=False), scored.y[:, 0]
    if family.classes:
        y = scored.y.argmax(axis=1).astype(float)
    roles = {"weights": scored.prior, "offset": scored.offset}
    nothing: Array = np.empty((len(scored.y), 0))
    with prepare(nothing, y, family, roles, True, "raise", False) as prepared:
        return require_found(maximise(Problem(prepared.rows(), prepared.family)), family).deviance


def calibration(
    fit: RegressionFit, data: Any, by: Any, roles: Mapping[str, Any], missing: str | None
) -> "pd.DataFrame":
    import pandas as pd

    names, extra, beside = grouping(by, Inputs(fit._model))
    source, classes = source_of(fit, data, roles, missing, beside), delta.class_labels(fit)
    if names:
        scorer, inputs = _Scorer(fit._predictor(), source.model, source.own), Inputs(source.model)

        def work(frame: Frame) -> Totals:
            scored, frame = scorer(frame)
            groups = Groups.of([inputs.read(frame, name) for name in names])
            parts = np.broadcast_arrays(scored.weight[:, None], scored.actual, scored.expected)
            return Totals.of(
                groups,
                groups.add(np.stack(parts, axis=2).reshape(len(scored.y), 3 * scored.y.shape[1])),
            )

        groups, sums = source.reduce(work, extra).in_order(names, inputs)
        if not len(sums):
            raise InputError("There are no rows to score: all are missing, or have no weight.")
        labels, sums = crossed(groups, classes), sums.reshape(-1, 3)
    else:
        scored = gather(fit, source)
        sums = np.stack([_by_tenth(scored, k) for k in range(scored.y.shape[1])], axis=1)
        labels, sums = crossed({"tenth": range(1, 11)}, classes), sums.reshape(-1, 3)
    with np.errstate(all="ignore"):
        sums[:, 1:] /= sums[:, :1]
    table = pd.DataFrame(sums, index_of(labels), ["weight", "actual", "expected"])
    return table[table["weight"] > 0]


def _by_tenth(scored: Scored, k: int) -> Floats:
    bins = tenths(scored.rate[:, k], scored.weight)
    amounts = (scored.weight, scored.actual[:, k], scored.expected[:, k])
    return np.column_stack([np.bincount(bins, each, 10) for each in amounts])
