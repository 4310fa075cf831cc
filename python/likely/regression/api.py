"""`glm` and `lm`."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, TypedDict, TypeVar, Unpack, overload

from likely.data.containers import list_labels
from likely.distributions.families.location import Normal
from likely.errors import AliasWarning, InputError, SeparationWarning, check_choice, warn
from likely.regression.absorbed.checks import check_absorbed
from likely.regression.absorbed.fit import AbsorbedFit, AbsorbedLinearFit
from likely.regression.absorbed.wide import maximise_wide
from likely.regression.bad_values import require_middle_classes
from likely.regression.base import RegressionFit
from likely.regression.families import choose_family, refuse_with, with_zeros
from likely.regression.fit import GLMFit
from likely.regression.integrated import METHODS, fit_integrated, penalised_part, refuse_pair
from likely.regression.linear import LinearFit, LinearFits
from likely.regression.many.fitting import fit_groups
from likely.regression.many.result import FitsByGroup
from likely.regression.matched.fit import ConditionalFit, check_strata
from likely.regression.maximum import Problem, require_found
from likely.regression.mixed import MixedFit
from likely.regression.partition import check_labels
from likely.regression.penalised import PenalisedFit, check_l1_ratio, fit_penalised
from likely.regression.preparation import Prepared, given_roles, prepare
from likely.regression.separation import maximise
from likely.regression.summary import alias_note, separation_note
from likely.regression.tweedie import estimate_power
from likely.regression.wald_fit import WaldFit

F = TypeVar("F", bound=GLMFit)
R = TypeVar("R", bound=RegressionFit)
Prior = Normal | Mapping[str, Normal]


class _Options(TypedDict, total=False):
    weights: Any
    frequencies: Any
    offset: Any
    intercept: bool
    missing: str
    method: str
    progress: bool | None


class _FamilyOptions(_Options, total=False):
    trials: Any
    exposure: Any
    power: float | None
    theta: float | None
    zero: str | None
    hurdle: str | None
    strata: Any
    firth: bool
    l1_ratio: float


@overload
def glm(
    formula: Any,
    data: Any = ...,
    family: str = ...,
    link: str | None = ...,
    **options: Unpack[_FamilyOptions],
) -> GLMFit: ...


@overload
def glm(
    formula: Any,
    data: Any = ...,
    family: str = ...,
    link: str | None = ...,
    *,
    prior: Prior,
    **options: Unpack[_FamilyOptions],
) -> MixedFit: ...


@overload
def glm(
    formula: Any,
    data: Any = ...,
    family: str = ...,
    link: str | None = ...,
    *,
    penalty: float | Mapping[str, float],
    **options: Unpack[_FamilyOptions],
) -> PenalisedFit: ...


@overload
def glm(
    formula: Any,
    data: Any = ...,
    family: str = ...,
    link: str | None = ...,
    *,
    by: Any,
    penalty: float | Mapping[str, float] = ...,
    prior: Prior | None = ...,
    **options: Unpack[_FamilyOptions],
) -> FitsByGroup: ...


def glm(
    formula: Any,
    data: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    *,
    weights: Any = None,
    frequencies: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    intercept: bool = True,
    power: float | None = None,
    theta: float | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    strata: Any = None,
    by: Any = None,
    missing: str = "raise",
    firth: bool = False,
    penalty: float | Mapping[str, float] = 0.0,
    l1_ratio: float = 0.0,
    prior: Prior | None = None,
    method: str = "reml",
    progress: bool | None = None,
) -> Any:
    """Fit a generalised linear model, as `glm("y ~ x", frame)` or as `glm(X, y)`.

    Args:
        formula: A formula, or the predictors as a matrix or a frame.
        data: The formula's data, in memory, on disk or on Dask; or else the response.
        family: "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasibinomial",
            "quasipoisson", "tweedie", "negative_binomial", "multinomial", "ordinal" or "beta".
        link: "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse",
            "inverse_squared" or "sqrt". The default is R's.
        weights: R's prior weights. Like the next four, a column's name or an array.
        frequencies: How many identical rows each row stands for.
        trials: Binomial trials, of which the response counts the successes.
        offset: Added to the linear predictor.
        exposure: Added as its log, for the log link.
        intercept: Whether a matrix or frame of predictors gets an intercept.
        power: Of the mean in Tweedie's variance. By default it is estimated, between 1 and 2.
        theta: Of the negative binomial family. By default it is estimated.
        zero: For a zero-inflated count, a formula such as "~ x" for the log odds of an extra zero.
        hurdle: For a hurdle model of a count, a formula for the log odds that it is above zero.
        strata: The matched set of each row, for conditional logistic regression.
        by: The group of each row, to fit the model to each group on its own.
        missing: "raise", or "drop" to leave out rows with a missing value.
        firth: Reduce the bias of the estimates, which also keeps them finite.
        penalty: The strength of an elastic-net penalty; or a dict with one for each of some terms,
            which leaves the others free.
        l1_ratio: The lasso's share of the penalty; the rest is ridge.
        prior: An `lk.Normal` for every coefficient but the intercept, or a dict of those by term.
        method: How variances and smoothing parameters are chosen: "reml" or "ml".
        progress: Whether to show a bar. By default it appears after two seconds, on a terminal or
            in a notebook.

    Returns:
        A `GLMFit`. With random effects, smooths or a prior it is a `MixedFit`, and with a penalty
        a `PenalisedFit`. With `strata` it is a `ConditionalFit`, and with `by` a `FitsByGroup`.

    Examples:
        >>> data = {"dose": [1, 2, 4, 8], "dead": [2, 6, 13, 18], "n": [20, 20, 20, 20]}
        >>> fit = lk.glm("dead ~ log2(dose)", data, family="binomial", trials="n")
        >>> fit.coef.round(2), fit.se.round(2)
        (array([-2.28,  1.47]), array([0.56, 0.31]))
    """
    call = partial(glm, **locals())
    chosen = choose_family(family, link, power, theta)
    if zero is not None or hurdle is not None:
        chosen = with_zeros(chosen, zero, hurdle)
    check_l1_ratio(l1_ratio)
    check_choice("method", method, METHODS)
    is_number = isinstance(penalty, (float, Real)) and 0 <= penalty < math.inf
    if not (is_number or isinstance(penalty, Mapping)):
        raise InputError(
            f"penalty must be one number >= 0 or a dict by term, but it is {penalty!r:.60}. "
            "See glm_path for many."
        )
    if strata is not None:
        others = {"weights=": weights is not None, "firth=True": firth, "penalty=": penalty}
        check_strata(chosen, others | {"prior=": prior is not None})
    if firth:
        refuse_with(chosen, "firth=True")
    if firth and (penalty or not chosen.fixed_dispersion or chosen.kind.extra == "precision"):
        raise InputError(
            "firth=True needs the binomial, Poisson, negative binomial or multinomial family, "
            "and no penalty."
        )
    given = given_roles(
        weights=weights,
        frequencies=frequencies,
        offset=offset,
        trials=trials,
        exposure=exposure,
        strata=strata,
        by=by,
    )
    check_labels(formula, data, given)

    def fit(prepared: Prepared) -> RegressionFit:
        if strata is not None:
            return ConditionalFit._of(prepared)
        if part := penalised_part(prepared.model, prior):
            if firth or penalty:
                other = "firth=True" if firth else "penalty="
                raise refuse_pair(other, part, "Shrink coefficients with prior= alone.")
            return fit_integrated(prepared, method, prior)
        prepared.model.require_one_response()
        if not penalty:
            return _fit(AbsorbedFit if prepared.model.groups else GLMFit, prepared, firth)
        return fit_penalised(prepared, penalty, l1_ratio)

    with prepare(
        formula,
        data,
        chosen,
        given,
        intercept,
        missing,
        progress,
        bool(penalty),
        zeros=hurdle if zero is None else zero,
    ) as prepared:
        if prepared.model.groups:
            others = {"strata=": strata is not None, "by=": by is not None, "firth=True": firth}
            check_absorbed(prepared, others | {"penalty=": penalty})
        if by is None:
            return _announce(fit(prepared), call)
        plain = strata is None and not (penalty or penalised_part(prepared.model, prior))
        return fit_groups(prepared, fit, GLMFit if plain else None, bool(firth), call)


@overload
def lm(formula: Any, data: Any = ..., **options: Unpack[_Options]) -> LinearFit: ...


@overload
def lm(formula: Any, data: Any = ..., *, prior: Prior, **options: Unpack[_Options]) -> MixedFit: ...


@overload
def lm(
    formula: Any,
    data: Any = ...,
    *,
    by: Any,
    prior: Prior | None = ...,
    **options: Unpack[_Options],
) -> FitsByGroup: ...


def lm(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    intercept: bool = True,
    by: Any = None,
    missing: str = "raise",
    prior: Prior | None = None,
    method: str = "reml",
    progress: bool | None = None,
) -> Any:
    """Fit a linear model by least squares. The arguments are those of `glm`.

    Returns:
        A `LinearFit`; or `LinearFits` for a matrix response or `cbind(a, b) ~ x`. With random
        effects, smooths or a prior it is a `MixedFit`, and with `by` a `FitsByGroup`.

    Examples:
        >>> lk.lm("y ~ x", {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}).coef.round(2)
        array([0.15, 1.94])
    """
    call = partial(lm, **locals())
    check_choice("method", method, METHODS)
    given = given_roles(weights=weights, frequencies=frequencies, offset=offset, by=by)
    check_labels(formula, data, given)
    gaussian = choose_family("gaussian", None, None, None)
    with prepare(formula, data, gaussian, given, intercept, missing, progress) as prepared:
        check_absorbed(prepared, {"by=": by is not None})
        integrated = penalised_part(prepared.model, prior)
        if by is not None and integrated:
            each = partial(fit_integrated, method=method, prior=prior)
            return fit_groups(prepared, each, None, False, call)
        if by is not None:
            return fit_groups(prepared, partial(_fit, LinearFit), LinearFit, False, call)
        if integrated:
            return _announce(fit_integrated(prepared, method, prior), call)
        if prepared.model.groups:
            return _announce(_fit(AbsorbedLinearFit, prepared), call)
        fit = _announce(_fit(LinearFit, prepared), call)
        if not prepared.model.responses:
            return fit
        labels = [] if isinstance(formula, str) else list_labels(data)
        names = list(map(str, labels or prepared.model.responses))
        return LinearFits(fit, lambda k: _fit(LinearFit, prepared, response=k), names)


def _fit(result: type[F], prepared: Prepared, firth: bool = False, response: int = 0) -> F:
    rows, family = prepared.rows(response), prepared.family
    settings: dict[str, Any] = {"firth": True} if firth else {}
    if family.thresholds and "by" in rows.model.roles.places:
        rows.reduce(require_middle_classes)
    if family.estimates_power:
        family, maximum, settings = estimate_power(rows, family)
    else:
        # Several responses share a dense inverse.
        wide = None if firth or rows.model.responses else maximise_wide(rows, family)
        problem = Problem(rows, family, bool(firth))
        maximum = wide or require_found(maximise(problem, prepared.first_pass), family)
    rows.watcher = None
    family = family.at(maximum.parameters)
    return result(family, rows.model, maximum, rows, prepared.dropped, **settings)


def _announce(fit: R, call: partial[Any]) -> R:
    fit._data.call = call
    if not isinstance(fit, WaldFit):
        return fit
    if len(fit._maximum.dropped):
        warn(AliasWarning(alias_note(fit)))
    if fit.status == "separated":
        warn(SeparationWarning(separation_note(fit)))
    elif isinstance(fit, MixedFit) and (note := fit._exact_note):
        warn(SeparationWarning(note))
    return fit
