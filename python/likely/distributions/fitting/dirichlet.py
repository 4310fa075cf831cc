"""The fit of a Dirichlet distribution, from the mean log of each proportion."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.distributions.exponential_family import trigamma
from likely.distributions.fitting import scalar
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import NoMaximumError, no_observations, saved_array
from likely.distributions.fitting.vector import VectorFit, ascend, fixed_entries, refuse_censoring
from likely.distributions.parameters import POSITIVE
from likely.distributions.vector import indexed
from likely.errors import InputError

if TYPE_CHECKING:
    from likely.distributions.families.dirichlet import Dirichlet


def _summarise(member: "Dirichlet", batch: Batch) -> scalar.Summary:
    """Each column summarised as a gamma variable about the member's mean."""
    refuse_censoring(batch, type(member))
    member._require_support(batch)
    columns = (
        scalar.Summary.of("gamma", np.array([centre, 1.0, 1.0]), Batch(x, batch.weights, None))
        for centre, x in zip(member.mean(), batch.x.T, strict=True)
    )
    return scalar.Summary(np.array([column.numbers for column in columns]))


def fit_dirichlet(family: "type[Dirichlet]", rows: Rows, fixed: Any) -> "DirichletFit":
    pilot = rows.pilot()
    if not len(pilot.x):
        no_observations()
    if pilot.x.shape[1] < 2:
        raise InputError("x must have a column for each of two or more proportions.")
    member = family(pilot.sum(np.fmin(np.fmax(pilot.x.astype(float), 1e-300), 1)) / pilot.weight)
    summary = rows.total(partial(_summarise, member)).numbers
    means = summary[:, scalar.TOTAL] / summary[:, scalar.WEIGHT]
    if np.abs(np.log(means / member.mean())).max() > 1:
        member = family(means)
        summary = rows.total(partial(_summarise, member)).numbers
    return DirichletFit(family, member.mean(), summary, fixed)


class DirichletFit(VectorFit):
    _kind = "dirichlet"
    _centre: Floats
    _summary: Floats

    def __init__(self, family: type, centre: Floats, summary: Floats, fixed: Any) -> None:
        weight = float(summary[0, scalar.WEIGHT])
        self._set(_family=family, _centre=centre, _summary=summary, _weight=weight)
        domains = {"alpha": POSITIVE}
        self._set(_fixed=fixed_entries(fixed, self._all_names(), domains, len(centre)))
        held = self._held()
        constant = summary[:, scalar.HIGHEST] == -summary[:, scalar.NEGATED_LOWEST]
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
        own = {"centre": self._centre, "summary": scalar.blurred(self._summary)}
        return {**super()._more_state(), **own}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        centre = saved_array(state, "centre", -1)
        summary = saved_array(state, "summary", len(centre), scalar.SUMMARY_SIZE)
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
        drift, gap = self._summary[:, [scalar.DRIFT, scalar.GAP]].T / weight
        # Rows that sum to 1 only to rounding count as divided by their sum.
        logs = gap + (drift - centre @ drift)

        def loglik(alpha: Floats) -> float:
            if not POSITIVE.holds(alpha).all():
                return -math.inf
            return float(weight * (self._member(alpha).logpdf(centre) + (alpha - 1) @ logs))

        def newton(alpha: Floats) -> tuple[Floats, float]:
            mean, gaps, _ = self._member(alpha)._anchor()
            tilt = np.log(centre / mean)
            near = np.abs(tilt) < 0.5
            tilt[near] = np.log1p((centre - mean)[near] / mean[near])
            score = logs + tilt - gaps - (centre - mean).sum()
            own, shared = self._inverse_information(alpha, free)
            step = own * (score + shared * (own @ score))
            return step, weight * float(step @ score)

        mean = centre * (1 + drift)
        spread = -mean @ (gap - np.log1p(drift) + drift)
        size = (len(mean) - 1) / (2 * spread) if spread > 0 else 1.0
        return ascend(loglik, newton, np.where(free, size * mean, held), weight)

    def _covariance(self) -> Floats:
        own, shared = self._inverse_information(self._values, self._free)
        own = own[self._free]
        return (np.diag(own) + shared * np.outer(own, own)) / self.nobs

    def _bounds(self, j: int) -> tuple[float, float]:
        return POSITIVE.limits

    def _signature(self) -> Floats:
        summary = self._summary
        # With the means, the mean logs are all that the likelihood knows of the data.
        logs = np.log(self._centre) + summary[:, [scalar.DRIFT, scalar.GAP]].sum(axis=1) / self.nobs
        return np.concatenate([[self.nobs], summary[:, scalar.TOTAL], logs - 1])
