"""Fits of the categorical and the multinomial, whose estimates are shares of the counts."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from likely._types import Flags, Floats
from likely.data.arrays import first_cell, row_number
from likely.data.factors import Factor, level_order
from likely.distributions.fitting.likelihood import saved_array
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.fitting.result import Dist, DistributionFit, no_observations
from likely.distributions.fitting.scalar import ScalarFit
from likely.distributions.fitting.summary import Summary
from likely.distributions.fitting.vector import VectorFit, fixed_entries, refuse_censoring
from likely.distributions.parameters import COUNT, PROBABILITY
from likely.errors import InputError

_MOST_CATEGORIES = 10**7


@dataclass(frozen=True)
class Tally:
    """The piece of a pass. `loglik` is at some reference probabilities."""

    counts: Floats
    weight: float
    loglik: float = 0.0
    #: The text of each category, and whether the user chose their order.
    labels: tuple[str, ...] | None = None
    ordered: bool = False
    #: Whether every row of counts has the reference's total.
    even: bool = True

    def __add__(self, other: Self) -> Self:
        if self.labels is None and other.labels is None:
            labels, size = None, max(len(self.counts), len(other.counts))
            counts = sum(
                np.pad(each.counts, (0, size - len(each.counts))) for each in (self, other)
            )
        else:
            totals: dict[str, float] = {}
            for each in (self, other):
                if each.labels is None and each.weight:
                    raise InputError("x holds text in some batches and numbers in others.")
                for label, count in zip(each.labels or (), each.counts.tolist(), strict=False):
                    totals[label] = totals.get(label, 0.0) + count
            labels, counts = tuple(totals), list(totals.values())  # type: ignore[assignment]
        sums = np.asarray(counts), self.weight + other.weight, self.loglik + other.loglik
        return type(self)(*sums, labels, self.ordered or other.ordered, self.even and other.even)


def category_names(labels: Iterable[object]) -> tuple[str, ...]:
    return tuple(f"p[{label}]" for label in labels)


def _tally_labels(batch: Batch, column: Factor) -> Tally:
    missing = (column.codes < 0) & (True if batch.weights is None else batch.weights > 0)
    if missing.any():
        raise InputError(
            f"x[{row_number(int(missing.argmax()))}] is missing. Label or remove that row."
        )
    kept = batch._replace(x=column.codes).weighted()
    counts = np.bincount(kept.x, kept.weights, len(column.levels)).astype(float)
    return Tally(counts, kept.weight, 0.0, tuple(map(str, column.levels)), column.ordered)


def _tally_codes(family: Family, batch: Batch) -> Tally:
    refuse_censoring(batch, family)
    if isinstance(batch.x, Factor):
        return _tally_labels(batch, batch.x)
    kept = batch.weighted()
    with np.errstate(invalid="ignore"):
        codes = kept.x.astype(np.intp, copy=False)
    # Without its sign, a negative code is a huge one.
    outside = codes.view(np.uintp).max(initial=0) >= _MOST_CATEGORIES
    if outside or (codes is not kept.x and (codes != kept.x).any()):
        bad = ~(COUNT.holds(batch.x) & (batch.x < _MOST_CATEGORIES))
        bad &= True if batch.weights is None else batch.weights > 0
        raise InputError(
            f"Categorical needs {family._support_words}, below {_MOST_CATEGORIES:,}, but "
            f"{first_cell('x', batch.x, bad)}. {family._remedy}"
        )
    return Tally(np.bincount(codes, kept.weights).astype(float), kept.weight)


def _tally_counts(member: Member, any_total: bool, batch: Batch) -> Tally:
    refuse_censoring(batch, type(member))
    kept = batch.weighted()
    loglik = float(kept.sum(member.logpdf(kept.x)))
    if math.isfinite(loglik):
        return Tally(kept.sum(kept.x), kept.weight, loglik)
    with np.errstate(all="ignore"):
        totals = np.where(COUNT.holds(batch.x), batch.x, 0).sum(axis=1, dtype=float)
    own = type(member)(totals, member.p)
    own._require_support(batch)
    used = np.ones(len(totals), bool) if batch.weights is None else batch.weights > 0
    if not any_total:
        row = int(np.argmax(used & (totals != member.n)))
        raise InputError(
            f"n is fixed at {member.n:g}, but x[{row_number(row)}] sums to {totals[row]:g}. Leave "
            "n out to give each row its own total."
        )
    loglik = float(kept.sum(own.logpdf(batch.x)[used]))
    return Tally(kept.sum(kept.x), kept.weight, loglik, even=False)


def fit_categorical(family: Family, rows: Rows, fixed: Any) -> "ProportionsFit[Any]":
    tally = rows.total(partial(_tally_codes, family))
    if tally.labels is not None:
        # Adding merges levels that have one text.
        tally += Tally(np.zeros(0), 0.0)
        counts = dict(zip(tally.labels or (), tally.counts.tolist(), strict=True))
        seen = [label for label, count in counts.items() if count]
        labels = tuple(seen if tally.ordered else sorted(seen, key=level_order))
        tally = replace(tally, counts=np.array([counts[each] for each in labels]), labels=labels)
    elif isinstance(fixed, Mapping) and "p" in fixed:
        tally += Tally(np.zeros(PROBABILITY.check("fixed['p']", fixed["p"]).size), 0.0)
    fit: ProportionsFit[Any] = ProportionsFit(family, tally, None, {}, fixed)
    fit._set(_rows=rows)
    return fit


def fit_multinomial(family: Family, rows: Rows, fixed: Any) -> "ProportionsFit[Any]":
    pilot = rows.pilot().x
    if not pilot.size:
        no_observations()
    # Rows that are not valid are found by the pass, so any valid member will do until then.
    whole = COUNT.holds(pilot)
    sound = pilot if np.count_nonzero(whole) == whole.size else pilot[whole.all(axis=1)]
    trials = float(sound[0].sum(dtype=float)) if len(sound) else 0.0
    any_total = not (isinstance(fixed, Mapping) and "n" in fixed)
    if not any_total:
        trials = COUNT.number("fixed['n']", fixed["n"])
        fixed = {name: value for name, value in fixed.items() if name != "n"}
    # Near the estimate, so that the log-likelihood there keeps its digits.
    shares = np.einsum("ij->j", sound, dtype=float) + 1
    member = family(trials, shares / shares.sum())
    tally = rows.total(partial(_tally_counts, member, any_total))
    known = {"n": trials} if tally.even else {}
    fit: ProportionsFit[Any] = ProportionsFit(family, tally, member.p, known, fixed)
    fit._set(_rows=rows)
    return fit


class ProportionsFit(VectorFit[Dist]):
    """The last category that is not fixed takes what the others leave."""

    _kind = "proportions"
    _tally: Tally
    _reference: Floats | None
    _known: dict[str, float]

    def __init__(
        self,
        family: type,
        tally: Tally,
        reference: Floats | None,
        known: dict[str, float],
        fixed: Any,
    ) -> None:
        count = float(tally.counts.sum())
        if not count > 0:
            no_observations()
        self._set(_family=family, _tally=tally, _reference=reference, _known=known)
        size = len(tally.counts)
        entries = {}
        if fixed is not None:
            entries = fixed_entries(fixed, self._all_names(), {"p": PROBABILITY}, size)
        self._set(_fixed={**known, **entries})
        if entries:
            held = self._held()
            p, loglik = self._maximum(held)
            free = np.isnan(held)
            count = float(tally.counts[free].sum())
        else:
            p, free = tally.counts / count, np.ones(size, dtype=bool)
            loglik = self._loglik_at(p)
        own = p[free]
        share, coef = float(own.sum()), own[:-1]
        free[free.nonzero()[0][-1:]] = False
        variance = coef * (share - coef) / (count or 1)
        variance[variance <= 0] = math.nan
        self._set(
            _values=p,
            _free=free,
            _share=share,
            _count=count,
            coef=coef,
            se=np.sqrt(variance),
            loglik=loglik,
            _weight=float(tally.weight),
            status="boundary" if len(coef) and not own.all() else "converged",
        )

    #: The probability and the count of the categories that are not fixed.
    _share: float
    _count: float

    def _more_state(self) -> dict[str, Any]:
        own: dict[str, Any] = {"counts": self._tally.counts, "reference": self._reference}
        if self._tally.labels:
            own["labels"] = list(self._tally.labels)
        return {**super()._more_state(), **own, "reference_loglik": self._tally.loglik}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        counts, fixed = saved_array(state, "counts", -1), self.fixed
        known = {"n": fixed.pop("n")} if "n" in fixed else {}
        reference = (
            saved_array(state, "reference", len(counts)) if self._family._event_ndim else None
        )
        labels = tuple(map(str, state["labels"])) if "labels" in state else None
        tally = Tally(counts, self._weight, float(state["reference_loglik"]), labels)
        ProportionsFit.__init__(self, self._family, tally, reference, known, fixed)
        self._set(loglik=float(state["loglik"]))

    def _all_names(self) -> tuple[str, ...]:
        return category_names(self._tally.labels or range(len(self._tally.counts)))

    def _maximum(self, held: Floats) -> tuple[Floats, float]:
        counts, free = self._tally.counts, np.isnan(held)
        share, count = 1 - held[~free].sum(), counts[free].sum()
        if share < -1e-9 or (held < 0).any() or (share > 1e-6 and not free.any()):
            raise InputError(f"The fixed probabilities sum to {1 - share:.9g}, but p sums to 1.")
        p = held.copy()
        p[free] = max(share, 0.0) * (counts[free] / count if count else 1 / max(free.sum(), 1))
        return p, self._loglik_at(p)

    def _loglik_at(self, p: Floats) -> float:
        counts = self._tally.counts
        seen = counts > 0
        with np.errstate(divide="ignore"):
            logs = np.log((p if self._reference is None else p / self._reference)[seen])
        return self._tally.loglik + float(counts[seen] @ logs)

    def _member(self, values: Floats) -> Any:
        values = np.where(np.isnan(values), max(1 - np.nansum(values), 0.0), values)
        if self._family._event_ndim:
            # Rows of different totals are described by one draw.
            return self._family(self._known.get("n", 1), values)
        return self._family(values, self._tally.labels)

    @property
    def dist(self) -> Dist:
        member: Dist = self._member(self._values)
        return member

    def _covariance(self) -> Floats:
        p = self.coef
        matrix = (self._share * np.diag(p) - np.outer(p, p)) / (self._count or 1)
        return np.where(np.isnan(self.se[:, None] + self.se), math.nan, matrix)

    def _moves(self, batch: Batch) -> Floats:
        """The influence of each row, which unlike its score exists if a category is empty."""
        counts, shared = batch.x, np.isnan(self._held())
        if isinstance(counts, Factor):
            places = {label: code for code, label in enumerate(self._tally.labels or ())}
            counts = counts.look_up([places.get(str(each), -1) for each in counts.levels], -1)
        if counts.ndim == 1:
            counts = counts[:, None] == np.arange(len(shared))
        moves = self._share * counts[:, self._free] - np.outer(
            counts[:, shared].sum(axis=1), self.coef
        )
        return np.asarray(np.nan_to_num(moves / (self._count * self.se)))

    def _influence(self) -> tuple[Callable[[Batch], Floats], Rows]:
        return self._moves, self._kept_rows("robust")

    def _space(self) -> tuple[Floats, Floats]:
        return np.zeros(len(self.coef)), np.full(len(self.coef), self._share)

    def _is_regular(self) -> Flags:
        """The count in one category is binomial, whichever others are empty."""
        return ~np.isnan(self.se)

    def _signature(self) -> Floats:
        tally = self._tally
        marks = [zlib.crc32(repr(tally.labels).encode()) if tally.labels else 0, 0.0]
        if self._reference is not None:
            # The multinomial coefficients tell apart rows that have the same column totals.
            marks[1] = tally.loglik - tally.counts @ np.log(self._reference) + tally.counts.sum()
        return np.hstack([np.trim_zeros(tally.counts, "b"), self.nobs, marks])

    def _signature_beside(self, other: DistributionFit[Any]) -> Floats:
        if self._family._event_ndim or self._tally.labels or not isinstance(other, ScalarFit):
            return self._signature()
        counts = self._tally.counts
        codes = Batch(np.arange(float(len(counts))), counts, None).weighted()
        summary = Summary.about("poisson", 1.0, codes)
        return summary.signature(summary.checksum())
