"""The reference grid: made-up rows at which a fit is read. Marginal means, relativities, doses and
the effect plot all use it."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely._types import Floats, Indices
from likely.data.design.model import Batch
from likely.data.encoding import value_of
from likely.data.frames import Frame
from likely.errors import InputError, listing
from likely.regression.base import RegressionFit
from likely.regression.inference.column_summaries import ColumnSummary, summarise
from likely.regression.inference.inputs import Inputs, as_column
from likely.regression.inference.row_sums import (
    RowSource,
    refuse_if_large,
)
from likely.regression.predictor import Design
from likely.results.estimates import crossed

_MOST_ROWS = 5_000_000


def summaries(fit: RegressionFit, names: Sequence[str]) -> dict[str, ColumnSummary]:
    """Of some inputs over the rows of the fit."""
    if not names:
        return {}
    if fit._rows is None:
        raise InputError(
            "A loaded or unpickled fit does not hold its rows, so it has no typical values. "
            f"Give at= a value for {listing(names)}."
        )
    return dict(zip(names, summarise(RowSource(fit), names), strict=True))


@dataclass
class Grid:
    """Every combination of some values of each input. The first input varies slowest."""

    inputs: Inputs
    values: dict[str, Sequence[Any]]

    @classmethod
    def reference(
        cls, fit: RegressionFit, shown: Sequence[str], at: Mapping[str, Sequence[Any]]
    ) -> "Grid":
        """Factors take all their levels, and numbers their means, unless `at` has values for them.

        A number with two values counts as a factor. So do the bands of a number that enters the
        model in no other way. The inputs that are `shown` come first.
        """
        inputs, whole, given = Inputs.typical(fit._model), Inputs(fit._model), {*shown, *at}
        for name in given:
            whole.require_coefficients(name)
        names = [
            n for n in dict.fromkeys([*shown, *inputs.columns, *at]) if inputs.bands(n) not in given
        ]
        names += [name for name in shown if name not in names]
        open_names = [n for n in names if n not in at and inputs.levels(n) is None]
        unread = [n for n in open_names if fit._rows is None and inputs.bands(n)]
        found = summaries(fit, [n for n in open_names if n not in unread])
        values: dict[str, Sequence[Any]] = {}
        for name in names:
            band, summary = inputs.bands(name), found.get(name)
            if own := at.get(name) or inputs.levels(name):
                values[name] = own
            elif summary and (levels := summary.categories(name, inputs)) is not None:
                values[name] = levels
            elif band and (name in shown or not summary or not _is_logical(inputs.levels(band))):
                values[band] = inputs.levels(band) or ()
            elif summary and summary.values and inputs.roles.get(name) != "offset":
                values[name] = sorted(summary.values)
            elif summary:
                values[name] = [summary.total / summary.count]
        return cls(inputs, values)

    @classmethod
    def along(cls, inputs: Inputs, name: str, values: Any, held: Mapping[str, Any]) -> "Grid":
        """Rows that differ in one input alone."""
        return cls(inputs, {name: values} | {other: [value] for other, value in held.items()})

    def name_of(self, shown: str) -> str:
        """The input that stands for it in the grid: itself, or its bands."""
        return shown if shown in self.values else self.inputs.bands(shown) or shown

    def size(self, names: Collection[str]) -> int:
        return math.prod(len(self.values[name]) for name in names)

    def labels(self, shown: Sequence[str]) -> dict[str, list[Any]]:
        return crossed(*({name: self.values[self.name_of(name)]} for name in shown))

    def frame(self, varied: Sequence[str] | None = None) -> Frame:
        """The rows in which these inputs vary, by default all. Others take their first value."""
        varied = list(self.values) if varied is None else varied
        count = self.size(varied)
        if count > _MOST_ROWS:
            raise InputError(
                f"The reference grid would have {count:,} rows, and the limit is {_MOST_ROWS:,}. "
                f"Give at= fewer values for {listing(varied)}."
            )
        shape = [len(self.values[name]) for name in varied]
        codes = dict(zip(varied, np.unravel_index(np.arange(count), shape or [1]), strict=False))
        first = np.zeros(count, dtype=np.intp)
        columns = {n: as_column(v, n)[codes.get(n, first)] for n, v in self.values.items()}
        # The columns behind a banded input are never used, but prediction checks them.
        learnt = getattr(self.inputs.model.encoder, "learnt_levels", ())
        known = {node.text: levels[:1] for node, levels in learnt}
        unused = {
            name: as_column(known.get(name, [0.0]), name)[first]
            for name in self.inputs.columns
            if name not in columns
        }
        return self.inputs.frame(unused | columns, count)

    def batch(self, varied: Sequence[str] | None = None, unseen: str = "raise") -> Batch:
        model = replace(self.inputs.model, unseen=unseen)
        return model.for_prediction(self.frame(varied))

    def averaged(self, shown: Sequence[str]) -> tuple[Floats, Floats]:
        """For each combination of the `shown` inputs, the mean row of the design over the other
        inputs, and the mean offset.

        A term's mean needs only the inputs that it holds, so the whole grid is never made.
        """
        inputs, encoder = self.inputs, self.inputs.model.encoder
        shown = [self.name_of(name) for name in shown]
        others = [name for name, own in self.values.items() if len(own) > 1 and name not in shown]
        holds: dict[str, list[str]] = defaultdict(list)
        for name in others:
            for term in inputs.terms(name):
                holds[term].append(name)
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for term, names in holds.items():
            places[tuple(names)] += encoder.terms[term]
        count = self.size(shown)
        refuse_if_large(count, len(encoder.names))

        def cells(names: Sequence[str]) -> tuple[Batch, Indices, int]:
            each = self.size(names)
            return self.batch([*shown, *names], "nan"), np.arange(count).repeat(each), each

        def means(names: Sequence[str]) -> Floats:
            batch, groups, each = cells(names)
            ones = np.ones((batch.count, 1))
            sums = Design.of(batch).sums(ones, groups, count)[:, 0] / each
            if batch.keep is not None:
                sums[groups[~batch.keep]] = np.nan
            return sums

        rows = means(())
        for varied, own in places.items():
            rows[:, own] = means(varied)[:, own]
        batch, _, each = cells([name for name in others if inputs.in_offset(name)])
        return rows, total_offset(batch).reshape(count, each).mean(axis=1)


def _is_logical(levels: Sequence[Any] | None) -> bool:
    return all(isinstance(level, bool) for level in levels or ())


def total_offset(batch: Batch) -> Floats:
    """The offsets of each row, with the log of its exposure."""
    with np.errstate(all="ignore"):
        exposure = np.log(batch.columns.get("exposure", 1.0), dtype=float)
    return np.asarray(np.zeros(batch.count) + batch.columns.get("offset", 0.0) + exposure)


def neutral_values(inputs: Inputs) -> dict[str, float]:
    """For each input that serves only an offset or the exposure, the value that adds nothing."""
    neutral = {name: float(role == "exposure") for name, role in inputs.roles.items()}
    encoder: Any = inputs.model.encoder
    for offset in encoder.formula.offsets if encoder.formula else ():
        for value in (0.0, 1.0):
            frame = Frame({name: np.array([value]) for name in offset.columns})
            with suppress(InputError), np.errstate(all="ignore"):
                if np.all(value_of(offset, frame, encoder.states) == 0):
                    neutral |= dict.fromkeys(offset.columns, value)
    return {name: value for name, value in neutral.items() if not inputs.terms(name)}


def held_values(inputs: Inputs, at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The argument `at`, where it must give one value for each input."""
    chosen = inputs.chosen(at)
    if several := [name for name, values in chosen.items() if len(values) > 1]:
        raise InputError(
            f"at= must give one value for each column, but has more for {several[0]!r}."
        )
    return {name: values[0] for name, values in chosen.items()}
