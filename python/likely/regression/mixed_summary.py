"""The printed report of a fit with random effects, smooths or priors."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likely._types import Floats
from likely.data.design.groups import GroupCoding
from likely.regression import summary
from likely.regression.random_effects import RandomEffectsFit, correlations
from likely.results.report import Report, show


def report(fit: RandomEffectsFit, level: float, max_rows: int | None) -> Report:
    plain, family = summary.report(fit, level, max_rows), fit._family
    facts, groups = dict(plain.facts), fit._model.random_groups
    method, edf = fit._settings["method"].upper(), fit.nobs - fit.df_resid
    facts["Deviance"] = f"{show(fit.deviance)}, with {edf:,.2f} effective degrees of freedom used"
    facts = {k: v.removesuffix(" (se nan)") if isinstance(v, str) else v for k, v in facts.items()}
    columns = {"z" if k == "t" and fit._df == math.inf else k: v for k, v in plain.columns.items()}
    kind = "Mixed model" if groups else "Additive model"
    title = f"{kind} by {method}: {family.describe()}"
    if groups:
        del facts["Null deviance"]
        name = "Log-likelihood" if method == "ML" else "Restricted log-likelihood"
        facts = {name if key == "Log-likelihood" else key: value for key, value in facts.items()}
    sections, notes = [_variances(fit)] if groups else [], list(plain.notes)
    notes += [_singular_note(group, cov) for group, cov in fit._singular]
    if "prior" in fit._settings:
        status = facts.pop("Status")
        facts["Prior"] = _prior_words(fit._settings["prior"])
        if not math.isnan(fit.loglik) and fit._maximum.status != "separated":
            facts["Log evidence"] = fit._penalised.criterion
        facts["Status"] = status
        notes.append("The estimates are the posterior mode, with its normal approximation.")
        if not (groups or len(fit._penalised.strengths)):
            title = f"GLM with a normal prior: {family.describe()}"
    return replace(plain, title=title, facts=facts, columns=columns, sections=sections, notes=notes)


def _prior_words(prior: Floats) -> str:
    used = prior[:, prior[1] > 0]
    kinds = np.unique(used, axis=1).T
    count = f"on {used.shape[1]:,} coefficient{'s' * (used.shape[1] != 1)}"
    if len(kinds) != 1:
        return f"normal, {count}"
    return f"Normal({show(kinds[0, 0])}, {show(kinds[0, 1] ** -0.5)}) {count}"


def _variance_rows(fit: RandomEffectsFit) -> Iterator[tuple[str, object, str, float, str]]:
    formula, groups = fit._model.encoder.formula, fit._model.random_groups
    assert formula is not None
    for place in sorted(range(len(groups)), key=lambda k: formula.groups.index(groups[k].term)):
        group, cov = groups[place], fit._group_cov(place)
        for j, (name, row) in enumerate(zip(group.names, correlations(cov), strict=True)):
            label, count = ("", "") if j else (group.term.name, group.count)
            yield label, count, name, cov[j, j], " ".join(f"{r:.2f}" for r in row[:j])
    if fit._family.distribution == "gaussian":
        yield "Residual", "", "", fit.dispersion, ""


def _variances(fit: RandomEffectsFit) -> Report:
    labels, counts, names, variances, related = zip(*_variance_rows(fit), strict=True)
    columns = {"levels": counts, "effect": names, "variance": variances, "sd": np.sqrt(variances)}
    return Report(
        "Random effects", {}, labels, columns | ({"corr": related} if any(related) else {})
    )


def _singular_note(group: GroupCoding, cov: Floats) -> str:
    label = group.term.label
    if not cov.any():
        return (
            f"The variance of {label} is zero: its groups differ no more than chance would make "
            "them. The fit equals the one without that term."
        )
    found = "its effects are perfectly correlated"
    if not cov.diagonal().all():
        found = "one of its variances is zero"
    elif len(cov) == 2:
        found = f"the correlation of its effects is {correlations(cov)[0, 1]:.0f}"
    return (
        f"The covariance of {label} is singular, on the boundary: {found}. The fit is valid, but "
        "the data support fewer random effects."
    )
