"""The analysis of deviance: what each term adds, in order or last."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from likely._types import Flags, Floats, Indices
from likely.errors import check_choice
from likely.regression.inference.nested import (
    constrained,
    is_interior,
    likelihood_ratio,
    objective,
    problem_of,
)
from likely.regression.maximum import require_found
from likely.regression.separation import maximise

if TYPE_CHECKING:
    import pandas as pd

    from likely.regression.fit import GLMFit


def _is_quadratic(fit: "GLMFit") -> bool:
    """Whether the deviance of every smaller model follows from the covariance, with its digits."""
    return fit._family.is_linear and not (fit._maximum.basis.refined or len(fit._maximum.dropped))


def _effects(fit: "GLMFit", held: Indices) -> Floats:
    """What each of these coefficients adds to a linear fit, entering in order after the rest."""
    from scipy.linalg import cholesky, solve_triangular

    back = held[::-1]
    root = cholesky(fit._maximum.inverse[np.ix_(back, back)], lower=True)
    return np.asarray(solve_triangular(root, fit._maximum.coef[back], lower=True)[::-1] ** 2)


def _lost(fit: "GLMFit", gone: Flags) -> Floats:
    """The constraints that leaving out these coefficients makes, once aliased ones stand in."""
    from scipy.linalg import null_space

    maximum, rows = fit._maximum, np.eye(len(gone))[gone]
    if not len(maximum.dropped):
        return rows
    sizes = np.tile(np.where(maximum.magnitudes > 0, maximum.magnitudes, 1), fit._family.predictors)
    moves = maximum.null_space * sizes[:, None]
    moves = moves[gone] / np.linalg.norm(moves, axis=0)
    rows = null_space(np.where(np.abs(moves) > 1e-9, moves, 0).T, 1e-9).T @ rows * sizes
    rows[:, list(maximum.dropped)] = 0
    return np.asarray(rows)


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
        rows = _lost(fit, ~np.tile(wanted, family.predictors))
        found = constrained(fit, rows, np.zeros(len(rows))) if len(rows) else maximum
        return objective(fit, require_found(found, family)), fit._rank - len(rows)
    if _is_quadratic(fit):
        return fit.deviance + _effects(fit, held).sum(), fit._rank - len(held)
    start = None
    if (
        is_interior(fit)
        and not maximum.basis.refined
        and not fit.aliased
        and 2 * wanted.sum() > len(wanted)
    ):
        inverse = maximum.inverse
        start = maximum.coef - inverse[:, held] @ np.linalg.solve(
            inverse[np.ix_(held, held)], maximum.coef[held]
        )
        start[held] = 0
    problem = problem_of(fit)._replace(wanted=wanted.tolist())
    found = maximise(problem, start)
    if start is not None and found.status not in ("converged", "boundary"):
        found = maximise(problem)
    return require_found(found, family).deviance, int(wanted.sum()) * family.predictors - len(
        found.dropped
    )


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
    if _is_quadratic(fit) and terms:
        first = int(fit._model.encoder.intercept)
        effects = np.append(np.zeros(first), _effects(fit, np.arange(first, width)))
        changes = {
            term: (len(own), effects[own.start : own.stop].sum()) for term, own in terms.items()
        }
        return _table(fit, changes, test, sequential=True)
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
