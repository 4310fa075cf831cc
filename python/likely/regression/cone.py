"""The directions along which a separated likelihood rises for ever.

They form the cone of all u with `facets @ u >= 0`, where each facet is one separated row. Both
questions asked of it are linear programmes that reduce to non-negative least squares (Moreau's
decomposition), which an active-set method solves to rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely._native import core
from likely._types import Array, Flags, Floats

_ZERO = 1e-9
# Past this many dimensions the edges of a cone are too many to list.
_MOST_HULL = 5
# A part with more edges than this gives away more than the few rows next to its boundary.
_MOST_SAVED_EDGES = 32
# Eliminating a coordinate makes a facet of each pair that it enters with opposite signs.
_MOST_PAIRS, _MOST_CELLS = 10_000, 2_000_000


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def lean(matrix: Array) -> Any:
    """The matrix for products: sparse if it is large and nearly all zeros, as factors make it."""
    from scipy.sparse import csr_array

    thin = matrix.size > 50_000 and np.count_nonzero(matrix) < matrix.size / 30
    return csr_array(matrix) if thin else matrix


def _keys(rows: Floats) -> Floats:
    """One number that tells unit rows apart, to about twelve digits."""
    return np.asarray(np.round(rows @ np.sqrt(np.arange(2.0, rows.shape[1] + 2) + np.pi), 12))


def distinct_rows(rows: Floats) -> Floats:
    return rows[np.sort(np.unique(_keys(rows), return_index=True)[1])]


def widest_direction(facets: Floats, guess: Floats) -> tuple[Floats, Flags]:
    """A direction of the cone that has a positive margin on as many facets as any, and which."""
    if len(facets) == 0 or (facets @ guess).min() > _ZERO * np.linalg.norm(guess):
        return guess, np.ones(len(facets), dtype=bool)
    direction, positive = np.zeros_like(guess), np.zeros(len(facets), dtype=bool)
    while not positive.all():
        target = facets[~positive].sum(axis=0)
        nearest = core.glm.project_on_cone(facets, target)[0]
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

    def agrees(self, rows: Floats) -> Flags:
        """Which rows have no negative margin anywhere in this part."""
        if self.edges is not None:
            runs = np.array_split(rows, len(rows) * len(self.edges) // 10**7 + 1)
            return np.concatenate([(run @ self.edges.T).min(axis=1) >= -_ZERO for run in runs])
        agreed: Flags = ~np.asarray(rows.any(axis=1))
        if self.facets is not None:
            agreed[~agreed] = _implied(self.facets, unit_rows(rows[~agreed]))
        return agreed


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
        held = lean(touched)
        count, labels = connected_components(held.T @ held > 0)
        owners, parts = labels[touched.argmax(axis=1)], []
        for label in range(count):
            coordinates = np.flatnonzero(labels == label)
            own = facets[owners == label][:, coordinates]
            edges = _edges(own, inside[coordinates] / np.linalg.norm(inside[coordinates]))
            parts.append(
                Part(
                    coordinates.tolist(),
                    edges,
                    np.ascontiguousarray(own) if edges is None else None,
                )
            )
        cone = cls(directions, floors, inside, parts, np.empty(0))
        return replace(cone, coefficients=cone.limits_of(coefficients))

    @property
    def is_whole(self) -> bool:
        """False if saving left out a part, where limits are then unknown."""
        return all(part.edges is not None or part.facets is not None for part in self.parts)

    def without_rows(self, rows: float, magnitudes: Floats) -> "Cone":
        """What may be saved. Facets are rows of the data, and edges give back the facets."""
        counts = [self._revealing_edges(part, magnitudes) for part in self.parts]
        # A part of many dimensions has edges only if each of its rows is a facet.
        kept = [
            count <= _MOST_SAVED_EDGES
            and (len(part.coordinates) <= _MOST_HULL or count <= rows / 2)
            for part, count in zip(self.parts, counts, strict=True)
        ]
        if np.dot(counts, kept) > max(_MOST_SAVED_EDGES, rows / 2):
            kept = [count == 0 for count in counts]
        pairs = zip(self.parts, kept, strict=True)
        return replace(self, parts=[Part(p.coordinates, p.edges if k else None) for p, k in pairs])

    def _revealing_edges(self, part: Part, magnitudes: Floats) -> int:
        """Those that hold values of the data. The edge of an empty level only adds up columns."""
        if part.edges is None or len(part.coordinates) == 1:
            return 0
        moves = np.abs(part.edges @ self.directions[:, part.coordinates].T)
        slopes = moves.reshape(len(moves), -1, len(magnitudes))[:, :, 1:]
        effects = slopes * magnitudes[1:]
        moving = effects > _ZERO * effects.max(axis=(1, 2), keepdims=True, initial=0)
        largest = slopes.max(axis=(1, 2), where=moving, initial=0)
        smallest = slopes.min(axis=(1, 2), where=moving, initial=np.inf)
        return int(np.count_nonzero(smallest < largest * (1 - 1e-6)))

    def limits(self, projections: Floats) -> Floats:
        """Where linear functions go, from their values on `directions`: 0 if they stay finite,
        an infinity if all of the cone agrees, and otherwise NaN."""
        rows = np.where(np.abs(projections) <= self.floors, 0.0, projections)
        moving = np.flatnonzero(rows.any(axis=1) & ~np.isnan(rows).any(axis=1))
        signs = np.sign(rows[moving] @ self.inside)
        oriented, agreed = unit_rows(rows[moving]) * signs[:, None], signs != 0
        for part in self.parts:
            agreed &= part.agrees(oriented[:, part.coordinates])
        limits = np.zeros(len(rows))
        limits[moving] = np.where(agreed, np.copysign(np.inf, signs), np.nan)
        return limits

    def limits_of(self, rows: Floats) -> Floats:
        """The same for combinations of the centred coefficients."""
        held = lean(rows)
        floors = 1e-10 * (abs(held) @ np.abs(self.directions))
        return replace(self, floors=floors).limits(held @ self.directions)


def _implied(facets: Floats, rows: Floats) -> Flags:
    """Which unit rows are positive combinations of the facets.

    The levels of a factor share no facet. With those eliminated (Fourier and Motzkin), a row's
    question is one of the few other coordinates and of its own levels.
    """
    touched, leaves = facets != 0, []
    taken = np.zeros(len(facets), dtype=bool)
    pairs = (facets > 0).sum(axis=0) * (facets < 0).sum(axis=0)
    for j in np.argsort(touched.sum(axis=0), kind="stable").tolist():
        if pairs[j] <= _MOST_PAIRS and not taken[touched[:, j]].any():
            taken |= touched[:, j]
            leaves.append(j)
    hub = np.setdiff1d(np.arange(facets.shape[1]), leaves)
    if len(leaves) < len(hub) + 8 or pairs[leaves].sum() * len(hub) > _MOST_CELLS:
        return _combines(facets, rows)

    shared = [facets[np.ix_(~taken, hub)]]
    for j in leaves:
        own = facets[np.ix_(touched[:, j], [*hub, j])]
        scaled = own[:, :-1] / np.abs(own[:, -1:])
        up, down = scaled[own[:, -1] > 0, None], scaled[own[:, -1] < 0]
        sums = np.where(np.abs(up + down) > 1e-12 * np.abs(up), up + down, 0)
        shared.append(sums.reshape(len(up) * len(down), len(hub)))
    common = distinct_rows(unit_rows(np.concatenate(shared)))
    kinds: dict[tuple[int, ...], list[int]] = {}
    for i, row in enumerate(rows[:, leaves]):
        kinds.setdefault(tuple(leaves[k] for k in np.flatnonzero(row)), []).append(i)
    implied = np.zeros(len(rows), dtype=bool)
    for levels, members in kinds.items():
        columns = [*hub, *levels]
        own = facets[np.ix_(touched[:, list(levels)].any(axis=1), columns)]
        local = np.concatenate([own, np.pad(common, [(0, 0), (0, len(levels))])])
        implied[members] = _combines(local, rows[np.ix_(members, columns)])
    return implied


def _combines(facets: Floats, rows: Floats) -> Flags:
    """The same, by one projection for each row that no earlier one has settled."""
    keys, first, back = np.unique(_keys(rows), return_index=True, return_inverse=True)
    implied, rows = np.isin(keys, _keys(facets)), rows[first]
    open_rows = np.flatnonzero(~implied)
    for pending in np.array_split(open_rows, len(open_rows) // 4000 + 1):
        while len(pending):
            nearest, active = core.glm.project_on_cone(facets, -rows[pending[0]])
            # Either answer comes with a proof, which may settle other rows as well.
            if (size := np.linalg.norm(nearest)) > _ZERO:
                settled = rows[pending] @ nearest < -_ZERO * size
                settled[0] = True
            else:
                multipliers = np.maximum(rows[pending] @ np.linalg.pinv(facets[active]), 0)
                settled = np.abs(multipliers @ facets[active] - rows[pending]).max(axis=1) <= _ZERO
                settled[0] = True
                implied[pending[settled]] = True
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
