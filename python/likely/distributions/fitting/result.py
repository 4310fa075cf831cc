"""The results of fitting a distribution or a likelihood of the user's own."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np

from likely import pickling
from likely._types import Flags, Floats
from likely.distributions.fitting import constrained, hypotheses
from likely.distributions.fitting.goodness import GoodnessOfFit
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.fitting.sandwich import sandwich
from likely.distributions.parameters import POSITIVE, REAL, Domain
from likely.errors import (
    ConvergenceError,
    DataWarning,
    InputError,
    check_choice,
    listing,
    suggestion,
    warn,
)
from likely.randomness import Seed
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.hypothesis import TEST_NAMES, HypothesisTest
from likely.results.profile import profile_limit
from likely.results.report import Report, show
from likely.results.wald import Estimate, critical_value

Dist = TypeVar("Dist", covariant=True)


@pickling.stored
class NoMaximumError(ConvergenceError, InputError):
    """The fit found no single maximum, because with this model and data there is none.

    Examples:
        >>> lk.Normal.fit([3, 3])  # doctest: +IGNORE_EXCEPTION_DETAIL
        Traceback (most recent call last):
        NoMaximumError: All the values of x are equal
    """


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
            # Its rounding is as large as the fall that is sought, and it is quadratic by now.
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
            return 0 if value == start else 2 * (self.loglik - self._held_loglik(j, flipped(value)))

        start, se = flipped(float(self.coef[j])), float(self.se[j])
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
        return self._best_given({j: value})[0]

    def _best_given(self, held: Mapping[int, float]) -> tuple[float, Floats]:
        """The highest log-likelihood with these parameters fixed, or -inf; and where it is."""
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


class DistributionFit(LikelihoodFit, Generic[Dist]):
    """A distribution fitted by maximum likelihood. `nobs` is the sum of the weights.

    Examples:
        >>> fit = lk.Poisson.fit([0, 1, 2], weights=[5, 3, 2])
        >>> fit.dist, fit.nobs
        (Poisson(rate=0.7), 10)
    """

    _family: Family
    _fixed: Mapping[str, float]
    _rows: Rows
    _weight: float

    #: The name of the column that was fitted, for an axis.
    _column: str | None = None

    @property
    def nobs(self) -> float:  # type: ignore[override]
        """The number of observations, or the sum of their weights."""
        return int_if_whole(self._weight)

    @property
    def _parameters(self) -> int:  # type: ignore[override]
        return len(self._names)

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were given."""
        return dict(self._fixed)

    @cached_property
    def dist(self) -> Dist:
        """The fitted distribution."""
        return self.at(self.params)

    def at(self, params: Mapping[str, float]) -> Dist:
        """The distribution at other values of the free parameters.

        It suits `estimate`: `fit.estimate(lambda p: fit.at(p).ppf(0.99))`.

        Args:
            params: A value for each of `names`.

        Returns:
            A distribution of the fitted family, with the fit's fixed values.

        Examples:
            >>> lk.Gamma.fit([1, 2, 6], fixed={"shape": 2}).at({"scale": 5})
            Gamma(shape=2, scale=5)
        """
        if not isinstance(params, Mapping) or set(params) != set(self._names):
            raise InputError(f"at takes a value for each of {listing(self._names)}, by name.")
        member: Dist = self._build({**self._fixed, **params})
        return member

    def goodness_of_fit(
        self, method: str | None = None, *, resamples: int = 999, rng: Seed = None
    ) -> GoodnessOfFit:
        """Test whether the data could have come from this family.

        Args:
            method: "ad" for Anderson-Darling or "ks" for Kolmogorov-Smirnov, both by parametric
                bootstrap; or "chi2". The default is "ad", but "chi2" for counts, censored data,
                weights that are not whole, and more than 20,000 observations.
            resamples: How many samples the bootstrap draws and fits.
            rng: A seed or a generator.

        Returns:
            A `GoodnessOfFit`. A small `p_value` rejects the family.

        Examples:
            >>> x = lk.LogNormal(0, 1).sample(200, rng=0)
            >>> lk.Gamma.fit(x).goodness_of_fit(rng=0).p_value
            0.001
        """
        raise InputError(
            f"goodness_of_fit is for families on a line, which {self._family.__name__} is not. "
            "Fit and test one coordinate at a time."
        )

    def return_level(
        self,
        period: float,
        level: float = 0.95,
        *,
        per_period: float = 1.0,
        above: float | None = None,
        method: str = "profile",
    ) -> Estimate:
        """The value that is exceeded once in `period`, on average.

        Args:
            period: The return period, such as 100 years.
            level: The confidence level.
            per_period: How many observations there are in a unit of time: 1 for annual maxima, or
                the mean number of exceedances in a year. It is taken as known.
            above: Only observations above this count in `per_period`. By default it is the fit's
                truncation point, if it has one.
            method: "profile", whose limits follow the skew of the estimate, or "wald".

        Returns:
            An `Estimate` of the level.

        Examples:
            >>> maxima = lk.GeneralizedExtremeValue(0.1, 30, 5).sample(60, rng=0)
            >>> flood = lk.GeneralizedExtremeValue.fit(maxima).return_level(100)
            >>> round(flood.value), round(flood.lower), round(flood.upper)
            (66, 54, 101)
        """
        if self._family.discrete or self._family._event_ndim:
            raise InputError(
                f"return_level needs a continuous family of one number, not "
                f"{self._family.__name__}."
            )
        count = POSITIVE.number("period", period) * POSITIVE.number("per_period", per_period)
        if not count > 1:
            raise InputError(f"period must span more than one observation, but it spans {count:g}.")
        floor = (
            self._truncation_point()
            if above is None
            else Domain("a number", -math.inf, REAL.high).number("above", above)
        )

        def quantile(params: Mapping[str, float]) -> Any:
            member: Member = self.at(params)
            return member.isf(member.sf(floor) / count)

        return self.estimate(quantile, level, method=method)

    def _truncation_point(self) -> float:
        return -math.inf

    def _kept_rows(self, purpose: str) -> Rows:
        if "_rows" not in vars(self):
            raise InputError(
                f"{purpose} needs the data, which a pickled or saved fit does not keep. Fit again."
            )
        return self._rows

    def _more_state(self) -> dict[str, Any]:
        # A user's subclass is saved as the family that it extends.
        family = next(c for c in self._family.__mro__ if c.__module__.startswith("likely."))
        return {"family": family.__name__, "fixed": self.fixed}

    def _restore_family(self, state: dict[str, Any]) -> None:
        families = pickling.CLASSES
        ours = [
            name for name, each in families.items() if getattr(each, "_fit_kind", "") == self._kind
        ]
        check_choice("family", state["family"], ours)
        self._set(
            _family=families[state["family"]],
            _fixed={name: float(value) for name, value in state["fixed"].items()},
            _weight=POSITIVE.number("nobs", state["nobs"]),
        )

    def _build(self, values: Mapping[str, float]) -> Member:
        raise NotImplementedError

    def _inside_bounds(self, limits: Floats, places: list[int]) -> Floats:
        """Symmetric on the log scale of a positive parameter, and on the logit scale of a share."""
        low, high = (end[places, None] for end in self._space())
        coef = self.coef[places, None]
        above, below = coef - low, high - coef
        margin = np.array([-1, 1]) * (limits[:, 1:] / 2 - limits[:, :1] / 2)
        logged = low + above * np.exp(margin / above)
        odds = below / above * np.exp(-margin / above - margin / below)
        bounded = np.where(high < math.inf, low + (high - low) / (1 + odds), logged)
        return np.where(low > -math.inf, bounded, limits)

    def _limit_words(self) -> str:
        bounded = (self._space()[0] > -math.inf).any()
        return ", on the log or logit scale of a bounded parameter" if bounded else ""

    @property
    def _is_mass(self) -> bool:
        """Whether the likelihood is a probability, and not a density."""
        return bool(self._family.discrete)

    def _title(self) -> str:
        return f"{self._family.__name__} fit by maximum likelihood"

    def _more_facts(self) -> dict[str, object]:
        return fixed_facts(self._fixed)

    def _signature(self) -> Floats:
        """A few numbers that tell one set of observations from another."""
        raise NotImplementedError

    def _signature_beside(self, other: "DistributionFit[Any]") -> Floats:
        return self._signature()

    def _check_comparable(self, other: Fit) -> None:
        if not isinstance(other, DistributionFit):
            check_same_count(self, other)
            return
        if self._is_mass != other._is_mass:
            masses, densities = sorted((self, other), key=lambda fit: not fit._is_mass)
            refuse_measures([masses._family], [densities._family])
        ours, theirs = self._signature_beside(other), other._signature_beside(self)
        if ours.shape != theirs.shape or (np.abs(ours - theirs) > 1e-10 * np.abs(theirs)).any():
            raise InputError(
                "These fits are of different observations, so their likelihoods cannot be "
                "compared. Fit each to the same values, weights, censoring and truncation."
            )

    def _ratio_against(self, smaller: Fit) -> float:
        held = self._as_special_case(smaller) if isinstance(smaller, DistributionFit) else None
        if (
            held is None
            or self._errors
            or any(held.get(name) != value for name, value in self._fixed.items())
        ):
            return math.nan
        # The ratio for an end of the support has more degrees of freedom than a table would give.
        if any(name in held for name in np.array(self._names)[self._is_support_end()]):
            return math.nan
        return 2 * (self.loglik - smaller.loglik)

    def _as_special_case(self, other: "DistributionFit[Any]") -> Mapping[str, float] | None:
        """The values to fix in this family to get the model of `other`, if there are any."""
        return other._fixed if other._family is self._family else None


def fixed_facts(fixed: Mapping[str, float]) -> dict[str, object]:
    held = [f"{name} = {show(value)}" for name, value in fixed.items()]
    return {"fixed": ", ".join(held[:6]) + ", ..." * (len(held) > 6)} if held else {}


def saved_array(state: dict[str, Any], name: str, *shape: int) -> Floats:
    return np.array(state[name], dtype=np.float64).reshape(shape)


def check_same_count(first: Fit, second: Fit) -> None:
    if abs(first.nobs - second.nobs) > 1e-9 * first.nobs:
        raise InputError(
            f"These fits are of {first.nobs:g} and {second.nobs:g} observations, so their "
            "likelihoods cannot be compared. Fit each to the same rows."
        )


def refuse_measures(masses: list[Family], densities: list[Family]) -> NoReturn:
    first, second = (listing(family.__name__ for family in each) for each in (masses, densities))
    raise InputError(
        f"The probabilities of {first} cannot be compared with the densities of {second}, which "
        "depend on the units. For whole numbers, lk.fit_distributions puts both on one scale."
    )


def check_fixed(fixed: object, known: "list[str] | Mapping[str, Any]") -> Mapping[str, Any]:
    if fixed is None:
        return {}
    if not isinstance(fixed, Mapping):
        raise InputError(f"fixed must map names to values, as in {{'scale': 1}}, not {fixed!r}.")
    for name in fixed:
        if name not in known:
            raise InputError(
                f"fixed names {name!r}, which is no parameter. {suggestion(name, known)}"
            )
    return fixed


def require_support(member: Member, rows: Rows) -> None:
    """A pass that raises at the first row that cannot be used."""
    rows.total(partial(_checked_rows, member))


def _checked_rows(member: Member, batch: Batch) -> int:
    member._require_support(batch)
    return len(batch.x)


def no_observations() -> NoReturn:
    raise InputError("x has no observations with a weight above 0, so there is nothing to fit.")


def int_if_whole(weight: float) -> float:
    return int(weight) if weight.is_integer() else weight
