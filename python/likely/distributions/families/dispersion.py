"""The inverse Gaussian and the Tweedie, whose variances are powers of their means."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from likely._types import Array, Floats
from likely.distributions.compiled import Compiled
from likely.distributions.exponential_family import Anchor
from likely.distributions.families.counts import Poisson
from likely.distributions.families.location import LOG_ROOT_TWO_PI
from likely.distributions.families.positive import Positive
from likely.distributions.parameters import NON_NEGATIVE, POSITIVE, Domain, Values
from likely.distributions.shapes import stacked, symmetric
from likely.randomness import Generator

_POWER = Domain("strictly between 1 and 2", math.nextafter(1, 2), math.nextafter(2, 1))


class InverseGaussian(Positive):
    """The inverse Gaussian, or Wald, distribution. Its variance is mean^3 / shape.

    Args:
        mean: The mean. It is `mean()` and `params["mean"]`, but no attribute.
        shape: The larger it is, the nearer the distribution is to normal.

    Examples:
        >>> float(lk.InverseGaussian(2, 4).var())
        2.0
    """

    _family = "inverse_gaussian"
    _domains: ClassVar = {"mean": POSITIVE, "shape": POSITIVE}
    _mu: Values
    shape: Values

    def __init__(self, mean: object, shape: object) -> None:
        super().__init__(mean, shape)

    def _mean(self) -> Values:
        return self._mu

    def _var(self) -> Values:
        return self._mu**2 * (self._mu / self.shape)

    def _mode(self) -> Values:
        skew = 1.5 * self._mu / self.shape
        return self._mu / (np.hypot(1, skew) + skew)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        # Michael, Schucany and Haas (1976), with the root in a form that does not cancel.
        w = np.abs(rng.standard_normal(shape)) * np.sqrt(self._mu / self.shape) / 2
        ratio = (w + np.hypot(w, 1)) ** 2
        return self._mu * np.where(rng.random(shape) * (1 + ratio) < 1, ratio, 1 / ratio)

    def _information(self) -> Values:
        return symmetric((1 / self._var(),), (0.0, 0.5 / self.shape**2))

    def _to_scipy(self, stats: Any) -> Any:
        return stats.invgauss(self._mu / self.shape, scale=self.shape)

    def _natural(self) -> Floats:
        return stacked(-0.5 * self.shape / self._mu**2, -0.5 * self.shape)

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        linear, reciprocal = eta
        return cls(np.sqrt(reciprocal / linear), -2 * reciprocal)

    def _statistics(self, x: Floats) -> Floats:
        return stacked(x, 1 / x)

    def _anchor(self) -> Anchor:
        from scipy.special import exp1

        # The mean of log(X / mean) is -exp(z) E1(z), whose factors overflow where its series holds.
        z = 2 * self.shape / self._mu
        series = sum(math.factorial(k) * (-1 / z) ** k for k in range(8)) / z
        carrier = 1.5 * np.where(z > 500, series, np.exp(z) * exp1(z))
        return Anchor(self._mu, stacked(0.0, 1 / self.shape), carrier)

    def _log_normalizer(self) -> Values:
        return -self.shape / self._mu - 0.5 * np.log(self.shape)

    def _log_carrier(self, x: Floats) -> Values:
        return -1.5 * np.log(x) - LOG_ROOT_TWO_PI


class Tweedie(Compiled):
    """A Poisson number of gamma amounts, added up. Its variance is dispersion * mean^power.

    It has a mass at 0, which `pdf(0)` gives, and a density above 0.

    Args:
        mean: The mean. It is `mean()` and `params["mean"]`, but no attribute.
        power: Strictly between 1, the Poisson's, and 2, the gamma's.
        dispersion: The variance at a mean of 1.

    Examples:
        >>> lk.Tweedie(1, 1.5, 2).pdf([0, 1]).round(4)
        array([0.3679, 0.2153])
    """

    _family = "tweedie"
    _domains: ClassVar = {"mean": POSITIVE, "power": _POWER, "dispersion": POSITIVE}
    _support_words = "values of at least 0"
    _without_maximum = (
        "It keeps rising towards an edge, as when the power tends to 2 for data with no zeros, "
        "which suit the Gamma, or to 1 for counts"
    )
    _mu: Values
    power: Values
    dispersion: Values

    def __init__(self, mean: object, power: object, dispersion: object = 1.0) -> None:
        super().__init__(mean, power, dispersion)

    @classmethod
    def _widest(cls, fixed: Mapping[str, float]) -> Self:
        return cls(1.0, 1.5)

    def _compound(self) -> tuple[Values, Values, Values]:
        """The Poisson mean, and the shape and scale of each gamma amount."""
        p, size = self.power, self.dispersion * self._mu ** (self.power - 1)
        return self._mu / (size * (2 - p)), (2 - p) / (p - 1), size * (p - 1)

    def _in_support(self, x: Array) -> Values:
        return NON_NEGATIVE.holds(x)

    def _has_mass_at(self, x: Array) -> Values:
        return x == 0

    def _mean(self) -> Values:
        return self._mu

    def _var(self) -> Values:
        return self.dispersion * self._mu**self.power

    def _mode(self) -> Values:
        return 0.0

    def _rule(self) -> tuple[Floats, Floats]:
        """Points and masses that give the mean of a smooth function: 0, and even steps in log x."""
        atom = float(self.pdf(0))
        ends = self.ppf(min(atom * (1 + 1e-13) + 1e-17, 1 - 1e-13)), self.isf(1e-18 * self.sf(0))
        first, last = np.log(np.maximum(ends, 1e-300))
        logs, step = np.linspace(first, last, 8192, retstep=True)
        x = np.exp(logs)
        return np.append(x, 0), np.append(step * x * self.pdf(x), atom)

    def _entropy(self) -> Values:
        def summed(member: Self) -> float:
            x, masses = member._rule()
            return -float(member.loglik(x, masses))

        return self._each(summed)

    def _information(self) -> Values:
        return self._each(lambda member: member.observed_information(*member._rule()))

    def _limited_mean(self, limit: Floats) -> Values:
        from scipy.special import gammainc

        if self._batch:
            return super()._limited_mean(limit)
        rate, shape, scale = self._compound()
        counts, masses = Poisson(rate)._atoms()
        shares = gammainc(counts * shape + 1, limit[..., None] / scale)
        return shares @ (masses * counts) * shape * scale + limit * self.sf(limit)

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        rate, each, scale = self._compound()
        return rng.standard_gamma(rng.poisson(rate, shape) * each, shape) * scale
