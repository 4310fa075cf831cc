"""A fit without some of its columns or under constraints: what that costs in deviance and rank."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from likely._types import Floats
from likely.data.design.parts import parts_of
from likely.errors import ConvergenceError
from likely.regression.inference.hypotheses import whitened
from likely.regression.inference.nested import constrained, is_interior, objective, problem_of
from likely.regression.maximum import Maximum, require_found
from likely.regression.members import unit_rows
from likely.regression.separation import maximise
from likely.regression.wald_fit import WaldFit, column_sizes


class Loss(NamedTuple):
    """The rank that a smaller model lacks, and its rise in deviance: NaN if it has no fit."""

    df: int
    deviance: float


def _is_quadratic(fit: WaldFit) -> bool:
    """Whether the deviance of every smaller model follows from the covariance, with its digits."""
    return fit._family.is_linear and not (fit._maximum.basis.refined or len(fit._maximum.dropped))


def estimable_part(fit: WaldFit, rows: Floats) -> Floats:
    """The constraints that remain of these once aliased coefficients are free to stand in."""
    from scipy.linalg import null_space

    maximum = fit._maximum
    if not (len(maximum.dropped) and len(rows)):
        return rows
    sizes = column_sizes(maximum)
    rows, moves = rows / sizes, maximum.null_space * sizes[:, None]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    moves = rows @ moves / np.linalg.norm(moves, axis=0)
    rows = null_space(np.where(np.abs(moves) > 1e-9, moves, 0).T, 1e-9).T @ rows * sizes
    rows[:, list(maximum.dropped)] = 0
    return np.asarray(rows)


def places_of(fit: WaldFit, terms: Iterable[str]) -> list[int]:
    return [j for term in terms for j in fit._term_places(term)]


def constraints_of(fit: WaldFit, terms: Iterable[str]) -> Floats:
    """The hypothesis that leaving out these terms makes."""
    return estimable_part(fit, unit_rows(places_of(fit, terms), len(fit.coef)))


def _rise(fit: WaldFit, found: Maximum) -> float:
    try:
        return objective(fit, require_found(found, fit._family)) - objective(fit, fit._maximum)
    except ConvergenceError:
        return math.nan


def restricted(fit: WaldFit, rows: Floats) -> Loss:
    """The model in which these estimable combinations are 0."""
    if not len(rows):
        return Loss(0, 0.0)
    return Loss(len(rows), _rise(fit, constrained(fit, rows, np.zeros(len(rows)))))


def without(fit: WaldFit, terms: Iterable[str]) -> Loss:
    """The model without the columns of these terms."""
    terms = list(terms)
    maximum, held = fit._maximum, places_of(fit, terms)
    if not held:
        return Loss(0, 0.0)
    if fit._settings.get("firth"):
        # The penalty must stay that of the full model (Heinze and Schemper 2002).
        return restricted(fit, constraints_of(fit, terms))
    inverse = maximum.inverse
    if _is_quadratic(fit):
        effects = whitened(maximum.coef[held], inverse[np.ix_(held, held)])
        return Loss(len(held), float(effects @ effects))
    start, size = None, len(fit.coef)
    if is_interior(fit) and not (maximum.basis.refined or fit.aliased) and 2 * len(held) < size:
        shift = np.linalg.solve(inverse[np.ix_(held, held)], maximum.coef[held])
        start = maximum.coef - inverse[:, held] @ shift
        start[held] = 0
    wanted = np.ones(size, dtype=bool)
    wanted[held] = False
    problem = problem_of(fit)._replace(wanted=wanted[: len(maximum.magnitudes)].tolist())
    found = maximise(problem, start)
    if start is not None and found.status not in ("converged", "boundary"):
        found = maximise(problem)
    if math.isnan(rise := _rise(fit, found)):
        return Loss(len(constraints_of(fit, terms)), rise)
    return Loss(size - len(maximum.dropped) - int(wanted.sum()) + len(found.dropped), rise)


def sequential_effects(fit: WaldFit) -> dict[str, Floats | None]:
    """For each term, gradients in the basis that measure it after the earlier terms, and as if the
    later ones were absent. They are uncorrelated under the model, with unscaled variance 1.

    A term has None if separation leaves it, or a later one, with no finite estimate.
    """
    from scipy.linalg import cholesky, solve_triangular

    aliased, order = set(fit._maximum.dropped), list[int]()
    spans: dict[str, slice] = {}
    # A column of the basis involves only earlier columns, so the order of the terms holds in it.
    for term in reversed(fit.terms):
        own = [j for j in fit._term_places(term) if j not in aliased]
        if not np.isfinite(fit.coef[own]).all():
            break
        spans[term] = slice(len(order), len(order) + len(own))
        order += own
    rows = unit_rows(order, len(fit.coef))
    if order:
        root = cholesky(fit._maximum.inverse[np.ix_(order, order)], lower=True)
        rows = solve_triangular(root, rows, lower=True)
    return {term: rows[spans[term]] if term in spans else None for term in fit.terms}


def sequential(fit: WaldFit) -> dict[str, Loss]:
    """What each term adds to those before it."""
    terms = fit.terms
    if fit._family.is_linear:
        coef = fit._maximum.basis.from_centred(fit._maximum.coef)
        return {
            term: Loss(len(rows), float(np.square(rows @ coef).sum()))
            for term, rows in sequential_effects(fit).items()
            if rows is not None
        }
    steps = [without(fit, terms[k:]) for k in range(len(terms) + 1)]
    return dict(zip(terms, map(difference, steps, steps[1:]), strict=True))


def difference(smaller: Loss, larger: Loss) -> Loss:
    return Loss(smaller.df - larger.df, smaller.deviance - larger.deviance)


def containers(fit: WaldFit) -> dict[str, list[str]]:
    """For each term, the higher interactions that hold it."""
    found: dict[str, list[str]] = {name: [] for name in fit.terms}
    for encoder, prefix, *_ in parts_of(fit._model.encoder):
        if encoder.formula is None:
            continue
        names = [prefix + label for label in encoder.terms]
        terms = dict(zip(names, map(frozenset, encoder.formula.terms), strict=True))
        higher = {name: term for name, term in terms.items() if len(term) > 1}
        found |= {name: [k for k, other in higher.items() if terms[name] < other] for name in names}
    return {name: found[name] for name in fit.terms}
