"""The result of a fit with absorbed effects."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import InputError, listing
from likely.regression.absorbed import averaged, nesting
from likely.regression.absorbed.errors import AbsorbedScores, Errors, nested_factors
from likely.regression.absorbed.limits import NOISE, agreed_limits
from likely.regression.absorbed.predictor import AbsorbedPredictor
from likely.regression.absorbed.projection import OneFactor, Projection, firsts_of, project, rank_of
from likely.regression.families import Family
from likely.regression.fit import GLMFit
from likely.regression.groups import GroupsFit
from likely.regression.inference import hypotheses
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.linear import LinearFit
from likely.regression.maximum import Absorbed, Maximum
from likely.regression.members import unit_rows
from likely.regression.predictor import Predictor
from likely.regression.wald_fit import WaldFit
from likely.results.hypothesis import HypothesisTest
from likely.results.report import Report, show

if TYPE_CHECKING:
    import pandas as pd

    from likely.regression.inference.marginal_means import MarginalMeans

# The bias of a binary model is of the order of one over this many trials a group.
_SHORT_GROUP = 30


class WithAbsorbed(GroupsFit, WaldFit):
    """What absorbed effects change in any fit. `_settings` may hold one factor's `projection`."""

    _own_spans = staticmethod(nesting.spans)

    @property
    def _absorbed(self) -> Absorbed:
        assert self._maximum.absorbed is not None
        return self._maximum.absorbed

    @cached_property
    def _errors(self) -> Errors:
        errors = replace(self._unscaled_errors, dispersion=self.dispersion)
        if not self._is_robust:
            return errors
        # Sandwiches of the effects need no leverages but the model's own.
        predictor = self._absorbed_predictor(self._unscaled_errors.of_rows)
        scores = AbsorbedScores(predictor, self._maximum.separating)
        return replace(errors, sandwich=partial(_sandwich, self._sandwich_of, scores))

    @property
    def _unscaled_errors(self) -> Errors:
        maximum, extra = self._maximum, None
        own = self._rows, self._family, maximum, self._settings
        if self._has_joint_extra:
            extra = maximum.inverse_border, partial(_with_extra, *own)
        parts = maximum.basis.parts()
        return Errors(partial(_projection, *own), parts, maximum.inverse, 1.0, maximum.rows, extra)

    def _predictor(self) -> Predictor:
        return self._absorbed_predictor(self._errors.of_rows)

    def _absorbed_predictor(self, variances: Any) -> AbsorbedPredictor:
        plain, own = super()._predictor(), self._absorbed
        members = plain.family, plain.basis, plain.coef
        return AbsorbedPredictor(
            *members, effects=own.effects, absorbed=own, coefficients=plain, variances=variances
        )

    def _own_scores(self, plain: RowScores) -> RowScores:
        errors = self._errors
        return AbsorbedScores(**vars(plain), directions=errors.remainders, pull=errors.pull)

    def _clustered_rank(self, ways: Sequence[Any]) -> int:
        nested, counts = nested_factors(self._data, ways), [g.count for g in self._model.groups]
        if not any(nested):
            return self._rank
        kept = [f for f, inside in enumerate(nested) if not inside]
        return self._rank - self._absorbed.rank + rank_of(counts, self._absorbed.set_counts, kept)

    def _among(self, gradients: Floats) -> tuple[Floats, Floats]:
        if gradients.shape[1] == len(self._maximum.coef):
            return super()._among(gradients)
        known = np.isfinite(gradients).all(axis=1)
        own = np.eye(len(gradients))
        own[~known] = np.nan
        cov = np.zeros_like(own)
        if known.any() and (self._rows is not None or "projection" in self._settings):
            cov[np.ix_(known, known)] = self._errors.of_gradients(gradients[known])
        else:
            own[:] = np.nan
        return own, cov * (math.nan if self._on_boundary else 1)

    @cached_property
    def _pearson_floor(self) -> float:
        # Iterations leave the effects with fewer digits than the coefficients.
        size = 1e-13 * len(self._model.groups) * np.abs(self._absorbed.effects).max()
        own = self._maximum.weight * size**2 if self._family.is_linear else 1e-18 * self.nobs
        return float(super()._pearson_floor + own)

    def _effects(self) -> Floats:
        own, p = self._absorbed, len(self._maximum.coef)
        effects = own.effects.copy()
        if own.members is not None:
            moving = np.abs(own.open[p:]) > NOISE
            if len(self._model.groups) > 1:
                moving &= own.empty == 1
            effects[moving] = agreed_limits(own.members[p:][moving])
        if own.ray is not None:
            effects[own.ray != 0] = np.copysign(np.inf, own.ray[own.ray != 0])
        return effects

    def predict_interval(self, *arguments: Any, **options: Any) -> Any:
        """As `GLMFit.predict_interval`. The errors include those of the effects."""
        self._errors.projection  # noqa: B018
        return super().predict_interval(*arguments, **options)  # type: ignore[misc]

    def marginal_means(self, *arguments: Any, **options: Any) -> "MarginalMeans":
        """As `GLMFit.marginal_means`, averaged equally over the levels of each absorbed factor."""
        return averaged.with_intercept(self).marginal_means(*arguments, **options)

    def relativities(self, *arguments: Any, **options: Any) -> "pd.DataFrame":
        """As `GLMFit.relativities`, for a factor before the bar."""
        return averaged.with_intercept(self).relativities(*arguments, **options)

    def _separation_note(self) -> str:
        own, firsts = self._absorbed, firsts_of(self._model)
        infinite = ~np.isfinite(self._effects())
        counts = np.add.reduceat(infinite, firsts[:-1], dtype=int)
        parts = [listing(self.infinite)] * bool(self.infinite) + [
            f"{count:,} of the effects of {group.term.name}"
            for count, group in zip(counts, self._model.groups, strict=True)
            if count
        ]
        cause = "" if own.members is not None else ", as their groups' responses are all alike"
        return (
            f"Separation: {own.separated:,} rows can be fitted exactly{cause}. There is no finite "
            f"estimate of {', or of '.join(parts) or 'some differences between effects'}. The "
            "other figures are their limits."
        )

    def _with_effects(self, report: Report) -> Report:
        groups, own = self._model.groups, self._absorbed
        order = self._model.encoder.formula.absorbed  # type: ignore[union-attr]
        counts = {each.term: each.count for each in groups}
        added = {"Absorbed": ", ".join(f"{t.name} ({counts[t]:,} levels)" for t in order)}
        if own.set_counts:
            pairs = [(g, f) for f in range(len(groups)) for g in range(f)]
            most = max(own.set_counts)
            pair = " and ".join(groups[k].term.name for k in pairs[own.set_counts.index(most)])
            added["Connected sets"] = f"{most:,}" + f" (of {pair})" * (len(pairs) > 1 and most > 1)
        facts = list(report.facts.items())
        place = list(report.facts).index("Observations") + 1
        notes = list(report.notes)
        size = self._maximum.weight / groups[0].count
        if self._family.distribution == "binomial" and size < _SHORT_GROUP:
            notes.append(
                f"With {size:.3g} observations for each {groups[0].term.name}, the coefficients of "
                "a binary response are biased away from 0 (the incidental-parameter bias), however "
                "many groups there are. Conditional logistic regression has no such bias: pass "
                f"strata={groups[0].term.name!r} in its place."
            )
        whole = dict([*facts[:place], *added.items(), *facts[place:]])
        return replace(report, facts=whole, notes=notes)

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        if len(self._model.groups) == 1 and self._rows is not None and not self._is_robust:
            own = self._errors.projection
            assert isinstance(own, OneFactor)
            state["settings"] = state["settings"] | {"projection": own._asdict()}
            if self._errors.extra:
                state["settings"]["with_extra"] = self._errors.extra[1]()
        return state


def _projection(rows: Any, family: Family, maximum: Maximum, settings: Any) -> Projection:
    if rows is not None:
        return project(rows, family, maximum)
    if "projection" in settings:
        return OneFactor(**settings["projection"])
    raise InputError(
        "With several absorbed factors or robust errors, the errors of the effects need the rows "
        "of the fit, which a loaded or unpickled fit does not hold. Fit again."
    )


def _with_extra(rows: Any, family: Family, maximum: Maximum, settings: Any) -> Floats:
    """The information of each effect with the extra parameter."""
    if rows is None:
        return np.asarray(settings["with_extra"])
    parts = family.native, maximum.basis, "basis", maximum.basis.from_centred(maximum.coef)
    request = core.glm.Request(
        *parts, "expected", maximum.separating, extras=True, effects=maximum.effects
    )
    return np.array(rows.sums(request).border[len(maximum.coef) : -1])


def _sandwich(sandwich_of: Any, scores: AbsorbedScores, **parts: Any) -> Floats:
    return np.asarray(sandwich_of(replace(scores, **parts)))


class AbsorbedFit(WithAbsorbed, GLMFit):
    """A GLM with absorbed fixed effects, from a formula such as `y ~ x | unit + year`.

    `names`, `coef`, `se` and `cov` cover the terms before the bar. They are those of the same model
    with `C()` terms, as are the deviance, `nobs` and `df_resid`.

    Examples:
        >>> data = {"g": list("aabbcc"), "x": [0, 1, 0, 2, 1, 3], "y": [1, 2, 2, 7, 3, 14]}
        >>> fit = lk.glm("y ~ x | g", data, family="poisson")
        >>> fit.coef.round(2), fit.df_resid
        (array([0.72]), 2)
        >>> fit.group_effects("g")[:, 0].round(2)
        array([-0.02,  0.55,  0.47])
    """

    _kind = "absorbed_glm"

    def _derive(self, family: Family, maximum: Maximum, settings: dict[str, Any]) -> None:
        super()._derive(family, maximum, settings)
        rank = self._rank + self._absorbed.rank
        df_resid, dispersion = self.nobs - rank, 1.0
        if not family.fixed_dispersion:
            dispersion = self._pearson / df_resid if df_resid > 0 else math.nan
        self._set(df_resid=df_resid, dispersion=dispersion)
        self._set(_rank=rank, _parameters=rank + family.extra_parameters)

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `GLMFit.summary`, with the absorbed factors and their connected sets."""
        return self._with_effects(super().summary(level, max_rows=max_rows))

    def score(self, coef: Any = None) -> NoReturn:
        """Not available: the likelihood depends on the effects too."""
        raise InputError(
            "score() is not available with absorbed effects. Use test(method='score')."
        )

    def information(self, coef: Any = None, kind: str = "expected") -> NoReturn:
        """Not available: use the inverse of `cov`."""
        raise InputError("information() is not available with absorbed effects. Invert cov.")

    def _derivatives_at(self, null: Maximum) -> tuple[Floats, Floats]:
        """Of the likelihood with the effects at their best, in the basis of `null`."""
        size = len(null.coef)
        null = null._replace(inverse=np.zeros((size, size)), inverse_border=np.zeros((size + 1, 1)))
        family = self._family.at(null.parameters) if self._has_joint_extra else self._family
        source = RowScores.of(AbsorbedFit(family, self._model, null, self._rows, 0))
        assert isinstance(source, AbsorbedScores)

        def work(batch: Any) -> Floats:
            score = source.group_sums(batch, source.scores(batch), np.zeros(batch.count, int), 1)
            roots = np.sqrt(source.information(batch) * units_of(batch))
            return np.vstack([score, source.products(batch, roots)])

        sums = self._data.reduce(work)
        return sums[0], sums[1:]


class AbsorbedLinearFit(AbsorbedFit, LinearFit):
    """The result of `lm` with absorbed effects. `r_squared` counts what the effects explain.

    Examples:
        >>> data = {"g": list("aabbcc"), "x": [0, 1, 0, 2, 1, 3], "y": [1, 2, 4, 7, 3, 5]}
        >>> fit = lk.lm("y ~ x | g", data)
        >>> round(fit.r_squared, 3), round(fit.within_r_squared, 3)
        (0.988, 0.96)
    """

    _kind = "absorbed_lm"

    @property
    def adj_r_squared(self) -> float:
        """`r_squared`, with each deviance over its degrees of freedom."""
        free = self.df_resid
        return 1 - (1 - self.r_squared) * (self.nobs - 1) / free if free > 0 else math.nan

    @property
    def within_r_squared(self) -> float:
        """The share that the covariates explain of what the effects alone would leave."""
        maximum, free = self._maximum, np.isfinite(self.coef)
        coef = maximum.basis.from_centred(maximum.coef)[free]
        explained = np.square(hypotheses.whitened(coef, maximum.inverse[np.ix_(free, free)])).sum()
        total = explained + self.deviance
        return float(explained / total) if total > 0 else math.nan

    @property
    def _overall_test(self) -> HypothesisTest:
        """Of the covariates alone."""
        tested = np.flatnonzero(np.isfinite(self.coef)).tolist()
        if not tested:
            return HypothesisTest("wald", math.nan, 0)
        return hypotheses.wald(self, unit_rows(tested, len(self.coef)))

    def summary(self, level: float = 0.95, *, max_rows: int | None = 60) -> Report:
        """The report of `LinearFit.summary`, with the absorbed factors and the within R²."""
        report = super().summary(level, max_rows=max_rows)
        own = f"{report.facts['R-squared'][:-1]}, within {show(self.within_r_squared)})"  # type: ignore[index]
        facts = {k: v for k, v in report.facts.items() if k != "F" or np.isfinite(self.coef).any()}
        return replace(report, facts=facts | {"R-squared": own})
