"""What fits of distributions and of users' likelihoods share: limits, tests and sandwiches."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from likely import pickling
from likely._types import Flags, Floats
from likely.distributions.fitting import constrained, hypotheses
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.sandwich import sandwich
from likely.errors import (
    DataWarning,
    InputError,
    check_choice,
    listing,
    warn,
)
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.hypothesis import TEST_NAMES, HypothesisTest
from likely.results.profile import profile_limit
from likely.results.report import Report
from likely.results.wald import Estimate, critical_value


class LikelihoodFit(Fit):
    """A fit that can find its maximum again with some parameters fixed."""

    #: Words for the sandwich covariance, if that is what it has.
    _errors = ""

    plot = plotted_by("coefficients", "profile")

    def robust(self, kind: str = "hc0", *, cluster: Any = None) -> Self:
        """The same fit with sandwich standard errors, which hold even if the model is wrong.

        Args:
            kind: "hc0", or "hc1" to scale the variances by n / (n - p).
            cluster: A label for each row, or the name of a column of the fit's `data`.

        Returns:
            A fit whose errors, Wald tests and limits use the sandwich. Clustered ones refer to t on
            one less than the number of clusters.

        Examples:
            >>> fit = lk.Poisson.fit([0, 0, 1, 2, 9, 12])
            >>> fit.se.round(2), fit.robust().se.round(2)
            (array([0.82]), array([1.93]))
        """
        plain = vars(self).get("_plain", self)
        influence, rows = plain._influence()
        found = sandwich(influence, rows, plain.se, self.nobs, kind, cluster)
        fit = object.__new__(type(self))
        fit._set(**vars(plain), _plain=plain)
        fit._use_sandwich(*found)
        if (lost := np.isnan(fit.se) & ~np.isnan(plain.se)).any():
            names = listing(np.array(self._names)[lost].tolist())
            warn(
                DataWarning(
                    f"The scores of {names} cancel within every cluster or row, so the sandwich "
                    "has only rounding error for them. Their errors are NaN."
                )
            )
        return fit

    def _use_sandwich(self, root: Floats, df: float, words: str) -> None:
        with np.errstate(all="ignore"):
            self._set(_root=root, cov=root @ root.T, se=np.hypot.reduce(np.abs(root), axis=1))
        self._set(_df=df, _errors=words)

    def test(self, hypothesis: Any, value: Any = 0.0, method: str = "wald") -> HypothesisTest:
        """Test that parameters, or linear combinations of them, equal `value`.

        Args:
            hypothesis: A parameter's name, a dict of weights by name, a list of those, or a matrix
                with a row for each combination.
            value: One number, or one for each combination. It must be a possible value.
            method: "wald", "score" or "lrt". The last two fit again under the hypothesis.

        Returns:
            The test, with its `statistic`, `df` and `p_value`.

        Examples:
            >>> fit = lk.Weibull.fit(lk.Weibull(1.2, 10).sample(100, rng=0))
            >>> round(fit.test("shape", 1, method="lrt").p_value, 4)
            0.1016
        """
        check_choice("method", method, TEST_NAMES)
        rows, targets = hypotheses.combinations(hypothesis, value, self._places, len(self.coef))
        hypotheses.require_possible(rows, targets, *self._space(), edge=method == "lrt")
        used, df, note = np.asarray(rows.any(axis=0)), len(rows), ""
        if method == "wald":
            regular = self._is_regular()[used].all()
            distance = rows[:, used] @ self.coef[used] - targets if regular else targets * math.nan
            statistic = hypotheses.wald_statistic(distance, rows[:, used] @ self._root_of(used))
            note = "These estimates have no Wald test, as on a boundary. Use method='lrt'."
        else:
            model = self._likelihood(f"A test by method={method!r}")
            loglik, null = constrained.under_hypothesis(model, rows, targets)
            df += int(self._is_support_end()[used].sum())
            if method == "lrt" or loglik == -math.inf:
                statistic = 2 * (self.loglik - loglik)
            else:
                information = self._expected_information(null)
                statistic = constrained.score_statistic(model, null, information)
                note = "The information is not positive under the hypothesis. Use method='lrt'."
        if note := note * math.isnan(statistic):
            warn(DataWarning(note))
        return HypothesisTest(method, statistic, df, self._df, note)

    def estimate(
        self, g: Callable[[Mapping[str, Any]], Any], level: float = 0.95, *, method: str = "wald"
    ) -> Estimate:
        """A function of the parameters, with its standard error by the delta method.

        Args:
            g: Takes the parameters as a mapping by name, and returns one number.
            level: The confidence level.
            method: "wald" for symmetric limits, or "profile" to invert the likelihood ratio.

        Returns:
            An `Estimate`. Where `g` is flat or a step, its error and limits are NaN.

        Examples:
            >>> fit = lk.Exponential.fit([2, 4, 3, 7])
            >>> median = fit.estimate(lambda p: fit.at(p).median(), method="profile")
            >>> round(median.lower, 2), round(median.upper, 2)
            (1.19, 8.93)
        """
        check_choice("method", method, ("wald", "profile"))
        found = super().estimate(g, level)
        if method == "wald" or found.note or not math.isfinite(found.value):
            return found

        def function(coef: Floats) -> float:
            try:
                return float(g(dict(zip(self._names, coef.tolist(), strict=True))))
            except (ValueError, ArithmeticError):
                return math.nan

        # An end of the support is known far better than the other parameters are.
        model, free = self._likelihood("A profile interval"), ~self._is_support_end()
        moves = np.diag(np.nan_to_num(self.se))
        unit = (
            found.se
            if found.se > 0
            else math.hypot(*(function(self.coef + move / 10) - found.value for move in moves)) * 10
        )
        limits = [math.nan] * 2
        if unit > 0:
            inverted = np.array([self._may_be_infinite(j) for j in range(len(free))])
            critical = critical_value(level)
            limits = constrained.function_limits(model, function, unit, critical, free, inverted)
        return Estimate(found.value, found.se, limits[0], limits[1], level)

    def summary(self) -> Report:
        columns = self._columns(0.95)
        shown = {name: columns[name] for name in ("coef", "se", "lower", "upper")}
        facts = {"observations": self.nobs, "log-likelihood": self.loglik, "AIC": self.aic}
        facts = {name: value for name, value in facts.items() if not math.isnan(value)}
        notes = [f"Limits are 95% Wald intervals{self._limit_words()}."] if self._names else []
        if self.status == "boundary":
            edge = (name for name, se in zip(self._names, self.se, strict=True) if math.isnan(se))
            notes.append(
                f"The maximum is on the boundary of the parameter space, where {listing(edge)} has "
                "no standard error. Wald limits that would not be valid there are NaN. "
                'confint(method="profile") gives limits.'
            )
        notes += filter(None, [self._caution()])
        errors = {"errors": self._errors} if self._errors else {}
        return Report(
            self._title(), {**facts, **self._more_facts(), **errors}, self._names, shown, notes
        )

    def _state(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in ("names", "coef", "se", "loglik", "nobs")}
        if self._errors:
            results["sandwich"] = {
                "root": vars(self)["_root"],
                "df": self._df,
                "words": self._errors,
            }
        return {**results, "status": self.status, **self._more_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        fit, state = object.__new__(cls), pickling.upgraded(cls, state)
        check_choice("status", state["status"], ("converged", "boundary"))
        fit._set(loglik=float(state["loglik"]), status=state["status"])
        coef, se = (saved_array(state, name, len(state["names"])) for name in ("coef", "se"))
        fit._restore(state, coef, se)
        if saved := state.get("sandwich"):
            root = saved_array(saved, "root", len(coef), len(coef))
            fit._use_sandwich(root, float(saved["df"]), str(saved["words"]))
        if fit.names != state["names"]:
            raise ValueError("its names are not those of its model")
        return fit

    def _more_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], coef: Floats, se: Floats) -> None:
        """Set the remaining members from what `_state` gave."""
        raise NotImplementedError

    def _limits(self, level: float, method: str, places: list[int]) -> Floats:
        limits = super()._limits(level, method, places)
        if method != "wald":
            return limits
        with np.errstate(all="ignore"):
            inside = self._inside_bounds(limits, places)
        return np.where(self._is_regular()[places, None], inside, math.nan)

    def _inside_bounds(self, limits: Floats, places: list[int]) -> Floats:
        """Symmetric limits, moved into the parameter space. Clipping keeps their coverage."""
        low, high = (end[places, None] for end in self._space())
        return np.clip(limits, low, high)

    def _limit_words(self) -> str:
        return ""

    def _caution(self) -> str:
        return ""

    def _statistics(self) -> Floats:
        """There is no test of 0 for a parameter that cannot lie on both sides of it."""
        low, high = self._space()
        possible = (low < 0) & (high > 0) & self._is_regular()
        return np.where(possible, super()._statistics(), math.nan)

    def _is_regular(self) -> Flags:
        """Which estimates are near normal. One on a bound distorts those correlated with it."""
        return np.full(len(self.coef), self.status != "boundary")

    def _profile(self, level: float, places: list[int]) -> Floats:
        self._require_likelihood("A profile interval")
        if abs(self.loglik) > 1e13 and np.isfinite(self.se).all():
            # Its rounding is as large as the decrease that is sought, and it is quadratic by now.
            return self.confint(level)[places]
        # For an end of the support, the likelihood ratio is chi-squared on 2 degrees of freedom.
        cuts = np.where(
            self._is_support_end(), math.sqrt(-2 * math.log1p(-level)), critical_value(level)
        )
        limits = [self._profile_limits(j, float(cuts[j])) for j in places]
        return np.array(limits).reshape(-1, 2)

    def _profile_limits(self, j: int, critical: float) -> list[float]:
        # A parameter that may be infinite is searched in its reciprocal, where infinity is near.
        flip = self._may_be_infinite(j)

        def flipped(value: float) -> float:
            return value if not flip else 1 / value if value else math.inf

        def rise(value: float) -> float:
            if value == start:
                return 0
            near = trace[min(trace, key=lambda known: abs(known - value))]
            loglik, coef = self._best_given({j: flipped(value)}, near)
            if 2 * (self.loglik - loglik) < critical**2 and not np.isnan(coef).any():
                trace[value] = coef
            return 2 * (self.loglik - loglik)

        start, se = flipped(float(self.coef[j])), float(self.se[j])
        # The maxima inside the interval so far. Each search may start from the nearest.
        trace = {start: self.coef}
        step = critical * se * (start**2 if flip else 1) if se > 0 else self._edge_step(j)
        limits = []
        for bound in map(flipped, self._bounds(j)):
            open_ended = flip and bound == 0 and rise(0.0) < critical**2
            at_bound = start == bound or open_ended
            limit = bound if at_bound else profile_limit(rise, start, step, critical, bound)
            if flip and start < limit < bound and rise(limit) < 0.999 * critical**2:
                # The search met the df below which a t likelihood is unbounded, so not rejected.
                tried = np.linspace(start, limit, 20).tolist()
                end = next((value for value in tried if rise(value) > critical**2), None)
                limit = bound if end is None else profile_limit(rise, start, step, critical, end)
            limits.append(flipped(limit))
        return limits

    def _require_likelihood(self, purpose: str) -> None:
        if self._errors:
            raise InputError(
                f"{purpose} rests on the likelihood, and would ignore this fit's sandwich "
                "covariance. Use the Wald test, fit.test(...), or Wald intervals, fit.confint()."
            )
        self._check_profilable()

    def _likelihood(self, purpose: str) -> constrained.Likelihood:
        self._require_likelihood(purpose)
        return constrained.Likelihood(
            self.coef, self.loglik, self.cov, *self._space(), self._best_given
        )

    def _root_of(self, used: Flags) -> Floats:
        """Times its transpose it is the covariance of these parameters."""
        if "_root" in vars(self):
            return np.asarray(vars(self)["_root"][used])
        se = self.se[used]
        values, vectors = np.linalg.eigh(
            np.nan_to_num(self.cov[np.ix_(used, used)] / np.outer(se, se))
        )
        return np.asarray(se[:, None] * vectors * np.sqrt(np.maximum(values, 0)))

    def _influence(self) -> tuple[Callable[[Batch], Floats], Rows]:
        """The `Influence` of rows on the estimates, and the rows."""
        raise NotImplementedError

    def _expected_information(self, coef: Floats) -> Floats | None:
        return None

    def _is_support_end(self) -> Flags:
        return np.zeros(len(self.coef), dtype=bool)

    def _may_be_infinite(self, j: int) -> bool:
        return False

    def _edge_step(self, j: int) -> float:
        """A guess at the width of the interval for an estimate on the boundary."""
        return 1 / self.nobs

    def _check_profilable(self) -> None:
        """Raise if the likelihood can no longer be evaluated."""

    def _more_facts(self) -> dict[str, object]:
        return {}

    def _title(self) -> str:
        raise NotImplementedError

    def _space(self) -> tuple[Floats, Floats]:
        """The lower and the upper bound of each parameter."""
        raise NotImplementedError

    def _bounds(self, j: int) -> tuple[float, float]:
        low, high = self._space()
        return float(low[j]), float(high[j])

    def _held_loglik(self, j: int, value: float) -> float:
        return self._best_given({j: value}, self.coef)[0]

    def _best_given(
        self, held: Mapping[int, float], near: Floats | None = None
    ) -> tuple[float, Floats]:
        """The highest log-likelihood with these parameters fixed, or -inf; and where it is.

        `near` is such a maximum at neighbouring values.
        """
        raise NotImplementedError


class RootedFit(LikelihoodFit):
    """A fit that holds a root of its covariance, which survives extreme units and correlations."""

    #: Times its transpose it is `cov`. The row of a parameter on the boundary is NaN.
    _root: Floats

    @cached_property
    def cov(self) -> Floats:  # type: ignore[override]
        with np.errstate(all="ignore"):
            matrix = self._root @ self._root.T
        matrix.setflags(write=False)
        return matrix

    def _standard_error(self, gradient: Floats) -> float:
        used = np.flatnonzero(gradient)
        return (
            math.hypot(*gradient[used] @ self._root[used])
            if self._is_regular()[used].all()
            else math.nan
        )


def saved_array(state: dict[str, Any], name: str, *shape: int) -> Floats:
    return np.array(state[name], dtype=np.float64).reshape(shape)
