"""Average predictions, comparisons and slopes.

Each is a function of sums over the rows: of a mean or its derivative, and of the gradient of that
in the coefficients. The rows are taken under one or more scenarios, in which some inputs are set.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from likely._types import Floats
from likely.errors import InputError, check_choice
from likely.regression.base import RegressionFit
from likely.regression.inference import delta, shifts
from likely.regression.inference.column_summaries import summarise
from likely.regression.inference.delta import Linearised
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.row_sums import (
    WEIGHTS,
    RowSource,
    drops,
    grouping,
    refuse_if_large,
)
from likely.regression.inference.scenarios import Averager, IsCategorical, Scenario, Sums
from likely.regression.rows import MemoryRows
from likely.regression.wald_fit import WaldFit
from likely.results.estimates import Estimates, Labels, crossed
from likely.results.wald import check_level

_KINDS = {"difference": "Difference", "ratio": "Ratio", "odds_ratio": "Odds ratio"}
# Of a long sum, relative to its terms.
_ROUNDING = 256 * np.finfo(float).eps


class Rows(NamedTuple):
    """The arguments that say which rows to average, and how."""

    data: Any
    at: Mapping[str, Any] | None
    by: Any
    weights: Any
    offsets: Mapping[str, Any]
    missing: str | None


class _Request:
    """One call: its rows and groups, and the values that `at` sets."""

    def __init__(self, fit: RegressionFit, rows: Rows, level: float) -> None:
        check_level(level)
        self.fit, self.level, inputs = fit, level, Inputs(fit._model)
        self.at = inputs.chosen(rows.at)
        by, self._extra, beside = grouping(rows.by, inputs)
        # A column that is set in every row has one group for each of its values already.
        self._by, self._weights = [name for name in by if name not in self.at], rows.weights
        if isinstance(rows.weights, str):
            self._extra.append(rows.weights)
        elif rows.weights is not None:
            beside[WEIGHTS], self._weights = rows.weights, WEIGHTS
        offsets = dict(rows.offsets)
        for name, role in inputs.roles.items():
            if name in self.at and fit._model.roles.places[role] is None and offsets[role] is None:
                offsets[role] = 1.0
        self.source = RowSource(fit, rows.data, offsets, beside)
        self.inputs, self.drop = Inputs(self.source.model), drops(fit, rows.missing)

    def average(self, variants: Sequence[Scenario]) -> tuple[Labels, Sums, list[str]]:
        """Each variant at each combination of `at`: their labels, the averages and any notes."""
        predictor, names = self.fit._predictor(), list(self.at)
        size = predictor.size if delta.has_errors(self.fit) else 0
        count = int(np.prod([len(values) for values in self.at.values()])) * len(variants)
        refuse_if_large(count, predictor.means.count * (size + 1))
        scenarios = [
            replace(variant, values={**dict(zip(names, values, strict=True)), **variant.values})
            for values in itertools.product(*self.at.values())
            for variant in variants
        ]
        source = self.source
        averager = Averager(
            predictor, self.inputs, scenarios, self._by, self._weights, source.own, self.drop, size
        )
        width = predictor.means.count * predictor.family.width * 24
        unread = [name for name in scenarios[0].values if name not in self._by]
        whole = not (self._by or self._weights) and predictor.size == len(predictor.coef)
        totals = shifts.totals(source, predictor, scenarios, size) if whole else None
        totals = totals or source.reduce(averager, self._extra, unread, width)
        groups, table = totals.in_order(self._by, self.inputs)
        sums, kept, dropped = averager.averages(table, len(variants))
        if not kept.any():
            raise InputError("There are no rows to average: all are missing, or have no weight.")
        groups = {name: list(itertools.compress(each, kept)) for name, each in groups.items()}
        notes = [f"Rows left out for missing values: {dropped:,}."] if dropped else []
        if any(each.term.random for each in self.fit._model.groups):
            notes.append("Each row has its group's effects, which the errors take as known.")
        return crossed(groups, *({name: values} for name, values in self.at.items())), sums, notes

    def title(self, start: str, labels: Labels) -> str:
        return f"{start} by {', '.join(labels)}" if labels else start


def predictions(fit: RegressionFit, rows: Rows, level: float) -> Estimates:
    request = _Request(fit, rows, level)
    labels, sums, notes = request.average([Scenario()])
    title, quantity = request.title("Average predictions", labels), delta.response_name(fit)
    labels = crossed(labels, delta.class_labels(fit)) or {"": ["mean"]}
    found = _linearised(sums.combined(np.ones((1, 1))))
    return Estimates(**delta.wald(fit, found, level, title, labels, quantity, None, notes))


@dataclass
class _Plan:
    """Scenarios for one input. If there are several, the later ones are compared with the first."""

    scenarios: list[Scenario]
    labels: list[tuple[str, ...]]

    @classmethod
    def between(cls, name: str, levels: Sequence[Any], binary: bool = False) -> "_Plan":
        if len(levels) < 2:
            raise InputError(f"{name!r} has only one level, so there is nothing to compare.")
        scenarios = [
            Scenario({name: level}, if_binary=name if binary else None) for level in levels
        ]
        return cls(scenarios, [(str(level), str(levels[0])) for level in levels[1:]])

    @classmethod
    def along(cls, name: str, slope: bool) -> "_Plan":
        if slope:
            return cls([Scenario(slope=name)], [(name,)])
        return cls([Scenario(), Scenario(raised=name)], [(f"({name} + 1)", name)])


def _average_plan(
    request: _Request, name: str, slope: bool
) -> tuple[_Plan, Labels, Sums, list[str]]:
    """Averages the scenarios that suit the kind of input: a factor, a 0 or 1, or a number."""
    fit, levels = request.fit, request.inputs.levels(name)
    if levels is None and not (isinstance(fit._rows, MemoryRows) or request.source.in_memory):
        # Only the pass shows whether a stream holds just 0 and 1, so it tries both plans.
        general, binary = _Plan.along(name, slope), _Plan.between(name, (0, 1), binary=True)
        try:
            labels, sums, notes = request.average(general.scenarios + binary.scenarios)
        except IsCategorical:
            pass
        else:
            count = len(general.scenarios)
            if sums.skipped.any():
                return general, labels, sums.scenarios(slice(count)), notes
            return binary, labels, sums.scenarios(slice(count, None)), notes
    if levels is None:
        known = RowSource(fit) if isinstance(fit._rows, MemoryRows) else request.source
        [summary] = summarise(known, [name], verify=False)
        levels = (
            (0, 1)
            if summary.is_binary and (request.inputs.terms(name) or request.inputs.in_groups(name))
            else summary.categories(name, request.inputs)
        )
    plan = _Plan.along(name, slope) if levels is None else _Plan.between(name, levels)
    return plan, *request.average(plan.scenarios)


def effects(fit: RegressionFit, column: str, kind: str, rows: Rows, level: float) -> Estimates:
    """`kind` is one of `_KINDS`, or "slope"."""
    request = _Request(fit, rows, level)
    name = request.inputs.resolve(column)
    request.inputs.require_coefficients(name)
    if name in request.at and request.inputs.levels(name) is not None:
        raise InputError(f"at= cannot set {name!r}, whose levels are being compared.")
    # A banded number has no slope, but its bands differ. A relabelled one is a factor.
    band = request.inputs.bands(name)
    if band and (kind == "slope" or request.inputs.derived[band].core.kind == "column"):
        name = band
    plan, labels, sums, notes = _average_plan(request, name, kind == "slope")
    alone, is_ratio = len(plan.scenarios) == 1, kind in ("ratio", "odds_ratio")
    weights = np.eye(len(plan.scenarios))
    weights = weights if alone else weights[1:] - weights[0]
    if is_ratio:
        found = _log_ratios(fit, sums, weights, kind)
    else:
        found = _linearised(_compared(fit, sums, weights), alone)
    words = "Slope" if alone else _KINDS.get(kind, "Difference")
    quantity = (
        f"{words} {'in' if words == 'Difference' else 'of'} {_lower(delta.response_name(fit))}"
    )
    title = request.title(f"Average {words.lower()} for {name}", labels)
    names = [(" / " if is_ratio else " - ").join(pair) for pair in plan.labels]
    own = {"slope" if alone else "comparison": names}
    labels = crossed(labels, own, delta.class_labels(fit))
    members = delta.wald(fit, found, level, title, labels, quantity, 0.0, notes)
    return delta.exponentiated(members) if is_ratio else Estimates(**members)


def comparisons(fit: RegressionFit, column: str, kind: str, rows: Rows, level: float) -> Estimates:
    check_choice("kind", kind, _KINDS)
    return effects(fit, column, kind, rows, level)


def _lower(text: str) -> str:
    return text[0].lower() + text[1:]


def _compared(fit: RegressionFit, sums: Sums, weights: Floats) -> Sums:
    """Combinations of the scenarios. Where the gradients cancel but for rounding, as for a factor
    that only multiplies a centred column, no coefficient moves the value and nothing is tested."""
    found = sums.combined(weights)
    # Absorbed effects lengthen the gradient, and have no covariance to weigh it by.
    if isinstance(fit, WaldFit) and len(fit._covariance) == found.gradient.shape[-1]:
        scale = np.sqrt(np.abs(np.nan_to_num(fit._covariance.diagonal())))
        whole = sums._replace(gradient=np.abs(sums.gradient)).combined(np.abs(weights))
        with np.errstate(invalid="ignore"):
            noise = np.abs(found.gradient) @ scale < _ROUNDING * (whole.gradient @ scale)
        found.gradient[noise] = 0
    return found


def _linearised(sums: Sums, is_slope: bool = False) -> Linearised:
    """The averages in the order of their labels, less those that the data do not determine."""
    found = Linearised(sums.value.ravel(), sums.gradient.reshape(sums.value.size, -1))
    undefined = sums.undefined.ravel() > 0
    aliased = (np.abs(sums.alias_move) > 1e-7 * sums.alias_size).ravel() & ~undefined
    diverges = (sums.diverging.ravel() > 0) & ~(undefined | aliased)
    found.undefined(undefined, "the model has no prediction for some rows with those values")
    found.aliased(aliased)
    found.value = np.where(diverges & (is_slope | np.isnan(found.value)), np.nan, found.value)
    found.separated(diverges)
    return found


def _log_ratios(fit: RegressionFit, sums: Sums, weights: Floats, kind: str) -> Linearised:
    mean = sums.value
    with np.errstate(all="ignore"):
        size = mean / (1 - mean) if kind == "odds_ratio" else mean
        slope = 1 / (mean * (1 - mean) if kind == "odds_ratio" else mean)
        logs = _compared(fit, sums.transformed(np.log(np.abs(size)), slope), weights)
    found = _linearised(logs)
    if kind == "odds_ratio":
        wrong, why = (size[:, 1:] < 0) | (size[:, :1] < 0), "odds need averages between 0 and 1"
    else:
        wrong, why = size[:, 1:] * size[:, :1] < 0, "the two averages differ in sign"
    found.undefined(wrong.ravel(), why)
    return found
