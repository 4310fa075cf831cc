"""The families by name: their defaults, their parameters and their log-likelihoods."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Array, Flags
from likely.errors import InputError, check_choice
from likely.pickling import stored

LINKS = (
    "identity",
    "log",
    "logit",
    "probit",
    "cloglog",
    "cauchit",
    "inverse",
    "inverse_squared",
    "sqrt",
)


class Kind(NamedTuple):
    """What the core's file for a family leaves to Python.

    Attributes:
        distribution: The family's name in the core.
        dispersion: Fixed at 1; free and a parameter of the likelihood; or free with no likelihood.
        extra: The name of the parameter that is estimated beside the coefficients, unless given.
        tails: A continuous response's distribution, for quantile residuals. It takes SciPy's
            `stats`, the mean, the dispersion over the weight, and the family's parameter.
    """

    distribution: str
    link: str
    dispersion: Literal["fixed", "free", "quasi"] = "fixed"
    extra: str | None = None
    links: tuple[str, ...] = LINKS
    tails: Callable[[Any, Array, Any, float], Any] | None = None


FAMILIES = {
    "gaussian": Kind("gaussian", "identity", "free"),
    "binomial": Kind("binomial", "logit"),
    "poisson": Kind("poisson", "log"),
    "gamma": Kind("gamma", "inverse", "free", tails=lambda s, m, d, _: s.gamma(1 / d, scale=m * d)),
    "inverse_gaussian": Kind(
        "inverse_gaussian",
        "inverse_squared",
        "free",
        tails=lambda s, m, d, _: s.invgauss(m * d, scale=1 / d),
    ),
    "quasibinomial": Kind("binomial", "logit", "quasi"),
    "quasipoisson": Kind("poisson", "log", "quasi"),
    "tweedie": Kind("tweedie", "log", "quasi"),
    "negative_binomial": Kind("negative_binomial", "log", extra="theta"),
    "multinomial": Kind("multinomial", "logit", links=("logit",)),
    "ordinal": Kind("ordinal", "logit", links=("logit", "probit", "cloglog")),
    "beta": Kind(
        "beta", "logit", extra="precision", tails=lambda s, m, _, k: s.beta(m * k, (1 - m) * k)
    ),
}
_TWEEDIE_CASES = {0.0: "gaussian", 1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}


@stored
@dataclass(frozen=True)
class Family:
    name: str
    link: str
    #: Tweedie's power, the negative binomial's theta or the beta's precision.
    shape: float = 0.0
    estimates_extras: bool = False
    classes: int = 0
    #: "zero" or "hurdle", if the zeros of a count have a linear predictor of their own.
    zeros: str = ""
    #: For linear predictors with their own columns: the first, the end, and if the first is ones.
    parts: tuple[tuple[int, int, bool], ...] = ()
    #: Whether `shape` is an estimate of Tweedie's power, which the coefficients then take as given.
    estimates_power: bool = False
    #: If above 0, the dispersion of Tweedie's full likelihood, which then replaces the deviance.
    scale: float = 0.0

    def __post_init__(self) -> None:
        if isinstance(self.parts, list):
            object.__setattr__(self, "parts", tuple(map(tuple, self.parts)))

    @functools.cached_property
    def kind(self) -> Kind:
        return FAMILIES[self.name]

    @functools.cached_property
    def distribution(self) -> str:
        if self.name == "tweedie":
            return _TWEEDIE_CASES.get(self.shape, "tweedie")
        is_limit = self.kind.extra == "theta" and self.shape == math.inf
        return "poisson" if is_limit else self.kind.distribution

    @functools.cached_property
    def native(self) -> "core.glm.Family":
        name = f"{self.zeros}_{self.distribution}" if self.zeros else self.distribution
        if self.scale:
            return core.glm.Family("compound_poisson", self.link, [self.shape, self.scale], 0)
        return core.glm.Family(name, self.link, [self.shape], self.classes, self.parts)

    @functools.cached_property
    def predictors(self) -> int:
        """The runs of coefficients, each with one for every column of the design."""
        return 1 if self.parts else max(self.classes - 1, 1)

    @property
    def width(self) -> int:
        """The linear predictors of a row. An ordinal model's thresholds count, and come last."""
        return len(self.parts) or self.predictors

    @property
    def is_multivariate(self) -> bool:
        """Whether a row has several means or several linear predictors."""
        return bool(self.classes or self.parts)

    @property
    def thresholds(self) -> int:
        return self.classes - 1 if self.name == "ordinal" else 0

    @property
    def links(self) -> int:
        """The linear predictors that depend on the row, which are those that users see."""
        return self.width - self.thresholds

    @property
    def columns(self) -> int:
        """Of a design of parts."""
        return max(end for _, end, _ in self.parts)

    @functools.cached_property
    def is_compound(self) -> bool:
        """Whether it is a Poisson sum of gammas, whose likelihood needs passes of its own."""
        return self.name == "tweedie" and 1 < self.shape < 2

    @property
    def of_the_mean(self) -> "Family":
        """The family whose deviance scores a predicted mean."""
        return replace(self, zeros="", parts=()) if self.zeros else self

    def labels(self, scale: str, classes: Sequence[Any] | None) -> list[Any]:
        """Of the columns of a prediction on that scale; none if it is a vector."""
        if scale == "link" and self.parts:
            return ["count", self.zeros] if self.zeros else []
        return list(classes or ())[scale == "link" :] if self.classes else []

    def shape_of(self, scale: str) -> tuple[int, ...]:
        """That of a prediction for no rows."""
        count = len(self.labels(scale, range(self.classes)))
        return (0, count) if count else (0,)

    @functools.cached_property
    def fixed_dispersion(self) -> bool:
        return self.kind.dispersion == "fixed"

    @functools.cached_property
    def is_linear(self) -> bool:
        return self.distribution == "gaussian" and self.link == "identity"

    @functools.cached_property
    def extra_parameters(self) -> int:
        """Those beside the coefficients that AIC counts."""
        has_dispersion = self.kind.dispersion == "free" or self.is_compound
        return self.estimates_extras + self.estimates_power + has_dispersion

    @property
    def estimates_theta(self) -> bool:
        return self.estimates_extras and self.kind.extra == "theta"

    def holding_theta(self) -> "Family":
        """For smaller models. As in R, only the plain negative binomial keeps its extra."""
        return replace(self, estimates_extras=False) if self.holds_theta else self.restarted()

    @property
    def holds_theta(self) -> bool:
        return self.estimates_theta and not self.zeros

    def restarted(self) -> "Family":
        """As a start. Near either limit of theta the likelihood is too flat to lead back."""
        if not self.estimates_theta:
            return self
        return replace(self, shape=min(max(self.shape, 0.01), 100.0))

    def at(self, parameters: list[float]) -> "Family":
        return replace(self, shape=parameters[0]) if self.estimates_extras else self

    @property
    def label(self) -> str:
        """For messages about what it does not go with."""
        return f"a fit with {self.zeros}=" if self.zeros else f"the {self.name} family"

    def describe(self) -> str:
        power = f", power {self.shape:g}" if self.name == "tweedie" else ""
        kind = {"": "", "zero": "zero-inflated ", "hurdle": "hurdle "}[self.zeros]
        return f"{kind}{self.name}{power}, {self.link} link"

    def outside_range(self, y: Array, trials: Array | None) -> tuple[Flags | None, str]:
        """Which responses the family cannot give, and words for those that it can."""
        low, high = map(np.float64, self.native.support)
        if low < 0 or self.classes:
            return None, ""
        if self.zeros:
            return (y < 0) | (y % 1 != 0), f"whole counts >= 0 with {self.zeros}="
        if trials is not None:
            return (y < 0) | (y > trials), "successes from 0 to the trials"
        if high == 1:
            words = "values from 0 to 1 (or trials=, for counts of successes)"
        elif low > 0:
            words = "values > 0" + " and < 1" * bool(high < 1)
        else:
            words = "values >= 0" if self.name == "tweedie" else "counts >= 0"
        return (y < low) | (y > high), words

    def loglik(self, deviance: float, constant: float, nobs: float, weight: float) -> float:
        """As in R, an unknown dispersion is taken as the mean deviance."""
        if self.fixed_dispersion:
            if self.kind.extra == "precision" and self.shape == math.inf:
                return math.inf
            return constant - deviance / 2
        if self.kind.dispersion == "quasi":
            return math.nan
        if deviance == 0:
            return math.inf
        count = nobs if self.name == "gaussian" else weight
        normal = constant - count / 2 * (math.log(2 * math.pi * deviance / count) + 1)
        return (
            normal - count * _stirling_error(count / deviance) if self.name == "gamma" else normal
        )


def _stirling_error(x: float) -> float:
    if x > 100:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - math.log(2 * math.pi) / 2


def choose_family(name: str, link: str | None, power: Any, theta: Any) -> Family:
    check_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    if link is None:
        link = kind.link
    else:
        check_choice("link", link, kind.links)
    if power is not None and name != "tweedie":
        raise InputError(f"power= belongs to family='tweedie', but the family is {name!r}.")
    if theta is not None and name != "negative_binomial":
        raise InputError(f"theta= belongs to family='negative_binomial', but it is {name!r}.")
    if name == "tweedie" and power is None:
        return Family(name, link, 1.5, estimates_power=True)
    if name == "tweedie":
        if not (isinstance(power, Real) and (power == 0 or 1 <= float(power) < math.inf)):
            raise InputError(
                f"family='tweedie' needs power=0 or power >= 1, such as 1.5, or None to estimate "
                f"it, but it is {power!r}."
            )
        return _family(name, link, float(power), False)
    if not kind.extra:
        return _family(name, link, 0.0, False)
    if theta is not None and not (isinstance(theta, Real) and float(theta) > 0):
        raise InputError(f"theta must be above 0, or None to estimate it, but it is {theta!r}.")
    return _family(name, link, 1.0 if theta is None else float(theta), theta is None)


def with_zeros(family: Family, zero: Any, hurdle: Any) -> Family:
    """The family of a call that has `zero=` or `hurdle=`."""
    label = "hurdle" if zero is None else "zero"
    if zero is not None and hurdle is not None:
        raise InputError("zero= and hurdle= are two models of the same zeros. Give one of them.")
    if family.name not in ("poisson", "negative_binomial"):
        raise InputError(
            f"{label}= belongs to family='poisson' or 'negative_binomial', "
            f"but the family is {family.name!r}."
        )
    if family.link != "log":
        raise InputError(f"{label}= needs the log link, but the link is {family.link!r}.")
    return replace(family, zeros=label)


def refuse_with(family: Family, feature: str) -> None:
    """Raises if the family is one of those that have only maximum-likelihood fits."""
    if family.estimates_power:
        raise InputError(f"{feature} does not go with an estimated Tweedie power. Give power=.")
    if family.zeros or family.name == "ordinal":
        own = f"{family.zeros}=" if family.zeros else "family='ordinal'"
        raise InputError(f"{feature} does not go with {own}. Leave one of them out.")


_family = functools.lru_cache(maxsize=64)(Family)
