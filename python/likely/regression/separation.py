"""Maximises a likelihood whose supremum may lie at infinity.

The solver reports a direction in which it keeps moving. The rows that this fits ever better are
set aside as candidates, and the rest are fitted. Once that fit is finite, any separating direction
must leave those rows alone, so it lies in their null space. There the candidates decide.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Floats, Indices
from likely.data.blocks import Coded
from likely.data.design.model import Batch
from likely.errors import InputError
from likely.regression.absorbed.separation import maximise_absorbed
from likely.regression.cone import Cone, distinct_rows, lean, unit_rows, widest_direction
from likely.regression.families import Family
from likely.regression.matched.rows import MatchedBatch
from likely.regression.maximum import Maximum, Problem, Start
from likely.regression.restarts import rivals
from likely.regression.rows import MemoryRows

# Below this many rows, finding an empty level by fitting costs next to nothing.
_MANY_ROWS = 20_000
_PROJECTED_CELLS = 4_000_000
_FOUND = ("converged", "boundary", "separated")


def maximise(problem: Problem, start: Start = None) -> Maximum:
    groups = () if problem.family.parts else problem.rows.model.groups
    if groups and not groups[0].term.random:
        return maximise_absorbed(problem)
    best = _maximise_from(problem, start)
    if problem.family.zeros and problem.family.estimates_theta and best.status not in _FOUND:
        _require_counts(problem)
    if problem.family.zeros != "zero" or problem.constraints is not None:
        return best
    for rival in rivals(problem, best):
        found = _maximise_from(problem.at(rival), rival.coef)
        if found.status in _FOUND and (best.status not in _FOUND or found.deviance < best.deviance):
            best = found
    return best._replace(status="boundary") if _has_no_extra_zeros(problem, best) else best


def _require_counts(problem: Problem) -> None:
    if not problem.rows.reduce(lambda batch: (batch.only_used(batch.columns["y"]) > 1).any()):
        raise InputError(
            f"No count is above 1, so with {problem.family.zeros}= the data tell nothing of "
            "theta. Use family='binomial', or give theta=."
        )


def _has_no_extra_zeros(problem: Problem, maximum: Maximum) -> bool:
    """Whether all that is infinite is the log odds of an extra zero, which falls in every row."""
    family, separating, cone = problem.family, maximum.separating, maximum.cone
    if cone is None or separating is None or cone.coefficients[: family.parts[1][0]].any():
        return False

    def any_remains(batch: Batch) -> bool:
        moves = along(batch, family, [0.0] * len(separating), separating)[:, 2]
        return bool((batch.only_used(moves) > -0.5).any())

    return not problem.rows.reduce(any_remains)


def _maximise_from(problem: Problem, start: Start) -> Maximum:
    maximum, separating = _set_aside(problem, start)
    if separating is None:
        return maximum
    maximum = _settle(problem, maximum, separating)
    if maximum.status not in ("failed", "converged") or not len(maximum.coef):
        return maximum
    # Rounding in a candidate that hardly moves can hide a separation. The fit has then found all
    # that is finite, and the rows that it fits to the last digit are the right candidates.
    separating = maximum.coef[:, None] / 60
    rest = _refit(problem, maximum, separating)
    if maximum.status == "failed":
        return _settle(problem, rest, separating)
    # Rows that leave nothing of the coefficients free are not separated.
    found = _settle(problem, rest, separating) if len(rest.dropped) > len(maximum.dropped) else rest
    return found if found.status == "separated" else maximum


def _set_aside(problem: Problem, start: Start) -> tuple[Maximum, Floats | None]:
    """The fit to the rows that are no candidates, and the directions that take out the others."""
    separating = _empty_levels(problem)
    maximum, masked = problem.solve(start, separating), -1.0
    while maximum.status == "diverging" and maximum.divergence is not None:
        if maximum.masked == masked:
            # Rows too far gone to affect the last step are those that the coefficients fit.
            assert separating is not None
            if np.array_equal(separating[:, -2:-1], separating[:, -1:]):
                break
            new = [maximum.coef / 10] * 2
        else:
            new = [maximum.divergence]
        if not np.isfinite(new).all():
            break
        separating = np.column_stack(new if separating is None else [separating, *new])
        maximum, masked = problem.resumed(maximum, separating), maximum.masked
    return maximum, separating


def _settle(problem: Problem, maximum: Maximum, separating: Floats) -> Maximum:
    """Decides which candidates are separated."""
    if maximum.status not in ("converged", "boundary", "diverging"):
        return _refit(problem, maximum, None)
    candidates = _Candidates.of(problem, maximum, separating)
    direction, separated = widest_direction(candidates.facets, candidates.guess)
    if not separated.any():
        return _refit(problem, maximum, None)
    separator = candidates.scaled(direction, separated)
    if candidates.unmoved or not separated.all() or maximum.status == "diverging":
        maximum = _refit(problem, maximum, separator)
        if maximum.status not in ("converged", "boundary"):
            return maximum
        candidates = _Candidates.of(problem, maximum, separator)
        direction = candidates.guess
    cone = None
    if problem.complete:
        own = maximum.basis.centre_rows(np.eye(len(maximum.coef))).T
        cone = Cone.of(candidates.directions, candidates.floors, direction, candidates.facets, own)
    dropped = [maximum.dropped[k] for k in candidates.aliased]
    return maximum._replace(
        status="separated",
        separating=separator,
        cone=cone,
        dropped=dropped,
        null_space=candidates.null_space,
    )


def _refit(problem: Problem, last: Maximum, separator: Floats | None) -> Maximum:
    """A fit that is known to be finite."""
    return problem.resumed(last, separator, separation_ruled_out=True)


def _empty_levels(problem: Problem) -> Floats | None:
    """A direction for the levels whose responses are all 0 or all 1, found without fitting."""
    rows, family = problem.rows, problem.family.native
    if not isinstance(rows, MemoryRows) or rows.batch.count < _MANY_ROWS or not family.towards_zero:
        return None
    if problem.firth or problem.wanted or problem.constraints is not None or problem.family.classes:
        return None
    batch = rows.batch
    used, y = rows.model.roles.used(batch.frame), batch.columns["y"]
    ends = [(family.towards_zero, 0)] + [(1, batch.columns.get("trials", 1))] * family.towards_one

    @functools.cache
    def off_end(end: int, stop: int) -> np.ndarray:
        differs = y[:stop] != np.broadcast_to(ends[end][1], len(y))[:stop]
        return np.asarray(differs if used is None else differs & used[:stop]).view(np.uint8)

    separator = np.zeros(batch.rows.columns)
    for block in batch.blocks:
        if not (isinstance(block, Coded) and len(block.factors) == 1 and block.multiplier is None):
            continue
        [(codes, shifts)], places = block.factors, block.positions
        levels = len(shifts) - 1
        for end, (sign, _) in enumerate(ends):
            empty = core.glm.codes_present(
                codes, levels, None if used is None else used.view(np.uint8)
            )
            for stop in (min(len(y), 1 << 17), len(y)):
                if empty.any():
                    empty &= ~core.glm.codes_present(codes[:stop], levels, off_end(end, stop))
            for shift in shifts[:-1][empty]:
                if shift >= 0:
                    separator[places[shift]] += sign
                elif rows.model.encoder.intercept:
                    separator[0] += sign
                    separator[places] -= sign
    return separator[:, None] if separator.any() else None


class _Candidates(NamedTuple):
    """The rows that were set aside, seen along the directions that move no other row."""

    directions: Floats
    floors: Floats
    #: Distinct unit rows, turned so that a positive margin fits them better; and the least length
    #: that any had.
    facets: Floats
    shortest: float
    #: Whether some candidates cannot move at all.
    unmoved: bool
    guess: Floats
    #: Which of the null directions move no candidate either, and what they become.
    aliased: list[int]
    null_space: Floats

    @classmethod
    def of(cls, problem: Problem, maximum: Maximum, separating: Floats) -> "_Candidates":
        from scipy.linalg import lstsq

        free, family = maximum.null_space, problem.family
        magnitudes = np.tile(maximum.magnitudes, family.predictors)
        if problem.constraints is not None and free.size:
            free = free @ _kernel(problem.constraints @ free)[2]
        sizes = magnitudes @ np.abs(free)
        free = free / np.where(sizes > 0, sizes, 1)
        centre = problem.rows.source.centre
        rows, shortest = problem.rows.reduce(
            lambda batch: _project(batch, family, centre, separating, free),
            lambda a, b: (distinct_rows(np.concatenate([a[0], b[0]])), min(a[1], b[1])),
        )
        moved = rows.any(axis=1)
        kept, aliased, kernel = _kernel(rows[moved])
        # Equal scales keep the tolerances of the geometry free of units.
        scales = 2.0 ** np.frexp(np.abs(rows[:, kept]).max(axis=0, initial=0))[1]
        directions = free[:, kept] / scales
        facets = rows[moved][:, kept] / scales
        shortest *= np.linalg.norm(facets, axis=1).min(initial=1)
        null_space = free @ kernel
        if problem.constraints is None:
            null_space /= null_space[[maximum.dropped[k] for k in aliased], range(len(aliased))]
        weighted = magnitudes[:, None] * np.column_stack([directions, null_space])
        total = magnitudes * separating.sum(axis=1)
        total /= np.abs(total).max(initial=0) or 1
        guess = lstsq(weighted, total, lapack_driver="gelsy")[0][: len(kept)]
        return cls(
            directions,
            _NOISE / scales,
            unit_rows(facets),
            shortest,
            not moved.all(),
            guess / (np.abs(guess).max(initial=0) or 1),
            aliased,
            null_space,
        )

    def scaled(self, direction: Floats, separated: np.ndarray) -> Floats:
        """The direction as centred coefficients, long enough to move each separated row by 1."""
        least = (self.facets[separated] @ direction).min() * self.shortest
        return np.asarray(self.directions @ direction / least)[:, None]


# The share of a projection's terms below which it is rounding.
_NOISE = 1e-11


def _clearly_independent(rows: Floats) -> bool:
    """Whether the columns are, by a test that costs little when most entries are zero."""
    held = lean(rows)
    gram = held.T @ held
    gram = gram if held is rows else gram.toarray()
    try:
        return bool(np.all(np.linalg.cholesky(gram).diagonal() ** 2 > 1e-6 * gram.diagonal()))
    except np.linalg.LinAlgError:
        return False


def _kernel(rows: Floats) -> tuple[list[int], list[int], Floats]:
    """The columns that are independent of earlier ones, the others, and for each of those a
    combination that vanishes."""
    if _clearly_independent(rows):
        return list(range(rows.shape[1])), [], np.empty((rows.shape[1], 0))
    triangle = np.asarray(np.linalg.qr(rows, "r")) if len(rows) > rows.shape[1] else rows
    floors = 1e-9 * np.linalg.norm(triangle, axis=0)
    kept: list[int] = []
    span = np.zeros((len(triangle), len(triangle)), order="F")
    for j in range(rows.shape[1]):
        rest, known = triangle[:, j], span[:, : len(kept)]
        for _ in range(2):
            rest = rest - known @ (known.T @ rest)
        if np.linalg.norm(rest) > floors[j]:
            span[:, len(kept)] = rest / np.linalg.norm(rest)
            kept.append(j)
    span = span[:, : len(kept)]
    others = sorted(set(range(rows.shape[1])) - set(kept))
    kernel = np.eye(rows.shape[1])[:, others]
    shares = np.linalg.solve(span.T @ triangle[:, kept], span.T @ triangle[:, others])
    kernel[kept] = np.where(np.abs(shares) > 1e-11, -shares, 0)
    return kept, others, kernel


def owners(family: Family) -> Indices:
    """The linear predictor of each coefficient, in a family of parts."""
    own = np.empty(family.columns, dtype=np.intp)
    for k, (first, end, _) in enumerate(family.parts):
        own[first:end] = k
    return own


def by_predictor(family: Family, coef: Floats) -> Floats:
    """Values for the coefficients, with a row for each column and then an axis of predictors."""
    if not family.parts:
        runs = family.predictors
        return coef.reshape(runs, len(coef) // runs, *coef.shape[1:]).swapaxes(0, 1)
    spread = np.zeros((len(coef), family.width, *coef.shape[1:]))
    spread[np.arange(len(coef)), owners(family)] = coef
    return spread


def along(batch: Batch, family: Family, centre: list[float], directions: Floats) -> Floats:
    """How far each direction moves each predictor, shape (rows, 1 + predictors, directions).
    A constant 0 comes first, as the predictor of a reference class."""
    basis, each = core.glm.Basis(centre, (), None), by_predictor(family, directions)
    moves = [core.glm.multiply(batch.rows, basis, each[:, k]) for k in range(family.width)]
    return np.stack([np.zeros_like(moves[0]), *moves], axis=1)


def _sides(family: Family, y: Floats) -> list[tuple[Any, Any, Any]]:
    """The ways in which a row of a family of parts can run to a limit, as the core has them: the
    predictor that rises, the one that falls behind it, and the rows that allow it."""
    if cuts := family.thresholds:
        rank = y.astype(np.intp)
        return [(np.minimum(rank + 2, cuts + 1), 1, rank < cuts), (1, rank + 1, rank > 0)]
    if family.zeros == "hurdle":
        return [(2, 0, y > 0), (0, 2, y == 0), (0, 1, y == 1)]
    return [(2, 0, y == 0), (0, 1, y == 0), (0, 2, True)]


def _masked_sides(
    batch: Batch, family: Family, centre: list[float], separating: Floats
) -> tuple[Indices, Indices, Indices]:
    """The rows that the directions take to a limit, each with the two predictors that part."""
    moves, at = along(batch, family, centre, separating), np.arange(batch.count)
    used = batch.model.roles.used(batch.frame)
    open_rows = np.ones(batch.count, dtype=bool) if used is None else used.copy()
    found: list[list[Indices]] = []
    for k, (up, down, allowed) in enumerate(
        _sides(family, np.where(open_rows, batch.columns["y"], 0))
    ):
        if k == 2 and family.zeros == "zero":
            # A zero that is fitted exactly does not care whether extra zeros vanish.
            open_rows[np.concatenate([each[0] for each in found])] = False
        rows = np.flatnonzero(
            (moves[at, up] - moves[at, down] > 0.5).any(axis=1) & allowed & open_rows
        )
        found.append([rows, *(np.broadcast_to(each, len(at))[rows] for each in (up, down))])
    rows, own, others = map(np.concatenate, zip(*found, strict=True))
    return rows, own, others


def _project(
    batch: Batch, family: Family, centre: list[float], separating: Floats, free: Floats
) -> tuple[Floats, float]:
    """The distinct unit projections of one batch's candidates, and the least length among them."""
    basis = core.glm.Basis(centre, (), None)
    request = core.glm.Request(
        family.native, basis, "basis", np.zeros(len(separating)), separating=separating
    )
    if isinstance(batch, MatchedBatch):
        return _distinct(batch.margins(request, free))
    y, used = batch.columns["y"], batch.model.roles.used(batch.frame)
    if family.parts:
        rows, own, others = _masked_sides(batch, family, centre, separating)
    elif family.classes:
        rows, others = np.nonzero(batch.describe(request, "mean") == 0)
        own = y[rows].astype(np.intp)
    else:
        masked = np.isnan(batch.describe(request, "link")[:, 0])
        if "trials" in batch.columns:
            masked &= batch.columns["trials"] != 0
        rows = np.flatnonzero(masked if used is None else masked & used)
        own = np.where(y[rows] == 0, family.native.towards_zero > 0, 1).astype(np.intp)
        others = 1 - own
    found, shortest = [np.zeros((0, free.shape[1]))], np.inf
    run = _PROJECTED_CELLS // (free.shape[1] * family.width + 1) + 1
    for first in range(0, len(rows), run):
        part = slice(first, first + run)
        moves = along(batch.take(rows[part]), family, centre, free)
        at = np.arange(len(moves))
        distinct, least = _distinct(moves[at, own[part]] - moves[at, others[part]])
        found.append(distinct)
        shortest = min(shortest, least)
    return distinct_rows(np.concatenate(found)), shortest


def _distinct(margins: Floats) -> tuple[Floats, float]:
    margins[np.abs(margins) <= _NOISE] = 0
    lengths = np.linalg.norm(margins, axis=1)
    return distinct_rows(unit_rows(margins)), lengths.min(initial=np.inf, where=lengths > 0)
