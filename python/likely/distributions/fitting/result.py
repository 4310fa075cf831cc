"""The results of fitting a distribution or a likelihood of the user's own."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np

from likely import pickling
from likely._types import Flags, Floats
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.parameters import POSITIVE
from likely.errors import ConvergenceError, InputError, check_choice, listing, suggestion
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.profile import profile_limit
from likely.results.report import Report, show
from likely.results.wald import critical_value

Dist = TypeVar("Dist", covariant=True)


@pickling.stored
class NoMaximumError(ConvergenceError, InputError):
    """The fit found no single maximum, because with this model and data there is none."""


class LikelihoodFit(Fit):
    """A fit that can find its maximum again with a parameter held."""

    plot = plotted_by("coefficients", "profile")

    @property
    def params(self) -> dict[str, float]:
        """The estimates by name."""
        return dict(zip(self._names, self.coef.tolist(), strict=True))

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
        return Report(self._title(), {**facts, **self._more_facts()}, self._names, shown, notes)

    def _state(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in ("names", "coef", "se", "loglik", "nobs")}
        return {**results, "status": self.status, **self._more_state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        fit, state = object.__new__(cls), pickling.upgraded(cls, state)
        check_choice("status", state["status"], ("converged", "boundary"))
        fit._set(loglik=float(state["loglik"]), status=state["status"])
        coef, se = (saved_array(state, name, len(state["names"])) for name in ("coef", "se"))
        fit._restore(state, coef, se)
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

    def _statistics(self) -> Floats:
        """There is no test of 0 for a parameter that cannot lie on both sides of it."""
        low, high = self._space()
        possible = (low < 0) & (high > 0) & self._is_regular()
        return np.where(possible, super()._statistics(), math.nan)

    def _is_regular(self) -> Flags:
        """Which estimates are near normal. One on a bound distorts those correlated with it."""
        return np.full(len(self.coef), self.status != "boundary")

    def _profile(self, level: float, places: list[int]) -> Floats:
        self._check_profilable()
        if abs(self.loglik) > 1e13 and np.isfinite(self.se).all():
            # Its rounding is as large as the fall that is sought, and it is quadratic by now.
            return self.confint(level)[places]
        critical = critical_value(level)
        limits = [self._profile_limits(j, critical) for j in places]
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
        """The highest log-likelihood with parameter `j` at `value`, or -inf if there is none."""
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
    """A distribution fitted by maximum likelihood. `nobs` is the sum of the weights."""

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
        """
        if not isinstance(params, Mapping) or set(params) != set(self._names):
            raise InputError(f"at takes a value for each of {listing(self._names)}, by name.")
        member: Dist = self._build({**self._fixed, **params})
        return member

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
        held = [f"{name} = {show(value)}" for name, value in self._fixed.items()]
        return {"fixed": ", ".join(held[:6]) + ", ..." * (len(held) > 6)} if held else {}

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
        if held is None or any(held.get(name) != value for name, value in self._fixed.items()):
            return math.nan
        return 2 * (self.loglik - smaller.loglik)

    def _as_special_case(self, other: "DistributionFit[Any]") -> Mapping[str, float] | None:
        """The values to fix in this family to get the model of `other`, if there are any."""
        return other._fixed if other._family is self._family else None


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
