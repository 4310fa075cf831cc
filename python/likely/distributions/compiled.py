"""Distributions whose log-density, derivatives and tails are in the core."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.fitting.scalar import fit_scalar
from likely.distributions.parameters import Derivatives, Values
from likely.distributions.shapes import expanded
from likely.distributions.univariate import ISF, PPF, Univariate

apply = core.likelihood.apply


class Compiled(Univariate):
    _fit_kind = "distribution"
    #: The distribution's name in the core.
    _family: ClassVar[str]
    #: The parameters that can be estimated.
    _estimable: ClassVar[tuple[str, ...]]
    #: Families that are this one with parameters fixed: by name, those values, and this family's
    #: names for their parameters.
    _special_cases: ClassVar[Mapping[str, tuple[Mapping[str, float], tuple[str, ...]]]] = {}
    #: Parameters that a fit must be given.
    _given: ClassVar[tuple[str, ...]] = ()
    #: Parameters whose Wald limits stay valid when another is on the boundary, as their estimates
    #: are uncorrelated with its.
    _orthogonal: ClassVar[tuple[str, ...]] = ()
    #: Parameters that are ends of the support, the lower one first.
    _support_ends: ClassVar[tuple[str, ...]] = ()
    #: The range that a fit searches, where that is less than the parameter's domain.
    _searched: ClassVar[Mapping[str, tuple[float, float]]] = {}
    #: Why the likelihood may have no maximum, if there is a usual cause.
    _without_maximum: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        names = getattr(cls, "_domains", ())
        cls._estimable = tuple(name for name in names if name not in cls._given)

    @property
    def free_parameters(self) -> list[str]:
        return list(self._estimable)

    @classmethod
    def _for_core(cls, params: Mapping[str, Values]) -> tuple[Values, ...]:
        return tuple(params[name] for name in cls._estimable + cls._given)

    @cached_property
    def _values(self) -> tuple[Values, ...]:
        return self._for_core({name: self._parameter(name) for name in self._domains})

    def _evaluate(self, function: int, x: Array) -> Values:
        return self._apply(function, x, self._values)

    def _apply(self, function: int, x: Array, values: tuple[Values, ...]) -> Values:
        if self._batch:
            shape = self._against(x.shape)
            x = expanded(x, shape)
            values = tuple(
                expanded(value, shape).reshape(-1) if isinstance(value, np.ndarray) else value
                for value in values
            )
        if x.ndim == 1:
            return apply(self._family, function, x, values)
        if x.ndim and x.flags.f_contiguous and not self._batch:
            return apply(self._family, function, x.T.reshape(-1), values).reshape(x.T.shape).T
        return apply(self._family, function, x.reshape(-1), values).reshape(x.shape)[()]

    def _quantile(self, q: Floats, upper: bool) -> Values:
        return self._evaluate(ISF if upper else PPF, q)

    def _in_support(self, x: Array) -> Values:
        return np.isfinite(x)

    @classmethod
    def _why_irregular(cls, params: Mapping[str, float]) -> str:
        """Why estimates are not near normal around these values, or nothing if they are."""
        return ""

    def _derivatives(self, batch: Batch) -> Derivatives:
        terms = core.likelihood.derivatives(self._family, batch, self._values)
        if terms is None:
            self._require_support(batch)
        assert terms is not None
        score, hessian = terms
        return score, lambda: -hessian

    @classmethod
    def _widest(cls, fixed: Mapping[str, float]) -> Self:
        """A member whose support holds that of every other with these fixed values."""
        return cls(*({**dict.fromkeys(cls._domains, 0.5), **fixed}[name] for name in cls._domains))

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        return fit_scalar(cls, rows, fixed)


class MovingSupport(Compiled):
    """A family whose support depends on its parameters."""

    def _in_support(self, x: Array) -> Values:
        low, high = self.support()
        return np.isfinite(x) & (x >= low) & (x <= high)

    def _derivatives(self, batch: Batch) -> Derivatives:
        self._require_support(batch)
        return super()._derivatives(batch)
