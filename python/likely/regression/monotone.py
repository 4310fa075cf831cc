"""Holds smooths monotone, by an active set on the differences of their B-spline coefficients.

The smoothing parameters and the covariance stay those of the unconstrained fit. Errors that took
the active constraints as known would shrink to nothing along a flat stretch.
"""

import numpy as np

from likely._native import core
from likely._types import Flags, Floats
from likely.data.encoding import FormulaEncoder, MatrixEncoder
from likely.data.smooths import Curve, Smooth
from likely.errors import ConvergenceError, InputError
from likely.regression.maximum import Maximum, Problem, require_found
from likely.regression.separation import maximise

_MOST_ROUNDS = 40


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


def _active(rises: Floats, covariance: Floats, target: Floats) -> Flags:
    """The constraints that bind at the point nearest to `target`, from the dual problem."""
    from scipy.optimize import nnls

    used = rises.any(axis=0)
    root = np.linalg.cholesky(covariance[np.ix_(used, used)])
    columns, wanted = root.T @ rises[:, used].T, -np.linalg.solve(root, target[used])
    columns /= np.linalg.norm(columns, axis=0)
    return np.asarray(
        nnls(columns, wanted / np.linalg.norm(wanted), maxiter=100 * len(rises))[0] > 0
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


def hold_monotone(problem: Problem, free: Maximum) -> tuple[Maximum, Floats]:
    """The constrained maximum, with the effective degrees of freedom that each column loses."""
    rises = _rises(problem, free)
    if (rises @ free.coef >= 0).all():
        return free, np.zeros(0)
    own, penalty = free.penalised, problem.penalty
    assert own is not None
    assert penalty is not None
    held = penalty._replace(ridge=own.ridge, smoothing=penalty.smoothing[:, :0])
    active = _active(rises, free.unscaled, free.coef)
    for turn in range(_MOST_ROUNDS):
        binding = rises[active]
        within = problem._replace(penalty=held, constraints=binding, targets=np.zeros(len(binding)))
        found = require_found(maximise(within, free.coef), problem.family)
        slack = rises @ found.coef + 1e-10 * np.abs(rises @ free.coef).max()
        following = _active(rises, free.unscaled, _newton_target(problem, found, free))
        # Adding alone must end, should rounding make two sets take turns.
        following = following if turn < _MOST_ROUNDS // 2 else active | (slack < 0)
        if (slack >= 0).all() and np.array_equal(following, active):
            break
        active = following
    else:
        raise ConvergenceError(
            "The monotone fit found no maximum. Lower k, or leave monotone= out."
        )
    assert found.penalised is not None
    moves = free.unscaled @ binding.T
    shares = np.linalg.lstsq(binding @ moves, moves.T)[0].T
    lost = np.einsum("ij,ij->i", shares, binding.T - own.ridge[:, None] * moves)
    kept = found.penalised._replace(
        strengths=own.strengths, spherical=own.spherical, tables=own.tables, pairs=own.pairs
    )
    return found._replace(
        basis=free.basis, inverse=free.inverse, unscaled=free.unscaled, penalised=kept
    ), lost
