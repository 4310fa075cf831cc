"""Wald, score and likelihood-ratio tests of linear hypotheses."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.arrays import as_numbers, as_vector, by_label, require_finite
from likely.data.formula import parse_formula
from likely.errors import DataWarning, InputError, check_choice, listing, suggestion, warn
from likely.regression.inference import nested
from likely.regression.maximum import require_found
from likely.regression.members import TermFit, unit_rows
from likely.regression.structured import Structured
from likely.regression.wald_fit import PERFECT, WaldFit
from likely.results.hypothesis import TEST_NAMES
from likely.results.hypothesis import HypothesisTest as HypothesisTest

_SINGULAR = (
    "The covariance of these combinations is singular, so there is no joint test. Clusters can "
    "test fewer combinations at once than there are clusters."
)


def _term_places(fit: TermFit, hypothesis: Any) -> list[int] | None:
    """The coefficients that are not aliased, if the hypothesis names a term in any spelling."""
    if not isinstance(hypothesis, str) or hypothesis in fit._names:
        return None
    formula, terms = fit._model.encoder.formula, fit._model.encoder.terms
    if formula and hypothesis not in terms:
        labels = dict(zip(map(frozenset, formula.terms), terms, strict=True))
        with suppress(InputError, ValueError, KeyError):
            [written] = parse_formula(f"`(response)` ~ {hypothesis}").terms
            hypothesis = labels[frozenset(written)]
    if hypothesis not in terms:
        return None
    aliased = set(fit._maximum.dropped)
    return [j for j in fit._term_places(hypothesis) if j not in aliased]


def rows_of(fit: TermFit, hypothesis: Any) -> Floats:
    """The combinations of the coefficients that a name, a dict, a list or a matrix stands for."""
    names, terms, size = fit._names, fit._model.encoder.terms, len(fit.coef)
    hypothesis = by_label(hypothesis, names)
    if (places := _term_places(fit, hypothesis)) is not None:
        return unit_rows(places, size)
    if isinstance(hypothesis, str | Mapping):
        row = np.zeros((1, size))
        for name, weight in (
            {hypothesis: 1} if isinstance(hypothesis, str) else hypothesis
        ).items():
            if name not in names:
                raise InputError(
                    f"No coefficient is named {name!r}. {suggestion(name, [*names, *terms])}"
                )
            row[0, names.index(name)] = as_numbers(weight, f"The weight of {name}")
        return row
    if (
        isinstance(hypothesis, list | tuple)
        and hypothesis
        and isinstance(hypothesis[0], str | Mapping)
    ):
        return np.concatenate([rows_of(fit, each) for each in hypothesis])
    rows = np.atleast_2d(as_numbers(hypothesis, "hypothesis"))
    if rows.ndim != 2 or rows.shape[1] != size:
        raise InputError(
            f"hypothesis needs {size} columns, one a coefficient, but its shape is {rows.shape}."
        )
    return rows


@np.errstate(all="ignore")
def test(fit: WaldFit, hypothesis: Any, value: Any, method: str) -> HypothesisTest:
    check_choice("method", method, TEST_NAMES)
    places, targets = _term_places(fit, hypothesis), as_numbers(value, "value")
    if places and method == "wald" and targets.ndim == 0 and _is_ordinary(fit):
        # A large factor needs no matrix of weights, only a block of the covariance.
        distance, unscaled = fit.coef[places] - targets, fit._maximum.unscaled
        if isinstance(unscaled, Structured) and (unscaled.own[places] > 0).all():
            statistic = unscaled.mahalanobis(places, distance) / fit.dispersion
        else:
            statistic = np.square(whitened(distance, fit.cov.take(places, 0).take(places, 1))).sum()
        if math.isfinite(statistic):
            return HypothesisTest(method, float(statistic), len(places), fit._df)
    rows = rows_of(fit, hypothesis)
    require_finite(rows, "hypothesis", "Give finite weights.")
    require_finite(targets, "value", "Give finite values.")
    if targets.shape not in ((), (len(rows),)):
        raise InputError(
            f"value needs one number, or {len(rows)}, but its shape is {targets.shape}."
        )
    if not (estimable := fit._estimable(rows)).all():
        involved = [fit._names[j] for j in fit._maximum.dropped if rows[~estimable, j].any()]
        raise InputError(
            f"The hypothesis is not estimable: it depends on {listing(involved)}, which is aliased."
        )
    # An estimable combination is the same with the aliased coefficients at 0.
    rows = rows.copy()
    rows[:, list(fit._maximum.dropped)] = 0
    if not _independent(rows):
        raise InputError(
            "The hypothesis is empty, or some of its rows follow from others. Remove those."
        )
    targets = np.broadcast_to(targets, len(rows))
    if method == "wald" and not is_finite(fit, rows):
        raise InputError("The Wald test needs finite estimates. Use method='lrt' under separation.")
    found = (
        wald(fit, fit._in_basis(rows), targets)
        if method == "wald"
        else _refitted(fit, rows, targets, method)
    )
    if found.note:
        warn(DataWarning(found.note))
    return found


def _is_ordinary(fit: WaldFit) -> bool:
    """Whether `cov` has all its digits, and nothing stands against a test."""
    return not (fit._is_robust or fit._maximum.basis.refined or math.isnan(fit._df))


def _independent(rows: Floats) -> bool:
    """Whether the rows are. That is plain if each has a column to itself."""
    touched = rows != 0
    if touched[:, touched.sum(axis=0) == 1].any(axis=1).all():
        return len(rows) > 0
    scaled = rows / np.maximum(np.abs(rows).max(axis=0), 1e-300)
    return bool(np.linalg.matrix_rank(scaled) == len(rows))


def is_finite(fit: WaldFit, rows: Floats) -> bool:
    """Whether separation leaves all these combinations finite."""
    cone, basis = fit._maximum.cone, fit._maximum.basis
    return not (cone and cone.limits_of(basis.centre_rows(rows.T).T).any())


def wald(fit: WaldFit, gradients: Floats, targets: Any = 0.0) -> HypothesisTest:
    """Of independent, estimable and finite combinations in the basis."""
    maximum, q = fit._maximum, len(gradients)
    distance = gradients @ maximum.basis.from_centred(maximum.coef) - targets
    cov = fit._covariance_of(gradients)
    statistic = float(np.square(whitened(distance, cov)).sum())
    if fit._is_robust and q > 1:
        # No direction within the hypothesis may have only rounding error for its variance.
        statistic += 0 * whitened(distance, cov - q * np.diag(fit._rounding_of(gradients))).sum()
    df = math.nan if math.isnan(statistic) else fit._joint_df(gradients)
    if math.isnan(df):
        return HypothesisTest("wald", math.nan, q, note=fit._error_note(gradients) or _SINGULAR)
    if "coef_df" in fit._settings:
        statistic *= df / (df + q - 1)
    return HypothesisTest("wald", statistic, q, df)


def whitened(vector: Floats, cov: Floats) -> Floats:
    """Each entry's departure from what the earlier ones predict, in standard deviations. It is
    all NaN unless `cov` is positive definite."""
    from scipy.linalg import cholesky, solve_triangular

    with suppress(np.linalg.LinAlgError, ValueError):
        return np.asarray(solve_triangular(cholesky(cov, lower=True), vector, lower=True))
    return np.full(len(vector), np.nan)


def _refitted(fit: WaldFit, rows: Floats, targets: Floats, method: str) -> HypothesisTest:
    """The score or likelihood-ratio test, from the best fit under the hypothesis."""
    fit._require_likelihood(f"A {TEST_NAMES[method].lower()}")
    if fit._is_perfect:
        return HypothesisTest(method, math.nan, len(rows), note=PERFECT)
    null = nested.constrained(fit, rows, targets)
    if null.status == "infeasible":
        return HypothesisTest(method, math.inf, len(rows))
    require_found(null, fit._family)
    if method == "lrt":
        rise = nested.objective(fit, null) - nested.objective(fit, fit._maximum)
        return HypothesisTest(method, nested.likelihood_ratio(fit, rise), len(rows))
    if fit._settings.get("firth"):
        raise InputError("There is no score test for Firth's fit. Use method='lrt'.")
    statistic = np.divide(_quadratic(*fit._derivatives_at(null)), fit.dispersion)
    return HypothesisTest(method, float(statistic), len(rows))


def _quadratic(vector: Floats, matrix: Floats) -> float:
    """vector' inverse(matrix) vector, where the matrix may be singular."""
    if not np.isfinite(matrix).all():
        return math.nan
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    solved, *_ = np.linalg.lstsq(matrix / np.outer(scales, scales), vector / scales, rcond=1e-13)
    return float(solved @ (vector / scales))


@np.errstate(all="ignore")
def derivatives(fit: WaldFit, coef: Any, weighting: str) -> Floats:
    """The score, or with a weighting the information, at the fit's dispersion and theta."""
    maximum, native = fit._maximum, fit._family.native
    centre = maximum.basis.parts()[0]
    basis = core.glm.Basis(centre, (), None)
    if coef is None:
        at, separating = maximum.coef, maximum.separating
    else:
        if isinstance(coef := by_label(coef, fit._names), Mapping):
            if absent := [name for name in fit._names if name not in coef]:
                raise InputError(f"coef has no value for {listing(absent)}.")
            coef = [coef[name] for name in fit._names]
        given = as_vector(coef, "coef").copy()
        if len(given) != len(fit.coef):
            raise InputError(f"coef needs {len(fit.coef)} values, but it has {len(given)}.")
        given[[j for j in maximum.dropped if np.isnan(given[j])]] = 0
        require_finite(given, "coef", "Give finite coefficients.")
        at, separating = basis.centre(given), None
    sums = fit._data.sums(core.glm.Request(native, basis, "basis", at, weighting, separating))
    if sums.eta[0] < native.domain[0] or sums.eta[1] > native.domain[1]:
        raise InputError("These coefficients give some rows a mean that the family does not allow.")
    # Each column is its centred self plus its centre times the intercept's.
    restore = core.glm.Basis([-each for each in centre], (), None).centre_rows
    return (
        restore(sums.score) if weighting == "none" else restore(restore(sums.information).T)
    ) / fit.dispersion
