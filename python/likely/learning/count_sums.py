"""The means of many functions under one distribution of counts, without visiting every count."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebint, chebpts2, chebval, chebvander

from likely._types import Floats, Indices
from likely.distributions.discrete import Counts
from likely.distributions.expectation import UnresolvedError

Function = Callable[[Floats], Floats]

_NEGLIGIBLE = 1e-18
_MOST_LISTED = 10_000_000
#: So few counts are always summed one by one, and more are summed in runs of this many.
_RUN = 1 << 14
_NODES = 9
#: A block that is too rough is cut into this many.
_PARTS = 16


@functools.lru_cache(maxsize=32)
def _interpolation(width: int) -> tuple[Floats, Floats]:
    """Some counts of a block, and the map from values there to a Chebyshev series."""
    nodes = np.rint((chebpts2(_NODES) + 1) / 2 * (width - 1))
    return nodes, np.linalg.inv(chebvander(2 * nodes / (width - 1) - 1, _NODES - 1)).T


@functools.cache
def _series_sums(width: int) -> Floats:
    """Of each Chebyshev polynomial over a block: for a long one, by Euler and Maclaurin."""
    if width <= _RUN:
        return np.asarray(chebvander(np.linspace(-1, 1, width), _NODES - 1).sum(axis=0))
    step, each = 2 / (width - 1), np.eye(_NODES)
    area, slope = (np.diff(chebval([-1, 1], f(each)))[:, 0] for f in (chebint, chebder))
    return np.asarray(area / step + chebval([-1, 1], each).mean(axis=1) + slope * step / 12)


class CountSums:
    """Sums over blocks of counts. Where the terms are smooth, the polynomial through nine counts
    of a block stands for them. Other blocks are cut up, down to single counts.
    """

    def __init__(self, distribution: Counts, first: float, last: float) -> None:
        self._distribution, self._first, self._last = distribution, first, last
        self._tails = np.array([distribution.cdf(first - 1), distribution.sf(last)])

    def mean(self, function: Function, near: float, tolerance: float) -> float:
        """`near` is a value about which the function may have narrow features."""
        width = _PARTS ** math.ceil(math.log((self._last - self._first) / 500, _PARTS))
        starts, total, size = np.arange(self._first, self._last, width), 0.0, 0.0
        while width > _PARTS:
            nodes, to_series = _interpolation(width)
            terms = self._terms(function, starts[:, None] + nodes)
            if not np.isfinite(terms).all():
                return float(terms[~np.isfinite(terms)].sum())
            series = terms @ to_series
            sums, errors = series @ _series_sums(width), np.abs(series[:, -2:]).sum(axis=1) * width
            size = max(size, np.abs(sums).sum())
            rough = errors > tolerance * size / 10
            # Many rough blocks mean rounding noise, or else many jumps.
            if rough.sum() > 500:
                if errors.sum() > max(tolerance, 1e-7) * size:
                    raise UnresolvedError(
                        f"The loss jumps too often to be summed over {self._distribution!r}. "
                        "Pass draws from the distribution."
                    )
                rough[:] = False
            rough |= np.abs(starts + width / 2 - near) < 1.5 * width
            total, width = total + sums[~rough].sum(), width // _PARTS
            starts = (starts[rough, None] + width * np.arange(_PARTS)).ravel()
            if not len(starts):
                return float(total)
        return float(total + self._terms(function, starts[:, None] + np.arange(width)).sum())

    def _terms(self, function: Function, counts: Floats) -> Floats:
        masses = self._distribution.pdf(counts)
        return np.where(masses > 0, masses * function(counts.ravel()).reshape(counts.shape), 0)

    def has_negligible_tails(self, function: Function, near: float) -> bool:
        left_out = self._tails @ np.abs(function(np.array([self._first, self._last])))
        return bool(left_out <= 1e-12 * self.mean(lambda y: np.abs(function(y)), near, 1e-3))


class ListedSums(CountSums):
    """For counts few enough to list. Their masses are found once and only the function is
    interpolated, so a block can be checked, or summed, count by count.
    """

    def __init__(self, distribution: Counts, first: float, last: float) -> None:
        super().__init__(distribution, first, last)
        count = int(last - first) + 1
        self._width = max(2 * math.isqrt(count), 2 * _NODES)
        blocks = -(-count // self._width)
        self._masses = np.zeros((blocks, self._width))
        self._masses.ravel()[:count] = distribution.pdf(first + np.arange(count))
        self._starts = first + self._width * np.arange(blocks)
        #: The blocks that are never interpolated. The last may reach past the support.
        self._exact = np.full(blocks, count <= _RUN)
        self._exact[-1] = True
        if not self._exact.all():
            nodes, self._to_series = _interpolation(self._width)
            self._moments = self._masses @ chebvander(np.linspace(-1, 1, self._width), _NODES - 1)
            self._nodes = np.minimum(self._starts[:, None] + nodes, last)

    def mean(self, function: Function, near: float, tolerance: float) -> float:
        return float(self._by_block(function, near, tolerance).sum())

    def verify(self, function: Function, near: float) -> bool:
        """Whether interpolation misses nothing. Blocks where it does are summed from now on."""
        sums = self._summed(function, np.arange(len(self._starts)))
        missed = np.abs(self._by_block(function, near, 1e-12) - sums) > 1e-12 * np.abs(sums).sum()
        self._exact |= missed
        return not missed.any()

    def stop_interpolating(self) -> None:
        self._exact[:] = True

    def _by_block(self, function: Function, near: float, tolerance: float) -> Floats:
        if self._exact.all():
            return self._summed(function, np.arange(len(self._starts)))
        values = function(self._nodes.ravel())
        if not np.isfinite(values).all():
            return np.array([values[~np.isfinite(values)].sum()])
        series = values.reshape(self._nodes.shape) @ self._to_series
        sums = np.einsum("ij,ij->i", series, self._moments)
        errors = np.abs(series[:, -2:]).sum(axis=1) * self._moments[:, 0]
        rough = errors > tolerance * np.abs(sums).sum() / 10
        close = np.abs(self._starts + self._width / 2 - near) < 1.5 * self._width
        blocks = np.flatnonzero(rough | close | self._exact)
        sums[blocks] = self._summed(function, blocks)
        return np.asarray(sums)

    def _summed(self, function: Function, blocks: Indices) -> Floats:
        sums, step = np.empty(len(blocks)), max(_RUN // self._width, 1)
        offsets = np.arange(float(self._width))
        for start in range(0, len(blocks), step):
            run = blocks[start : start + step]
            counts = np.minimum(self._starts[run, None] + offsets, self._last)
            values = function(counts.ravel()).reshape(counts.shape)
            sums[start : start + step] = np.einsum("ij,ij->i", values, self._masses[run])
            if np.isnan(sums[start : start + step]).any():
                # An infinite loss where there is no mass adds nothing.
                terms = np.where(self._masses[run] > 0, values * self._masses[run], 0)
                sums[start : start + step] = terms.sum(axis=1)
        return sums


def sums_over(distribution: object) -> CountSums | None:
    """None unless it is a distribution of counts that floating point tells apart."""
    if not isinstance(distribution, Counts):
        return None
    first, last = float(distribution.ppf(_NEGLIGIBLE)), float(distribution.isf(_NEGLIGIBLE))
    if not last < 2**52:
        return None
    return (ListedSums if last - first < _MOST_LISTED else CountSums)(distribution, first, last)
