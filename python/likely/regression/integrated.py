"""Fits random effects, smooths and normal priors: all are quadratic penalties on one solver."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.groups import split_effects
from likely.data.design.model import Model
from likely.data.formula import MOST_COEFFICIENTS
from likely.errors import ConvergenceError, InputError
from likely.regression.absorbed.smooth_fit import AbsorbedSmoothFit
from likely.regression.by_term import normal_priors
from likely.regression.families import Family, refuse_with
from likely.regression.identification import check_confounding, check_replicates, explain_failure
from likely.regression.maximum import Maximum, Problem, Quadratic, require_found
from likely.regression.mixed import MixedFit, effective_df
from likely.regression.monotone import RIGID, hold_monotone, monotone_smooths
from likely.regression.preparation import Prepared
from likely.regression.rows import Rows
from likely.regression.saturated import Curve, Saturated, normal_curve, saturated
from likely.regression.separation import maximise
from likely.regression.tweedie import LEAST_POWER, MOST_POWER, SPIKED_POWER

METHODS = ("reml", "ml")


def penalised_part(model: Model, prior: Any = None) -> str:
    """Words for what makes a model one of these, for messages; or else nothing."""
    if random := [each.term.label for each in model.groups if each.term.random]:
        return f"random effects such as {random[0]}"
    if model.encoder.parametric < len(model.encoder.names):
        return f"smooths such as {list(model.encoder.terms)[-1]}"
    return "" if prior is None else "prior="


def refuse_pair(first: str, second: str, remedy: str = "") -> InputError:
    return InputError(f"A fit cannot have both {first} and {second}. {remedy}".strip())


def _check(prepared: Prepared, part: str, prior: Any, method: str) -> None:
    model, family = prepared.model, prepared.family
    if prior is not None or family.zeros:
        refuse_with(family, "A smooth" if prior is None else "prior=")
    if family.classes:
        remedy = "They need a family of one linear predictor."
        raise refuse_pair(f"family={family.name!r}", part, remedy)
    if model.responses:
        raise refuse_pair("several responses", part, "Fit each response on its own.")
    if absorbed := [each.term.label for each in model.groups if not each.term.random]:
        others = {"prior=": prior is not None, "method='ml'": method == "ml"}
        others["a smooth with monotone="] = bool(monotone_smooths(model.encoder))
        for other in filter(others.get, others):
            raise refuse_pair(
                f"absorbed effects (| {absorbed[0]})", other, "Write them as C() terms."
            )
    if prior is not None and method == "ml":
        raise refuse_pair("prior=", "method='ml'", "The evidence integrates every coefficient out.")
    if prior is not None and monotone_smooths(model.encoder):
        raise refuse_pair("prior=", "a smooth with monotone=", "Leave one of them out.")
    groups = model.groups
    for each in model.random_groups:
        if each.count < 2:
            raise InputError(
                f"{each.term.name!r} has only one level, so {each.term.label} has no variance to "
                "estimate. Leave that term out."
            )
    if len(groups) > 1 and not model.in_memory:
        terms = f"two random terms ({groups[0].term.label} and {groups[1].term.label})"
        raise refuse_pair(terms, "data read in batches", "Load the columns into memory.")


def _too_crossed(model: Model) -> InputError:
    largest, second, *_ = (each.term for each in model.groups)
    return InputError(
        f"Beside {largest.label} and nested terms, which may have any size, the limit is "
        f"{MOST_COEFFICIENTS:,} crossed effects. Pool the rare levels of {second.name!r}, or leave "
        "it out."
    )


class _Solver:
    """The model's problem under priors that are relative to some dispersion."""

    def __init__(self, rows: Rows, family: Family, priors: Floats, reml: bool) -> None:
        self.rows, self.family, self.reml = rows, family, reml
        self.mean, self.precision = priors
        self.smoothing = rows.model.encoder.smoothing()
        self.chooses = bool(rows.model.groups or self.smoothing.size)
        self.saturated = None if family.fixed_dispersion else saturated(family, rows)

    def problem(self, dispersion: float = 1.0, curve: Curve | None = None) -> Problem:
        penalty = Quadratic(
            self.precision * dispersion,
            self.mean,
            self.smoothing,
            [each.term.random for each in self.rows.model.groups],
            self.reml,
            not self.family.fixed_dispersion,
            curve or (self.saturated.curve if self.saturated else None),
        )
        return Problem(self.rows, self.family, penalty=penalty)

    def solve(
        self, dispersion: float = 1.0, curve: Curve | None = None, start: Floats | None = None
    ) -> Maximum:
        try:
            maximum = maximise(self.problem(dispersion, curve), start)
        except OverflowError:
            raise _too_crossed(self.rows.model) from None
        if self.smoothing.size and maximum.status == "failed" and not self.rows.model.groups:
            maximum = self._perfect() or maximum
        # Where the residuals vanish, the solver either fails or settles on their rounding.
        is_exact = self.family.is_linear and maximum.deviance < 1e-24 * maximum.null_deviance
        if self.rows.model.random_groups and (
            is_exact or maximum.status in ("infeasible", "failed")
        ):
            explain_failure(self.rows, self.family)
        return require_found(maximum, self.family)

    def _perfect(self) -> Maximum | None:
        """The fit with straight smooths, if it leaves no residual. REML then has no maximum."""
        strengths = np.full(self.smoothing.shape[1], RIGID)
        penalty = Quadratic(self.smoothing @ strengths, self.mean, self.smoothing[:, :0])
        found = maximise(Problem(self.rows, self.family, penalty=penalty))
        size = np.abs(found.estimates) @ found.magnitudes + (not self.family.is_linear)
        if not (found.penalised and found.pearson <= 1e-18 * found.weight * size**2):
            return None
        return found._replace(penalised=found.penalised._replace(strengths=strengths))

    def likelihood(self, maximum: Maximum) -> Saturated:
        return self.saturated or Saturated(normal_curve(maximum.nobs), maximum.constant)

    def at_own_dispersion(self) -> tuple[Maximum, float]:
        """A prior is in the coefficients' own units, so the dispersion scales its penalty. That is
        Pearson's on n - edf, which for least squares maximises the evidence (MacKay 1992)."""
        from scipy.optimize import brentq

        # The start has the scale of the data, whatever the scale of the prior.
        weak = self.solve(1e-8 / self.precision.max())
        curve, fits = self.likelihood(weak).curve, dict[float, tuple[Maximum, float]]()

        def excess(at: float) -> float:
            def held(moved: float) -> tuple[float, float, float]:
                stiff = 1e9 * weak.nobs
                return curve(at)[0] - stiff * (moved - at) ** 2 / 2, -stiff * (moved - at), -stiff

            if at not in fits:
                found = self.solve(math.exp(at), held, weak.coef)
                free = max(found.nobs - effective_df(found).sum(), 1e-9)
                fits[at] = found, math.log(max(found.pearson, 1e-300) / free) - at
            return fits[at][1]

        free = weak.nobs - effective_df(weak).sum()
        spread = weak.pearson / free if free >= 0.5 else weak.null_deviance / weak.nobs
        near = math.log(spread) if spread > 0 else 0.0
        step = 1.5 * excess(near)
        for _ in range(40 if abs(step) > 1e-10 else 0):
            if excess(near + step) * step <= 0:
                near = brentq(excess, near, near + step, xtol=1e-10)
                break
            near, step = near + step, math.copysign(min(2 * abs(step), 5), step)
        if not abs(excess(near)) < 1e-5:
            raise ConvergenceError(
                "The dispersion has no estimate under this prior, as the model can fit every row "
                "exactly. Use a narrower prior, or fewer terms."
            )
        return fits[near][0], math.exp(near)

    def with_hessian(self, maximum: Maximum) -> Maximum:
        """With the observed information, which is the curvature of the log posterior."""
        family, basis = self.family.at(maximum.parameters), maximum.basis
        if family.native.canonical or maximum.status != "converged" or self.chooses:
            return maximum
        assert maximum.penalised is not None
        request = core.glm.Request(
            family.native, basis, "basis", basis.from_centred(maximum.coef), "observed"
        )
        hessian = self.rows.sums(request).information + np.diag(maximum.penalised.ridge)
        free = np.ix_(*[maximum.inverse.diagonal() > 0] * 2)
        inverse = np.zeros_like(hessian)
        inverse[free] = np.linalg.inv(hessian[free])
        return maximum._replace(inverse=inverse, unscaled=basis.covariance(inverse))

    def criterion(self, maximum: Maximum, dispersion: float) -> float:
        """The log of the likelihood with the coefficients integrated out, by Laplace's method."""
        assert maximum.penalised is not None
        own = self.likelihood(maximum)
        if self.chooses:
            return float(maximum.penalised.criterion + own.constant - maximum.constant)
        value = own.constant - maximum.deviance / (2 * dispersion)
        if not self.family.fixed_dispersion:
            value += own.curve(math.log(dispersion))[0]
        known = self.precision > 0
        precision, apart = self.precision[known], (maximum.estimates - self.mean)[known]
        value += np.sum(np.log(precision / (2 * math.pi)) - precision * apart**2) / 2
        free = np.ix_(*[maximum.inverse.diagonal() > 0] * 2)
        volume = np.linalg.slogdet(2 * math.pi * dispersion * maximum.inverse[free])[1]
        return float(value + volume / 2)


def _at_best_power(rows: Rows, family: Family, priors: Floats, reml: bool) -> Family:
    """The Tweedie family whose criterion is highest."""
    from scipy.optimize import minimize_scalar

    def loss(power: float) -> float:
        solver = _Solver(rows, replace(family, shape=float(power)), priors, reml)
        try:
            return -solver.criterion(solver.solve(), math.nan)
        except ConvergenceError:
            if power >= SPIKED_POWER:
                raise
            raise ConvergenceError(
                "Tweedie's power runs towards 1, where the likelihood has many peaks. The "
                "responses look like counts: use family='quasipoisson', or give power=."
            ) from None

    bounds, tolerance = (LEAST_POWER, MOST_POWER), 1e-5
    power = float(minimize_scalar(loss, bounds=bounds, options={"xatol": tolerance}).x)
    # The search never tries the bounds themselves.
    power = next((bound for bound in bounds if abs(power - bound) <= tolerance), power)
    return replace(family, shape=power)


def fit_integrated(prepared: Prepared, method: str, prior: Any) -> MixedFit:
    encoder, family = prepared.model.encoder, prepared.family
    _check(prepared, penalised_part(prepared.model, prior), prior, method)
    priors = np.zeros((2, len(encoder.names))) if prior is None else normal_priors(encoder, prior)
    rows = prepared.rows()
    check_replicates(rows, family)
    if family.estimates_power:
        family = _at_best_power(rows, family, priors, method == "reml")
    solver, settings = _Solver(rows, family, priors, method == "reml"), dict[str, Any]()
    if priors[1].any() and not family.fixed_dispersion:
        maximum, settings["dispersion"] = solver.at_own_dispersion()
    else:
        maximum = solver.solve()
    if monotone_smooths(encoder):
        maximum, lost = hold_monotone(prepared, solver.problem(), maximum)
        settings["edf"] = effective_df(maximum)
        settings["edf"][: len(lost)] -= lost
    assert maximum.penalised is not None
    check_confounding(rows, maximum, effective_df(maximum)[len(encoder.names) :])
    dispersion = settings.get("dispersion", 1.0)
    if prior is not None:
        settings |= {"prior": priors, "edf": effective_df(maximum)}
        maximum = solver.with_hessian(maximum)
        if not (family.fixed_dispersion or priors[1].any() or solver.chooses):
            dispersion = maximum.pearson / (maximum.nobs - settings["edf"].sum())
    assert maximum.penalised is not None
    found = maximum.penalised._replace(criterion=solver.criterion(maximum, dispersion))
    # The solver keeps a trace of every variance, so one that it reports as 0 leaves tiny effects.
    for effects, cov in zip(
        split_effects(rows.model.random_groups, found.effects), found.covariances, strict=False
    ):
        effects[:, cov.diagonal() == 0] = 0
    rows.watcher = None
    if maximum.absorbed is not None:
        # The errors of absorbed effects come from the rows, so their tables need no keeping.
        found = found._replace(covariances=[], spherical=[], tables=[], pairs=[])
    return (MixedFit if maximum.absorbed is None else AbsorbedSmoothFit)(
        family.at(maximum.parameters),
        rows.model,
        maximum._replace(penalised=found),
        rows,
        prepared.dropped,
        method=method,
        **settings,
    )
