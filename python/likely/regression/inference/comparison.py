"""Whether one fit is a special case of another, and the likelihood ratio if so."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.model import OFFSETS, Batch, Model
from likely.data.design.parts import parts_of
from likely.regression.inference.same_rows import agree, in_same_order
from likely.regression.inference.scores import LEAST_SQUARES
from likely.regression.predictor import Predictor, used_flags
from likely.regression.rows import MemoryRows
from likely.regression.wald_fit import WaldFit


def ratio(fit: WaldFit, smaller: WaldFit) -> float:
    """The fall in deviance, or NaN unless `smaller` is a special case of `fit`."""
    firth = fit._settings.get("firth") or smaller._settings.get("firth")
    # A fit that has a `method` is shrunken, and so is no special case of a plain one.
    if firth or "method" in smaller._settings or not is_nested(fit, smaller):
        return math.nan
    if _frees_extra(fit, smaller):
        return 2 * (fit.loglik - smaller.loglik)
    return smaller.deviance - fit.deviance


def _frees_extra(fit: WaldFit, smaller: WaldFit) -> bool:
    own, other = fit._family, smaller._family
    limit = "poisson" if own.estimates_theta else own.name
    with_extra = own.estimates_extras and other.name in (own.name, limit)
    return with_extra or (own.estimates_power and other.is_compound)


def is_nested(fit: WaldFit, smaller: WaldFit) -> bool:
    """Whether the family and the fixed part of `smaller` are special cases of those of `fit`."""
    own, other = fit._family, smaller._family
    same_family = _frees_extra(fit, smaller) or (own.name, own.shape, False, False) == (
        other.name,
        other.shape,
        other.estimates_extras,
        other.estimates_power,
    )
    same_family &= (own.link, own.zeros) == (other.link, other.zeros)
    return same_family and (_parts_span if own.zeros else fit._own_spans or spans)(fit, smaller)


def scale_among(fit: WaldFit, fits: Iterable[Any], fall: float) -> tuple[float, float]:
    """A fall in deviance over the dispersion of the family's largest fit, and that fit's df."""
    if fit._family.estimates_power:
        return fall, math.inf
    kin = (each for each in fits if getattr(each, "family", None) == fit.family)
    largest = min(
        (each for each in kin if each._family.shape == fit._family.shape),
        key=lambda each: each.df_resid,
    )
    with np.errstate(all="ignore"):
        return float(np.divide(fall, largest._scale)), largest.df_resid


def spans(fit: WaldFit, smaller: WaldFit) -> bool:
    """Whether every predictor of the smaller model is one of the larger."""
    rows, other, model = fit._rows, smaller._rows, smaller._model
    magnitudes = smaller._maximum.magnitudes
    coef = np.random.default_rng(0).uniform(1, 2, len(magnitudes))
    coef /= np.where(magnitudes > 0, magnitudes, 1)
    arbitrary = Predictor(LEAST_SQUARES, smaller._maximum.basis.parts(), coef)
    if own := smaller._maximum.absorbed:
        arbitrary.effects = np.random.default_rng(1).uniform(size=len(own.effects))
    if (effects := smaller._predictor().effects) is not None:
        arbitrary.effects = np.zeros_like(effects)
    # Only rows that stand in the same order can be set against each other.
    if other is not None and in_same_order(fit, smaller):
        # Only the fit's own family gives the fingerprint of a design of parts.
        if smaller._family.parts:
            smaller.predict(scale="link")
        is_own = not smaller._family.parts
        y = other.map(lambda b: b.only_used(arbitrary.predict(b, "link", is_own, False)), None)
        if _reproduces(fit, lambda _: y, ()):
            return True
    if by_formulas(fit._model, model):
        # Columns of one name need not hold the same values.
        return agree(fit, smaller) is not False
    # The smaller model's columns may be among the larger's data.
    offsets = [model.roles.places[role] for role in OFFSETS if role in model.roles.places]
    if rows is None or not model.encoder.formula or None in offsets:
        return False
    columns = [*model.encoder.columns, *filter(None, offsets)]

    def on_batch(batch: Batch) -> Floats:
        batch.frame.read(columns)
        own = model.for_prediction(batch.frame.take(used_flags(batch)))
        return arbitrary.predict(own, "link", False, check=False)

    return bool(agree(fit, smaller)) and _reproduces(fit, on_batch, columns)


def _parts_span(fit: WaldFit, smaller: WaldFit) -> bool:
    """The same for two parts, each of which must hold its counterpart."""
    for larger, part in zip(
        *(parts_of(each._model.encoder) for each in (fit, smaller)), strict=True
    ):
        a, b = (
            replace(fit._model, encoder=larger.encoder),
            replace(smaller._model, encoder=part.encoder),
        )
        if a.encoder.formula is None and b.encoder.formula is None:
            # Of two matrices, only an intercept alone is known to lie within the other.
            if b.encoder.terms and not _same_matrix(fit, smaller):
                return False
            if not set(b.encoder.names) <= set(a.encoder.names):
                return False
        elif not by_formulas(a, b):
            return False
    return agree(fit, smaller) is not False


def _same_matrix(*fits: WaldFit) -> bool:
    found = [fit._rows.batch.frame.given["X"] for fit in fits if isinstance(fit._rows, MemoryRows)]
    return len(found) == 2 and (found[0] is found[1] or np.array_equal(*found))


def by_formulas(a: Model, b: Model) -> bool:
    """Whether the terms of `a` include those of `b`. Offsets that were arrays cannot be matched."""
    larger, smaller = a.encoder.formula, b.encoder.formula
    offsets = [[model.roles.places.get(role, "") for role in OFFSETS] for model in (a, b)]
    if not (larger and smaller and offsets[0] == offsets[1] and None not in offsets[0]):
        return False
    terms = set(map(frozenset, smaller.terms)) <= set(map(frozenset, larger.terms))
    terms &= all(any(own.key <= each.key for each in larger.absorbed) for own in smaller.absorbed)
    has_constant = larger.intercept or bool(larger.absorbed)
    return terms and has_constant >= smaller.intercept and larger.offsets == smaller.offsets


def _reproduces(fit: WaldFit, target: Callable[[Batch], Floats], extra: Collection[str]) -> bool:
    """Whether least squares on the fit's design, beside its offsets, leaves nothing of `target`."""
    from scipy.linalg import cho_factor, cho_solve

    parts, coef = fit._maximum.basis.parts(), np.zeros(len(fit._maximum.magnitudes))

    def work(batch: Batch, coef: Floats, weighting: str) -> tuple["core.glm.Sums", float]:
        used, y = used_flags(batch), np.zeros(batch.count)
        y[used] = target(batch)
        offsets = {role: batch.columns[role] for role in OFFSETS if role in batch.columns}
        rows = Batch(batch.model, batch.frame, batch.blocks, {"y": y, **offsets}, used).rows
        request = core.glm.Request(
            LEAST_SQUARES.native, core.glm.Basis(*parts), "basis", coef, weighting
        )
        return core.glm.evaluate(rows, request), float(y @ y)

    def summed(weighting: str) -> tuple["core.glm.Sums", float]:
        own = partial(work, coef=coef, weighting=weighting)
        return fit._data.reduce(own, lambda a, b: (a[0] + b[0], a[1] + b[1]), extra)

    sums, squares = summed("expected")
    # The second term is the rounding of a large offset.
    allowed, information = 1e-13 * sums.deviance + 1e-28 * squares, sums.information
    if not (math.isfinite(allowed) and len(coef)):
        return sums.deviance <= allowed
    free = information.diagonal() > 0
    free[[j for j in fit._maximum.dropped if j < len(free)]] = False
    block = information[np.ix_(free, free)]
    factor = cho_factor(block + 1e-12 * np.diag(block.diagonal()))
    last = math.inf
    while allowed < sums.deviance < last / 4:
        coef[free] += cho_solve(factor, sums.score[free])
        last, sums = sums.deviance, summed("none")[0]
    return sums.deviance <= allowed
