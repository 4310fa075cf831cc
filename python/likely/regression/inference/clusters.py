"""The clusters of a fit's rows, and the sums of the scores within them."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats
from likely.data.arrays import row_number
from likely.data.containers import is_pandas
from likely.data.design.model import Batch
from likely.data.factors import Factor, factorize
from likely.data.frames import is_frame
from likely.data.labels import columns_of
from likely.errors import InputError
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.rows import MemoryRows, Rows

# The most sums that are held at once; further clusters take another pass.
_MOST_CELLS = 20_000_000
# Each further column doubles the terms of the sum.
_MOST_WAYS = 8


def ways_of(cluster: Any, rows: Rows) -> list[Any]:
    """The cluster variables, each a column's name or a label for every row."""
    ways = [cluster]
    count = rows.batch.count if isinstance(rows, MemoryRows) else None
    if is_pandas(cluster) and cluster.ndim == 2:
        ways = [cluster.iloc[:, j] for j in range(cluster.shape[1])]
    elif is_frame(cluster):
        ways = list(columns_of(cluster, "cluster").values())
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and len(cluster) not in (count, 0):
        several = len(cluster) <= _MOST_WAYS and all(hasattr(way, "__len__") for way in cluster)
        ways = list(cluster) if several else ways
    if not 0 < len(ways) <= _MOST_WAYS:
        raise InputError(f"cluster takes 1 to {_MOST_WAYS} columns, but it has {len(ways):,}.")
    if count is None and not all(isinstance(way, str) for way in ways):
        raise InputError("With data read in batches, cluster must name a column.")
    return ways


def labels_of(batch: Batch, way: Any) -> tuple[Factor, Flags]:
    """The labels of one cluster variable, and which of them have rows."""
    if isinstance(way, str):
        name, values = way, batch.frame.column(way)
    else:
        name, values = "cluster", batch.frame.beside("cluster", way)
    factor = values if isinstance(values, Factor) else factorize(values, dense=len(values))
    used, missing = batch.model.roles.used(batch.frame), factor.missing()
    if missing is not None and (missing := missing if used is None else missing & used).any():
        row = row_number(int(np.argmax(missing)))
        raise InputError(f"{name}[{row}] is missing. Give every row that was used a cluster.")
    return factor, factor.present(used)


def _crossed(batch: Batch, factors: Sequence[Factor]) -> tuple[Array, Array]:
    """Codes of the combinations that the used rows have, and a row of each combination."""
    used = batch.model.roles.used(batch.frame)
    rows: Any = slice(None) if used is None else np.flatnonzero(used)
    own, count = np.zeros(1, np.int64), 1
    for factor in factors:
        own, count = own * len(factor.levels) + factor.codes[rows], count * len(factor.levels)
        if count > batch.count or factor is factors[-1]:
            own, examples = core.levels.rank_whole(own)
            count = len(examples)
    if used is None:
        return own, examples
    codes = np.full(batch.count, -1)
    codes[rows] = own
    return codes, rows[examples]


def multiway_meat(
    rows: Rows, source: RowScores, ways: list[Any]
) -> tuple[Floats, Floats, list[int]]:
    """The sum of Cameron, Gelbach and Miller (2011), each term with its own G / (G - 1).

    Also the diagonal of that sum without signs, and the number of clusters of each way.
    """
    size = source.size
    meat, unsigned, counts = np.zeros((size, size)), np.zeros(size), []
    for order in range(1, len(ways) + 1):
        for chosen in itertools.combinations(ways, order):
            term, count = _meat(rows, source, chosen)
            require_several(count)
            term *= count / (count - 1)
            meat, unsigned = meat + math.pow(-1, order - 1) * term, unsigned + term.diagonal()
            counts.append(count)
    return meat, unsigned, counts[: len(ways)]


def require_several(count: int) -> None:
    if count < 2:
        raise InputError("Clustered errors need at least two clusters, but there is one.")


def squared_sums(
    source: RowScores, batch: Batch, scores: Floats, groups: Array, count: int
) -> Floats:
    """The sum over groups of the outer product of their scores."""
    size = source.size
    meat, run = np.zeros((size, size)), _MOST_CELLS // max(size, 1)
    for first in range(0, count, run):
        shifted = groups.astype(np.int64) - first if first else groups
        sums = source.group_sums(batch, scores, shifted, min(run, count - first))
        meat += sums.T @ sums
    return meat


def _meat(rows: Rows, source: RowScores, ways: Sequence[Any]) -> tuple[Floats, int]:
    """Of the clusters that these ways form together, with their number."""
    if isinstance(rows, MemoryRows):
        factors, presents = zip(*(labels_of(rows.batch, way) for way in ways), strict=True)
        codes, present = factors[0].codes, presents[0]
        if len(ways) > 1:
            codes, examples = _crossed(rows.batch, factors)
            present = np.ones(len(examples), bool)
        scores, count = rows.map(source.scores, None), len(present)
        meat = np.zeros((source.size, source.size))
        if len(ways) > 1 and not source.predictor.family.is_multivariate and source.extra is None:
            # Most combinations may have one row, whose square needs no table.
            shared = np.bincount(codes + 1)[1:] > 1
            count, alone = int(shared.sum()), np.append(~shared, False)[codes]
            if alone.any():
                meat = source.squares(rows.batch, alone * np.sqrt(units_of(rows.batch)))
            codes = np.append(np.where(shared, shared.cumsum() - 1, -1), -1)[codes]
        return meat + squared_sums(source, rows.batch, scores, codes, count), int(present.sum())

    def work(batch: Batch) -> _Totals:
        factors = [labels_of(batch, way)[0] for way in ways]
        codes, first = _crossed(batch, factors)
        labels = ([each.levels[code] for code in each.codes[first].tolist()] for each in factors)
        sums = source.group_sums(batch, source.scores(batch), codes, len(first))
        return _Totals(list(zip(*labels, strict=True)), sums, batch.fingerprint or 0)

    totals = rows.reduce(work, extra=ways)
    rows.verify(totals.fingerprint % 2**64)
    sums = totals.sums[: len(totals.places)]
    return sums.T @ sums, len(sums)


class _Totals:
    """The summed scores of clusters that may span batches."""

    def __init__(self, labels: Sequence[Hashable], sums: Floats, fingerprint: int) -> None:
        self.places = {label: place for place, label in enumerate(labels)}
        self.sums, self.fingerprint = sums, fingerprint

    def __add__(self, other: "_Totals") -> "_Totals":
        places = [self.places.setdefault(label, len(self.places)) for label in other.places]
        if len(self.places) > len(self.sums):
            self.sums = np.pad(self.sums, [(0, len(self.places)), (0, 0)])
        self.sums[places] += other.sums[: len(places)]
        self.fingerprint += other.fingerprint
        return self
