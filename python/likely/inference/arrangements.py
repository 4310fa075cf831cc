"""The ways to deal units to groups within strata."""

import math
from functools import cached_property

import numpy as np

from likely._types import Array, Floats, Indices
from likely.data.arrays import order_of


class Arrangements:
    """Units, sorted into runs by stratum and then by group. Codes count from 0 and skip none.

    Attributes:
        order: The row of the data that each unit comes from.
        groups, strata: The codes of each unit.
        starts, sizes: The first unit of each stratum, and how many it has.
        runs: For the core, the size, group and stratum of each run, in three rows.
    """

    def __init__(self, groups: Indices, strata: Indices | None = None) -> None:
        self.group_sizes = np.bincount(groups)
        key = groups if strata is None else strata * len(self.group_sizes) + groups
        self.order = order_of(key)
        self.groups = groups[self.order]
        if strata is None:
            self.strata = np.zeros(len(groups), dtype=np.intp)
            self._run_sizes = self.group_sizes
        else:
            self.strata = strata[self.order]
            self._run_sizes = np.diff(
                np.flatnonzero(np.diff(key[self.order], prepend=-1, append=-1))
            )
        self.sizes = np.bincount(self.strata)
        self.starts = self.sizes.cumsum() - self.sizes
        self._run_ends = self._run_sizes.cumsum()
        last = self._run_ends - 1
        self.runs = np.array([self._run_sizes, self.groups[last], self.strata[last]])

    @property
    def stratified(self) -> bool:
        return len(self.sizes) > 1

    @property
    def fixed(self) -> bool:
        """Whether no stratum holds two groups, so that nothing can move."""
        return len(self._run_sizes) == len(self.sizes)

    @property
    def paired(self) -> bool:
        return len(self._run_sizes) == len(self.groups) and bool((self.sizes == 2).all())

    @cached_property
    def log10_count(self) -> float:
        def log_factorials(sizes: Indices) -> float:
            times = np.bincount(sizes)
            return sum(times[n] * math.lgamma(n + 1) for n in np.flatnonzero(times).tolist())

        return float(log_factorials(self.sizes) - log_factorials(self._run_sizes)) / math.log(10)

    @cached_property
    def count(self) -> float:
        """How many there are: an int while it is short enough to read."""
        if self.log10_count > 18:
            return 10**self.log10_count if self.log10_count < 308 else math.inf
        filled = self._run_ends - self.starts[self.strata[self._run_ends - 1]]
        free = filled > self._run_sizes
        return math.prod(map(math.comb, filled[free].tolist(), self._run_sizes[free].tolist()))

    def stratum_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def group_sums(self, values: Floats) -> Floats:
        return np.bincount(self.groups, values).astype(np.float64, copy=False)

    def places(self) -> list[Indices]:
        """The units of each group, in the order of their rows."""
        by_group = np.lexsort((self.order, self.groups))
        return np.split(by_group, self.group_sizes.cumsum()[:-1])
