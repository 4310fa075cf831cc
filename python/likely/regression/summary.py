"""The printed report of a GLM."""

import math
from typing import TYPE_CHECKING

from likely.errors import InputError, listing
from likely.regression.base import RegressionFit
from likely.regression.families import Family
from likely.results.report import Report, show

if TYPE_CHECKING:
    from likely.regression.fit import GLMFit


def ratio_name(family: Family) -> str:
    """What the exponential of a coefficient means."""
    if family.link == "logit":
        return "odds_ratio"
    if family.link == "cloglog":
        return "hazard_ratio"
    if family.link != "log":
        raise InputError(f"Ratios need the log, logit or cloglog link, but it is {family.link!r}.")
    return {
        "binomial": "risk_ratio",
        "poisson": "rate_ratio",
        "negative_binomial": "rate_ratio",
    }.get(family.distribution, "mean_ratio")


def model_facts(fit: RegressionFit) -> dict[str, object]:
    model, classes = fit._model, fit.classes
    facts: dict[str, object] = {}
    if model.encoder.formula and model.encoder.formula.response:
        facts["Formula"] = " ".join(model.encoder.formula.text.split())
    for role, place in model.roles.places.items():
        if role != "y":
            facts[role.capitalize()] = place or "given as an array"
    if fit._family.classes and classes:
        facts["Reference class"] = classes[0]
    elif classes:
        counted = model.counts_failures or "trials" in model.roles.places
        facts["Success"] = (
            f"counted by {model.response_label}"
            if counted
            else f"{model.response_label} = {classes[1]}"
        )
    dropped = f" ({fit.n_dropped:,} dropped for missing values)" if fit.n_dropped else ""
    facts["Observations"] = show(fit.nobs) + dropped
    return facts


def report(fit: "GLMFit", level: float) -> Report:
    family = fit._family
    facts = model_facts(fit)
    facts["Deviance"] = f"{show(fit.deviance)} on {show(fit.df_resid)} degrees of freedom"
    facts["Null deviance"] = fit.null_deviance
    facts["Dispersion"] = "1 (fixed)" if family.fixed_dispersion else fit.dispersion
    if fit.theta is not None:
        facts["Theta"] = show(fit.theta) + (
            " (fixed)" if fit.theta_se is None else f" (se {show(fit.theta_se)})"
        )
    if not math.isnan(fit.loglik):
        facts |= {"Log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    if "errors" in fit._settings:
        facts["Standard errors"] = fit._settings["errors"]
    facts["Status"] = fit.status
    headings = {"statistic": "z" if math.isinf(fit._df) else "t"}
    headings |= {"lower": f"{50 - 50 * level:g}%", "upper": f"{50 + 50 * level:g}%"}
    columns = {headings.get(name, name): values for name, values in fit._columns(level).items()}
    method = ", bias-reduced (Firth)" if fit._settings.get("firth") else ""
    return Report(f"GLM: {family.describe()}{method}", facts, fit.names, columns, _notes(fit))


def alias_note(fit: "GLMFit") -> str:
    return f"These columns depend on earlier ones, so have no coefficient: {listing(fit.aliased)}."


def separation_note(fit: "GLMFit") -> str:
    remedy = " Use firth=True for finite estimates, or" if fit._family.fixed_dispersion else " Use"
    return (
        f"Separation: some rows can be fitted exactly, so there is no finite estimate of "
        f"{listing(fit.infinite)}. The other figures are their limits, and a NaN may go to either "
        f"infinity.{remedy} confint(method='profile') for one-sided intervals."
    )


def _notes(fit: "GLMFit") -> list[str]:
    notes = [alias_note(fit)] if fit.aliased else []
    if fit.status == "separated":
        notes.append(separation_note(fit))
    if fit.theta == math.inf:
        notes.append(
            "Theta is infinite: the counts vary no more than Poisson counts, "
            "so this is the Poisson fit."
        )
    elif fit.status == "boundary":
        notes.append(
            "The maximum is on the boundary: some fitted means are at the end of their range. The "
            "standard errors hold them there, so prefer confint(method='profile')."
        )
    return notes
