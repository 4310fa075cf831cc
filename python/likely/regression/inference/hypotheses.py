"""Wald, score and likelihood-ratio tests of linear hypotheses."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.arrays import as_numbers, as_vector, require_finite
from likely.data.formula import parse_formula
from likely.errors import InputError, check_choice, listing, suggestion
from likely.regression.inference import nested
from likely.regression.maximum import require_found
from likely.results.report import Report, Result

if TYPE_CHECKING:
    from likely.regression.fit import GLMFit

_TITLES = {"wald": "Wald test", "score": "Score test", "lrt": "Likelihood-ratio test"}


class HypothesisTest(Result):
    """Attributes:
    statistic: Chi-squared on `df`. With an estimated dispersion, the Wald test refers it to
        `df` times F.
    """

    method: str
    statistic: float
    df: int
    p_value: float

    def __init__(self, method: str, statistic: float, df: int, df_resid: float = math.inf) -> None:
        from scipy import special

        statistic = max(statistic, 0.0)
        p = (
            special.chdtrc(df, statistic)
            if math.isinf(df_resid)
            else special.fdtrc(df, df_resid, statistic / df)
        )
        self._set(method=method, statistic=statistic, df=df, p_value=float(p))

    def summary(self) -> Report:
        return Report(
            _TITLES[self.method],
            {name: getattr(self, name) for name in ("statistic", "df", "p_value")},
        )


def _rows_of(fit: "GLMFit", hypothesis: Any) -> Floats:
    names, terms = fit._names, fit._model.encoder.terms
    size, width = len(names), len(fit._maximum.magnitudes)
    formula = fit._model.encoder.formula
    if formula and isinstance(hypothesis, str) and hypothesis not in (*terms, *names):
        labels = dict(zip(map(frozenset, formula.terms), terms, strict=True))
        with suppress(InputError, ValueError, KeyError):
            [written] = parse_formula(f"`(response)` ~ {hypothesis}").terms
            hypothesis = labels[frozenset(written)]
    if isinstance(hypothesis, str) and hypothesis in terms and hypothesis not in names:
        places = [
            j
            for j in range(size)
            if j % width in terms[hypothesis] and j not in fit._maximum.dropped
        ]
        return np.asarray(np.equal.outer(places, range(size)), dtype=float)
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
        return np.concatenate([_rows_of(fit, each) for each in hypothesis])
    rows = np.atleast_2d(as_numbers(hypothesis, "hypothesis"))
    if rows.ndim != 2 or rows.shape[1] != size:
        raise InputError(
            f"hypothesis needs {size} columns, one a coefficient, but its shape is {rows.shape}."
        )
    return rows


@np.errstate(all="ignore")
def test(fit: "GLMFit", hypothesis: Any, value: Any, method: str) -> HypothesisTest:
    check_choice("method", method, _TITLES)
    rows, targets = _rows_of(fit, hypothesis), as_numbers(value, "value")
    require_finite(rows, "hypothesis", "Give finite weights.")
    require_finite(targets, "value", "Give finite values.")
    if targets.shape not in ((), (len(rows),)):
        raise InputError(
            f"value needs one number, or {len(rows)}, but its shape is {targets.shape}."
        )
    targets, maximum = np.broadcast_to(targets, len(rows)), fit._maximum
    scaled = rows / np.maximum(np.abs(rows).max(axis=0, initial=0), 1e-300)
    if len(rows) == 0 or np.linalg.matrix_rank(scaled) < len(rows):
        raise InputError(
            "The hypothesis is empty, or some of its rows follow from others. Remove those."
        )
    if involved := [fit._names[j] for j in maximum.dropped if rows[:, j].any()]:
        raise InputError(
            f"The hypothesis involves {listing(involved)}, which is aliased. Leave it out."
        )
    if method == "wald":
        if maximum.cone and maximum.cone.limits_of(maximum.basis.centre_rows(rows.T).T).any():
            raise InputError(
                "The Wald test needs finite estimates. Use method='lrt' under separation."
            )
        in_basis = maximum.basis.rows_from_design(rows.T)
        gap = maximum.basis.centre_rows(rows.T).T @ maximum.coef - targets
        return HypothesisTest(
            method, _quadratic(gap, in_basis.T @ fit._covariance @ in_basis), len(rows), fit._df
        )

    fit._require_likelihood(f"A {_TITLES[method].lower()}")
    null = nested.constrained(fit, rows, targets)
    if null.status == "infeasible":
        return HypothesisTest(method, math.inf, len(rows))
    require_found(null, fit._family)
    if method == "lrt":
        rise = nested.objective(fit, null) - nested.objective(fit, maximum)
        return HypothesisTest(method, nested.likelihood_ratio(fit, rise), len(rows))
    if fit._settings.get("firth"):
        raise InputError("There is no score test for Firth's fit. Use method='lrt'.")
    coef = null.basis.from_centred(null.coef)
    sums = fit._data.sums(
        core.glm.Request(fit._family.native, null.basis, "basis", coef, "expected", null.separating)
    )
    statistic = np.divide(_quadratic(sums.score, sums.information, singular=True), fit.dispersion)
    return HypothesisTest(method, float(statistic), len(rows))


def _quadratic(vector: Floats, matrix: Floats, singular: bool = False) -> float:
    """vector' inverse(matrix) vector. Unless `singular` is allowed, it gives NaN."""
    if not np.isfinite(matrix).all():
        return math.nan
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    solved, _, rank, _ = np.linalg.lstsq(
        matrix / np.outer(scales, scales), vector / scales, rcond=1e-13
    )
    return float(solved @ (vector / scales)) if singular or rank == len(vector) else math.nan


@np.errstate(all="ignore")
def derivatives(fit: "GLMFit", coef: Any, weighting: str) -> Floats:
    """The score, or with a weighting the information, at the fit's dispersion and theta."""
    maximum, native = fit._maximum, fit._family.native
    centre = maximum.basis.parts()[0]
    basis = core.glm.Basis(centre, (), None)
    if coef is None:
        at, separating = maximum.coef, maximum.separating
    else:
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
