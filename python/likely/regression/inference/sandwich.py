"""Covariances that do not trust the model's variance (White 1980; Liang and Zeger 1986)."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.arrays import row_number
from likely.data.design.model import Batch
from likely.data.factors import Factor, Level, factorize
from likely.errors import InputError, check_choice
from likely.regression.inference.diagnostics import class_influence
from likely.regression.predictor import Predictor, used_flags
from likely.regression.rows import MemoryRows

if TYPE_CHECKING:
    from likely.regression.fit import GLMFit

# The most sums that are held at once; further clusters take another pass.
_MOST_CELLS = 20_000_000


@np.errstate(all="ignore")
def covariance(fit: "GLMFit", kind: str, cluster: Any) -> tuple[Floats, str]:
    """The covariance in the basis, and words for it."""
    kind = kind.lower() if isinstance(kind, str) else kind
    check_choice("kind", kind, ("hc0", "hc1", "hc3") if cluster is None else ("hc0", "hc1"))
    maximum, units = fit._maximum, fit.nobs
    if cluster is None:
        meat, words = _row_meat(fit, "hc3" if kind == "hc3" else "hc0"), kind.upper()
    else:
        meat, count = _cluster_meat(fit, cluster)
        if count < 2:
            raise InputError("Clustered errors need at least two clusters, but there is one.")
        meat *= count / (count - 1)
        words, units = f"{kind.upper()}, in {count:,} clusters", units - 1
    if np.isnan(meat).any():
        raise InputError("A row has leverage 1, so HC3 is undefined. Use 'hc1', or pool its level.")
    if kind == "hc1":
        meat *= units / (fit.nobs - fit._rank) if fit.nobs > fit._rank else np.nan
    product = maximum.inverse @ meat @ maximum.inverse
    return (product + product.T) / 2, words


def _row_meat(fit: "GLMFit", kind: str) -> Floats:
    maximum = fit._maximum
    if kind == "hc3" and fit._family.classes:
        predictor, separating = (
            replace(fit._predictor(), covariance=maximum.inverse),
            maximum.separating,
        )

        def work(batch: Batch) -> tuple[Floats, int]:
            scores = class_influence(predictor, batch, separating)[0]
            used, spread = used_flags(batch), np.zeros((batch.count, scores.shape[1]))
            units = (
                batch.columns["frequencies"][used, None] if "frequencies" in batch.columns else 1
            )
            spread[used] = scores * np.sqrt(units)
            return _squared(
                predictor, batch, spread, np.arange(batch.count), batch.count
            ), batch.fingerprint or 0

        meat, fingerprint = fit._data.reduce(work, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        fit._data.verify(fingerprint % 2**64)
        return meat
    coef, inverse = (
        maximum.basis.from_centred(maximum.coef),
        maximum.inverse if kind == "hc3" else None,
    )
    request = core.glm.Request(
        fit._family.native, maximum.basis, "basis", coef, kind, maximum.separating, inverse
    )
    return fit._data.sums(request).information


def _group_sums(
    predictor: Predictor, batch: Batch, scores: Floats, groups: Array, count: int
) -> Floats:
    request = core.glm.Request(
        predictor.family.native, core.glm.Basis(*predictor.basis), measure=True
    )
    return core.glm.group_sums(batch.rows, request, scores, groups, count)


def _squared(
    predictor: Predictor, batch: Batch, scores: Floats, groups: Array, count: int
) -> Floats:
    """The sum over groups of the outer product of their scores."""
    size = len(predictor.coef)
    meat, run = np.zeros((size, size)), _MOST_CELLS // max(size, 1)
    for first in range(0, count, run):
        shifted = groups.astype(np.int64) - first if first else groups
        sums = _group_sums(predictor, batch, scores, shifted, min(run, count - first))
        meat += sums.T @ sums
    return meat


def _clusters(batch: Batch, cluster: Any) -> tuple[Factor, Array]:
    """The labels, and which of them have rows."""
    if isinstance(cluster, str):
        name, values = cluster, batch.frame.column(cluster)
    else:
        name, values = "cluster", batch.frame.beside("cluster", cluster)
    factor = values if isinstance(values, Factor) else factorize(values, dense=len(values))
    used, gaps = batch.model.roles.used(batch.frame), factor.missing()
    if gaps is not None and (gaps := gaps if used is None else gaps & used).any():
        row = row_number(int(np.argmax(gaps)))
        raise InputError(f"{name}[{row}] is missing. Give every row that was used a cluster.")
    return factor, factor.present(used)


def _cluster_meat(fit: "GLMFit", cluster: Any) -> tuple[Floats, int]:
    rows, predictor, separating = fit._data, fit._predictor(), fit._maximum.separating

    def scores(batch: Batch) -> Floats:
        values = predictor.describe(batch, "score", separating)
        return values if separating is None else np.nan_to_num(values, copy=False)

    if isinstance(rows, MemoryRows):
        factor, present = _clusters(rows.batch, cluster)
        own = rows.map(scores, None)
        return _squared(predictor, rows.batch, own, factor.codes, len(present)), int(present.sum())
    if not isinstance(cluster, str):
        raise InputError("With data read in batches, cluster must name a column.")

    def work(batch: Batch) -> _Totals:
        factor, present = _clusters(batch, cluster)
        sums = _group_sums(predictor, batch, scores(batch), factor.codes, len(present))
        return _Totals(
            [factor.levels[k] for k in np.flatnonzero(present).tolist()],
            sums[present],
            batch.fingerprint or 0,
        )

    totals = rows.reduce(work, extra=[cluster])
    rows.verify(totals.fingerprint % 2**64)
    sums = totals.sums[: len(totals.places)]
    return sums.T @ sums, len(sums)


class _Totals:
    """The summed scores of clusters that may span batches."""

    def __init__(self, labels: list[Level], sums: Floats, fingerprint: int) -> None:
        self.places = {label: place for place, label in enumerate(labels)}
        self.sums, self.fingerprint = sums, fingerprint

    def __add__(self, other: "_Totals") -> "_Totals":
        places = [self.places.setdefault(label, len(self.places)) for label in other.places]
        if len(self.places) > len(self.sums):
            self.sums = np.pad(self.sums, [(0, len(self.places)), (0, 0)])
        self.sums[places] += other.sums[: len(places)]
        self.fingerprint += other.fingerprint
        return self
