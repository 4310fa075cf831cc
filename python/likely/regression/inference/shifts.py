"""Averages in one pass of the core, where each scenario adds a constant to the linear predictor.

That is so for a factor that is in no interaction, and for a number that enters as itself. A
linear mean needs only the average of each column, so there any change will do.
"""

from collections.abc import Collection, Sequence

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.frames import Frame, numbers_of
from likely.regression.inference.inputs import Inputs, as_column
from likely.regression.inference.row_sums import Groups, RowSource, Totals, counts_of
from likely.regression.inference.scenarios import Scenario, Sums
from likely.regression.means import OneMean
from likely.regression.predictor import Design, Predictor
from likely.regression.rows import MemoryRows


@np.errstate(all="ignore")
def totals(
    source: RowSource, predictor: Predictor, scenarios: Sequence[Scenario], size: int
) -> Totals | None:
    """What an `Averager` gives for all the rows as one group, or None if it is needed."""
    if not (source.own and isinstance(rows := source.fit._rows, MemoryRows)):
        return None
    inputs, (centre, replaced, _) = Inputs(rows.model), predictor.basis
    ordinary = type(predictor.means) is OneMean and not (replaced or rows.model.groups)
    if not ordinary or predictor.cone is not None or predictor.aliases is not None:
        return None
    steps, fixed = _steps(inputs, scenarios), _fixed_columns(inputs, scenarios)
    if (steps is None or fixed is None) and predictor.family.link == "identity":
        steps, fixed = _average_columns(source, inputs, scenarios) or (None, None)
    if steps is None or fixed is None:
        return None
    (places, values), coef = fixed, predictor.coef
    is_slope = scenarios[0].slope is not None
    change = np.zeros_like(steps) if is_slope else steps
    change[:, places] = values - np.take(centre, places)
    sums = _shifted(rows, predictor, places, change @ coef, is_slope)
    gradient, (derivative, value, count) = sums[:, :-3], sums[:, -3:].T
    gradient[:, places] = 0
    gradient = gradient + derivative[:, None] * change
    if is_slope:
        rate = steps @ coef
        value, gradient = rate * value, rate[:, None] * gradient + value[:, None] * steps
    table = np.zeros((len(scenarios), len(Sums._fields) - 1 + size))
    own = Sums.within(table)
    own.value[:], own.gradient[:] = value, gradient[:, :size]
    if not np.isfinite(table).all():
        return None
    return Totals.of(Groups.of([]), np.concatenate([[count[0], 0], table.ravel()])[None])


def _steps(inputs: Inputs, scenarios: Sequence[Scenario]) -> Floats | None:
    """For each scenario, how the design moves with its raised or differentiated input."""
    encoder = inputs.model.encoder
    steps = np.zeros((len(scenarios), len(encoder.names)))
    for step, scenario in zip(steps, scenarios, strict=True):
        if name := scenario.raised or scenario.slope:
            alone = inputs.terms(name) == [name] and not inputs.in_offset(name)
            plain = all(variable.tree.kind == "column" for variable in inputs.holders(name))
            if name in scenario.values or not (alone and plain):
                return None
            step[encoder.terms[name]] = 1
    return steps


def _changed_terms(inputs: Inputs, names: Collection[str]) -> tuple[list[str], list[int]] | None:
    """Their labels and columns, unless the inputs reach an offset or may give an unknown level."""
    if any(inputs.in_offset(name) or inputs.in_derived(name) for name in names):
        return None
    changed, terms = (
        {label for name in names for label in inputs.terms(name)},
        inputs.model.encoder.terms,
    )
    labels = [label for label in terms if label in changed]
    return labels, [j for label in labels for j in terms[label]]


def _average_columns(
    source: RowSource, inputs: Inputs, scenarios: Sequence[Scenario]
) -> tuple[Floats, tuple[list[int], Floats]] | None:
    """As `_steps` and `_fixed_columns`, averaged over the rows."""
    model, encoder, slope = inputs.model, inputs.model.encoder, scenarios[0].slope
    names = {name for each in scenarios for name in (*each.values, each.raised) if name}
    changed = _changed_terms(inputs, names)
    if changed is None or encoder.formula is None or (slope and inputs.in_offset(slope)):
        return None
    (labels, places), read = changed, inputs.beside([*names, *filter(None, [slope])])

    def work(frame: Frame) -> Floats:
        rows, counts = frame.rows or 0, counts_of(model, frame)
        weights = (np.ones(rows) if counts is None else counts)[:, None]
        sums = np.zeros((len(scenarios), len(encoder.names) + 1))
        sums[:, -1] = weights.sum()
        for own, scenario in zip(sums, scenarios if rows else (), strict=False):
            columns = {k: one[np.zeros(rows, np.intp)] for k, one in scenario.columns.items()}
            if name := scenario.raised:
                start = columns[name] if name in columns else frame.column(name)
                columns[name] = np.add(numbers_of(start, name), 1, dtype=float)
            under = inputs.frame(columns, rows, frame, read)
            if slope:
                blocks, at, _ = encoder.derivative_blocks(under, slope)
            else:
                blocks, at = encoder.blocks(under, None, labels), places
            own[at] = Design.apart(model, under, blocks, at).sums(weights)[0, 0]
        return sums

    sums = source.reduce(work, verify=False)
    means = sums[:, :-1] / sums[:, -1:]
    if slope:
        return means, ([], means[:, :0])
    return np.zeros_like(means), (places, means[:, places])


def _fixed_columns(
    inputs: Inputs, scenarios: Sequence[Scenario]
) -> tuple[list[int], Floats] | None:
    """The columns of the design that the set inputs decide, and their values in each scenario."""
    encoder, names = inputs.model.encoder, list(scenarios[0].values)
    if (changed := _changed_terms(inputs, names)) is None:
        return None
    labels, places = changed
    if not places:
        return places, np.empty((len(scenarios), 0))
    if encoder.formula is not None:
        terms = dict(zip(encoder.terms, encoder.formula.terms, strict=False))
        for variable in (each for label in labels for each in terms[label]):
            if variable.text not in names and not set(variable.columns) <= set(names):
                return None
    columns = {name: as_column([each.values[name] for each in scenarios], name) for name in names}
    frame = inputs.frame(columns, len(scenarios))
    return places, Design.apart(
        inputs.model, frame, encoder.blocks(frame, None, labels), places
    ).matrix()


def _shifted(
    rows: MemoryRows, predictor: Predictor, without: list[int], shifts: Floats, is_slope: bool
) -> Floats:
    """The core's sums, a row for each shift. Under two links, those of one give all the others."""
    coef, link = predictor.coef.copy(), predictor.family.link
    coef[without] = 0
    basis = core.glm.Basis(*predictor.basis)
    request = core.glm.Request(predictor.family.native, basis, "basis", coef, measure=True)
    asked = shifts[:1] if link in ("identity", "log") else shifts
    found, fingerprint = core.glm.shifted_sums(rows.batch.rows, request, asked.tolist(), is_slope)
    rows.verify(fingerprint)
    sums, further = np.broadcast_to(found.T, (len(shifts), len(found))).copy(), shifts - shifts[0]
    if link == "log":
        sums[:, :-1] *= np.exp(further)[:, None]
    elif link == "identity" and not is_slope:
        sums[:, -2] += further * sums[:, -1]
    return sums
