"""Covariances that do not trust the likelihood (White 1982; Liang and Zeger 1986)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from likely._types import Floats
from likely.data.labels import Labels
from likely.distributions.fitting.observations import total_by
from likely.distributions.fitting.passes import Batch, Rows
from likely.errors import InputError, check_choice

#: How far one unit of each row's weight moves the estimates, in their standard errors.
Influence = Callable[[Batch], Floats]

_MOST_CELLS = 2**21


class Sandwich(NamedTuple):
    #: Times its transpose it is the covariance.
    root: Floats
    df: float
    words: str


@dataclass(frozen=True)
class _Sums:
    total: Floats
    products: Floats
    clusters: dict[Any, Floats]

    def __add__(self, other: Self) -> Self:
        for label, sums in other.clusters.items():
            self.clusters[label] = self.clusters.get(label, 0.0) + sums
        return type(self)(self.total + other.total, self.products + other.products, self.clusters)


def sandwich(
    influence: Influence, rows: Rows, se: Floats, nobs: float, kind: str, cluster: Any
) -> Sandwich:
    """A row of the root is NaN where the model has no error, or only rounding is left of it."""
    kind = kind.lower() if isinstance(kind, str) else kind
    if kind in ("hc2", "hc3", "cr2"):
        raise InputError(f"kind={kind!r} needs leverages, which only regressions have. Use 'hc1'.")
    check_choice("kind", kind, ("hc0", "hc1"))
    work = partial(_sums, influence, len(se))
    sums = rows.total(work) if cluster is None else total_by(rows, cluster, work)
    if not (np.abs(sums.total) < 1e-3 * (1 + np.sqrt(sums.products.diagonal()))).all():
        raise InputError("The data have changed since this fit was made. Fit them again.")
    meat, df, words, units = sums.products, np.inf, kind.upper(), nobs
    if cluster is not None:
        if (count := len(sums.clusters)) < 2:
            raise InputError("Clustered errors need at least two clusters, but there is one.")
        totals = np.array(list(sums.clusters.values()))
        meat, df, units = totals.T @ totals * count / (count - 1), count - 1, nobs - 1
        words += f", in {count:,} clusters"
    if kind == "hc1":
        meat = meat * (units / (nobs - len(se)) if nobs > len(se) else 0.0)
    values, vectors = np.linalg.eigh(meat)
    unit = np.where(meat.diagonal() > 1e-10, se, np.nan)
    return Sandwich(unit[:, None] * vectors * np.sqrt(np.maximum(values, 0)), df, words)


def _sums(influence: Influence, size: int, batch: Batch, labels: Labels | None = None) -> _Sums:
    weights = np.ones(len(batch.x)) if batch.weights is None else batch.weights
    used = np.flatnonzero(weights)
    total, products = np.zeros(size), np.zeros((size, size))
    by_label = np.zeros((0 if labels is None else len(labels.levels), size))
    for rows in np.array_split(used, len(used) * size // _MOST_CELLS + 1):
        moves = influence(batch.rows(rows))
        weighted = weights[rows, None] * moves
        total, products = total + weighted.sum(axis=0), products + moves.T @ weighted
        if labels is not None:
            np.add.at(by_label, labels.codes[rows], weighted)
    if labels is None:
        return _Sums(total, products, {})
    seen = np.unique(labels.codes[used])
    return _Sums(
        total, products, dict(zip(labels.levels[seen].tolist(), by_label[seen], strict=True))
    )
