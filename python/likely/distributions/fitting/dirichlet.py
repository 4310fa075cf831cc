"""The fit of a Dirichlet distribution, from the mean log of each proportion."""

import math
from functools import partial
from typing import Any

import numpy as np

from likely._types import Floats
from likely.distributions.fitting.likelihood import saved_array
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.fitting.result import Dist, NoMaximumError, no_observations
from likely.distributions.fitting.summary import SAVED_SIZE, Summary
from likely.distributions.fitting.vector import VectorFit, ascend, fixed_entries, refuse_censoring
from likely.distributions.parameters import POSITIVE, indexed
from likely.distributions.special import trigamma
from likely.errors import InputError


def _summarise(member: Member, batch: Batch) -> Summary:
    """Each column summarised as a gamma variable about the member's mean."""
    refuse_censoring(batch, type(member))
    member._require_support(batch)
    columns = (
        Summary.about("gamma", centre, Batch(x, batch.weights))
        for centre, x in zip(member.mean(), batch.x.T, strict=True)
    )
    return Summary(np.array([column.numbers for column in columns]))


def fit_dirichlet(family: Family, rows: Rows, fixed: Any) -> "DirichletFit[Any]":
    pilot = rows.pilot()
    if not len(pilot.x):
        no_observations()
    if pilot.x.shape[1] < 2:
        raise InputError("x must have a column for each of two or more proportions.")
    member = family(pilot.sum(np.fmin(np.fmax(pilot.x.astype(float), 1e-300), 1)) / pilot.weight)
    summary = rows.total(partial(_summarise, member))
    means = summary["total"] / summary["weight"]
    if np.abs(np.log(means / member.mean())).max() > 1:
        member = family(means)
        summary = rows.total(partial(_summarise, member))
    fit: DirichletFit[Any] = DirichletFit(family, member.mean(), summary, fixed)
    fit._set(_rows=rows)
    return fit


class DirichletFit(VectorFit[Dist]):
    _kind = "dirichlet"
    _centre: Floats
    _summary: Summary

    def __init__(self, family: type, centre: Floats, summary: Summary, fixed: Any) -> None:
        weight = float(summary["weight"][0])
        self._set(_family=family, _centre=centre, _summary=summary, _weight=weight)
        domains = {"alpha": POSITIVE}
        self._set(_fixed=fixed_entries(fixed, self._all_names(), domains, len(centre)))
        held = self._held()
        constant = summary["highest"] == -summary["negated_lowest"]
        if constant.all() and not self._fixed:
            raise NoMaximumError(
                "All the rows of x are equal, so the Dirichlet likelihood has no maximum."
            )
        alpha, loglik = self._maximum(held)
        free = np.isnan(held)
        own, shared = self._inverse_information(alpha, free)
        se = np.sqrt(own + shared * own**2)[free] / math.sqrt(weight)
        self._set(_values=alpha, _free=free, coef=alpha[free], se=se, loglik=loglik)
        self._set(status="converged")

    def _more_state(self) -> dict[str, Any]:
        own = {"centre": self._centre, "summary": self._summary.saved()}
        return {**super()._more_state(), **own}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        centre = saved_array(state, "centre", -1)
        summary = Summary.restored(saved_array(state, "summary", len(centre), SAVED_SIZE), {})
        self._set(_centre=centre, _summary=summary)
        self._set(_free=np.isnan(self._held()))
        self._restore_values(coef, se)

    def _all_names(self) -> tuple[str, ...]:
        return indexed("alpha", len(self._centre))

    def _member(self, values: Floats) -> Any:
        return self._family(values)

    @staticmethod
    def _inverse_information(alpha: Floats, free: Any) -> tuple[Floats, float]:
        """For one row it is diag(own) + shared outer(own, own), by Sherman and Morrison."""
        own = np.where(free, 1 / trigamma(alpha), 0.0)
        return own, 1 / (1 / trigamma(alpha.sum()) - own.sum())

    def _maximum(self, held: Floats) -> tuple[Floats, float]:
        free, centre, weight = np.isnan(held), self._centre, self.nobs
        drift, centred = self._summary["drift"] / weight, self._summary["centred"] / weight
        # Rows that sum to 1 only to rounding count as divided by their sum.
        logs = centred + (drift - centre @ drift)

        def loglik(alpha: Floats) -> float:
            if not POSITIVE.holds(alpha).all():
                return -math.inf
            return float(weight * (self._member(alpha).logpdf(centre) + (alpha - 1) @ logs))

        def newton(alpha: Floats) -> tuple[Floats, float]:
            mean, expected, _ = self._member(alpha)._anchor()
            offset = np.log(centre / mean)
            near = np.abs(offset) < 0.5
            offset[near] = np.log1p((centre - mean)[near] / mean[near])
            score = logs + offset - expected - (centre - mean).sum()
            own, shared = self._inverse_information(alpha, free)
            step = own * (score + shared * (own @ score))
            return step, weight * float(step @ score)

        mean = centre * (1 + drift)
        spread = -mean @ (centred - np.log1p(drift) + drift)
        size = (len(mean) - 1) / (2 * spread) if spread > 0 else 1.0
        return ascend(loglik, newton, np.where(free, size * mean, held), weight)

    def _covariance(self) -> Floats:
        own, shared = self._inverse_information(self._values, self._free)
        own = own[self._free]
        return (np.diag(own) + shared * np.outer(own, own)) / self.nobs

    def _row_scores(self, batch: Batch) -> Floats:
        expected = self._member(self._values).expected_statistics()
        return np.asarray(np.log(batch.x, dtype=float) - expected)[:, self._free]

    def _space(self) -> tuple[Floats, Floats]:
        return np.zeros(len(self.coef)), np.full(len(self.coef), math.inf)

    def _signature(self) -> Floats:
        summary = self._summary
        # With the means, the mean logs are all that the likelihood knows of the data.
        logs = np.log(self._centre) + (summary["drift"] + summary["centred"]) / self.nobs
        return np.concatenate([[self.nobs], summary["total"], logs - 1])
