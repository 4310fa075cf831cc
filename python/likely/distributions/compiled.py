"""Distributions whose log-density, derivatives and tails are in the core."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.distributions.fitting.rows import Batch, Rows
from likely.distributions.fitting.scalar import fit_scalar
from likely.distributions.parameters import Values
from likely.distributions.univariate import CDF, LOGSF, SF, Univariate, from_both_tails

if TYPE_CHECKING:
    from likely.distributions.fitting.result import DistributionFit

_apply = core.likelihood.apply


class Compiled(Univariate):
    _fit_kind = "distribution"
    _read_in_place = (*Univariate._read_in_place, np.dtype("i8"))
    #: The law's name in the core.
    _family: ClassVar[str]
    #: The parameters that can be estimated.
    _estimable: ClassVar[tuple[str, ...]]
    #: What the core's `fit` takes when nothing is fixed: NaN for each parameter to estimate.
    _all_free: ClassVar[tuple[float, ...]]
    #: Families that are this one with parameters fixed: by name, those values, and this family's
    #: names for their parameters.
    _special_cases: ClassVar[Mapping[str, tuple[Mapping[str, float], tuple[str, ...]]]] = {}
    #: Above this shape SciPy's tail is the quicker near the centre.
    _large_shape: ClassVar[float] = 2e4
    #: Parameters that a fit must be given.
    _given: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        names = getattr(cls, "_domains", ())
        cls._estimable = tuple(name for name in names if name not in cls._given)
        cls._all_free = (math.nan,) * len(cls._estimable)

    @property
    def free_parameters(self) -> list[str]:
        return list(self._estimable)

    @classmethod
    def _for_core(cls, params: Mapping[str, Values]) -> tuple[Values, ...]:
        return tuple(params[name] for name in cls._estimable + cls._given)

    @cached_property
    def _values(self) -> tuple[Values, ...]:
        return self._for_core(self.__dict__)

    def _evaluate(self, function: int, x: Array) -> Values:
        values = self._values
        if self._batch:
            shape = self._against(x.shape)
            x = np.broadcast_to(x, shape)
            values = tuple(
                np.broadcast_to(value, shape).reshape(-1)
                if isinstance(value, np.ndarray)
                else value
                for value in values
            )
        if x.ndim == 1:
            return _apply(self._family, function, x, values)
        if x.ndim and x.flags.f_contiguous and not self._batch:
            return _apply(self._family, function, x.T.reshape(-1), values).reshape(x.T.shape).T
        return _apply(self._family, function, x.reshape(-1), values).reshape(x.shape)[()]

    def _least_shape(self) -> Values:
        """The smaller shape of the incomplete gamma or beta function near the centre, if any."""
        return 1.0

    def _central_tail(self, x: Floats, upper: bool) -> Values:
        """A tail by SciPy's incomplete gamma or beta function."""
        raise NotImplementedError

    @cached_property
    def _handover(self) -> Values:
        """The tail probability above which SciPy takes over from the core, or None for never.

        The core's continued fraction is slow near the centre at huge shapes, and at tiny ones loses
        digits of the small tail.
        """
        with np.errstate(all="ignore"):
            shape = self._least_shape()
        level = np.where(shape > self._large_shape, 1e-3, np.where(shape < 0.01, 1e-280, 1.0))
        return level if (level < 1).any() else None

    def _tail(self, function: int, x: Array) -> Values:
        if self._handover is None:
            return self._evaluate(function, x)
        x = np.broadcast_to(x, self._against(x.shape)).astype(float)
        upper = function in (LOGSF, SF)
        with np.errstate(all="ignore"):
            wanted = self._central_tail(x, upper)
            other = 1 - wanted if function in (CDF, SF) else self._central_tail(x, not upper)
        result = np.array(from_both_tails(function, wanted, other))
        far = ~(np.minimum(wanted, other) > self._handover)
        if far.any():
            result[far] = self._take(x.shape, far)._evaluate(function, x[far])
        return result[()]

    def _in_support(self, x: Array) -> Values:
        return np.isfinite(x)

    def _derivatives(self, batch: Batch) -> tuple[Floats, Floats]:
        terms = core.likelihood.derivatives(self._family, batch, self._values)
        if terms is None:
            self._require_support(batch)
        assert terms is not None
        size = len(self._estimable)
        return terms[1 : 1 + size], -terms[4:].reshape(3, 3)[:size, :size]

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> "DistributionFit":
        return fit_scalar(cls, rows, fixed)
