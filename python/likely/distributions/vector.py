"""What distributions of vectors share."""

from typing import ClassVar, NoReturn

import numpy as np

from likely._types import Array, Floats
from likely.data.arrays import as_numbers, to_numpy
from likely.distributions.base import Distribution
from likely.distributions.parameters import Values
from likely.errors import InputError


class Vector(Distribution):
    """One observation lies along the last axis. `var` gives the variance of each coordinate."""

    _event_ndim: ClassVar[int] = 1

    @property
    def dim(self) -> int:
        """The length of one observation."""
        raise NotImplementedError

    def covariance(self) -> Floats:
        """The covariance matrix."""
        matrix: Floats = self._property(self._covariance, ndim=2)
        return matrix

    def logpdf(self, x: object) -> Values:
        values = self._points(x)
        if self._batch:
            self._against(values.shape[:-1])
            with np.errstate(all="ignore"):
                return self._broadcast_logpdf(values)
        if values.ndim == 2:
            return self._row_logpdf(values)
        return self._row_logpdf(values.reshape(-1, self.dim)).reshape(values.shape[:-1])[()]

    def sufficient_statistics(self, x: object) -> Floats:
        return super().sufficient_statistics(self._points(x))

    def cdf(self, x: object) -> Values:
        """Refused: take the `marginal` of one coordinate."""
        self._not_on_a_line("cdf")

    def sf(self, x: object) -> Values:
        """Refused: take the `marginal` of one coordinate."""
        self._not_on_a_line("sf")

    def logcdf(self, x: object) -> Values:
        """The log of `cdf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(x))

    def logsf(self, x: object) -> Values:
        """The log of `sf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.sf(x))

    def ppf(self, q: object) -> Values:
        """Refused: take the `marginal` of one coordinate."""
        self._not_on_a_line("ppf")

    def median(self) -> Values:
        """The median of each coordinate."""
        return self._marginals(slice(None)).median()

    def marginal(self, index: object) -> Values:
        """The distribution of the coordinate at `index`."""
        chosen = as_indices(index, self.dim, "index")
        if chosen.ndim:
            raise InputError(f"index must be one coordinate, but it is {index!r}.")
        return self._marginals(int(chosen))

    def _points(self, x: object) -> Array:
        values = as_numbers(x, "x", single=True)
        if values.shape[-1:] != (self.dim,):
            raise InputError(
                f"x must have {self.dim} values in each row, but its shape is {values.shape}."
            )
        return values

    def _not_on_a_line(self, method: str) -> NoReturn:
        self._lacks(f"{method}, being a law of vectors; use marginal(j).{method}")

    def _marginals(self, index: int | slice) -> Values:
        raise NotImplementedError

    def _covariance(self) -> Floats:
        raise NotImplementedError

    def _row_logpdf(self, x: Array) -> Floats:
        raise NotImplementedError

    def _broadcast_logpdf(self, x: Array) -> Floats:
        raise NotImplementedError


def as_indices(index: object, size: int, name: str) -> Array:
    """Distinct positions below `size`. Negative ones count from the end. A mask will do."""
    chosen = np.arange(size)[index] if isinstance(index, slice) else to_numpy(index, name)
    if chosen.dtype == bool and chosen.shape == (size,):
        return np.flatnonzero(chosen)
    if chosen.size == 0:
        return np.empty(0, dtype=np.intp)
    if chosen.dtype.kind in "iu" and chosen.ndim < 2:
        places = [each % size for each in chosen.ravel().tolist() if -size <= each < size]
        if len(set(places)) == chosen.size:
            return np.array(places if chosen.ndim else places[0], dtype=np.intp)
    raise InputError(f"{name} must hold distinct positions from 0 to {size - 1}, not {index!r}.")


def diagonal_matrices(diagonal: Floats) -> Floats:
    return diagonal[..., None] * np.eye(diagonal.shape[-1])


def indexed(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{j}]" for j in range(count))
