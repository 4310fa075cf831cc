"""The printed report of a GLM."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from likely.data.design.parts import parts_of
from likely.errors import InputError, listing
from likely.regression.base import RegressionFit
from likely.regression.inference.sandwich import lost_errors_note
from likely.regression.wald_fit import WaldFit
from likely.results.report import Report, show, show_p

# The coefficients that a shortened table keeps of a large term.
_FIRST_FEW = 5


def model_facts(fit: RegressionFit) -> dict[str, object]:
    model, classes = fit._model, fit.classes
    facts: dict[str, object] = {}
    if model.encoder.formula and model.encoder.formula.response:
        facts["Formula"] = " ".join(model.encoder.formula.text.split())
    for part in parts_of(model.encoder)[1:]:
        facts[f"{part.prefix[:-1].capitalize()} part"] = part.text
    for role, place in model.roles.places.items():
        if role != "y":
            facts[role.capitalize()] = place or "given as an array"
    if fit._family.thresholds and classes:
        shown = classes if len(classes) < 9 else [*classes[:3], "...", classes[-1]]
        facts["Classes"] = " < ".join(map(str, shown))
    elif fit._family.classes and classes:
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


def report(fit: WaldFit, level: float, max_rows: int | None) -> Report:
    family = fit._family
    facts = model_facts(fit)
    facts["Deviance"] = f"{show(fit.deviance)} on {show(fit.df_resid)} degrees of freedom"
    facts["Null deviance"] = fit.null_deviance
    if family.native.saturated:
        facts["Dispersion"] = "1 (fixed)" if family.fixed_dispersion else fit.dispersion
    if fit.theta is not None:
        error = "fixed" if fit.theta_se is None else f"se {show(fit.theta_se)}"
        facts["Theta"] = f"{show(fit.theta)} ({error})"
    if fit.precision is not None:
        facts["Precision"] = f"{show(fit.precision)} (se {show(fit.precision_se)})"
    if fit.power_se is not None:
        facts["Power"] = f"{show(fit.power)} (se {show(fit.power_se)})"
    if not math.isnan(fit.loglik):
        facts |= {"Log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    if "errors" in fit._settings:
        facts["Standard errors"] = fit._settings["errors"]
        if "df" in fit._settings and "coef_df" not in fit._settings:
            facts["Standard errors"] = f"{fit._settings['errors']}; t on {fit._settings['df']:,} df"
    facts["Status"] = fit.status
    normal = family.fixed_dispersion and "df" not in fit._settings
    headings = {"statistic": "z" if normal else "t"}
    headings |= {"lower": f"{50 - 50 * level:g}%", "upper": f"{50 + 50 * level:g}%"}
    columns: dict[str, Any] = {}
    for name, values in fit._columns(level).items():
        if name == "p_value" and "coef_df" in fit._settings:
            columns["df"] = [f"{df:.3g}" for df in fit._settings["coef_df"]]
        columns[headings.get(name, name)] = (
            list(map(show_p, values)) if name == "p_value" else values
        )
    groups = {term: fit._term_places(term) for term in fit.terms}
    names, columns = shortened(fit.names, columns, groups, max_rows)
    notes = _notes(fit)
    if len(names) < len(fit.names):
        notes.append("table() and summary(max_rows=None) list every coefficient.")
    method = ", bias-reduced (Firth)" if fit._settings.get("firth") else ""
    return Report(f"GLM: {family.describe()}{method}", facts, names, columns, notes)


def shortened(
    names: Sequence[str],
    columns: dict[str, Any],
    groups: Mapping[str, Sequence[int]],
    most: int | None,
) -> tuple[Sequence[str], dict[str, Any]]:
    """A table of about `most` rows. The largest groups give way first, and then the last rows."""
    if not (most is None or (isinstance(most, Integral) and most > 0)):
        raise InputError(f"max_rows must be a whole number above 0, or None, but it is {most!r}.")
    if most is None or len(names) <= most:
        return names, columns
    shown, marks = np.ones(len(names), dtype=bool), {}
    for name, places in sorted(groups.items(), key=lambda group: -len(group[1])):
        if shown.sum() <= most or len(places) <= _FIRST_FEW + 2:
            break
        shown[places[_FIRST_FEW + 1 :]] = False
        marks[places[_FIRST_FEW]] = f"... {len(places) - _FIRST_FEW:,} more of {name}"
    rows = np.flatnonzero(shown).tolist()
    if len(rows) > most:
        rows, last = rows[:most], rows[most - 1]
        marks[last] = f"... {len(names) - last:,} more"
    cells = {key: ["" if j in marks else each[j] for j in rows] for key, each in columns.items()}
    return [marks.get(j, names[j]) for j in rows], cells


def alias_note(fit: WaldFit) -> str:
    within = "are constant within each set or " * ("strata" in fit._model.roles.places)
    within += "are absorbed by the effects or " * (fit._maximum.absorbed is not None)
    within += "are not determined by the counts above 0 or " * (fit._family.zeros == "hurdle")
    return (
        f"These columns {within}depend on earlier ones, so have no coefficient: "
        f"{listing(fit.aliased)}."
    )


def separation_note(fit: WaldFit) -> str:
    if own := fit._separation_note():
        return own
    has_firth = fit._family.fixed_dispersion and not fit._family.parts
    has_firth &= "strata" not in fit._model.roles.places
    remedy = "firth=True for finite estimates, or " * has_firth
    remedy += "confint(method='profile') for one-sided intervals"
    if fit._maximum.penalised is not None:
        remedy = "prior=lk.Normal(0, 2.5), or another prior on those terms, for finite estimates"
    vanish = ", or have no extra zeros" * (fit._family.zeros == "zero")
    return (
        f"Separation: some rows can be fitted exactly{vanish}, so there is no finite estimate of "
        f"{listing(fit.infinite)}. The other figures are their limits, and a NaN may go to either "
        f"infinity. Use {remedy}."
    )


def _notes(fit: WaldFit) -> list[str]:
    notes = [alias_note(fit)] if fit.aliased else []
    if fit.status == "separated":
        notes.append(separation_note(fit))
    if fit.status == "boundary" and fit.infinite:
        notes.append(
            "There are no excess zeros: the most likely probability of an extra zero is 0 in "
            "every row, so this is the fit without zero=."
        )
    if fit._family.zeros == "hurdle" and fit.theta_se is not None and (fit.theta or 1) < 2e-8:
        notes.append(
            "Theta is at its lower limit: the positive counts follow a logarithmic series, and the "
            "count's intercept falls without end as theta does. The other figures are their limits."
        )
    if fit.power_se is not None and math.isnan(fit.power_se):
        near = "family='gamma'" if (fit.power or 0) > 1.5 else "family='quasipoisson'"
        notes.append(
            f"The power is at the edge of its range, so it has no standard error. Try {near}."
        )
    if fit.theta == math.inf:
        notes.append(
            "Theta is infinite: the counts vary no more than Poisson counts, "
            "so this is the Poisson fit."
        )
    if fit.df_resid <= 0 and not fit._family.fixed_dispersion:
        notes.append("No degrees of freedom are left for the dispersion, so there are no errors.")
    elif note := lost_errors_note(fit):
        notes.append(note)
    return notes
