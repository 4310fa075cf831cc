"""Densities of the form carrier(x) exp(eta @ statistics(x) - log_normalizer(eta))."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers
from likely.distributions.base import Distribution
from likely.distributions.parameters import Values
from likely.errors import InputError, listing


class Anchor(NamedTuple):
    """A central point, and how far two means lie from their values there.

    Expectations of log-densities built on it do not cancel as those built on the log-normaliser do.
    """

    point: Values
    statistics: Floats
    #: None where it has no closed form.
    carrier: Values = None


class ExponentialFamily(Distribution):
    is_exponential_family = True
    #: Parameters that must be known for the family to be exponential.
    _known: ClassVar[tuple[str, ...]] = ()

    def natural_parameters(self) -> Floats:
        eta: Floats = self._property(self._natural, ndim=1)
        return eta

    @classmethod
    def from_natural(cls, eta: object, **known: object) -> Self:
        if set(known) != set(cls._known):
            wanted = f"the keyword {listing(cls._known)}" if cls._known else "no keywords"
            raise InputError(f"{cls.__name__}.from_natural takes {wanted} besides eta.")
        array = np.atleast_1d(as_numbers(eta, "eta"))
        try:
            with np.errstate(all="ignore"):
                return cls._from_natural(np.moveaxis(array, -1, 0), **known)
        except ValueError as error:
            raise InputError(f"eta is no natural parameter of {cls.__name__}: {error}") from error

    def sufficient_statistics(self, x: object) -> Floats:
        with np.errstate(all="ignore"):
            return self._statistics(as_numbers(x, "x"))

    def expected_statistics(self) -> Floats:
        def formula() -> Floats:
            anchor = self._anchor()
            return self._statistics(np.asarray(anchor.point)) + anchor.statistics

        expected: Floats = self._property(formula, ndim=1)
        return expected

    def log_normalizer(self) -> Values:
        return self._property(self._log_normalizer, ndim=0)

    def log_carrier(self, x: object) -> Values:
        values = as_numbers(x, "x")
        with np.errstate(all="ignore"):
            possible = self._in_support(values)
            if self._event_ndim:
                possible = possible.all(axis=-1)
            return np.where(possible, self._log_carrier(values), -np.inf)[()]

    def _entropy(self) -> Values:
        point, statistics, carrier = self._anchor()
        return -(self.logpdf(point) + np.vecdot(self._natural(), statistics) + carrier)

    def _divergence(self, other: Self) -> Values:
        point, statistics, _ = self._anchor()
        change = self._natural() - other._natural()
        linear = np.where(statistics == 0, 0.0, change * statistics).sum(axis=-1)
        at_point = other.logpdf(point)
        divergence = np.where(at_point == -np.inf, np.inf, self.logpdf(point) - at_point + linear)
        for name in self._known:
            divergence = np.where(getattr(self, name) == getattr(other, name), divergence, np.nan)
        return divergence

    def _natural(self) -> Floats:
        raise NotImplementedError

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        """`eta` holds one natural parameter in each entry of its first axis."""
        raise NotImplementedError

    def _statistics(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _anchor(self) -> Anchor:
        raise NotImplementedError

    def _log_normalizer(self) -> Values:
        raise NotImplementedError

    def _log_carrier(self, x: Floats) -> Values:
        raise NotImplementedError
