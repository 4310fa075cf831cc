"""The directions along which a separated likelihood rises for ever.

They form the cone of all u with `facets @ u >= 0`, where each facet is one separated row. Both
questions asked of it are linear programmes that reduce to non-negative least squares (Moreau's
decomposition), which an active-set method solves to rounding.
"""

import functools
from dataclasses import dataclass

import numpy as np

from likely._types import Flags, Floats

_ZERO = 1e-9
# Past this many dimensions the edges of a cone are too many to list.
_MOST_HULL = 5


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _keys(rows: Floats) -> Floats:
    """One number that tells unit rows apart, to about twelve digits."""
    return np.asarray(np.round(rows @ np.sqrt(np.arange(2.0, rows.shape[1] + 2) + np.pi), 12))


def distinct_rows(rows: Floats) -> Floats:
    return rows[np.sort(np.unique(_keys(rows), return_index=True)[1])]


def _project(facets: Floats, target: Floats, first: Flags | None = None) -> Floats:
    """The point of the cone nearest to `target`. Facets join the problem as they are crossed."""
    from scipy.optimize import nnls

    batch = 10 * facets.shape[1] + 50
    working = np.zeros(len(facets), dtype=bool) if first is None else first.copy()
    nearest = target
    while True:
        if working.any():
            chosen = facets[working].T
            nearest = target + chosen @ nnls(chosen, -target, maxiter=50 * batch)[0]
        size = float(np.linalg.norm(nearest))
        if size <= 1e-13 * np.linalg.norm(target):
            return np.zeros_like(target)
        margins = np.where(working, 0, facets @ nearest)
        crossed = np.flatnonzero(margins < -1e-13 * size)
        if len(crossed) == 0:
            return nearest
        working[crossed[np.argsort(margins[crossed])[:batch]]] = True


def widest_direction(facets: Floats, guess: Floats) -> tuple[Floats, Flags]:
    """A direction of the cone that has a positive margin on as many facets as any, and which."""
    if len(facets) == 0 or (facets @ guess).min() > _ZERO * np.linalg.norm(guess):
        return guess, np.ones(len(facets), dtype=bool)
    direction, positive = np.zeros_like(guess), np.zeros(len(facets), dtype=bool)
    while not positive.all():
        target = facets[~positive].sum(axis=0)
        nearest = _project(facets, target)
        size = np.linalg.norm(nearest)
        gained = (facets @ nearest > _ZERO * size) & ~positive
        if size <= _ZERO * np.count_nonzero(~positive) ** 0.5 or not gained.any():
            break
        direction += nearest / size
        positive |= gained
    return direction, positive


@dataclass(frozen=True)
class Cone:
    """Attributes:
    directions: The centred coefficients that each coordinate of the cone moves, as columns.
    floors: For each coordinate, the size below which a projection is rounding.
    inside: A point with a positive margin on every facet.
    bounds: The edges of the cone as rows, if `has_edges`; otherwise its facets.
    """

    directions: Floats
    floors: Floats
    inside: Floats
    bounds: Floats
    has_edges: bool

    @classmethod
    def of(cls, directions: Floats, floors: Floats, inside: Floats, facets: Floats) -> "Cone":
        edges = _edges(facets, inside)
        return cls(
            directions, floors, inside, facets if edges is None else edges, edges is not None
        )

    def limits(self, projections: Floats) -> Floats:
        """Where linear functions go, from their values on `directions`: 0 if they stay finite,
        an infinity if all of the cone agrees, and otherwise NaN."""
        rows = np.where(np.abs(projections) <= self.floors, 0.0, projections)
        moving = np.flatnonzero(rows.any(axis=1) & ~np.isnan(rows).any(axis=1))
        signs = np.sign(rows[moving] @ self.inside)
        oriented = unit_rows(rows[moving]) * signs[:, None]
        if self.has_edges:
            runs = np.array_split(oriented, len(oriented) * len(self.bounds) // 10**7 + 1)
            agreed = np.concatenate([(run @ self.bounds.T).min(axis=1) >= -_ZERO for run in runs])
        else:
            agreed = self._implied(oriented)
        limits = np.zeros(len(rows))
        limits[moving] = np.where(agreed & (signs != 0), np.copysign(np.inf, signs), np.nan)
        return limits

    @functools.cached_property
    def _tightest(self) -> Flags:
        margins = self.bounds @ self.inside
        return np.asarray(margins <= np.sort(margins)[: 20 * len(self.inside)][-1])

    def _implied(self, rows: Floats) -> Flags:
        """Which rows are positive combinations of the facets."""
        keys, first, back = np.unique(_keys(rows), return_index=True, return_inverse=True)
        implied = np.isin(keys, _keys(self.bounds))
        for k in np.flatnonzero(~implied):
            nearest = _project(self.bounds, -rows[first[k]], self._tightest)
            implied[k] = np.linalg.norm(nearest) <= _ZERO
        return implied[back]


def _edges(facets: Floats, inside: Floats) -> Floats | None:
    count, size = facets.shape
    if size == 1:
        return np.sign(inside)[None]
    if count == size:
        return unit_rows(np.asarray(np.linalg.inv(facets).T, dtype=float))
    if size > _MOST_HULL:
        return None
    from scipy.linalg import null_space
    from scipy.spatial import ConvexHull, QhullError

    # Cut across the facets' own cone. The faces of that section are the edges sought.
    across = null_space(inside[None])
    section = facets @ across / (facets @ inside)[:, None]
    try:
        faces = (
            np.array([[-1, section.min()], [1, -section.max()]])
            if size == 2
            else ConvexHull(section).equations
        )
    except QhullError:
        return None
    return distinct_rows(unit_rows(-faces[:, :-1] @ across.T - np.outer(faces[:, -1], inside)))
