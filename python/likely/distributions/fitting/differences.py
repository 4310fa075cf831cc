"""The slope and curvature of a function known only by its values.

Each difference takes the step over which the function curves by a set amount, so the results do not
depend on the units of the parameters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from likely._types import Flags, Floats

#: The function is -inf wherever it is not defined.
Function = Callable[[Floats], float]

# Below this eigenvalue of the scaled curvature, differences along the axes cannot be trusted.
_ILL_CONDITIONED = 1e-3


class Probe(NamedTuple):
    step: Floats
    #: The function at the centre plus and minus the step.
    ahead: float
    behind: float
    #: The second difference against which curvature in this direction is judged.
    scale: float


@dataclass(frozen=True)
class Quadratic:
    """A quadratic model. In each column of `basis` the function curves by about 1, if at all."""

    basis: Floats
    gradient: Floats
    #: Eigenvalues and eigenvectors of minus the Hessian.
    curvatures: Floats
    directions: Floats
    #: The step along each axis, and the second difference that it aims at.
    axis_steps: Floats
    target: float
    accurate: bool
    #: The largest ratio of a curvature at a vanishing step to that at the full one.
    sharpness: float
    #: Whether the basis was turned to the eigenvectors.
    rotated: bool

    @property
    def flat(self) -> Flags:
        return np.abs(self.curvatures) < (1e-2 if self.rotated else 0)


def noise_in(value: float) -> float:
    """A bound on the rounding of a function, whose terms may be far larger than their sum."""
    return 1e-11 * (abs(value) + 1e-300)


def _probe(
    f: Function, x: Floats, value: float, step: Floats, target: float, reach: float, slack: float
) -> Probe:
    """Stretch `step`, by at most `reach`, to a second difference within `slack` of `target`."""
    noise = noise_in(value)
    short, long, length = 0.0, math.inf, 1.0
    best = Probe(step * 0, value, value, target)
    for _ in range(80):
        # Rounded, so that the points differ from the centre by exactly this.
        move = (x + length * step) - x
        ahead, behind = f(x + move), f(x - move)
        second = abs((ahead - value) + (behind - value))
        if second < slack * target:
            best, short = Probe(move, ahead, behind, max(second, noise)), length
            if second > target / min(slack, 10):
                break
            if length >= reach:
                return best._replace(scale=target)
        else:
            long = length
        if long < 1.5 * short:
            break
        factor = (
            math.sqrt(target / second) if 0 < second < math.inf else 1e3 if second == 0 else 0.1
        )
        length = min(length * min(max(factor, 1e-3), 1e3), reach)
        if not short < length < long:
            length = math.sqrt(short * long)
    return best


def _differences(
    f: Function,
    x: Floats,
    value: float,
    probes: list[Probe],
    accurate: bool,
    extrapolate: bool = True,
) -> tuple[Floats, Floats]:
    """The gradient and Hessian in units of the probes. `accurate` ones are central."""
    steps = np.array([probe.step for probe in probes])

    def at(share: float) -> tuple[Floats, Floats]:
        ahead = np.array([f(x + share * p.step) if share < 1 else p.ahead for p in probes]) - value
        behind = (
            np.array([f(x - share * p.step) if share < 1 else p.behind for p in probes]) - value
        )
        hessian = np.diag(ahead + behind)
        for j, i in combinations(range(len(probes)), 2):
            both = share * (steps[i] + steps[j])
            cross = f(x + both) - value - ahead[i] - ahead[j]
            if accurate:
                cross = (cross + f(x - both) - value - behind[i] - behind[j]) / 2
            hessian[i, j] = hessian[j, i] = cross
        return (ahead - behind) / (2 * share), hessian / share**2

    for halvings in range(6):
        largest = 0.5**halvings
        gradient, hessian = at(largest)
        if accurate and extrapolate:
            parts = zip((gradient, hessian), at(largest / 2), at(largest / 4), strict=True)
            gradient, hessian = (
                (full - 20 * half + 64 * least) / 45 for full, half, least in parts
            )
        # A corner of the stencil can leave the domain though its sides do not.
        if np.isfinite(hessian).all():
            break
    return np.where(np.isfinite(gradient), gradient, 0), np.where(np.isfinite(hessian), hessian, 0)


def target_difference(value: float, accurate: bool) -> float:
    """The second difference that steps are fitted to, which must stand clear of rounding."""
    if not accurate:
        return max(1e-5, 1e-10 * abs(value))
    # A larger log-likelihood has more rounding, but is nearer to quadratic.
    return max(1e-2, min(3e-5 * abs(value), 0.1), 1e-8 * abs(value))


def numerical_hessian(
    f: Function, x: Floats, value: float, guesses: Floats, accurate: bool
) -> Quadratic:
    """The model at `x`. Each column of `guesses` is a first try at the step along one axis."""
    target = target_difference(value, accurate)

    def along(columns: Floats, reach: float) -> tuple[list[Probe], Floats, Floats, Floats]:
        probes = [
            _probe(f, x, value, step, target, reach, 4 if accurate else 100) for step in columns.T
        ]
        gradient, hessian = _differences(f, x, value, probes, accurate)
        unit = np.array([probe.scale for probe in probes]) ** -0.5
        basis = np.array([probe.step for probe in probes]).T * unit
        return probes, basis, gradient * unit, -hessian * np.outer(unit, unit)

    probes, basis, gradient, curvature = along(guesses, 1e30)
    axis_steps = np.array([probe.step for probe in probes]).sum(axis=0)
    sharpness = float(np.diag(curvature).max())
    curvatures, directions = np.linalg.eigh(curvature)
    rotated = bool(np.abs(curvatures).min() < _ILL_CONDITIONED)
    if rotated:
        if not accurate:
            return numerical_hessian(f, x, value, guesses, accurate=True)
        # Along the eigenvectors a faint curvature gets a long step of its own.
        _, basis, gradient, curvature = along(basis @ directions * math.sqrt(target), 1e6)
        curvatures, directions = np.linalg.eigh(curvature)
    return Quadratic(
        basis, gradient, curvatures, directions, axis_steps, target, accurate, sharpness, rotated
    )


def scaled_axes(f: Function, x: Floats, value: float, guesses: Floats) -> Floats:
    """The columns of `guesses`, each stretched until the curvature along it is about 1."""
    target = target_difference(value, accurate=False)
    probes = [_probe(f, x, value, step, target, 1e6, 100) for step in guesses.T]
    return np.array([probe.step / math.sqrt(probe.scale) for probe in probes]).T


def slopes(f: Function, x: Floats, value: float, basis: Floats, central: bool) -> Floats:
    """Along columns that are about one standard error long."""
    h = (1e-15 * max(abs(value), 1)) ** (1 / 3 if central else 1 / 2)
    ahead = np.array([f(x + h * step) for step in basis.T])
    if not central:
        return np.asarray((ahead - value) / h)
    return np.asarray((ahead - [f(x - h * step) for step in basis.T]) / (2 * h))


def whitened_hessian(f: Function, x: Floats, value: float, basis: Floats) -> Quadratic:
    """The model along columns that are nearly uncorrelated and one standard error long.

    Errors are not magnified there, so one short step will usually do where the axes need three.
    """
    target = 1e-7 * max(abs(value), 10)

    def second(share: float) -> list[Probe]:
        return [
            Probe(step, f(x + step), f(x - step), target)
            for step in basis.T * share * math.sqrt(target)
        ]

    probes, doubled = second(1), second(2)
    near, far = (
        np.array([p.ahead - value + (p.behind - value) for p in each]) for each in (probes, doubled)
    )
    hessian = _differences(f, x, value, probes, True, extrapolate=False)[1]
    # At a corner the second difference only doubles with the step.
    sharpness = float(np.max(4 * near / far)) ** 4
    if not np.abs(far / near - 4).max() < 1e-5:
        coarse = _differences(f, x, value, doubled, True, extrapolate=False)[1]
        hessian = (16 * hessian - coarse) / 12
    curvatures, directions = np.linalg.eigh(-hessian / target)
    gradient = slopes(f, x, value, basis, central=True)
    return Quadratic(
        basis,
        gradient,
        curvatures,
        directions,
        np.abs(basis).max(axis=1),
        target_difference(value, True),
        True,
        sharpness,
        False,
    )
