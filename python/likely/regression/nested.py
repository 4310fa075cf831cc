"""Inference from fitting smaller models: profile intervals and the analysis of deviance."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import ConvergenceError, check_choice
from likely.regression.families import choose_family
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.predictor import Predictor, used_flags
from likely.regression.rows import MemoryRows
from likely.regression.separation import maximise
from likely.results.profile import profile_limit
from likely.results.wald import critical_value

if TYPE_CHECKING:
    import pandas as pd

    from likely.regression.fit import GLMFit


def _problem(fit: "GLMFit") -> Problem:
    """Smaller models hold theta at its estimate, as in R."""
    return Problem(fit._data, fit._family.holding_theta(), bool(fit._settings.get("firth")), False)


def objective(fit: "GLMFit", maximum: Maximum) -> float:
    """The deviance, less Firth's penalty if the fit has it."""
    return maximum.deviance - (maximum.log_determinant if fit._settings.get("firth") else 0.0)


def _interior(fit: "GLMFit") -> bool:
    return fit.status == "converged" or fit.theta == math.inf


def constrained(
    fit: "GLMFit", rows: Floats, targets: Floats, near: Floats | None = None
) -> Maximum:
    """The best fit with `rows @ coef == targets` and with the aliased coefficients at 0."""
    maximum = fit._maximum
    aliased = set(maximum.dropped)
    wanted = [j not in aliased for j in range(len(maximum.magnitudes))] if aliased else []
    constraints = maximum.basis.centre_rows(rows.T).T
    problem = _problem(fit)._replace(wanted=wanted, constraints=constraints, targets=targets)
    if near is None and (_interior(fit) or fit._family.native.domain == (-math.inf, math.inf)):
        near = maximum.coef
    # Holding finite coefficients leaves the same rows separated, and adds none.
    if np.isfinite(fit.coef[rows.any(axis=0)]).all():
        found = problem.solve(near, maximum.rays, patient=True)
        if found.status != "failed":
            return found
    return maximise(problem, near if maximum.rays is None else None)


def profile(fit: "GLMFit", level: float, places: list[int]) -> Floats:
    fit._require_likelihood("A profile interval")
    critical = critical_value(level)
    if fit._family.is_linear or not fit.dispersion > 0:
        return fit.coef[places, None] + critical * np.outer(fit.se[places], [-1, 1])
    limits = np.full((len(fit.coef), 2), np.nan)
    for j in set(places) - set(fit._maximum.dropped):
        limits[j] = [_limit(fit, j, critical, bound) for bound in (-math.inf, math.inf)]
    return limits[places]


def profile_rise(fit: "GLMFit", j: int) -> Callable[[float], float]:
    """Twice the log-likelihood that is lost by holding coefficient `j` at a value."""
    estimate, maximum = float(fit.coef[j]), fit._maximum
    row, best = np.eye(1, len(fit.coef), j), objective(fit, maximum)
    warm = math.isfinite(estimate) and _interior(fit)
    # The fits so far, from which the next one starts by interpolation.
    trace = {estimate: maximum.coef}
    if warm:
        slope = maximum.basis.to_centred(maximum.inverse @ maximum.basis.rows_from_design(row[0]))
        nudge = 1e-3 * float(fit.se[j])
        trace[estimate + nudge] = maximum.coef + nudge / maximum.unscaled[j, j] * slope

    def rise(value: float) -> float:
        near = None
        if warm and len(trace) > 1:
            a, b = sorted(trace, key=lambda known: abs(known - value))[:2]
            near = trace[a] + (value - a) / (b - a) * (trace[b] - trace[a])
        found = constrained(fit, row, np.array([value]), near)
        if found.status == "infeasible":
            return math.inf
        require_found(found, fit._family)
        if found.status == "converged":
            trace[value] = found.coef
        return (objective(fit, found) - best) / fit.dispersion

    return rise


def _limit(fit: "GLMFit", j: int, critical: float, bound: float) -> float:
    estimate, maximum = float(fit.coef[j]), fit._maximum
    if estimate == bound or math.isnan(estimate):
        return bound
    rise = profile_rise(fit, j)
    unit = 1 / maximum.magnitudes[j % len(maximum.magnitudes)]
    if math.isfinite(estimate):
        step = (
            critical * fit.se[j]
            if _interior(fit) or maximum.cone
            else max(critical * fit.se[j], 0.01 * unit)
        )
        return profile_limit(rise, estimate, step, critical, bound)
    start = 0.0
    while rise(start) >= critical**2:
        start = 2 * start + math.copysign(unit, estimate)
        if abs(start) > 1e18 * unit:
            raise ConvergenceError(f"The profile of {fit.names[j]} does not reach its limit.")
    return profile_limit(rise, start, max(unit, abs(start) / 2), critical, bound)


def _without(fit: "GLMFit", columns: Iterable[int]) -> tuple[float, int]:
    """The objective and the rank of the model without these columns."""
    maximum, family = fit._maximum, fit._family
    wanted = np.ones(len(maximum.magnitudes), dtype=bool)
    wanted[list(columns)] = False
    held = np.flatnonzero(~np.tile(wanted, family.predictors) & np.isfinite(fit.coef))
    if wanted.all():
        return objective(fit, maximum), fit._rank
    if fit._settings.get("firth"):
        # The penalty must stay that of the full model (Heinze and Schemper 2002).
        found = (
            constrained(fit, np.eye(len(fit.coef))[held], np.zeros(len(held)))
            if len(held)
            else maximum
        )
        return objective(fit, require_found(found, family)), fit._rank - len(held)
    start = None
    if (
        _interior(fit)
        and not maximum.basis.refined
        and not fit.aliased
        and 2 * wanted.sum() > len(wanted)
    ):
        inverse = maximum.inverse
        start = maximum.coef - inverse[:, held] @ np.linalg.solve(
            inverse[np.ix_(held, held)], maximum.coef[held]
        )
        start[held] = 0
    problem = _problem(fit)._replace(wanted=wanted.tolist())
    found = maximise(problem, start)
    if start is not None and found.status not in ("converged", "boundary"):
        found = maximise(problem)
    return require_found(found, family).deviance, int(wanted.sum()) * family.predictors - len(
        found.dropped
    )


def likelihood_ratio(fit: "GLMFit", rise: float) -> float:
    """R's statistic for a rise in deviance: scaled, or with the Gaussian variance profiled out."""
    with np.errstate(all="ignore"):
        if fit.family == "gaussian":
            return float(fit.nobs * np.log1p(np.divide(rise, fit.deviance)))
        return float(np.divide(rise, fit.dispersion))


def _table(
    fit: "GLMFit", changes: dict[str, tuple[int, float]], test: str, sequential: bool
) -> "pd.DataFrame":
    import pandas as pd
    from scipy import special

    df = np.array([each for each, _ in changes.values()], dtype=int)
    deviance = np.where(df > 0, np.maximum([each for _, each in changes.values()], 0), 0.0)
    with np.errstate(all="ignore"):
        scaled = deviance / fit.dispersion
        if test == "f" and not sequential:
            # As in R, this one scales by the mean deviance, whatever the family.
            statistic = deviance / df / np.divide(fit.deviance, fit.df_resid)
            p_value = special.fdtrc(df, fit.df_resid, statistic)
        elif test == "f":
            statistic = scaled / df
            p_value = (
                special.chdtrc(df, scaled)
                if math.isinf(fit._df)
                else special.fdtrc(df, fit._df, statistic)
            )
        else:
            statistic = (
                scaled if sequential else np.array([likelihood_ratio(fit, d) for d in deviance])
            )
            p_value = special.chdtrc(df, statistic)
    p_value[df == 0] = np.nan
    columns = {"df": df, "deviance": deviance, "statistic": statistic, "p_value": p_value}
    return pd.DataFrame(columns, index=pd.Index(list(changes), name="term"))


def anova(fit: "GLMFit", test: str) -> "pd.DataFrame":
    check_choice("test", test, ("lrt", "f"))
    fit._require_likelihood("anova")
    terms, width = fit._model.encoder.terms, len(fit._maximum.magnitudes)
    steps = [
        _without(fit, range(first, width)) for first in (*(c.start for c in terms.values()), width)
    ]
    changes = {
        term: (after[1] - before[1], before[0] - after[0])
        for term, before, after in zip(terms, steps, steps[1:], strict=False)
    }
    return _table(fit, changes, test, sequential=True)


def drop1(fit: "GLMFit", test: str) -> "pd.DataFrame":
    check_choice("test", test, ("lrt", "f"))
    fit._require_likelihood("drop1")
    encoder = fit._model.encoder
    parts = [set(term) for term in encoder.formula.terms] if encoder.formula else []
    changes = {}
    for number, (term, columns) in enumerate(encoder.terms.items()):
        if not (parts and any(parts[number] < other for other in parts)):
            value, rank = _without(fit, columns)
            changes[term] = fit._rank - rank, value - objective(fit, fit._maximum)
    return _table(fit, changes, test, sequential=False)


def ratio(fit: "GLMFit", smaller: "GLMFit") -> float:
    """The fall in deviance, or NaN unless `smaller` is a special case of `fit`."""
    own, other = fit._family, smaller._family
    with_theta = own.estimates_theta and other.name in ("poisson", "negative_binomial")
    same_law = with_theta or (own.name, own.shape, False) == (
        other.name,
        other.shape,
        other.estimates_theta,
    )
    firth = fit._settings.get("firth") or smaller._settings.get("firth")
    if firth or not (same_law and own.link == other.link and _spans(fit, smaller)):
        return math.nan
    if with_theta:
        return 2 * (fit.loglik - smaller.loglik)
    return smaller.deviance - fit.deviance


def scale_among(fit: "GLMFit", fits: Iterable[Any], fall: float) -> tuple[float, float]:
    """A fall in deviance over the dispersion of the family's largest fit, and that fit's df."""
    kin = (each for each in fits if getattr(each, "family", None) == fit.family)
    largest = min(
        (each for each in kin if each._family.shape == fit._family.shape),
        key=lambda each: each.df_resid,
    )
    with np.errstate(all="ignore"):
        return float(np.divide(fall, largest.dispersion)), largest.df_resid


def _spans(fit: "GLMFit", smaller: "GLMFit") -> bool:
    """Whether every predictor of the smaller model is one of the larger."""
    rows, other = fit._rows, smaller._rows
    if not (
        isinstance(rows, MemoryRows)
        and isinstance(other, MemoryRows)
        and fit._maximum.rows == smaller._maximum.rows
    ):
        # Without both sets of rows at hand, only the formulas can say.
        a, b = fit._model, smaller._model
        if not (a.encoder.formula and b.encoder.formula and a.roles.places == b.roles.places):
            return False
        terms = set(map(frozenset, b.encoder.formula.terms)) <= set(
            map(frozenset, a.encoder.formula.terms)
        )
        return (
            terms
            and a.encoder.intercept >= b.encoder.intercept
            and a.encoder.formula.offsets == b.encoder.formula.offsets
        )
    # Regress an arbitrary predictor of the smaller model on the larger design.
    magnitudes = smaller._maximum.magnitudes
    coef = np.random.default_rng(0).uniform(1, 2, len(magnitudes)) / np.where(
        magnitudes > 0, magnitudes, 1
    )
    linear = choose_family("gaussian", None, None, None)
    predictor = Predictor(linear, smaller._maximum.basis.parts(), coef)
    used = used_flags(rows.batch)
    y = np.zeros(len(used))
    y[used] = other.map(
        lambda batch: predictor.predict(batch, "link", True)[used_flags(batch)], None
    )
    offsets = map(rows.batch.columns.get, ("offset", "exposure"))
    design = core.glm.Rows(
        len(y),
        rows.model.encoder.intercept,
        rows.batch.blocks,
        (y, None, None, None, *offsets, used.view(np.uint8)),
        True,
    )
    answer = core.glm.solve(
        core.glm.Source(design),
        linear.native,
        None,
        False,
        False,
        True,
        False,
        (),
        None,
        None,
        None,
        None,
    )
    return Maximum(*answer).deviance <= 1e-13 * float(y @ y)
