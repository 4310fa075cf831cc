"""The families by name: their defaults, their ranges and their log-likelihoods."""

import functools
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from likely._native import core
from likely._types import Array, Flags
from likely.errors import InputError, check_choice
from likely.pickling import stored

#: The law that the core fits, and the default link.
FAMILIES = {
    "gaussian": ("gaussian", "identity"),
    "binomial": ("binomial", "logit"),
    "poisson": ("poisson", "log"),
    "gamma": ("gamma", "inverse"),
    "inverse_gaussian": ("inverse_gaussian", "inverse_squared"),
    "quasibinomial": ("binomial", "logit"),
    "quasipoisson": ("poisson", "log"),
    "tweedie": ("tweedie", "log"),
    "negative_binomial": ("negative_binomial", "log"),
    "multinomial": ("multinomial", "logit"),
}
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
_TWEEDIE_LAWS = {0.0: "gaussian", 1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}


@stored
@dataclass(frozen=True)
class Family:
    name: str
    link: str
    #: Tweedie's power, or the negative binomial's theta.
    shape: float = 0.0
    estimates_theta: bool = False
    classes: int = 0

    @functools.cached_property
    def distribution(self) -> str:
        if self.name == "tweedie":
            return _TWEEDIE_LAWS.get(self.shape, "tweedie")
        return "poisson" if self.shape == math.inf else FAMILIES[self.name][0]

    @functools.cached_property
    def native(self) -> "core.glm.Family":
        return core.glm.Family(self.distribution, self.link, self.shape, self.classes)

    @functools.cached_property
    def predictors(self) -> int:
        return max(self.classes - 1, 1)

    @functools.cached_property
    def fixed_dispersion(self) -> bool:
        return self.name in ("binomial", "poisson", "negative_binomial", "multinomial")

    @functools.cached_property
    def is_linear(self) -> bool:
        return self.distribution == "gaussian" and self.link == "identity"

    @functools.cached_property
    def extra_parameters(self) -> int:
        """Those beside the coefficients that AIC counts."""
        return self.estimates_theta + (self.name in ("gaussian", "gamma", "inverse_gaussian"))

    def holding_theta(self) -> "Family":
        return replace(self, estimates_theta=False) if self.estimates_theta else self

    def describe(self) -> str:
        power = f", power {self.shape:g}" if self.name == "tweedie" else ""
        return f"{self.name}{power}, {self.link} link"

    def outside_range(self, y: Array, trials: Array | None) -> tuple[Flags | None, str]:
        """Which responses the law cannot give, and words for those that it can."""
        if self.distribution == "binomial":
            if trials is not None:
                return (y < 0) | (y > trials), "successes from 0 to the trials"
            return (y < 0) | (y > 1), "values from 0 to 1 (or trials=, for counts of successes)"
        if self.distribution in ("gamma", "inverse_gaussian") or (
            self.distribution == "tweedie" and self.shape > 2
        ):
            return y <= 0, "values > 0"
        if self.distribution in ("gaussian", "multinomial"):
            return None, ""
        return y < 0, "values >= 0" if self.name == "tweedie" else "counts >= 0"

    def loglik(self, deviance: float, constant: float, nobs: float, weight: float) -> float:
        """As in R, an unknown dispersion is taken as the mean deviance."""
        if self.fixed_dispersion:
            return constant - deviance / 2
        if not self.extra_parameters:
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
    if link is None:
        link = FAMILIES[name][1]
    else:
        check_choice("link", link, ("logit",) if name == "multinomial" else LINKS)
    if power is not None and name != "tweedie":
        raise InputError(f"power= belongs to family='tweedie', but the family is {name!r}.")
    if theta is not None and name != "negative_binomial":
        raise InputError(f"theta= belongs to family='negative_binomial', but it is {name!r}.")
    if name == "tweedie":
        if not (isinstance(power, Real) and (power == 0 or 1 <= float(power) < math.inf)):
            raise InputError(
                f"family='tweedie' needs power=0 or power >= 1, such as 1.5, but it is {power!r}."
            )
        return _family(name, link, float(power), False)
    if name != "negative_binomial":
        return _family(name, link, 0.0, False)
    if theta is not None and not (isinstance(theta, Real) and float(theta) > 0):
        raise InputError(f"theta must be above 0, or None to estimate it, but it is {theta!r}.")
    return _family(name, link, 1.0 if theta is None else float(theta), theta is None)


_family = functools.lru_cache(maxsize=64)(Family)
