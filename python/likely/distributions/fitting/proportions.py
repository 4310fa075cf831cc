"""Fits of the categorical and the multinomial, whose estimates are shares of the counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from likely._types import Floats
from likely.data.arrays import first_cell
from likely.distributions.fitting import scalar
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit, no_observations, saved_array
from likely.distributions.fitting.vector import VectorFit, fixed_entries, refuse_censoring
from likely.distributions.parameters import COUNT, PROBABILITY
from likely.distributions.vector import indexed
from likely.errors import InputError

if TYPE_CHECKING:
    from likely.distributions.families.categories import Categorical, Multinomial

_MOST_CATEGORIES = 10**7


@dataclass(frozen=True)
class Tally:
    """The piece of a pass. `loglik` is at some reference probabilities."""

    counts: Floats
    weight: float
    loglik: float = 0.0

    def __add__(self, other: Self) -> Self:
        shorter, longer = sorted((self.counts, other.counts), key=len)
        counts = longer + np.pad(shorter, (0, len(longer) - len(shorter)))
        return type(self)(counts, self.weight + other.weight, self.loglik + other.loglik)


def _tally_codes(family: "type[Categorical]", batch: Batch) -> Tally:
    refuse_censoring(batch, family)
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


def _tally_counts(member: "Multinomial", batch: Batch) -> Tally:
    refuse_censoring(batch, type(member))
    kept = batch.weighted()
    logs = member.logpdf(kept.x)
    loglik = float(kept.sum(logs))
    if not math.isfinite(loglik):
        member._require_support(batch)
    return Tally(kept.sum(kept.x), kept.weight, loglik)


def fit_categorical(family: "type[Categorical]", rows: Rows, fixed: Any) -> "ProportionsFit":
    tally = rows.total(partial(_tally_codes, family))
    if isinstance(fixed, Mapping) and "p" in fixed:
        tally += Tally(np.zeros(PROBABILITY.check("fixed['p']", fixed["p"]).size), 0.0)
    return ProportionsFit(family, tally, None, {}, fixed)


def fit_multinomial(family: "type[Multinomial]", rows: Rows, fixed: Any) -> "ProportionsFit":
    pilot = rows.pilot().x
    if not pilot.size:
        no_observations()
    # Rows that are not valid are found by the pass, so any valid member will do until then.
    whole = COUNT.holds(pilot)
    sound = pilot if np.count_nonzero(whole) == whole.size else pilot[whole.all(axis=1)]
    trials = float(sound[0].sum(dtype=float)) if len(sound) else 0.0
    if isinstance(fixed, Mapping) and "n" in fixed:
        trials = COUNT.number("fixed['n']", fixed["n"])
        fixed = {name: value for name, value in fixed.items() if name != "n"}
    # Near the estimate, so that the log-likelihood there keeps its digits.
    shares = np.einsum("ij->j", sound, dtype=float) + 1
    member = family(trials, shares / shares.sum())
    tally = rows.total(partial(_tally_counts, member))
    return ProportionsFit(family, tally, member.p, {"n": trials}, fixed)


class ProportionsFit(VectorFit):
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
        own = {"counts": self._tally.counts, "reference": self._reference}
        return {**super()._more_state(), **own, "reference_loglik": self._tally.loglik}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        counts, fixed = saved_array(state, "counts", -1), self.fixed
        known = {"n": fixed.pop("n")} if self._family._event_ndim else {}
        reference = saved_array(state, "reference", len(counts)) if known else None
        tally = Tally(counts, self._weight, float(state["reference_loglik"]))
        ProportionsFit.__init__(self, self._family, tally, reference, known, fixed)
        self._set(loglik=float(state["loglik"]))

    def _all_names(self) -> tuple[str, ...]:
        return indexed("p", len(self._tally.counts))

    def _maximum(self, held: Floats) -> tuple[Floats, float]:
        counts, free = self._tally.counts, np.isnan(held)
        share, count = 1 - held[~free].sum(), counts[free].sum()
        if share < -1e-9 or (share > 1e-6 and not free.any()):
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
        return self._family(*self._known.values(), values)

    @property
    def dist(self) -> Any:
        return self._member(self._values)

    def _covariance(self) -> Floats:
        p = self.coef
        matrix = (self._share * np.diag(p) - np.outer(p, p)) / (self._count or 1)
        return np.where(np.isnan(self.se[:, None] + self.se), math.nan, matrix)

    def _bounds(self, j: int) -> tuple[float, float]:
        return 0.0, self._share

    def _signature(self) -> Floats:
        return np.hstack([np.trim_zeros(self._tally.counts, "b"), self.nobs])

    def _signature_beside(self, other: DistributionFit) -> Floats:
        if self._family._event_ndim or not isinstance(other, scalar.ScalarFit):
            return self._signature()
        counts = self._tally.counts
        codes = Batch(np.arange(float(len(counts))), counts, None).weighted()
        summary = scalar.Summary.of("poisson", np.ones(scalar.FRAME_SIZE), codes).numbers
        return scalar.signature_of(summary, scalar.checksum_of(summary))
