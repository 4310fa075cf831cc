"""A covariance that is held as a diagonal plus a matrix of low rank, and is formed on demand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Floats


@dataclass(frozen=True)
class Structured:
    """diag(own) + loadings @ inner @ loadings.T, which stands in for the square array."""

    own: Floats
    loadings: Floats
    inner: Floats

    # NumPy's operators then defer to those below.
    __array_priority__ = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    @property
    def size(self) -> int:
        return len(self) ** 2

    def __len__(self) -> int:
        return len(self.own)

    def diagonal(self) -> Floats:
        return np.asarray(self.own + ((self.loadings @ self.inner) * self.loadings).sum(axis=1))

    def mahalanobis(self, places: list[int], vector: Floats) -> float:
        """The squared distance under a block, by Woodbury's identity. Its diagonal part must be
        positive."""
        own, loadings = self.own[places], self.loadings[places]
        pulled, gram = (vector / own) @ loadings, (loadings.T / own) @ loadings
        shared = np.linalg.solve(np.eye(len(gram)) + gram @ self.inner, pulled)
        return float(vector @ (vector / own) - pulled @ self.inner @ shared)

    @cached_property
    def dense(self) -> Floats:
        half = self.loadings @ (self.inner / 2) @ self.loadings.T
        whole: Floats = half + half.T
        whole.flat[:: len(self) + 1] += self.own
        whole.setflags(write=False)
        return whole

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.dense, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) and all(isinstance(each, int | np.integer) for each in index):
            i, j = index
            return self.loadings[i] @ self.inner @ self.loadings[j] + self.own[i] * (i == j)
        return self.dense[index]

    def __mul__(self, factor: float) -> "Structured":
        return replace(self, own=self.own * factor, inner=self.inner * factor)

    __rmul__ = __mul__

    def __matmul__(self, other: Floats) -> Floats:
        other = np.asarray(other)
        return np.asarray(
            (self.own * other.T).T + self.loadings @ (self.inner @ (self.loadings.T @ other))
        )

    def __rmatmul__(self, other: Floats) -> Floats:
        return (self @ other.T).T

    def __add__(self, other: Any) -> Floats:
        return np.asarray(self.dense + other)

    def __sub__(self, other: Any) -> Floats:
        return np.asarray(self.dense - other)

    def __pow__(self, power: int) -> Floats:
        return self.dense**power


def uncentred(covariance: Any, basis: "core.glm.Basis") -> Any:
    """That of the design's own coefficients, from one in the basis."""
    if not isinstance(covariance, Structured):
        return basis.covariance(covariance)
    # The basis only centres, and no centred column has a part of its own.
    return replace(covariance, loadings=basis.uncentre(covariance.loadings))
