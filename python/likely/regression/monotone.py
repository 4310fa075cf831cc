"""Holds smooths monotone, by an active set on the differences of their B-spline coefficients.

The smoothing parameters and the covariance stay those of the unconstrained fit. Errors that took
the active constraints as known would shrink to nothing along a flat stretch.
"""

import math
from dataclasses import replace

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.data.encoding import FormulaEncoder
from likely.data.matrices import MatrixEncoder
from likely.data.smooths import Curve, Smooth
from likely.errors import ConvergenceError, InputError
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.preparation import Prepared
from likely.regression.separation import maximise

_MOST_ROUNDS = 40
#: A penalty that holds a coefficient at 0.
RIGID = 1e100
# What a constrained maximum takes from the free one, and what it has anew of the penalised part.
_KEPT = ("basis", "inverse", "unscaled", "inverse_border", "magnitudes")
_REFITTED = ("value", "covariances", "criterion", "dispersion", "effects", "spherical")


def monotone_smooths(encoder: FormulaEncoder | MatrixEncoder) -> list[tuple[Smooth, Curve]]:
    if not isinstance(encoder, FormulaEncoder):
        return []
    pairs = ((smooth, encoder.curve_of(smooth)) for smooth in encoder.smooths)
    return [(smooth, curve) for smooth, curve in pairs if curve.state["direction"]]


def _rises(problem: Problem, maximum: Maximum) -> Floats:
    """Rows of the coefficients, of unit length, that may not be negative."""
    encoder = problem.rows.model.encoder
    parts = []
    for smooth, curve in monotone_smooths(encoder):
        diverges = maximum.cone and maximum.cone.coefficients[smooth.columns].any()
        if diverges or not maximum.unscaled.diagonal()[smooth.columns].all():
            raise InputError(
                f"{smooth.label} cannot be held monotone, as its straight line is aliased or "
                "separates the rows. Leave out any other term that holds that line."
            )
        own = curve.rises()
        parts.append(np.zeros((len(own), len(encoder.names))))
        parts[-1][:, smooth.columns] = own / np.linalg.norm(own, axis=1, keepdims=True)
    return np.vstack(parts)


def _root(rises: Floats, covariance: Floats) -> Floats:
    """Whitens the constrained coefficients: a row for every coefficient, and a column for those."""
    used = rises.any(axis=0)
    own = np.linalg.cholesky(covariance[np.ix_(used, used)])
    return np.asarray(np.eye(rises.shape[1])[:, used] @ own)


def _active(rises: Floats, root: Floats, target: Floats) -> Flags:
    """The constraints that bind at the point nearest to `target`, from the dual problem."""
    from scipy.optimize import nnls

    used = root.any(axis=1)
    columns, wanted = (rises @ root).T, -np.linalg.solve(root[used], target[used])
    columns, wanted = columns / np.linalg.norm(columns, axis=0), wanted / np.linalg.norm(wanted)
    return np.asarray(nnls(columns, wanted, maxiter=100 * len(rises))[0] > 0)


def _turned(binding: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """Orthonormal directions with their penalties: those that are held at 0, and then the rest."""
    axes, count = np.linalg.qr(binding.T, "complete")[0], len(binding)
    _, roots, turn = np.linalg.svd(np.sqrt(ridge)[:, None] * axes[:, count:], full_matrices=False)
    axes[:, count:] = axes[:, count:] @ turn.T
    allowed = np.where(roots > 1e-13 * math.sqrt(ridge.max()), roots**2, 0)
    return axes, np.concatenate([np.full(count, RIGID), allowed])


def _widened(free: Floats, held: Floats, width: int) -> Floats:
    """A term's table of covariances, in which no effect varies less than in the constrained fit.

    The constraint can leave the groups more to explain, even where their variance was 0.
    """
    step, table = free.shape[1] // width, free.copy()
    own = np.arange(width) * (step + 1) + step - width
    table[:, own] = np.maximum(free[:, own], held[:, own])
    return table


def _within(prepared: Prepared, problem: Problem, free: Maximum, binding: Floats) -> Maximum:
    """The maximum with these constraints at 0, found in columns that leave their penalty diagonal.

    The solver's own constraints lose too many digits when there are dozens of them.
    """
    assert free.penalised is not None
    assert problem.penalty is not None
    model, ridge, start = prepared.model, free.penalised.ridge.copy(), free.coef.copy()
    assert isinstance(model.encoder, FormulaEncoder)
    turns = {}
    for smooth, _ in monotone_smooths(model.encoder):
        own = binding[:, smooth.columns]
        axes, ridge[smooth.columns] = _turned(own[own.any(axis=1)], ridge[smooth.columns])
        turns[smooth.columns] = axes
        start[smooth.columns] = axes.T @ start[smooth.columns] * (ridge[smooth.columns] < RIGID)
    rows = replace(prepared, model=replace(model, encoder=model.encoder.turning(turns))).rows()
    held = problem.penalty._replace(ridge=ridge, smoothing=problem.penalty.smoothing[:, :0])
    found = require_found(
        maximise(problem._replace(rows=rows, penalty=held), start), problem.family
    )
    assert found.penalised is not None
    coef, estimates = found.coef.copy(), found.estimates.copy()
    for columns, axes in turns.items():
        coef[columns] = estimates[columns] = axes @ coef[columns]
    own_parts = {name: getattr(found.penalised, name) for name in _REFITTED}
    widths = [len(each.names) for each in model.groups]
    own_parts["tables"] = list(map(_widened, free.penalised.tables, found.penalised.tables, widths))
    return found._replace(
        coef=coef,
        estimates=estimates,
        penalised=free.penalised._replace(**own_parts),
        **{name: getattr(free, name) for name in _KEPT},
    )


def _newton_target(problem: Problem, at: Maximum, free: Maximum) -> Floats:
    """Where a Newton step without the constraints would go."""
    assert at.penalised is not None
    assert problem.penalty is not None
    basis, family = free.basis, problem.family.at(at.parameters)
    effects = at.penalised.effects if problem.rows.model.groups else None
    request = core.glm.Request(
        family.native,
        basis,
        "basis",
        basis.from_centred(at.coef),
        separating=at.separating,
        effects=effects,
    )
    pull = basis.rows_from_design(at.penalised.ridge * (at.estimates - problem.penalty.mean))
    score = problem.rows.sums(request).score[: len(at.coef)]
    return at.coef + basis.to_centred(free.inverse @ (score - pull))


def hold_monotone(prepared: Prepared, problem: Problem, free: Maximum) -> tuple[Maximum, Floats]:
    """The constrained maximum, with the effective degrees of freedom that each column loses."""
    rises = _rises(problem, free)
    if (rises @ free.coef >= 0).all():
        return free, np.zeros(0)
    root, rounding = _root(rises, free.unscaled), 1e-12 * np.abs(rises @ free.coef).max()
    active = _active(rises, root, free.coef)
    for turn in range(_MOST_ROUNDS):
        found = _within(prepared, problem, free, rises[active])
        falling = ~active & (rises @ found.coef < -rounding)
        following = _active(rises, root, _newton_target(problem, found, free))
        # Adding alone must end, should rounding make two sets take turns.
        following = following if turn < _MOST_ROUNDS // 2 else active | falling
        if not falling.any() and np.array_equal(following, active):
            break
        active = following
    else:
        raise ConvergenceError(
            "The monotone fit found no maximum. Lower k, or leave monotone= out."
        )
    assert free.penalised is not None
    binding = np.linalg.solve(np.linalg.qr((rises[active] @ root).T)[1].T, rises[active])
    moves = free.unscaled @ binding.T
    return found, np.einsum("ij,ij->i", moves, binding.T - free.penalised.ridge[:, None] * moves)
