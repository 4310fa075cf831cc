"""Ridge, lasso and elastic net: one fit, or a path of them."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NoReturn, Self, cast

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.model import Model
from likely.errors import ConvergenceError, InputError
from likely.regression import by_term
from likely.regression.families import Family, refuse_with
from likely.regression.inference.effects import EffectsFit
from likely.regression.maximum import Maximum, require_found
from likely.regression.preparation import Prepared
from likely.regression.refittable import RefittableFit
from likely.regression.rows import Rows
from likely.regression.summary import model_facts
from likely.results.figures import PRICING, plotted_by
from likely.results.fit import Fit
from likely.results.report import Report, show

_MOST_LISTED, _LARGEST = 500, 40


def check_l1_ratio(l1_ratio: Any) -> None:
    if not (isinstance(l1_ratio, (float, Real)) and 0 <= float(l1_ratio) <= 1):
        raise InputError(f"l1_ratio must lie from 0 (ridge) to 1 (lasso), but it is {l1_ratio!r}.")


class PenalisedFit(RefittableFit, EffectsFit):
    """A GLM whose coefficients were shrunk. They are biased by design, so `se`, `cov`, `p_values`,
    `aic` and `bic` are NaN.

    Attributes:
        objective: The minimum of the deviance over 2n, plus the penalty.

    Examples:
        >>> lk.glm([1, 2, 3, 4], [1, 3, 2, 6], penalty=0.5, l1_ratio=1).coef.round(2)
        array([0.5, 1. ])
    """

    _kind = "penalised_glm"
    penalty: float | dict[str, float]
    l1_ratio: float
    objective: float

    plot = plotted_by("coefficients", "effect", *PRICING)

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        coef, penalty, ratio = maximum.estimates, settings["penalty"], settings["l1_ratio"]
        self._set(
            coef=coef,
            se=np.full(len(coef), np.nan),
            cov=np.broadcast_to(np.nan, (len(coef), len(coef))),
            penalty=penalty,
            l1_ratio=ratio,
            objective=float(maximum.deviance / (2 * maximum.weight) + maximum.penalty),
            _parameters=math.nan,
        )

    @classmethod
    def _at(
        cls,
        penalty: float | Mapping[str, float],
        l1_ratio: float,
        family: Family,
        maximum: Maximum,
        rows: Rows,
        n_dropped: int,
    ) -> Self:
        plain = {k: float(v) for k, v in penalty.items()} if isinstance(penalty, Mapping) else None
        settings = {"penalty": plain or float(cast(float, penalty)), "l1_ratio": float(l1_ratio)}
        return cls(family, rows.model, maximum, rows, n_dropped, **settings)

    def summary(self) -> Report:
        """The printable report. Of over 500 coefficients it lists the largest."""
        penalty: object = self.penalty
        if isinstance(penalty, dict):
            penalty = ", ".join(f"{show(v)} on {k}" for k, v in list(penalty.items())[:10])
            penalty += ", ..." * (len(cast(Mapping[str, float], self.penalty)) > 10)
        facts = model_facts(self) | {
            "Penalty": penalty,
            "L1 ratio": self.l1_ratio,
            "Non-zero coefficients": f"{np.count_nonzero(self.coef):,} of {len(self.coef):,}",
            "Deviance": self.deviance,
            "Null deviance": self.null_deviance,
        }
        notes = ["Shrunken coefficients have no standard errors or p-values."]
        shown = np.arange(len(self.coef))
        if len(shown) > _MOST_LISTED:
            largest = np.argsort(-np.abs(self.coef), kind="stable")[:_LARGEST]
            shown = np.sort(largest[self.coef[largest] != 0])
            some = len(shown) < np.count_nonzero(self.coef)
            notes.append(f"Only the {'largest' if some else 'non-zero'} are listed. See table().")
        title, names = f"Penalised GLM: {self._family.describe()}", [self._names[j] for j in shown]
        return Report(title, facts, names, {"coef": self.coef[shown]}, notes)

    def _columns(self, level: float) -> dict[str, Floats]:
        return {"coef": self.coef}

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "A penalised fit has no intervals or tests: its coefficients are biased by design. Fit "
            "with penalty=0 for inference, or judge it with lk.validate."
        )

    confint = predict_interval = robust = anova = drop1 = test = dose = _refuse
    add1 = step = vif = leverage = cooks_distance = dfbetas = bootstrap = _refuse

    def _check_comparable(self, other: Fit) -> None:
        self._refuse()


def refuse_unpenalisable(model: Model) -> None:
    if model.groups or model.encoder.parametric < len(model.encoder.names):
        label = model.groups[0].term.label if model.groups else list(model.encoder.terms)[-1]
        raise InputError(
            f"An elastic-net penalty does not go with a smooth, random or absorbed term such as "
            f"{label}. Leave one of them out."
        )


def fit_penalised(
    prepared: Prepared, penalty: float | Mapping[str, float], l1_ratio: float
) -> PenalisedFit:
    refuse_unpenalisable(prepared.model)
    factors, strength = None, penalty
    if isinstance(strength, Mapping):
        refuse_with(prepared.family, "A penalty")
        factors = by_term.strengths(prepared, strength)
        strength = float(factors.max(initial=0)) or 1.0
        factors /= strength
    rows, strengths = prepared.rows(), np.array([strength], float)
    _, [found] = solve_path(rows, prepared.family, strengths, l1_ratio, factors=factors)
    return PenalisedFit._at(penalty, l1_ratio, *found, rows, prepared.dropped)


def solve_path(
    rows: Rows,
    family: Family,
    strengths: Floats,
    l1_ratio: float,
    relative: bool = False,
    tolerance: float = 1e-10,
    scales: Floats | None = None,
    factors: Floats | None = None,
) -> tuple[Floats, list[tuple[Family, Maximum]]]:
    """The penalties and their fits. With `relative`, a strength of 1 leaves only the intercept.

    The penalty is on each coefficient times its column's entry in `scales`. A column's entry in
    `factors` multiplies its strength.
    """
    refuse_with(family, "A penalty")
    try:
        shared, fits = core.glm.solve_path(
            rows.source,
            family.native,
            watcher=rows.watcher,
            estimate_extras=family.estimates_extras,
            strengths=strengths,
            l1_ratio=l1_ratio,
            scales=scales,
            factors=factors,
            relative=relative,
            tolerance=tolerance,
        )
    except core.glm.BadRows:
        raise rows.refusal(family) from None
    last = Maximum(**shared)
    if last.status not in ("converged", "boundary", "infeasible"):
        raise ConvergenceError(
            f"The penalised fit found no minimum ({family.describe()}). The penalty may be too "
            "weak to tell nearly dependent rows or columns apart. Raise it, or scale the columns."
        )
    require_found(last, family)
    rows.verify(last.fingerprint)
    penalties = np.array([fit.pop("strength") for fit in fits])
    maxima = [last._replace(estimates=last.basis.uncentre(fit["coef"]), **fit) for fit in fits]
    return penalties, [(family.at(each.parameters), each) for each in maxima]
