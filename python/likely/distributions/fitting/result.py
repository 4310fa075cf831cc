"""The results of fitting a distribution or a likelihood of the user's own."""

import importlib
import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from likely import pickling
from likely._types import Floats
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.parameters import POSITIVE
from likely.errors import ConvergenceError, InputError, check_choice, listing, suggestion
from likely.results.figures import plotted_by
from likely.results.fit import Fit
from likely.results.profile import profile_limit
from likely.results.report import Report, show
from likely.results.wald import critical_value

if TYPE_CHECKING:
    from likely.distributions.base import Distribution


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
        notes = ["Limits are 95% Wald intervals."] if self._names else []
        if self.status == "boundary":
            edge = (name for name, se in zip(self._names, self.se, strict=True) if math.isnan(se))
            notes.append(
                f"The maximum is on the boundary of the parameter space, where {listing(edge)} has "
                'no standard error. confint(method="profile") gives limits.'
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

    def _bounds(self, j: int) -> tuple[float, float]:
        raise NotImplementedError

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
        return math.hypot(*gradient[used] @ self._root[used])


class DistributionFit(LikelihoodFit):
    """A distribution fitted by maximum likelihood. `nobs` is the sum of the weights."""

    _family: "type[Distribution]"
    _fixed: Mapping[str, float]
    _rows: Rows
    _weight: float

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
    def dist(self) -> Any:
        """The fitted distribution."""
        return self.at(self.params)

    def at(self, params: Mapping[str, float]) -> Any:
        """The distribution at other values of the free parameters.

        It suits `estimate`: `fit.estimate(lambda p: fit.at(p).ppf(0.99))`.
        """
        if not isinstance(params, Mapping) or set(params) != set(self._names):
            raise InputError(f"at takes a value for each of {listing(self._names)}, by name.")
        return self._build({**self._fixed, **params})

    def _more_state(self) -> dict[str, Any]:
        # A user's subclass is saved as the family that it extends.
        family = next(c for c in self._family.__mro__ if c.__module__.startswith("likely."))
        return {"family": family.__name__, "fixed": self.fixed}

    def _restore_family(self, state: dict[str, Any]) -> None:
        package = importlib.import_module("likely")
        families = {name: getattr(package, name) for name in package.__all__}
        ours = [
            name for name, each in families.items() if getattr(each, "_fit_kind", "") == self._kind
        ]
        check_choice("family", state["family"], ours)
        self._set(
            _family=families[state["family"]],
            _fixed={name: float(value) for name, value in state["fixed"].items()},
            _weight=POSITIVE.number("nobs", state["nobs"]),
        )

    def _build(self, values: Mapping[str, float]) -> "Distribution":
        raise NotImplementedError

    def _title(self) -> str:
        return f"{self._family.__name__} fit by maximum likelihood"

    def _more_facts(self) -> dict[str, object]:
        held = [f"{name} = {show(value)}" for name, value in self._fixed.items()]
        return {"fixed": ", ".join(held[:6]) + ", ..." * (len(held) > 6)} if held else {}

    def _signature(self) -> Floats:
        """A few numbers that tell one set of observations from another."""
        raise NotImplementedError

    def _signature_beside(self, other: "DistributionFit") -> Floats:
        return self._signature()

    def _check_comparable(self, other: Fit) -> None:
        if not isinstance(other, DistributionFit):
            check_same_count(self, other)
            return
        check_same_measure([self._family, other._family])
        ours, theirs = self._signature_beside(other), other._signature_beside(self)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-9, atol=0):
            raise InputError(
                "These fits are of different observations, so their likelihoods cannot be "
                "compared. Fit each to the same values, weights and censoring."
            )

    def _ratio_against(self, smaller: Fit) -> float:
        held = self._as_special_case(smaller) if isinstance(smaller, DistributionFit) else None
        if held is None or any(held.get(name) != value for name, value in self._fixed.items()):
            return math.nan
        return 2 * (self.loglik - smaller.loglik)

    def _as_special_case(self, other: "DistributionFit") -> Mapping[str, float] | None:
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


def check_same_measure(families: "list[type[Distribution]]") -> None:
    masses = [family.__name__ for family in families if family.discrete]
    densities = [family.__name__ for family in families if not family.discrete]
    if masses and densities:
        raise InputError(
            f"The masses of {listing(masses)} cannot be compared with the densities of "
            f"{listing(densities)}, which depend on the units. Compare one kind at a time."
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


def require_support(member: "Distribution", rows: Rows) -> None:
    """A pass that raises at the first row that cannot be used."""
    rows.total(partial(_checked_rows, member))


def _checked_rows(member: "Distribution", batch: Batch) -> int:
    member._require_support(batch)
    return len(batch.x)


def no_observations() -> NoReturn:
    raise InputError("x has no observations with a weight above 0, so there is nothing to fit.")


def int_if_whole(weight: float) -> float:
    return int(weight) if weight.is_integer() else weight
