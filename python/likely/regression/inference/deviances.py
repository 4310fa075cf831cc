"""Tables of tests by term: the analysis of deviance, and its Wald version."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.errors import DataWarning, InputError, check_choice, listing, warn
from likely.regression.inference import hypotheses, submodels
from likely.regression.inference.marginal_hypotheses import type_3_rows
from likely.regression.inference.nested import likelihood_ratio
from likely.regression.inference.submodels import Loss, constraints_of, containers, without
from likely.regression.wald_fit import PERFECT, WaldFit, quadratic_form
from likely.results.wald import chi_squared_p

if TYPE_CHECKING:
    import pandas as pd


def choose_test(fit: WaldFit, test: str | None, what: str) -> tuple[str, bool]:
    """The test, and whether it is of Wald's kind, which needs no smaller fits."""
    test = test or ("wald" if fit._is_robust else "lrt")
    check_choice("test", test, ("lrt", "f", "wald"))
    if test == "f" and not fit._family.native.saturated and not fit._is_robust:
        raise InputError(f"test='f' needs a dispersion, which {fit._family.label} lacks.")
    by_wald = test == "wald" or (test == "f" and fit._is_robust)
    if not by_wald:
        fit._require_likelihood(f"{what} with test={test!r}")
    return test, by_wald


@np.errstate(all="ignore")
def anova(fit: WaldFit, test: str | None, kind: Any) -> "pd.DataFrame":
    if isinstance(kind, bool) or kind not in (1, 2, 3):
        raise InputError(f"type must be 1, 2 or 3, but it is {kind!r:.60}.")
    test, by_wald = choose_test(fit, test, "anova")
    if by_wald:
        return wald_table(_wald_tests(fit, kind), test)
    if kind == 1:
        losses = submodels.sequential(fit)
    elif kind == 2:
        losses = {
            term: submodels.difference(without(fit, [term, *higher]), without(fit, higher))
            for term, higher in containers(fit).items()
        }
    else:
        losses = {term: _type_3_loss(fit, term) for term in fit.terms}
    deviance = columns_of(losses)[1]
    scale, df_resid = fit._scale, math.inf
    if test == "f" and (kind > 1 or not fit._family.fixed_dispersion):
        # As in car, types 2 and 3 estimate the dispersion for F even where the family fixes it.
        scale = math.nan if fit._is_perfect else np.divide(fit._pearson, fit.df_resid)
        df_resid = fit.df_resid
    return likelihood_table(fit, losses, deviance / scale, df_resid, test)


def _type_3_loss(fit: WaldFit, term: str) -> Loss:
    rows = type_3_rows(fit, term)
    if not np.delete(rows, fit._term_places(term), axis=1).any():
        return without(fit, [term])
    return submodels.restricted(fit, submodels.estimable_part(fit, rows))


@np.errstate(all="ignore")
def drop1(fit: WaldFit, test: str | None) -> "pd.DataFrame":
    test, by_wald = choose_test(fit, test, "drop1")
    terms = [term for term, higher in containers(fit).items() if not higher]
    if by_wald:
        return wald_table({term: term_test(fit, term) for term in terms}, test)
    losses = {term: without(fit, [term]) for term in terms}
    deviance = columns_of(losses)[1]
    if test == "lrt":
        statistics = np.array([likelihood_ratio(fit, each) for each in deviance])
        return likelihood_table(fit, losses, statistics, math.inf, test)
    return likelihood_table(fit, losses, deviance / mean_deviance(fit), fit.df_resid, test)


def mean_deviance(fit: WaldFit) -> float:
    """What R's F tests of single terms divide by, whatever the family."""
    return math.nan if fit._is_perfect or fit.df_resid <= 0 else fit.deviance / fit.df_resid


def columns_of(losses: Mapping[str, Loss]) -> tuple[Floats, Floats]:
    df, deviance = np.array(list(losses.values()), dtype=float).reshape(-1, 2).T
    return df, np.where(df > 0, np.maximum(deviance, 0), 0.0)


def likelihood_table(
    fit: WaldFit, losses: Mapping[str, Loss], chi_squared: Floats, df_resid: Any, test: str
) -> "pd.DataFrame":
    df, deviance = columns_of(losses)
    notes = [PERFECT] if fit._is_perfect else []
    if failed := [term for term, each in zip(losses, deviance, strict=True) if math.isnan(each)]:
        notes.append(
            f"There is no test of {listing(failed)}: a model that it compares has no valid means "
            "or no maximum."
        )
    return _table(losses, df, deviance, chi_squared, df_resid, test, notes)


def _table(
    terms: Iterable[str],
    df: Floats,
    deviance: Floats,
    chi_squared: Floats,
    df_resid: Any,
    test: str,
    notes: Iterable[str],
) -> "pd.DataFrame":
    import pandas as pd

    with np.errstate(all="ignore"):
        columns = {
            "df": df.astype(int),
            "deviance": deviance,
            "statistic": chi_squared / df if test == "f" else chi_squared,
            "p_value": np.where(df > 0, chi_squared_p(chi_squared, df, df_resid), np.nan),
        }
    for note in dict.fromkeys(filter(None, notes)):
        warn(DataWarning(note))
    return pd.DataFrame(columns, index=pd.Index(list(terms), name="term"))


def wald_table(tests: Mapping[str, hypotheses.HypothesisTest], test: str) -> "pd.DataFrame":
    rows = [(each.df, math.nan, each.statistic, each.df_resid) for each in tests.values()]
    df, deviance, statistics, df_resid = np.array(rows, dtype=float).reshape(-1, 4).T
    notes = (each.note for each in tests.values())
    return _table(tests, df, deviance, statistics, df_resid, test, notes)


def _separated(df: int) -> hypotheses.HypothesisTest:
    note = "A term with an infinite estimate has no Wald test."
    return hypotheses.HypothesisTest("wald", math.nan, df, note=note)


def _wald(fit: WaldFit, gradients: Floats) -> hypotheses.HypothesisTest:
    if not len(gradients):
        return hypotheses.HypothesisTest("wald", math.nan, 0)
    return hypotheses.wald(fit, gradients)


def _rows_test(fit: WaldFit, rows: Floats) -> hypotheses.HypothesisTest:
    finite = not len(rows) or hypotheses.is_finite(fit, rows)
    return _wald(fit, fit._in_basis(rows)) if finite else _separated(len(rows))


def term_test(fit: WaldFit, term: str) -> hypotheses.HypothesisTest:
    """The Wald test of leaving out a term."""
    return _rows_test(fit, constraints_of(fit, [term]))


def _wald_tests(fit: WaldFit, kind: int) -> dict[str, hypotheses.HypothesisTest]:
    if kind == 1:
        return {
            term: _separated(len(fit._term_places(term))) if rows is None else _wald(fit, rows)
            for term, rows in submodels.sequential_effects(fit).items()
        }
    if kind == 2:
        return {term: _type_2_test(fit, term, higher) for term, higher in containers(fit).items()}
    return {
        term: _rows_test(fit, submodels.estimable_part(fit, type_3_rows(fit, term)))
        for term in fit.terms
    }


def _type_2_test(fit: WaldFit, term: str, higher: list[str]) -> hypotheses.HypothesisTest:
    """Of the part of a term that is uncorrelated with the interactions that hold it (Fox 2016)."""
    rows, given = constraints_of(fit, [term, *higher]), constraints_of(fit, higher)
    if not len(given):
        return _rows_test(fit, rows)
    if not hypotheses.is_finite(fit, rows):
        return _separated(len(rows) - len(given))
    gradients = fit._in_basis(np.vstack([rows, given]))
    gradients /= np.sqrt(quadratic_form(gradients, fit._maximum.inverse).diagonal())[:, None]
    cross = np.nan_to_num(quadratic_form(gradients, fit._covariance)[: len(rows), len(rows) :])
    complement = np.linalg.qr(cross, "complete")[0][:, len(given) :]
    found = _wald(fit, complement.T @ gradients[: len(rows)])
    # Where the interactions' own covariance is singular, that part is not determined.
    whole = hypotheses.wald(fit, gradients[len(rows) :])
    lost = math.isnan(whole.statistic) and "coef_df" not in fit._settings
    return hypotheses.HypothesisTest("wald", math.nan, found.df, note=whole.note) if lost else found
