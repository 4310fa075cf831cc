"""Where the coefficients, effects and predictions of a fit with absorbed effects go, if the rows
do not fix them.

The effects of constant levels can outrun anything else, so their rows constrain nothing. The other
separated rows bound a cone, within the directions that move no fitted row. Its members are too
many to list, so a few stand for it: one inside, and one against each coefficient that has any.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from likely._types import Array, Flags, Floats
from likely.data.design.model import Batch
from likely.regression.absorbed.projection import (
    Projection,
    firsts_of,
    fitted_rows,
    moves,
    project,
    with_effects,
)
from likely.regression.cone import Cone, Part, unit_rows
from likely.regression.families import Family
from likely.regression.maximum import Maximum, Problem

#: Directions are scaled to move rows by about 1, and a move below this is rounding.
NOISE = 1e-7


def end_signs(batch: Batch, family: Family) -> Array:
    """The sign of the infinite predictor that fits each row exactly, or 0."""
    y, native = batch.columns["y"], family.native
    signs = (y == 0) * np.int8(native.towards_zero)
    if native.towards_one:
        signs += (y == batch.columns.get("trials", 1)) & (y != 0)
    return np.asarray(signs)


def agreed_limits(values: Floats) -> Floats:
    """For each row of moves by the cone's members, the infinity that they agree on, or else NaN.

    The first member is inside the cone.
    """
    signs = np.where(np.abs(values) > NOISE, np.sign(values), 0)
    agreed = (signs[:, 0] != 0) & (signs * signs[:, :1] >= 0).all(axis=1)
    return np.where(agreed, np.copysign(np.inf, signs[:, 0]), np.nan)


def with_limits(problem: Problem, maximum: Maximum, whole: Maximum, ray: Floats | None) -> Maximum:
    """`whole` has the rank of all the rows, and `ray` the directions of the constant levels."""
    own, p = maximum.absorbed, len(maximum.coef)
    assert own is not None
    assert whole.absorbed is not None
    separated = maximum.separating is not None
    found = maximum._replace(
        status="separated" if separated else maximum.status,
        dropped=whole.dropped,
        null_space=whole.null_space,
    )
    if not problem.complete:
        return found
    own = own._replace(rank=whole.absorbed.rank, hidden=whole.absorbed.hidden)
    own = own._replace(separated=int(maximum.masked))
    if ray is not None:
        # The earliest round decides, as it does for the rows that were set aside.
        own = own._replace(ray=ray[p:] @ 1e50 ** -np.arange(ray.shape[1]))
    proofs = np.empty((0, 0))
    if maximum.separating is not None:
        proofs = maximum.separating[:, 0 if ray is None else ray.shape[1] :]
    is_proved = proofs.size > 0
    if not (is_proved or len(maximum.dropped)):
        return found._replace(absorbed=own._replace(open=np.pad(own.open, (p, 0))))
    if not len(maximum.dropped) and own.set_counts and len(proofs.T) == 1:
        # No column is involved, so the effects' own direction says all.
        aliases = None if whole is maximum else _blend(whole, None)
        own = own._replace(open=np.pad(own.open, (p, 0)), members=proofs, aliases=aliases)
        return found._replace(absorbed=own)
    projection = project(problem.rows, problem.family, maximum, weighted=False)
    own = own._replace(open=_blend(maximum, projection))
    free = _scaled(maximum)[:, [j not in whole.dropped for j in maximum.dropped]]
    if whole is not maximum:
        used = problem.rows, problem.family, whole
        own = own._replace(aliases=_blend(whole, project(*used, False) if whole.dropped else None))
    # Without a proof, all that is separated is constant levels, and the columns may go anywhere.
    inside, edges = np.zeros(free.shape[1]), np.empty((0, free.shape[1]))
    if is_proved:
        members, shares = _members(problem, maximum, projection, free, ray)
        own, inside, edges = own._replace(members=members), shares[0], shares
        empty = _shifts(problem, projection)[1].astype(np.float64)
        own = own._replace(empty=empty, open=own.open + np.pad(empty * np.pi, (p, 0)))
    if free.shape[1]:
        parts = [Part(list(range(len(inside))), unit_rows(edges if len(edges) else inside[None]))]
        cone = Cone(free, np.full(len(inside), 1e-11), inside, parts, np.empty(0))
        found = found._replace(cone=replace(cone, coefficients=cone.limits_of(np.eye(p))))
    return found._replace(absorbed=own)


def _scaled(maximum: Maximum) -> Floats:
    sizes = maximum.magnitudes @ np.abs(maximum.null_space)
    return np.asarray(maximum.null_space / np.where(sizes > 0, sizes, 1))


def _blend(maximum: Maximum, projection: Projection | None) -> Floats:
    """One direction that moves whatever the fitted rows leave open."""
    assert maximum.absorbed is not None
    blend = np.pad(maximum.absorbed.open, (len(maximum.coef), 0))
    if projection is not None and len(maximum.dropped):
        shares = np.sqrt(np.arange(len(maximum.dropped)) + np.pi)
        blend += with_effects(projection, (_scaled(maximum) @ shares)[:, None])[:, 0]
    return blend


def _members(
    problem: Problem, maximum: Maximum, projection: Projection, free: Floats, ray: Floats | None
) -> tuple[Floats, Floats]:
    """Members of the cone as columns, and as rows their shares of the `free` directions."""
    from scipy import sparse

    assert maximum.separating is not None
    family, separating, p = problem.family, maximum.separating, len(free)
    proofs = separating[:, 0 if ray is None else ray.shape[1] :].copy()
    columns = with_effects(projection, free)
    shares = np.linalg.lstsq(
        maximum.magnitudes[:, None] * free, maximum.magnitudes[:, None] * proofs[:p]
    )[0]
    shifts = _shifts(problem, projection)[0]
    known, firsts = np.hstack([columns, proofs]), firsts_of(problem.rows.model)

    def margins(batch: Batch) -> list[Any]:
        rows = np.flatnonzero(
            fitted_rows(batch, family, ray) & ~fitted_rows(batch, family, separating)
        )
        if not len(rows):
            return []
        part = batch.take(rows)
        own = moves(part, known)
        own[np.abs(own) <= 1e-10] = 0
        places = (
            group.codes.astype(np.intp) + first
            for group, first in zip(part.groups, firsts, strict=False)
        )
        both = sparse.hstack([sparse.csr_array(own), sum(shifts[each] for each in places)])
        return [sparse.diags_array(1.0 * end_signs(batch, family)[rows]) @ both]

    facets = sparse.vstack(problem.rows.reduce(margins), format="csr")
    facets.eliminate_zeros()
    k, count = free.shape[1], known.shape[1]
    weights = _inside(facets[:, k:count].toarray())
    points = [np.concatenate([np.zeros(k), weights, np.zeros(shifts.shape[1])])]
    to_free = sparse.hstack([np.eye(k), shares, sparse.csr_array((k, shifts.shape[1]))], "csr")
    points += _opponents(facets, free @ to_free[:, :count].toarray(), points[0])
    found = np.column_stack(points)
    members = known @ found[:count] + np.pad(shifts @ found[count:], [(p, 0), (0, 0)])
    own = (to_free @ found).T
    return members, np.where(np.abs(own) > 1e-10 * np.abs(found).max(axis=0)[:, None], own, 0)


def _shifts(problem: Problem, projection: Projection) -> tuple[Any, Flags]:
    """As sparse columns: the effects that move a constant within a connected set, and those of the
    levels with no fitted row. Then which levels those are."""
    from scipy import sparse

    firsts = firsts_of(problem.rows.model)
    empty = np.zeros(firsts[-1], dtype=bool) if projection.sets() else projection.totals == 0  # type: ignore[attr-defined]
    blocks = []
    for first, second, labels in projection.sets():
        places = np.r_[firsts[first] : firsts[first + 1], firsts[second] : firsts[second + 1]]
        empty[places], own = labels < 0, labels >= 0
        signs = np.where(places[own] < firsts[second], 1.0, -1.0)
        shape = firsts[-1], labels.max() + 1
        blocks.append(sparse.csr_array((signs, (places[own], labels[own])), shape))
    return sparse.hstack(
        [*blocks, sparse.eye_array(len(empty), format="csc")[:, empty]], "csr"
    ), empty


def _inside(margins: Floats) -> Floats:
    """Weights of the proofs that move every row by at least 1. Each outweighs the later ones."""
    rounds, weights = (margins > 0.5).argmax(axis=1), np.zeros(margins.shape[1])
    for k in reversed(range(len(weights))):
        own = margins[rounds == k]
        weights[k] = np.max((1 - own @ weights) / own[:, k], initial=1e-3)
    return weights


def _opponents(facets: Any, coefficients: Floats, inside: Floats) -> list[Floats]:
    """Members that move coefficients the other way than `inside` does, by linear programming."""
    from scipy.optimize import linprog

    keys = facets @ np.sqrt(np.arange(2.0, len(inside) + 2) + np.pi)
    facets = facets[np.unique(keys, return_index=True)[1]]
    count = coefficients.shape[1]
    # The proofs may be long, so each coordinate is measured by how far it moves the rows.
    reach = 1 / np.maximum(abs(facets).max(axis=0).toarray().ravel(), 1)
    coefficients = coefficients[coefficients.any(axis=1)]
    goals = unit_rows(coefficients * reach[:count])
    goals *= np.sign(coefficients @ inside[:count])[:, None]
    touched = np.union1d(facets.indices, np.arange(count))
    facets = -(facets * reach).tocsr()[:, touched]
    found: list[Floats] = []
    for goal in goals[goals.any(axis=1)]:
        if any(goal @ each[:count] < -1e-6 for each in found):
            continue
        cost = np.pad(goal, (0, len(touched) - count))
        best = linprog(cost, facets, np.zeros(facets.shape[0]), bounds=(-1, 1))
        if best.success and best.fun < -1e-6:
            found.append(np.zeros(len(inside)))
            found[-1][touched] = best.x
    return [each * reach for each in found]
