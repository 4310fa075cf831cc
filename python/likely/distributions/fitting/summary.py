"""What the first pass of a univariate fit learns of the rows."""

import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.distributions.fitting.passes import Batch
from likely.distributions.parameters import Values

_PLACES = core.likelihood.SUMMARY_FIELDS
_EXTREMES = [_PLACES[name] for name in ("negated_lowest", "highest", "highest_censored")]
#: How many of its first numbers every saved fit holds.
SAVED_SIZE = _PLACES["carrier"] + 1
#: The members that a saved fit holds by name where they apply, with their values elsewhere.
_OPTIONAL = {"truncated_weight": 0.0, "interval_weight": 0.0, "fingerprint": math.nan}


@dataclass(frozen=True)
class Summary:
    """The core's `Summary`, whose members are read by name. It may have a row for each column."""

    numbers: Floats

    @classmethod
    def of(cls, family: str, frame: Floats, batch: Batch) -> Self:
        return cls(core.likelihood.summarise(family, frame, batch))

    @classmethod
    def about(cls, family: str, centre: float, batch: Batch) -> Self:
        """With the rows measured from `centre`, in their own units."""
        return cls.of(family, np.array([centre, 1.0, 1.0]), batch)

    @classmethod
    def restored(cls, saved: Floats, optional: dict[str, float]) -> Self:
        numbers = np.full((*saved.shape[:-1], max(_PLACES.values()) + 1), math.nan)
        numbers[..., :SAVED_SIZE] = saved
        for name, default in _OPTIONAL.items():
            numbers[..., _PLACES[name]] = float(optional.get(name, default))
        return cls(numbers)

    def __getitem__(self, name: str) -> Values:
        return self.numbers.T[_PLACES[name]]

    def __add__(self, other: Self) -> Self:
        merged = map(core.likelihood.merge_summaries, *np.atleast_2d(self.numbers, other.numbers))
        return type(self)(np.reshape(list(merged), self.numbers.shape))

    @property
    def all_exact(self) -> bool:
        return not (self["censored_weight"] or self["truncated_weight"])

    def saved(self) -> Floats:
        """With the extremes rounded outwards, since they are values from the data.

        Those of constant data stay, as the estimates show them anyway.
        """
        numbers = self.numbers[..., :SAVED_SIZE].copy()
        extremes = numbers[..., _EXTREMES]
        mantissa, exponent = np.frexp(extremes)
        with np.errstate(over="ignore"):
            rounded = np.ldexp(np.ceil(4 * mantissa) / 4, exponent)
        constant = -extremes[..., :1] == extremes[..., 1:].max(axis=-1, keepdims=True)
        numbers[..., _EXTREMES] = np.where(constant, extremes, rounded)
        return numbers

    def optional(self) -> dict[str, float]:
        return {name: float(self[name]) for name in _OPTIONAL if self[name] > 0}

    def checksum(self) -> int:
        """Of the extremes, which it can tell apart without giving them away."""
        return zlib.crc32((self.numbers[_EXTREMES] + 0.0).astype("<f8").tobytes()) >> 8

    def signature(self, checksum: int) -> Floats:
        """Numbers that tell these rows from others, in any order. NaN stands for unknown."""
        # The offset keeps a total that cancels to nothing from deciding by its rounding.
        reach = 2 * self["weight"] * np.abs(self.saved()[_EXTREMES].max())
        # The point that stands for an interval depends on the family.
        values = [math.nan] * 2 if self["interval_weight"] else [checksum, self["total"] + reach]
        return np.array([self["weight"], self["censored_weight"], self["fingerprint"], *values])
