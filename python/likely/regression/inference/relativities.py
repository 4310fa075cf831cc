"""The table of a tariff: each level of a factor as a multiple of the base level."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Array
from likely.data.design.model import OFFSETS, WEIGHTS
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.errors import InputError, listing
from likely.regression.base import RegressionFit
from likely.regression.inference import delta
from likely.regression.inference.grid import Grid, held_values
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.marginal_means import difference, linear_predictors
from likely.regression.inference.row_sums import Groups, RowSource, Totals, refuse_if_large
from likely.regression.inference.scoring import source_of, volumes
from likely.regression.members import ratio_name
from likely.regression.predictor import Design
from likely.results.estimates import crossed, index_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_VALUES = 10_000


def relativities(
    fit: RegressionFit,
    column: str,
    base: Any,
    at: Mapping[str, Any] | None,
    data: Any,
    level: float,
) -> "pd.DataFrame":
    import pandas as pd

    ratio_name(fit._family)
    inputs = Inputs(fit._model)
    shown, held = inputs.resolve(column), held_values(inputs, at)
    name = inputs.bands(shown) or shown
    inputs.require_coefficients(name)
    if not (terms := inputs.terms(name)):
        raise InputError(f"{shown!r} is in no term of the model, so it has no relativities.")
    held = {other: value for other, value in held.items() if other not in (shown, name)}
    _require_partners(inputs, name, terms, held)
    largest = isinstance(base, str) and base == "largest"
    levels, weights = inputs.levels(name), None
    if data is not None or fit._rows is not None:
        source = source_of(fit, data, {}, None, responses=fit._model.counts_failures)
        levels, weights = _weights(fit, inputs, name, source)
    elif largest or levels is None:
        raise InputError(
            "A loaded or unpickled fit does not hold its rows, which give the weights. Pass data=, "
            "or for a factor name a level as base=."
        )
    if largest and weights is not None:
        place = int(np.argmax(weights))
    elif (place := int(Factor(np.zeros(1, int), [base]).find(levels)[0])) < 0:
        raise InputError(
            f"base={base!r:.60} is no level of {shown!r}. Choose from {listing(levels)}."
        )

    encoder = fit._model.encoder
    refuse_if_large(len(levels), len(encoder.names))
    frame = Grid.along(inputs, name, levels, held).frame()
    rows = np.zeros((len(levels), len(encoder.names)))
    places = [j for term in terms for j in encoder.terms[term]]
    rows[:, places] = Design.apart(
        fit._model, frame, encoder.blocks(frame, None, terms), places
    ).matrix()
    found = linear_predictors(fit, difference(rows, rows[place]), np.zeros(len(rows)))
    labels = crossed({shown: levels}, delta.class_labels(fit, "link"))
    ratios = delta.exponentiated(delta.wald(fit, found, level, "", labels, ""))
    count = fit._family.links
    table = pd.DataFrame(
        {
            "weight": np.nan if weights is None else weights.repeat(count),
            "relativity": ratios.value,
            "lower": ratios.lower,
            "upper": ratios.upper,
        },
        index_of(labels),
    )
    table.iloc[place * count : (place + 1) * count, 1:] = 1.0
    return table


def _require_partners(inputs: Inputs, name: str, terms: list[str], held: Mapping[str, Any]) -> None:
    """Raises if the relativities depend on an input that has no value."""
    own = {name, *(inputs.derived[name].columns if name in inputs.derived else ())}
    partners = [
        other
        for other in inputs.columns
        if other not in {*own, *held} and inputs.bands(other) not in held
        if set(inputs.terms(other)) & set(terms)
    ]
    if partners:
        raise InputError(
            f"The relativities of {name!r} depend on {listing(partners)}, through an interaction. "
            "Give at= a value for each."
        )


def _weights(
    fit: RegressionFit, inputs: Inputs, name: str, source: RowSource
) -> tuple[list[Any], Array]:
    """The levels, or else the values that occur, and the weight of each."""
    model, link = source.model, fit.link

    def work(frame: Frame) -> Totals:
        if (used := model.roles.used(frame)) is not None:
            frame = frame.take(used)
        groups = Groups.of([inputs.read(frame, name)])
        # Only successes and failures need the response to tell their trials.
        paired = model.counts_failures
        batch = model.batch(frame) if paired else model.for_prediction(frame, (*WEIGHTS, *OFFSETS))
        return Totals.of(groups, groups.add(volumes(batch, link)[0][:, None]))

    labels, sums = source.reduce(work).in_order([name], inputs)
    seen, weights = labels[name], sums[:, 0]
    if not (weights >= 0).all():
        raise InputError("Some weights or exposures in the data are missing or negative.")
    if (known := inputs.levels(name)) is None:
        if len(seen) > _MOST_VALUES:
            raise InputError(
                f"{name!r} has {len(seen):,} values, too many for a table. Band it with cut() in "
                f"the formula, or draw fit.plot('effect', {name!r})."
            )
        present = [k for k, value in enumerate(seen) if value is not None]
        return [seen[k] for k in present], weights[present]
    places = Factor(np.arange(len(seen)), seen).find(known)
    return list(known), np.bincount(places[places >= 0], weights[places >= 0], len(known))
