"""The fit of a multivariate normal distribution, from its sums of products."""

import contextlib
import math
from collections.abc import Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.distributions.blocks import eliminate
from likely.distributions.fitting.likelihood import saved_array
from likely.distributions.fitting.passes import Batch, Family, Rows
from likely.distributions.fitting.result import (
    Dist,
    NoMaximumError,
    check_fixed,
    no_observations,
    require_support,
)
from likely.distributions.fitting.vector import (
    VectorFit,
    ascend,
    check_size,
    fixed_entries,
    refuse_censoring,
)
from likely.distributions.parameters import REAL, Derivatives, indexed
from likely.errors import InputError

_SINGULAR = (
    "No positive definite covariance fits x under these fixed values. Check them, and that no "
    "column of x is constant or a linear function of the others."
)


def normal_names(dim: int) -> tuple[str, ...]:
    return indexed("loc", dim) + tuple(f"cov[{a},{b}]" for a in range(dim) for b in range(a + 1))


def _pairings(left: Floats, right: Floats) -> Floats:
    """left[a, c] right[b, d] + left[a, d] right[b, c], over lower triangles (a, b) and (c, d)."""
    a, b = np.tril_indices(len(left))
    return left[np.ix_(a, a)] * right[np.ix_(b, b)] + left[np.ix_(a, b)] * right[np.ix_(b, a)]


def normal_derivatives(
    precision: Floats, weight: float, sums: Floats, products: Floats
) -> Derivatives:
    """From the sums and products of x - loc."""
    a, b = np.tril_indices(len(sums))
    # An entry off the diagonal appears twice in the matrix.
    share = np.where(a == b, 0.5, 1.0)
    slope, outer = precision @ sums, precision @ products @ precision

    def information() -> Floats:
        check_size(len(sums) + len(a))
        cross = share * (precision[:, a] * slope[b] + precision[:, b] * slope[a])
        curvature = outer - weight * precision / 2
        own = np.outer(share, share) * (
            _pairings(precision, curvature) + _pairings(curvature, precision)
        )
        return np.block([[weight * precision, cross], [cross.T, own]])

    return np.concatenate([slope, share * (outer - weight * precision)[a, b]]), information


def _scatter(family: Family, centre: Floats, batch: Batch) -> Floats:
    refuse_censoring(batch, family)
    return core.likelihood.scatter(batch.x, batch.weights, centre)


def fit_normal(family: Family, rows: Rows, fixed: Any) -> "NormalFit[Any]":
    pilot = rows.pilot()
    if not pilot.x.size:
        no_observations()
    centre = pilot.x[0].astype(float)
    for _ in range(2):
        sums = rows.total(partial(_scatter, family, centre))
        coef, se, loglik, dependent, off_centre = core.likelihood.normal_estimate(sums, centre)
        if not off_centre:
            break
        centre = coef[: len(centre)]
    if dependent >= 0 and not np.isfinite(sums).all():
        require_support(family(np.zeros(len(centre)), np.eye(len(centre))), rows)
        raise InputError("The variance of x overflows. Divide x by a large constant.")
    fit: NormalFit[Any] = object.__new__(NormalFit)
    fit._set(coef=coef, se=se, loglik=loglik, _values=coef, _moments=coef)
    fit._set(_family=family, _dim=len(centre), _weight=sums.item(0), _rows=rows)
    if fixed is not None and check_fixed(fixed, ["loc", "cov", *fit._all_names()]):
        fit._restrict(fixed)
    elif dependent >= 0:
        raise NoMaximumError(
            f"Column {dependent} of x has values that are all equal, or a linear function of the "
            "columns before it, so the likelihood has no maximum. Drop that column, or add rows."
        )
    return fit


class NormalFit(VectorFit[Dist]):
    _kind = "multivariate_normal"
    status = "converged"
    _fixed: Mapping[str, float] = MappingProxyType({})
    _dim: int
    #: The mean and covariance of the data, laid out as the parameters are.
    _moments: Floats

    def _more_state(self) -> dict[str, Any]:
        return {**super()._more_state(), "dim": self._dim, "moments": self._moments}

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        self._restore_family(state)
        dim = int(state["dim"])
        self._set(_dim=dim, _moments=saved_array(state, "moments", abs(dim * (dim + 3) // 2)))
        self._restore_values(coef, se)

    def _restrict(self, fixed: Any) -> None:
        domains = {"loc": REAL, "cov": REAL}
        self._set(_fixed=fixed_entries(fixed, self._all_names(), domains, self._dim))
        values, loglik = self._maximum(self._held())
        self._set(_values=values, coef=values[self._free], loglik=loglik)
        if self._only_cov_is_free():
            cov, (a, b) = self._split(values)[1], np.tril_indices(self._dim)
            spread = np.sqrt(np.diag(cov))
            self._set(se=np.hypot(spread[a] * spread[b], cov[a, b]) / math.sqrt(self.nobs))
        else:
            self._set(se=np.sqrt(np.diag(self.cov)))

    def _only_cov_is_free(self) -> bool:
        free = self._free
        return bool(free[self._dim :].all() and not free[: self._dim].any())

    @cached_property
    def _free(self) -> Any:  # type: ignore[override]
        return np.isnan(self._held())

    def _all_names(self) -> tuple[str, ...]:
        return normal_names(self._dim)

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        cov = np.empty((self._dim, self._dim))
        lower = np.tril_indices(self._dim)
        cov[lower] = cov.T[lower] = values[self._dim :]
        return values[: self._dim], cov

    def _member(self, values: Floats) -> Any:
        return self._family(*self._split(values))

    def _about(self, loc: Floats) -> tuple[Floats, Floats]:
        """The mean and the mean products of x - loc."""
        mean, cov = self._split(self._moments)
        return mean - loc, cov + np.outer(mean - loc, mean - loc)

    def _loglik(self, values: Floats) -> float:
        try:
            member = self._member(values)
        except InputError:
            return -math.inf
        distance = np.vdot(member._precision, self._about(member.loc)[1])
        return float(self.nobs * (member._level - distance / 2))

    def _derivatives(self, values: Floats) -> tuple[Floats, Floats]:
        member = self._member(values)
        score, information = normal_derivatives(member._precision, 1.0, *self._about(member.loc))
        return self.nobs * score, self.nobs * information()

    def _closed_form(self, held: Floats) -> Floats:
        """The maximum when `cov` is all free or all fixed. Free means regress on the fixed ones."""
        (mean, moments), (loc, cov) = self._split(self._moments), self._split(held)
        free, given, estimated = np.isnan(loc), ~np.isnan(loc), np.isnan(cov[0, 0])
        slopes = eliminate(moments if estimated else cov, *given.nonzero(), *free.nonzero())[1]
        loc = loc.copy()
        loc[free] = mean[free] + (loc - mean)[given] @ slopes
        cov = self._about(loc)[1] if estimated else cov
        values = np.concatenate([loc, cov[np.tril_indices(self._dim)]])
        # What is left of a column that depends on the others is rounding error.
        if (
            estimated
            and (self._member(values)._root.diagonal() ** 2 < 1e-13 * cov.diagonal()).any()
        ):
            raise NoMaximumError(_SINGULAR)
        return values

    def _start(self, held: Floats) -> Floats:
        dim, free = self._dim, np.isnan(held)
        a, b = np.tril_indices(dim)
        loc = np.where(free, self._moments, held)[:dim]
        values = np.where(free, np.concatenate([loc, self._about(loc)[1][a, b]]), held)
        # Where fixed entries spoil the matrix, free variances grow and free covariances shrink.
        factors = np.concatenate([np.ones(dim), np.where(a == b, 2.0, 0.5)])
        for _ in range(60):
            if self._loglik(values) > -math.inf:
                return values
            values = np.where(free, values * factors, held)
        raise NoMaximumError(_SINGULAR)

    def _maximum(self, held: Floats) -> tuple[Floats, float]:
        from scipy.linalg import cho_factor, cho_solve

        free = np.isnan(held)
        if free[self._dim :].all() or not free[self._dim :].any():
            with contextlib.suppress(InputError):
                if (loglik := self._loglik(values := self._closed_form(held))) > -math.inf:
                    return values, loglik
            raise NoMaximumError(_SINGULAR)
        block = np.ix_(free, free)

        def newton(values: Floats) -> tuple[Floats, float]:
            score, information = self._derivatives(values)
            try:
                factor = cho_factor(information[block])
            except np.linalg.LinAlgError:
                factor = cho_factor(self.nobs * self._member(values).fisher_information()[block])
            step = np.zeros(len(values))
            step[free] = cho_solve(factor, score[free])
            return step, float(step @ score)

        try:
            return ascend(self._loglik, newton, self._start(held), self.nobs)
        except np.linalg.LinAlgError as error:
            raise NoMaximumError(_SINGULAR) from error

    def _covariance(self) -> Floats:
        from scipy.linalg import block_diag

        cov, free, dim = self._split(self._values)[1], self._free, self._dim
        if not self._fixed:
            return np.asarray(block_diag(cov, _pairings(cov, cov)) / self.nobs)
        if self._only_cov_is_free():
            return _pairings(cov, cov) / self.nobs
        if not free[dim:].any():
            return eliminate(cov, *(~free[:dim]).nonzero(), *free.nonzero())[0] / self.nobs
        information = self._derivatives(self._values)[1][np.ix_(free, free)]
        scale = np.outer(*[np.diag(information) ** -0.5] * 2)
        return np.asarray(np.linalg.inv(information * scale) * scale)

    def _row_scores(self, batch: Batch) -> Floats:
        member, (a, b) = self._member(self._values), np.tril_indices(self._dim)
        slopes = (batch.x - member.loc) @ member._precision
        of_cov = (slopes[:, a] * slopes[:, b] - member._precision[a, b]) / (1 + (a == b))
        return np.hstack([slopes, of_cov])[:, self._free]

    def _space(self) -> tuple[Floats, Floats]:
        is_variance = np.hstack([np.zeros(self._dim, bool), np.equal(*np.tril_indices(self._dim))])
        return np.where(is_variance[self._free], 0.0, -math.inf), np.full(len(self.coef), math.inf)

    def _signature(self) -> Floats:
        mean, cov = self._split(self._moments)
        spread = np.sqrt(np.diag(cov))
        units = np.where(spread > 0, spread, 1.0)
        # The offsets keep a value near 0 from deciding by its rounding.
        correlations = (cov / np.outer(units, units)).ravel() + 10
        return np.concatenate([[self.nobs], spread, np.abs(mean) + mean / 2 + spread, correlations])
