"""Newton's and quasi-Newton methods within bounds, on a function known only by its values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.differences import (
    Function,
    Quadratic,
    noise_in,
    numerical_hessian,
    scaled_axes,
    slopes,
    target_difference,
    whitened_hessian,
)

_MOST_STEPS = 300
#: From this many parameters, a Hessian costs more than the steps that it would save.
_MANY = 8
#: The share of the way to a bound that one step may go, and the steps before the bound is tried.
_TOWARDS_BOUND, _MOST_APPROACHES = 0.75, 4


@dataclass(frozen=True)
class Optimum:
    x: Floats
    value: float
    #: The parameters that are neither held nor on a bound, and the model in those.
    inner: Flags
    model: Quadratic | None
    outcome: Literal["maximum", "flat", "walled", "rising", "kinked", "unfinished"]
    #: The direction in which the search was still going.
    direction: Floats | None = None


class _Search:
    def __init__(self, f: Function, start: Floats, low: Floats, high: Floats, free: Flags) -> None:
        self.low, self.high, self.free = low, high, free
        self.f: Function = lambda x: f(x) if all(((x >= low) & (x <= high)).tolist()) else -math.inf
        self.x, self.value = start, f(start)
        #: How many steps in a row each parameter has aimed at a bound.
        self.approaches = np.zeros(len(start), dtype=int)
        self.steps = np.where(start == 0, 1e-3, 1e-3 * np.abs(start))

    @property
    def rounding(self) -> float:
        return 4e-15 * abs(self.value)

    def gain(self, move: Floats, least: float) -> float | None:
        """Go to the point, held within bounds, if it is higher by more than `least`."""
        x = np.minimum(np.maximum(move, self.low), self.high)
        gained = self.f(x) - self.value
        if not gained > least or (x == self.x).all():
            return None
        self.x, self.value = x, self.value + gained
        return gained

    def allowance(self, accurate: bool) -> float:
        """What a step near the top may seem to lose. An accurate one knows better than noise."""
        return noise_in(self.value) if accurate else self.rounding

    def search(self, step: Floats, slope: float, accurate: bool = False) -> bool:
        """Halve the step until it gains, or double it while the slope outlasts the quadratic."""
        origin = self.x
        # A long step onto a bound can strand the search where other parameters do not matter, as at
        # a mixture's weight of 0. So steps stop short, and `reach_bounds` takes the last one.
        floor, ceiling = (origin + _TOWARDS_BOUND * (end - origin) for end in (self.low, self.high))
        # Near the top the gain is below rounding, though the step is still right.
        least = -self.allowance(accurate) if slope < 100 * self.rounding else self.rounding
        for halvings in range(100):
            gained = self.gain(np.clip(origin + step / 2**halvings, floor, ceiling), least)
            if gained is not None:
                break
            if slope / 2**halvings < self.rounding:
                return False
        else:
            return False
        if halvings == 0 and least >= 0 and gained > 0.6 * slope + self.rounding:
            for doublings in range(1, 8):
                further = np.clip(origin + step * 2**doublings, floor, ceiling)
                if self.gain(further, self.rounding) is None:
                    break
        return True

    def leave_bounds(self) -> bool:
        """Step inwards from each bound that the function rises away from."""
        moved = False
        for j in np.flatnonzero(self.free & ((self.x == self.low) | (self.x == self.high))):
            origin, inwards = self.x, np.zeros(len(self.x))
            inwards[j] = min(self.steps[j], (self.high[j] - self.low[j]) / 4)
            inwards[j] *= 1 if origin[j] == self.low[j] else -1
            for power in range(-8, 12):
                if self.gain(origin + inwards * 4.0**power, 4 * self.rounding) is not None:
                    moved = True
                elif self.x is not origin:
                    break
        return moved

    def reach_bounds(self, direction: Floats) -> bool:
        """Try the bound that each parameter is making for, in case it is creeping up on it."""
        moved = False
        for j in np.flatnonzero(direction):
            x = self.x.copy()
            x[j] = self.high[j] if direction[j] > 0 else self.low[j]
            room = abs(x[j] - self.x[j])
            self.approaches[j] = self.approaches[j] + 1 if room <= 4 * abs(direction[j]) else 0
            if room <= 4 * self.steps[j] or self.approaches[j] > _MOST_APPROACHES:
                moved |= self.gain(x, -self.rounding) is not None
        return moved

    def quasi_newton(self, inner: Flags, basis: Floats | None) -> tuple[Floats, bool] | None:
        """BFGS: a root of its inverse Hessian, and whether it converged. None on a bound."""
        if basis is None:
            basis = scaled_axes(self.f, self.x, self.value, np.diag(self.steps)[:, inner])
        gradient = slopes(self.f, self.x, self.value, basis, central=False)
        for _ in range(30 + 5 * len(gradient)):
            origin, step, slope = self.x, basis @ gradient, float(gradient @ gradient)
            if slope < 1e-11:
                return basis, True
            if self.reach_bounds(np.nan_to_num(step)):
                return None
            if not (math.isfinite(slope) and self.search(step, slope)):
                return basis, slope < 1e-8
            # The rows of the basis differ in their units.
            units = np.abs(basis[inner]).max(axis=1) + 1e-300
            move = np.linalg.lstsq(basis[inner] / units[:, None], (self.x - origin)[inner] / units)[
                0
            ]
            latest = slopes(self.f, self.x, self.value, basis, central=slope < 1e-2)
            change, gradient = gradient - latest, latest
            if (curvature := move @ change) > 1e-8 * np.linalg.norm(move) * np.linalg.norm(change):
                # The update as a factor, which keeps the inverse Hessian positive (Brodlie 1973).
                pull = move / math.sqrt(curvature * (move @ move)) - change / curvature
                factor = np.eye(len(move)) + np.outer(move, pull)
                basis, gradient = basis @ factor, factor.T @ gradient
        return basis, False

    def run_many(self, basis: Floats | None, value_only: bool) -> Optimum | None:
        """For many parameters, with one Hessian at the end. None leaves the rest to `run`."""
        self.leave_bounds()
        for _ in range(2 * len(self.x)):
            inner = self.free & (self.x > self.low) & (self.x < self.high)
            if inner.sum() < _MANY:
                break
            usable = basis is not None and (inner == self.free).all()
            found, basis = self.quasi_newton(inner, basis if usable else None), None
            if found is None or self.leave_bounds():
                continue
            if not found[1]:
                break
            if value_only:
                return Optimum(self.x, self.value, inner, None, "maximum")
            root = found[0]
            for _ in range(2):
                model = whitened_hessian(self.f, self.x, self.value, root)
                if not model.curvatures[0] > 1e-6:
                    break
                step, slope = _newton(model)
                if slope < 1e-9 and model.curvatures[0] > 0.01 * max(model.curvatures[-1], 1):
                    self.gain(self.x + step, -self.rounding)
                    optimum = self.verdict(inner, model, step, slope)
                    return optimum if optimum.outcome == "maximum" else None
                self.search(step, slope)
                root = root @ model.directions / np.sqrt(model.curvatures)
            break
        return None

    def run(self, value_only: bool) -> Optimum:
        accurate, last_slope, step = False, math.inf, None
        self.leave_bounds()
        for _ in range(_MOST_STEPS):
            inner = self.free & (self.x > self.low) & (self.x < self.high)
            if not inner.any():
                if self.leave_bounds():
                    continue
                return Optimum(self.x, self.value, inner, None, "maximum")
            model = numerical_hessian(
                self.f, self.x, self.value, np.diag(self.steps)[:, inner], accurate
            )
            self.steps = np.where(model.axis_steps != 0, np.abs(model.axis_steps), self.steps)
            step, slope = _newton(model)
            if not np.isfinite(step).all():
                break
            stuck = model.accurate and 0.25 * last_slope <= slope < 1e-6 * model.target
            # A step of 1e-7 standard errors leaves the curvature as it is.
            last = slope < 1e-14 and not model.flat.any()
            settled = stuck or last or slope < (1e-16 if model.accurate else 1e-1) * model.target
            last_slope = slope if model.accurate else math.inf
            concave = model.curvatures[0] > 0 and not model.flat.any()
            if value_only and slope < 1e-9 and concave and not self.leave_bounds():
                self.gain(self.x + step, -self.rounding)
                return Optimum(self.x, self.value, inner, model, "maximum")
            if self.reach_bounds(step) or (not settled and self.search(step, slope, accurate)):
                continue
            if settled and not (stuck or model.flat.any()):
                self.gain(self.x + step, -self.allowance(accurate))
            if not accurate:
                accurate = True
                self.steps = self.steps * math.sqrt(
                    target_difference(self.value, True) / model.target
                )
            elif not (self.leave_bounds() or self.leave_saddle(model)):
                return self.verdict(inner, model, step, slope)
        return Optimum(self.x, self.value, self.free, None, "unfinished", step)

    def leave_saddle(self, model: Quadratic) -> bool:
        if model.curvatures[0] > 0 or model.flat[0]:
            return False
        step = model.basis @ model.directions[:, 0] * math.sqrt(model.target)
        return self.search(step, model.target / 4) or self.search(-step, model.target / 4)

    def is_walled(self, inner: Flags) -> bool:
        """Whether it has come to where the function ends, which leaves no room to probe."""
        for step in np.diag(np.maximum(1e-7 * np.abs(self.x), 1e-9))[inner]:
            lower, higher = sorted((self.f(self.x + step), self.f(self.x - step)))
            if lower == -math.inf and higher < self.value - self.rounding:
                return True
        return False

    def verdict(self, inner: Flags, model: Quadratic, step: Floats, slope: float) -> Optimum:
        if model.flat.any():
            return Optimum(
                self.x, self.value, inner, model, "walled" if self.is_walled(inner) else "flat"
            )
        # At a maximum the function falls both ways, but on the way to a limit it stays level one
        # way.
        directions = (model.basis @ model.directions).T * math.sqrt(model.target)
        for direction, curvature in zip(directions, model.curvatures.tolist(), strict=True):
            for move in (direction, -direction):
                if self.f(self.x + move) > self.value - 0.02 * curvature * model.target:
                    return Optimum(self.x, self.value, inner, model, "rising", move)
        if model.sharpness > 2:
            return Optimum(self.x, self.value, inner, model, "kinked")
        if slope > 1e-2 * model.target or model.curvatures[0] <= 0:
            return Optimum(self.x, self.value, inner, model, "unfinished", step)
        return Optimum(self.x, self.value, inner, model, "maximum")


def _newton(model: Quadratic) -> tuple[Floats, float]:
    """The step and the slope along it. Curvature of the wrong sign counts by its size."""
    along = model.directions.T @ model.gradient
    # A flat direction is left alone, unless the function rises along it.
    along = np.where(model.flat & (along**2 < model.target), 0.0, along)
    moves = along / np.maximum(np.abs(model.curvatures), 1e-2 if model.rotated else 0)
    return model.basis @ (model.directions @ moves), float(along @ moves)


def maximise(
    f: Function,
    start: Floats,
    low: Floats,
    high: Floats,
    free: Flags,
    *,
    basis: Floats | None = None,
    value_only: bool = False,
) -> Optimum:
    """The local maximum above `start` in the `free` parameters, or what stood in the way.

    `basis` is a guess at a root of the inverse Hessian, with a column for each free parameter. With
    `value_only` there is no need of an accurate Hessian.
    """
    with np.errstate(all="ignore"):
        search = _Search(f, start, low, high, free)
        return search.run_many(basis, value_only) or search.run(value_only)
