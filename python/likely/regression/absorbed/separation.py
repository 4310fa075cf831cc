"""Maximises a likelihood with absorbed effects, whose supremum may lie at infinity.

What the effects of one or two factors separate by themselves is set aside without fitting. Any
other separation (Correia, Guimarães and Zylkin 2021) shows as a direction in which the solver keeps
moving. Least squares takes out of it whatever moves the other rows. If it still fits its own rows
ever better, it proves that they are separated.
"""

import itertools
import operator
from collections.abc import Callable

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.data.design.model import Batch
from likely.regression.absorbed.graph import Graph
from likely.regression.absorbed.limits import end_signs, with_limits
from likely.regression.absorbed.projection import LEAST_SQUARES, firsts_of, fitted_rows, moves
from likely.regression.families import Family
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.rows import MemoryRows, Rows, StreamedRows

_FOUND = ("converged", "boundary")
# Each round of constant levels outweighs the later ones, until the weights would overflow.
_LARGEST = 1e200
# Larger counts tell enough for the core to start by regressing their logs.
_SMALL_COUNT = 2


def maximise_absorbed(problem: Problem) -> Maximum:
    ray, graph = _constant_levels(problem, None), _graph(problem)
    separating = _joined(ray, _beyond_levels(problem, graph, ray))
    last = start = _start(problem)
    while True:
        maximum = problem.solve(last, separating)
        if maximum.status != "diverging":
            break
        if (wider := _closed(problem, separating)) is not separating:
            separating = wider
            continue
        proof, last = _proof(problem, separating, maximum.divergence), _whole(maximum)
        if proof is None:
            maximum = problem.solve(last, separating, separation_ruled_out=True)
            # The rows that are too far gone to affect the last step show in the estimates.
            proof = _proof(problem, separating, last, 10)
            proof = _proof(problem, separating, _whole(maximum), 60) if proof is None else proof
            if proof is None:
                break
        separating = _closed(problem, _joined(separating, proof))
        # A column that separates is aliased in the rows that remain. It is then held at 0, which
        # would leave the effects that made up for it far off.
        last = start if proof[: len(maximum.coef)].any() else last
    if maximum.status not in _FOUND or maximum.absorbed is None:
        return maximum
    if graph is not None and len(graph.sources):
        maximum = maximum._replace(absorbed=maximum.absorbed._replace(graph=list(graph)))
    maximum = maximum._replace(separating=separating)
    whole, own = maximum, maximum.absorbed
    assert own is not None
    # The core counts the connected sets of all the rows, but has no directions for those.
    is_split = separating is not ray and max(own.set_counts, default=1) > 1
    if separating is not None and (is_split or len(maximum.dropped) or own.hidden):
        whole = least_squares(problem, lambda batch: (np.zeros(batch.count), None), complete=True)
    return with_limits(problem, maximum, whole, ray)


def _start(problem: Problem) -> Floats | None:
    """For small counts, each level of the largest factor at its own rate, shrunk by one row.

    From a common rate, the first steps would throw the weakly linked effects far off.
    """
    rows, family = problem.rows, problem.family
    if not (isinstance(rows, MemoryRows) and family.link == "log" and family.native.means[1] > 1):
        return None
    batch, used = rows.batch, rows.model.roles.used(rows.batch.frame)
    y, (codes, levels, _) = batch.columns["y"], batch.groups[0]
    if used is not None or len(batch.columns) > 1:
        return None
    totals, counts = core.glm.level_totals(codes, levels, y).T
    if not (0 < (rate := totals.sum() / batch.count) < _SMALL_COUNT and totals.min() >= 0):
        return None
    rates = (totals + rate) / (counts + 1)
    return np.pad(np.log(rates), (batch.rows.columns, firsts_of(rows.model)[-1] - levels))


def _whole(maximum: Maximum) -> Floats | None:
    found = maximum.absorbed is not None and len(maximum.absorbed.effects)
    return np.concatenate([maximum.coef, maximum.absorbed.effects]) if found else None  # type: ignore[union-attr]


def _joined(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return second if first is None else first
    return np.hstack([first, second])


def _constant_levels(problem: Problem, separating: Floats | None) -> Floats | None:
    """Directions for the levels whose remaining responses are all at one end of their range.

    With two ends, to set some aside may leave others constant.
    """
    family, model = problem.family, problem.rows.model
    zero, one = family.native.towards_zero, family.native.towards_one
    if not zero or (separating is not None and not one):
        return None
    p, factors = len(model.encoder.names), len(model.groups)
    found = np.zeros((p + firsts_of(model)[-1], 1))

    def off_ends(batch: Batch) -> Flags:
        fitted, y = fitted_rows(batch, family, aside), batch.columns["y"]
        ends = [0, batch.columns.get("trials", 1)][: 1 + one]
        masks = [(fitted & (y != end)).view(np.uint8) for end in ends]
        return np.array(
            [
                np.concatenate(
                    [core.glm.codes_present(g.codes, g.levels, mask) for g in batch.groups]
                )
                for mask in masks
            ]
        )

    aside = separating
    while (
        signs := np.array([zero, 1.0][: 1 + one]) @ ~problem.rows.reduce(off_ends, operator.or_)
    ).any():
        if np.abs(found[:, -1]).max() > _LARGEST:
            found = np.pad(found, [(0, 0), (0, 1)])
        found[p:, -1] = factors * found[p:, -1] + signs
        aside = _joined(separating, found)
        if not one or factors == 1:
            break
    return found if found.any() else None


def _graph(problem: Problem) -> Graph | None:
    """That of the two largest factors, if they can separate rows."""
    rows, native = problem.rows, problem.family.native
    if not (native.towards_zero or native.towards_one) or len(rows.model.groups) < 2:
        return None
    assert isinstance(rows, MemoryRows)
    return Graph.of(rows.batch, problem.family, None)


def _beyond_levels(problem: Problem, graph: Graph | None, ray: Floats | None) -> Floats | None:
    """The graph's direction, unless every arrow has a constant level at one end."""
    if graph is None:
        return None
    assert isinstance(problem.rows, MemoryRows)
    batch, constant = problem.rows.batch, np.zeros(len(graph.heights), dtype=bool)
    if ray is not None:
        constant[graph.labels[ray[batch.rows.columns :][: len(graph.labels)].any(axis=1)]] = True
    is_new = not (constant[graph.sources] | constant[graph.targets]).all()
    found = graph.direction(batch) if is_new else None
    if found is None or ray is None or len(batch.groups) == 2:
        return found
    # The constant levels of a third factor may have taken all its rows.
    before, after = (fitted_rows(batch, problem.family, d) for d in (ray, _joined(ray, found)))
    return found if (before & ~after).any() else None


def _closed(problem: Problem, separating: Floats | None) -> Floats | None:
    """With all that one or two factors separate among the rows that remain."""
    factors = len(problem.rows.model.groups)
    if factors == 1:
        return _joined(separating, _constant_levels(problem, separating))
    assert isinstance(problem.rows, MemoryRows)
    while True:
        before, batch = separating, problem.rows.batch
        for pair in itertools.combinations(range(factors), 2):
            graph = Graph.of(batch, problem.family, separating, pair)
            separating = _joined(separating, graph.direction(batch, pair))
        if separating is before or factors == 2:
            return separating


def _proof(
    problem: Problem, separating: Floats | None, guess: Floats | None, unit: float = 1.0
) -> Floats | None:
    """A direction near the guess that takes out more rows and moves no others, if there is one."""
    if guess is None:
        return None
    family, p, guess = problem.family, len(problem.rows.model.encoder.names), guess / unit
    if problem.penalty is not None:
        guess[:p] *= _unpenalised(problem)
    # A row is a candidate while each of these moves it the right way.
    tried = guess[:, None]

    def candidates(batch: Batch) -> tuple[Floats, Flags, Flags]:
        fitted, own = fitted_rows(batch, family, separating), moves(batch, tried)
        return (
            own[:, -1],
            fitted,
            fitted & (end_signs(batch, family)[:, None] * own > 0.5).all(axis=1),
        )

    def count() -> int:
        return problem.rows.reduce(lambda batch: int(np.count_nonzero(candidates(batch)[2])))

    def others(batch: Batch) -> tuple[Floats, Flags | None]:
        own, fitted, chosen = candidates(batch)
        return own, fitted & ~chosen

    before, left = (
        count(),
        problem.rows.reduce(lambda b: int(fitted_rows(b, family, separating).sum())),
    )
    while before:
        direction = tried[:, -1]
        if before < left:
            held = None if problem.constraints is None else problem.constraints @ direction[:p]
            explained = _whole(least_squares(problem._replace(targets=held), others))
            assert explained is not None
            direction = direction - explained
        tried = np.column_stack([tried, direction])
        if (after := count()) == before:
            return direction[:, None]
        before = after
    return None


def _unpenalised(problem: Problem) -> Flags:
    assert problem.penalty is not None
    return np.asarray(problem.penalty.ridge + problem.penalty.smoothing.sum(axis=1) == 0)


def least_squares(
    problem: Problem,
    response: Callable[[Batch], tuple[Floats, Flags | None]],
    complete: bool = False,
) -> Maximum:
    """The unweighted fit of the model's free columns and effects to other values on some rows."""
    wanted = problem.wanted
    if problem.penalty is not None:
        wanted = (_unpenalised(problem) & np.array(wanted or True)).tolist()
    own = problem._replace(rows=_Replaced(problem.rows, response), family=LEAST_SQUARES)
    own = own._replace(wanted=wanted, penalty=None, complete=complete)
    return require_found(own.solve(), LEAST_SQUARES)


class _Replaced(Rows):
    """A fit's design and factors, with another response on some of its rows."""

    def __init__(
        self, rows: Rows, response: Callable[[Batch], tuple[Floats, Flags | None]]
    ) -> None:
        self.model, self._rows, self._response = rows.model, rows, response

    @property
    def source(self) -> "core.glm.Source":
        rows, response = self._rows, self._response

        def replaced(batch: Batch) -> "core.glm.Rows":
            y, keep = response(batch)
            keep = batch.model.roles.used(batch.frame) if keep is None else keep
            return Batch(batch.model, batch.frame, batch.blocks, {"y": y}, keep, batch.groups).rows

        if isinstance(rows, MemoryRows):
            return core.glm.Source(replaced(rows.batch))
        assert isinstance(rows, StreamedRows)
        return core.glm.Source(
            rows._sample,
            rows._count,
            lambda request: rows.reduce(lambda batch: core.glm.evaluate(replaced(batch), request)),
        )

    def verify(self, fingerprint: int | None) -> None:
        pass

    def refusal(self, family: Family) -> Exception:  # type: ignore[override]
        return self._rows.refusal(family)
