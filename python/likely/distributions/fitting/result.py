"""The result of fitting a distribution, and the refusals that every fit shares."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from likely import pickling
from likely._types import Floats
from likely.distributions.fitting.goodness import GoodnessOfFit
from likely.distributions.fitting.likelihood import LikelihoodFit
from likely.distributions.fitting.passes import Batch, Family, Member, Rows
from likely.distributions.parameters import POSITIVE, REAL, Domain
from likely.errors import (
    ConvergenceError,
    InputError,
    check_choice,
    listing,
    suggestion,
)
from likely.randomness import Seed
from likely.results.fit import Fit
from likely.results.report import show
from likely.results.wald import Estimate

Dist = TypeVar("Dist", covariant=True)


@pickling.stored
class NoMaximumError(ConvergenceError, InputError):
    """The fit found no single maximum, because with this model and data there is none.

    Examples:
        >>> lk.Normal.fit([3, 3])  # doctest: +IGNORE_EXCEPTION_DETAIL
        Traceback (most recent call last):
        NoMaximumError: All the values of x are equal
    """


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
