"""What distributions of vectors share."""

from typing import ClassVar, NoReturn

import numpy as np

from likely._types import Array, Floats
from likely.data.arrays import as_numbers
from likely.distributions.base import Distribution
from likely.distributions.parameters import Values, as_indices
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
        """The quantiles, if there is one coordinate. Otherwise take the `marginal` of one."""
        return self._only_coordinate("ppf").ppf(q)

    def isf(self, q: object) -> Values:
        """The quantiles from above, if there is one coordinate."""
        return self._only_coordinate("isf").isf(q)

    def support(self) -> tuple[Values, Values]:
        """The lowest and highest possible values, if there is one coordinate."""
        low, high = self._only_coordinate("support").support()
        return low, high

    def median(self) -> Values:
        """The median of each coordinate."""
        return self._marginals(slice(None)).median()

    def marginal(self, index: object) -> Values:
        """The distribution of the coordinate at `index`.

        Args:
            index: A position, from 0.

        Returns:
            A distribution of one number.

        Examples:
            >>> lk.Dirichlet([1, 2, 3]).marginal(0)
            Beta(a=1, b=5)
        """
        chosen = as_indices(index, self.dim, "index")
        if chosen.ndim:
            raise InputError(f"index must be one coordinate, but it is {index!r}.")
        return self._marginals(int(chosen))

    def _points(self, x: object) -> Array:
        values = as_numbers(x, "x", single=True)
        if self.dim == 1 and values.shape[-1:] != (1,):
            return values[..., None]
        if values.shape[-1:] != (self.dim,):
            raise InputError(
                f"x must have {self.dim} values in each row, but its shape is {values.shape}."
            )
        return values

    def _only_coordinate(self, method: str) -> Values:
        if self.dim > 1:
            self._not_on_a_line(method)
        return self._marginals(0)

    def _not_on_a_line(self, method: str) -> NoReturn:
        self._lacks(f"{method}, being a distribution of vectors; use marginal(j).{method}")

    def _marginals(self, index: int | slice) -> Values:
        raise NotImplementedError

    def _covariance(self) -> Floats:
        raise NotImplementedError

    def _row_logpdf(self, x: Array) -> Floats:
        raise NotImplementedError

    def _broadcast_logpdf(self, x: Array) -> Floats:
        raise NotImplementedError


def diagonal_matrices(diagonal: Floats) -> Floats:
    return diagonal[..., None] * np.eye(diagonal.shape[-1])
