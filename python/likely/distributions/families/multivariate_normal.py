"""The multivariate normal distribution."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from likely._native import core
from likely._types import Array, Floats
from likely.data.arrays import first_cell
from likely.distributions.blocks import eliminate, others
from likely.distributions.exponential_family import Anchor, ExponentialFamily
from likely.distributions.families.location import LOG_ROOT_TWO_PI, Normal
from likely.distributions.families.orthants import log_orthant
from likely.distributions.fitting.normal import fit_normal, normal_derivatives, normal_names
from likely.distributions.fitting.passes import Batch, Rows
from likely.distributions.fitting.result import DistributionFit
from likely.distributions.parameters import REAL, Derivatives, Values, as_indices
from likely.distributions.vector import Vector
from likely.errors import InputError
from likely.randomness import Generator


class MultivariateNormal(Vector, ExponentialFamily):
    """The normal distribution with mean `loc` and positive definite covariance `cov`.

    Its free parameters are `loc`, then the lower triangle of `cov` by rows.

    Args:
        loc: The mean of each coordinate.
        cov: The covariance matrix.

    Examples:
        >>> joint = lk.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]])
        >>> float(joint.cdf([0, 0]).round(4))
        0.3333
    """

    _fit_kind = "multivariate_normal"
    _domains: ClassVar = {"loc": REAL, "cov": REAL}
    loc: Floats
    cov: Floats
    _root: Floats

    def __init__(self, loc: object, cov: object) -> None:
        mean, matrix = REAL.check("loc", loc), REAL.check("cov", cov)
        if not mean.shape[-1:] > (0,) or matrix.shape[-2:] != mean.shape[-1:] * 2:
            raise InputError(
                "loc must be a vector and cov a square matrix of the same size, but their shapes "
                f"are {mean.shape} and {matrix.shape}."
            )
        spread = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
        uneven = np.abs(matrix - matrix.mT) > 1e-6 * spread[..., None] * spread[..., None, :]
        if uneven.any():
            raise InputError(f"cov must be symmetric, but {first_cell('cov', matrix, uneven)}.")
        matrix = matrix + (matrix.mT - matrix) / 2
        try:
            root = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            root = np.zeros_like(matrix)
        if not (np.diagonal(root, axis1=-2, axis2=-1) > 3e-8 * spread).all():
            raise InputError(
                "cov must be positive definite. If some coordinates are linear functions of the "
                "others, leave them out."
            )
        shapes = {"loc": mean.shape[:-1], "cov": matrix.shape[:-2]}
        self._store(shapes, loc=mean, cov=matrix, _root=root)

    @property
    def dim(self) -> int:
        return int(self.loc.shape[-1])

    @property
    def free_parameters(self) -> list[str]:
        return list(normal_names(self.dim))

    def marginal(self, index: object) -> Values:
        """The distribution of the coordinates in a list, or the `Normal` of one position."""
        chosen = as_indices(index, self.dim, "index")
        if not chosen.ndim:
            return self._marginals(int(chosen))
        return type(self)(self.loc[..., chosen], self.cov[..., chosen[:, None], chosen])

    def conditional(self, given: Mapping[int, float]) -> Self:
        """The distribution of the other coordinates, in their order, given `{position: value}`.

        Args:
            given: The known coordinates.

        Returns:
            A `MultivariateNormal`. With one coordinate it also has quantiles.

        Examples:
            >>> lk.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]).conditional({0: 1})
            MultivariateNormal(loc=[0.5], cov=[[0.75]])
        """
        self._require_single("conditional")
        if not isinstance(given, Mapping):
            raise InputError(
                f"given must map positions to values, as in {{0: 1.5}}, not {given!r}."
            )
        inside = as_indices(list(given), self.dim, "given")
        values = np.array([REAL.number(f"given[{key}]", value) for key, value in given.items()])
        rest = others(inside, self.dim)
        if not len(rest):
            raise InputError("given holds every coordinate. Leave at least one out.")
        complement, slopes = eliminate(self.cov, inside, rest)
        loc = self.loc[rest] + (values - self.loc[inside]) @ slopes
        return type(self)(loc, (complement + complement.T) / 2)

    def cdf(self, x: object) -> Values:
        """P(X <= x) in every coordinate. In 3 dimensions or more it has about 4 digits."""
        return np.exp(self.logcdf(x))

    def sf(self, x: object) -> Values:
        """P(X > x) in every coordinate."""
        return np.exp(self.logsf(x))

    def logcdf(self, x: object) -> Values:
        """The log of `cdf`, which keeps its digits far out in the tails."""
        return self._log_orthant(self._points(x) - self.loc)

    def logsf(self, x: object) -> Values:
        """The log of `sf`, which keeps its digits far out in the tails."""
        return self._log_orthant(self.loc - self._points(x))

    def _log_orthant(self, distances: Floats) -> Values:
        self._require_single("A joint tail")
        spread = self.std()
        with np.errstate(all="ignore"):
            limits = (distances / spread).reshape(-1, self.dim)
            logs = log_orthant(limits, self.cov / np.outer(spread, spread))
        return logs.reshape(distances.shape[:-1])[()]

    @cached_property
    def _whitener(self) -> Floats:
        from scipy.linalg import lapack

        whitener = np.empty(self._root.shape)
        for index in np.ndindex(self._root.shape[:-2]):
            whitener[index] = lapack.dtrtri(self._root[index], lower=1)[0]
        return whitener

    @cached_property
    def _precision(self) -> Floats:
        return self._whitener.mT @ self._whitener

    @cached_property
    def _level(self) -> Values:
        pivots = np.diagonal(self._root, axis1=-2, axis2=-1)
        return -np.log(pivots).sum(axis=-1) - self.dim * LOG_ROOT_TWO_PI

    def _own_axes(self) -> tuple[int, ...]:
        return 1, 2

    def _marginals(self, index: int | slice) -> Normal:
        return Normal(self.loc[..., index], np.sqrt(self._var()[..., index]))

    def _row_logpdf(self, x: Array) -> Floats:
        return core.likelihood.normal_log_density(x, self.loc, self._whitener, self._level)

    def _broadcast_logpdf(self, x: Array) -> Floats:
        white = np.einsum("...ab,...b->...a", self._whitener, x - self.loc)
        return np.asarray(self._level - np.vecdot(white, white) / 2)

    def _in_support(self, x: Array) -> Values:
        return np.isfinite(self._points(x))

    def _mean(self) -> Values:
        return self.loc

    def _mode(self) -> Values:
        return self.loc

    def _var(self) -> Values:
        return np.diagonal(self.cov, axis1=-2, axis2=-1)

    def _covariance(self) -> Floats:
        return self.cov

    def _sample(self, rng: Generator, shape: tuple[int, ...]) -> Values:
        draws = rng.standard_normal((*shape, self.dim))
        if self._root.ndim > 2:
            return np.einsum("...ab,...b->...a", self._root, draws) + self.loc
        if self._batch or draws.size < 2**15:
            return draws @ self._root.T + self.loc
        # A run is turned in place while it is in the cache. Adding short rows one by one is slow.
        rows, step = draws.reshape(-1, self.dim), max(2**14 // self.dim, 1024)
        centres = np.tile(self.loc, (min(step, len(rows)), 1))
        for first in range(0, len(rows), step):
            run = rows[first : first + step]
            np.add(run @ self._root.T, centres[: len(run)], out=run)
        return draws

    def _derivatives(self, batch: Batch) -> Derivatives:
        self._require_support(batch)
        sums = core.likelihood.scatter(batch.x, batch.weights, self.loc).reshape(self.dim + 1, -1)
        return normal_derivatives(self._precision, sums[0, 0], sums[0, 1:], sums[1:, 1:])

    def _information(self) -> Values:
        still = np.zeros(self.dim)
        return self._each(lambda one: normal_derivatives(one._precision, 1.0, still, one.cov)[1]())

    def _to_scipy(self, stats: Any) -> Any:
        self._require_single("to_scipy")
        return stats.multivariate_normal(self.loc, self.cov)

    def _joined(self, vector: Floats, matrix: Floats) -> Floats:
        shape = np.broadcast_shapes(vector.shape[:-1], matrix.shape[:-2])
        parts = vector, matrix.reshape(*matrix.shape[:-2], self.dim**2)
        return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)

    def _natural(self) -> Floats:
        return self._joined(
            np.vecdot(self._precision, self.loc[..., None, :]), -self._precision / 2
        )

    @classmethod
    def _from_natural(cls, eta: Floats, **known: Any) -> Self:
        dim = math.isqrt(len(eta))
        eta = np.moveaxis(eta, 0, -1)
        cov = np.linalg.inv(-2 * eta[..., dim:].reshape(*eta.shape[:-1], dim, dim))
        return cls(np.vecdot(cov, eta[..., None, :dim]), cov)

    def _statistics(self, x: Floats) -> Floats:
        return self._joined(x, x[..., None] * x[..., None, :])

    def _anchor(self) -> Anchor:
        return Anchor(self.loc, self._joined(np.zeros(self.dim), self.cov), 0.0)

    def _entropy(self) -> Values:
        return self.dim / 2 - self._level

    def _log_normalizer(self) -> Values:
        return self._log_carrier(self.loc) - self.logpdf(np.zeros(self.dim))

    def _log_carrier(self, x: Floats) -> Values:
        return -self.dim * LOG_ROOT_TWO_PI

    @classmethod
    def _fit(cls, rows: Rows, fixed: Mapping[str, Any] | None) -> DistributionFit[Self]:
        return fit_normal(cls, rows, fixed)
