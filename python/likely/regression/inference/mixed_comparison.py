"""Which likelihoods compare when some fits have random effects, and the tests between them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from likely.data.design.groups import GroupCoding
from likely.data.formula import term_text
from likely.errors import InputError
from likely.regression.inference import comparison, deviances, model_building, submodels
from likely.regression.wald_fit import WaldFit

if TYPE_CHECKING:
    import pandas as pd


def _likelihood(fit: WaldFit) -> str:
    """What its `loglik` is: "reml", "ml", or "conditional" on penalised coefficients."""
    if "method" not in fit._settings:
        return "ml"
    return str(fit._settings["method"]) if fit._model.random_groups else "conditional"


def _same_fixed_part(fit: WaldFit, other: WaldFit) -> bool:
    """A restricted likelihood changes even with the units or the contrasts of a column."""
    sizes = [
        dict(zip(each._model.encoder.names, np.frexp(each._maximum.magnitudes)[1], strict=True))
        for each in (fit, other)
    ]
    # A saved fit has rounded its magnitudes up to a power of two.
    if sizes[0].keys() != sizes[1].keys() or any(
        abs(sizes[0][k] - sizes[1][k]) > 1 for k in sizes[0]
    ):
        return False
    return comparison.spans(fit, other) and comparison.spans(other, fit)


def check_comparable(fit: WaldFit, other: WaldFit) -> None:
    if not fit._model.random_groups:
        return
    kinds = {_likelihood(fit), _likelihood(other)}
    if "conditional" in kinds or any("prior" in each._settings for each in (fit, other)):
        raise InputError(
            "A likelihood with random effects integrated out does not compare with that of a fit "
            "with a prior, or with smooths alone. Use lk.validate, or compare log_evidence."
        )
    if len(kinds) > 1:
        raise InputError(
            "A restricted (REML) likelihood does not compare with a full one. Fit the models that "
            "have random effects with method='ml'."
        )
    if kinds == {"reml"} and not _same_fixed_part(fit, other):
        raise InputError(
            "The fixed parts of these REML fits differ, so their likelihoods do not compare. "
            "Fit both with method='ml'."
        )
    as_counts = not other._model.random_groups and other.family in ("gamma", "inverse_gaussian")
    if as_counts and "weights" in other._model.roles.places:
        raise InputError(
            f"With weights, the plain {other.family} likelihood counts them as frequencies, as R "
            "does, so it does not compare with one that has random effects. Use lk.validate."
        )


def _holds(larger: GroupCoding, smaller: GroupCoding) -> bool:
    same = larger.term.key == smaller.term.key and larger.count == smaller.count
    return same and set(smaller.names) <= set(larger.names)


def ratio(fit: WaldFit, smaller: WaldFit) -> float:
    """Twice the gain in log-likelihood, or NaN unless `smaller` is a special case of `fit`."""
    if "conditional" in (_likelihood(fit), _likelihood(smaller)):
        return math.nan
    own, other = fit._model.random_groups, smaller._model.random_groups
    nested = all(any(_holds(larger, each) for larger in own) for each in other)
    if nested and comparison.is_nested(fit, smaller):
        return 2 * (fit.loglik - smaller.loglik)
    return math.nan


def drop1(fit: WaldFit) -> "pd.DataFrame":
    """Each smaller model has its own variances, so it is a new fit."""
    formula = fit._model.encoder.formula
    assert formula is not None
    if fit.n_dropped or math.isnan(fit.loglik):
        cause = "rows dropped for missing values" if fit.n_dropped else f"family={fit.family!r}"
        raise InputError(f"drop1('lrt') cannot refit random effects with {cause}. Use 'wald'.")
    terms, losses = dict(zip(fit._model.encoder.terms, formula.terms, strict=True)), {}
    for name, higher in submodels.containers(fit).items():
        if not higher:
            with model_building._quietly():
                smaller = model_building.update(fit, f". ~ . - {term_text(terms[name])}", {})
            rise = 2 * (fit.loglik - smaller.loglik)
            losses[name] = submodels.Loss(fit._parameters - smaller._parameters, rise)
    return deviances.likelihood_table(fit, losses, deviances.columns_of(losses)[1], math.inf, "lrt")
