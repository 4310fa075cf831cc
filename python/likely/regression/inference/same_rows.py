"""Whether two fits whose responses have the same values are of the same rows.

Counts and classes can match by design, as in two case-control samples of one size. So a model is
also scored on the other fit's rows: on the same rows, in any order, it has its own deviance.
"""

import math
from dataclasses import replace

import numpy as np

from likely._native import core
from likely._types import Array
from likely.data.design.model import OFFSETS, Batch, Model, Roles
from likely.data.factors import Factor
from likely.errors import InputError
from likely.regression.inference.scores import LEAST_SQUARES
from likely.regression.predictor import used_flags
from likely.regression.rows import MemoryRows, Rows, StreamedRows
from likely.regression.wald_fit import WaldFit


def check_same_rows(fit: WaldFit, other: WaldFit) -> None:
    """Raises if the predictors show that the rows differ."""
    verdict = agree(fit, other)
    if verdict is None:
        verdict = agree(other, fit)
    if verdict is None:
        verdict = _matrices_agree(fit, other)
    if verdict is False and not (_responses_identify_rows(fit, other) or _recoded(fit, other)):
        raise InputError(
            "The fits are of different rows: their responses have the same counts, but their "
            "predictors do not go with the same responses. Fit both to one data set."
        )


def _in_memory(*fits: WaldFit) -> list[Batch]:
    """The rows of each of the fits that holds them in memory."""
    return [fit._rows.batch for fit in fits if isinstance(fit._rows, MemoryRows)]


def in_same_order(fit: WaldFit, other: WaldFit) -> bool:
    responses = [batch.only_used(batch.columns["y"]) for batch in _in_memory(fit, other)]
    return len(responses) == 2 and np.array_equal(responses[0], responses[1])


def agree(fit: WaldFit, other: WaldFit) -> bool | None:
    """Whether the model of `other` has its own deviance on the rows of `fit`; None if unknown."""
    rows, model = fit._rows, other._model
    if rows is None or not model.encoder.formula:
        return None
    places = {role: model.roles.places[role] for role in OFFSETS if role in model.roles.places}
    named = {role: place for role, place in places.items() if place}
    columns = [*model.encoder.columns, *named.values()]
    table = rows.stream if isinstance(rows, StreamedRows) else rows.batch.frame  # type: ignore[attr-defined]
    if not set(columns) <= set(table.names):
        return None
    # Offsets that were arrays cannot follow the model to other rows, so both sides go without.
    own = other.deviance
    if len(named) < len(places):
        own = _deviance(other, other._rows, named, columns) if other._rows else math.nan
    if not math.isfinite(own):
        return None
    found = _deviance(other, rows, named, columns)
    size, floor = (
        abs(own) + other.nobs * other._family.fixed_dispersion * 1e-5,
        other._pearson_floor,
    )
    return abs(found - own) <= 1e-7 * size + 4 * (math.sqrt(size * floor) + floor)


def _deviance(fit: WaldFit, rows: Rows, offsets: dict[str, str], columns: list[str]) -> float:
    """Of the fit's coefficients on these rows, with those offsets alone."""
    model, predictor, separating = fit._model, fit._predictor(), fit._maximum.separating
    if separating is None and (own := fit._maximum.absorbed) and own.separated:
        ray = [] if own.ray is None else [np.pad(own.ray, (len(predictor.coef), 0))]
        separating = np.column_stack(ray + ([] if own.members is None else [own.members[:, 0]]))
    elif separating is None and predictor.cone is not None:
        # A loaded fit knows the direction, though not how far along it the rows were set aside.
        separating = 1e9 * (predictor.cone.directions @ predictor.cone.inside)[:, None]

    model = replace(model, roles=Roles(offsets, columns, False))

    def work(batch: Batch) -> float:
        design = _design(model, batch, columns)
        if design is None:
            return math.nan
        used = used_flags(batch)
        kept = {role: values[used] for role, values in batch.columns.items() if role not in OFFSETS}
        kept |= design.columns
        both = Batch(model, design.frame, design.blocks, kept, design.keep, design.groups)
        basis = core.glm.Basis(predictor.basis[0], (), None)
        request = core.glm.Request(
            predictor.family.native,
            basis,
            "basis",
            predictor.coef,
            "none",
            separating,
            effects=predictor.effects,
        )
        return core.glm.evaluate(both.rows, request).deviance

    return rows.reduce(work, extra=columns)


def _design(model: Model, batch: Batch, columns: list[str]) -> Batch | None:
    """Of another model on the used rows; None if they hold levels or types that it does not."""
    try:
        batch.frame.read(columns)
        return model.for_prediction(batch.frame.take(used_flags(batch)))
    except InputError:
        return None


def _matrices_agree(fit: WaldFit, other: WaldFit) -> bool | None:
    """Columns have no names, so rows in another order need a column in common to go by."""
    batches = _in_memory(fit, other)
    if len(batches) < 2 or in_same_order(fit, other) or (fit.formula and other.formula):
        return None
    sums = []
    for each, batch in zip((fit, other), batches, strict=True):
        y = np.where(used_flags(batch), batch.columns["y"], 0.0)
        plain = core.glm.Basis([0.0] * len(each._maximum.magnitudes), (), None)
        request = core.glm.Request(LEAST_SQUARES.native, plain, measure=True)
        scores = np.sin(y + 1)[:, None]
        totals = core.glm.group_sums(batch.rows, request, scores, np.zeros(batch.count, int), 1)
        sums.append(totals[0, [j for span in each._model.encoder.terms.values() for j in span]])
    if not all(map(len, sums)):
        return None
    return bool(np.isclose(sums[0][:, None], sums[1], rtol=1e-7, atol=0).any())


def _responses_identify_rows(fit: WaldFit, other: WaldFit) -> bool:
    """Whether most responses are distinct, so that their matching is no accident."""
    return any(
        2 * len(np.unique(y := batch.only_used(batch.columns["y"]))) > len(y) > 4
        for batch in _in_memory(fit, other)[:1]
    )


def _recoded(fit: WaldFit, other: WaldFit) -> bool:
    """Whether, row by row, each shared column is the other fit's on a new scale or grouping."""
    shared = set(fit._model.encoder.columns) & set(other._model.encoder.columns)
    if not (shared and in_same_order(fit, other)):
        return False
    batches = _in_memory(fit, other)
    for name in shared:
        columns = [batch.frame.column(name) for batch in batches]
        a, b = (
            batch.only_used(column.codes if isinstance(column, Factor) else column).astype(float)
            for batch, column in zip(batches, columns, strict=True)
        )
        ordered = not any(isinstance(column, Factor) for column in columns)
        if not (_follows(a, b, ordered) or _follows(b, a, ordered)):
            return False
    return True


def _follows(a: Array, b: Array, monotone: bool) -> bool:
    """Whether `b` is a function of `a`."""
    order = np.argsort(a, kind="stable")
    steps, changes = np.diff(a[order]), np.diff(b[order])
    return not changes[steps == 0].any() and not (
        monotone and changes.min(initial=0) < 0 < changes.max(initial=0)
    )
