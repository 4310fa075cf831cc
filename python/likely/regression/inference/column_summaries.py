"""The mean, range and levels of a model's inputs."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.columns import Column
from likely.data.factors import Factor
from likely.data.frames import Frame
from likely.regression.inference.inputs import Inputs
from likely.regression.inference.row_sums import Groups, RowSource, Totals, counts_of


@dataclass
class ColumnSummary:
    """What a reference grid needs of one column. The summaries of runs add.

    Attributes:
        values: The distinct values; None if they are numbers, and more than two.
        levels: For a column that is not numeric, how often each level occurs.
    """

    total: float = 0.0
    count: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    values: set[float] | None = None
    levels: Totals | None = None

    @classmethod
    def of(cls, column: Column, counts: Floats | None) -> "ColumnSummary":
        if isinstance(column, Factor):
            groups = Groups.of([column])
            return cls(levels=Totals.of(groups, groups.add(np.ones((len(column), 1)))))
        if np.isnan(column.min(initial=0)):
            known = ~np.isnan(column)
            column, counts = column[known], None if counts is None else counts[known]
        if not len(column):
            return cls(values=set())
        low, high = column.min().item(), column.max().item()
        values = None if ((column > low) & (column < high)).any() else {low, high}
        if counts is None:
            return cls(float(column.sum(dtype=float)), len(column), low, high, values)
        return cls(float(counts @ column), float(counts.sum()), low, high, values)

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        values = None if self.values is None or other.values is None else self.values | other.values
        both = self.levels and other.levels and self.levels + other.levels
        return ColumnSummary(
            self.total + other.total,
            self.count + other.count,
            min(self.low, other.low),
            max(self.high, other.high),
            values if values is not None and len(values) <= 2 else None,
            both or self.levels or other.levels,
        )

    @property
    def is_binary(self) -> bool:
        return self.levels is None and self.values is not None and self.values <= {0, 1}

    def categories(self, name: str, inputs: Inputs) -> list[Any] | None:
        """The levels that occur, in order; or None for a numeric column."""
        if self.levels is None:
            return None
        return [v for v in self.levels.in_order([name], inputs)[0][name] if v is not None]


class _Each(list[Any]):
    def __add__(self, other: Any) -> "_Each":
        return _Each(map(operator.add, self, other))


def summarise(source: RowSource, names: Sequence[str], verify: bool = True) -> list[ColumnSummary]:
    """Of these inputs, in one pass."""
    inputs = Inputs(source.model)

    def work(frame: Frame) -> _Each:
        counts = counts_of(inputs.model, frame)
        return _Each(ColumnSummary.of(inputs.read(frame, name), counts) for name in names)

    others = [name for name in inputs.columns if name not in names]
    return source.reduce(work, without=others, verify=verify)
