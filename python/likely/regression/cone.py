"""The directions along which a separated likelihood rises for ever.

They form the cone of all u with `facets @ u >= 0`, where each facet is one separated row. Both
questions asked of it are linear programmes that reduce to non-negative least squares (Moreau's
decomposition), which an active-set method solves to rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely._types import Flags, Floats, Indices

_ZERO = 1e-9
# Past this many dimensions the edges of a cone are too many to list.
_MOST_HULL = 5
# A part with more edges than this gives away more than the few rows next to its boundary.
_MOST_SAVED_EDGES = 32
_NONE = np.empty(0, np.intp)


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _keys(rows: Floats) -> Floats:
    """One number that tells unit rows apart, to about twelve digits."""
    return np.asarray(np.round(rows @ np.sqrt(np.arange(2.0, rows.shape[1] + 2) + np.pi), 12))


def distinct_rows(rows: Floats) -> Floats:
    return rows[np.sort(np.unique(_keys(rows), return_index=True)[1])]


def _project(facets: Floats, target: Floats, first: Indices = _NONE) -> tuple[Floats, Indices]:
    """The point of the cone nearest to `target`, and the facets that hold it there. Facets beyond
    the `first` join the problem as they are crossed."""
    from scipy.optimize import nnls

    batch, floor = 10 * facets.shape[1] + 50, 1e-11 * np.linalg.norm(target)
    nearest, working, holding, last = target, first, _NONE, np.inf
    while True:
        if len(working):
            chosen = facets[working].T
            forces = nnls(chosen, -target, maxiter=50 * batch)[0]
            nearest, holding = target + chosen @ forces, working[forces > 0]
        size = float(np.linalg.norm(nearest))
        if size <= floor:
            return np.zeros_like(target), holding
        margins = facets @ nearest
        margins[working] = 0
        crossed = np.flatnonzero(margins < -1e-13 * size)
        # A crossed facet shortens the point, unless it is crossed by rounding alone.
        if len(crossed) == 0 or (size >= last and margins.min() > -_ZERO * size):
            return nearest, holding
        if len(crossed) > batch:
            crossed = crossed[np.argpartition(margins[crossed], batch)[:batch]]
        working, last = np.concatenate([working, crossed]), size


def widest_direction(facets: Floats, guess: Floats) -> tuple[Floats, Flags]:
    """A direction of the cone that has a positive margin on as many facets as any, and which."""
    if len(facets) == 0 or (facets @ guess).min() > _ZERO * np.linalg.norm(guess):
        return guess, np.ones(len(facets), dtype=bool)
    direction, positive = np.zeros_like(guess), np.zeros(len(facets), dtype=bool)
    while not positive.all():
        target = facets[~positive].sum(axis=0)
        nearest = _project(facets, target)[0]
        size = np.linalg.norm(nearest)
        gained = (facets @ nearest > _ZERO * size) & ~positive
        if size <= _ZERO * np.count_nonzero(~positive) ** 0.5 or not gained.any():
            break
        direction += nearest / size
        positive |= gained
    return direction, positive


@dataclass(frozen=True)
class Part:
    """Coordinates of a cone that no facet ties to the others.

    Attributes:
        edges: As rows, or None if they are too many to list; the facets then stand for them.
    """

    coordinates: Sequence[int]
    edges: Floats | None
    facets: Floats | None = None

    def agrees(self, rows: Floats, inside: Floats) -> Flags:
        """Which rows have no negative margin anywhere in this part."""
        if self.edges is not None:
            runs = np.array_split(rows, len(rows) * len(self.edges) // 10**7 + 1)
            return np.concatenate([(run @ self.edges.T).min(axis=1) >= -_ZERO for run in runs])
        agreed: Flags = ~np.asarray(rows.any(axis=1))
        if self.facets is not None:
            agreed[~agreed] = _implied(self.facets, unit_rows(rows[~agreed]), inside)
        return agreed

    def without_rows(self) -> "Part":
        """What may be saved. Facets are rows of the data, and many edges would trace them."""
        size = len(self.coordinates)
        few = self.edges is not None and len(self.edges) <= max(_MOST_SAVED_EDGES, size)
        return Part(self.coordinates, self.edges if few else None)


@dataclass(frozen=True)
class Cone:
    """Attributes:
    directions: The centred coefficients that each coordinate of the cone moves, as columns.
    floors: For each coordinate, the size below which a projection is rounding.
    inside: A point with a positive margin on every facet.
    coefficients: The limits of the design's own coefficients.
    """

    directions: Floats
    floors: Floats
    inside: Floats
    parts: Sequence[Part]
    coefficients: Floats

    @classmethod
    def of(
        cls,
        directions: Floats,
        floors: Floats,
        inside: Floats,
        facets: Floats,
        coefficients: Floats,
    ) -> "Cone":
        """`coefficients` gives the design's own as combinations of the centred ones."""
        from scipy.sparse.csgraph import connected_components

        touched = (facets != 0).astype(np.float32)
        count, labels = connected_components(touched.T @ touched > 0)
        owners, parts = labels[touched.argmax(axis=1)], []
        for label in range(count):
            coordinates = np.flatnonzero(labels == label)
            own = facets[owners == label][:, coordinates]
            edges = _edges(own, inside[coordinates] / np.linalg.norm(inside[coordinates]))
            parts.append(Part(coordinates.tolist(), edges, own if edges is None else None))
        cone = cls(directions, floors, inside, parts, np.empty(0))
        return replace(cone, coefficients=cone.limits_of(coefficients))

    @property
    def is_whole(self) -> bool:
        """False if saving left out a part, where limits are then unknown."""
        return all(part.edges is not None or part.facets is not None for part in self.parts)

    def limits(self, projections: Floats) -> Floats:
        """Where linear functions go, from their values on `directions`: 0 if they stay finite,
        an infinity if all of the cone agrees, and otherwise NaN."""
        rows = np.where(np.abs(projections) <= self.floors, 0.0, projections)
        moving = np.flatnonzero(rows.any(axis=1) & ~np.isnan(rows).any(axis=1))
        signs = np.sign(rows[moving] @ self.inside)
        oriented, agreed = unit_rows(rows[moving]) * signs[:, None], signs != 0
        for part in self.parts:
            agreed &= part.agrees(oriented[:, part.coordinates], self.inside[part.coordinates])
        limits = np.zeros(len(rows))
        limits[moving] = np.where(agreed, np.copysign(np.inf, signs), np.nan)
        return limits

    def limits_of(self, rows: Floats) -> Floats:
        """The same for combinations of the centred coefficients."""
        floors = 1e-10 * (np.abs(rows) @ np.abs(self.directions))
        return replace(self, floors=floors).limits(rows @ self.directions)


def _implied(facets: Floats, rows: Floats, inside: Floats) -> Flags:
    """Which unit rows are positive combinations of the facets."""
    keys, first, back = np.unique(_keys(rows), return_index=True, return_inverse=True)
    implied, rows, most = np.isin(keys, _keys(facets)), rows[first], 20 * len(inside)
    tried = np.argsort(facets @ inside)[:most] if not implied.all() else _NONE
    open_rows = np.flatnonzero(~implied)
    for pending in np.array_split(open_rows, len(open_rows) // 4000 + 1):
        while len(pending):
            nearest, holding = _project(facets, -rows[pending[0]], tried)
            # Either answer comes with a proof, which may settle other rows as well.
            if (size := np.linalg.norm(nearest)) > _ZERO:
                settled = rows[pending] @ nearest < -_ZERO * size
                settled[0] = True
            else:
                forces = np.maximum(rows[pending] @ np.linalg.pinv(facets[holding]), 0)
                settled = np.abs(forces @ facets[holding] - rows[pending]).max(axis=1) <= _ZERO
                settled[0] = True
                implied[pending[settled]] = True
            tried = np.concatenate([holding, tried[~np.isin(tried, holding)]])[: 3 * most]
            pending = pending[~settled]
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
