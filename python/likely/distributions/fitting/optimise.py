"""Newton's method within bounds, on a function known only by its values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from likely._types import Flags, Floats
from likely.distributions.fitting.differences import Function, Surface, bend_at, survey

_MOST_STEPS = 300


@dataclass(frozen=True)
class Summit:
    x: Floats
    height: float
    #: The parameters that are neither held nor on a bound, and the model in those.
    inner: Flags
    surface: Surface | None
    outcome: Literal["peak", "flat", "walled", "rising", "kinked", "unfinished"]
    #: The direction in which the search was still going.
    heading: Floats | None = None


class _Climber:
    def __init__(self, f: Function, start: Floats, low: Floats, high: Floats, free: Flags) -> None:
        self.low, self.high, self.free = low, high, free
        self.f: Function = lambda x: f(x) if all(((x >= low) & (x <= high)).tolist()) else -math.inf
        self.x, self.height = start, f(start)
        self.steps = np.where(start == 0, 1e-3, 1e-3 * np.abs(start))

    @property
    def rounding(self) -> float:
        return 4e-15 * abs(self.height)

    def gain(self, move: Floats, least: float) -> float | None:
        """Go to the point, held within bounds, if it is higher by more than `least`."""
        x = np.minimum(np.maximum(move, self.low), self.high)
        gained = self.f(x) - self.height
        if not gained > least or (x == self.x).all():
            return None
        self.x, self.height = x, self.height + gained
        return gained

    def search(self, step: Floats, slope: float) -> bool:
        """Halve the step until it gains, or double it while the slope outlasts the quadratic."""
        origin = self.x
        # Near the top the gain is below rounding, though the step is still right.
        least = -self.rounding if slope < 100 * self.rounding else self.rounding
        for halvings in range(100):
            gained = self.gain(origin + step / 2**halvings, least)
            if gained is not None:
                break
            if slope / 2**halvings < self.rounding:
                return False
        else:
            return False
        if halvings == 0 and least >= 0 and gained > 0.6 * slope + self.rounding:
            for doublings in range(1, 8):
                if self.gain(origin + step * 2**doublings, self.rounding) is None:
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

    def reach_bounds(self, heading: Floats) -> bool:
        """Try the bound that each parameter is making for, in case it is creeping up on it."""
        moved = False
        for j in np.flatnonzero(heading):
            x = self.x.copy()
            x[j] = self.high[j] if heading[j] > 0 else self.low[j]
            if abs(x[j] - self.x[j]) <= 4 * max(self.steps[j], abs(heading[j])):
                moved |= self.gain(x, -self.rounding) is not None
        return moved

    def run(self) -> Summit:
        accurate, last_slope, step = False, math.inf, None
        self.leave_bounds()
        for _ in range(_MOST_STEPS):
            inner = self.free & (self.x > self.low) & (self.x < self.high)
            if not inner.any():
                if self.leave_bounds():
                    continue
                return Summit(self.x, self.height, inner, None, "peak")
            surface = survey(self.f, self.x, self.height, np.diag(self.steps)[:, inner], accurate)
            self.steps = np.where(surface.axis_steps != 0, np.abs(surface.axis_steps), self.steps)
            step, slope = _newton(surface)
            if not np.isfinite(step).all():
                break
            stuck = surface.accurate and 0.25 * last_slope <= slope < 1e-6 * surface.bend
            # A step of 1e-7 standard errors leaves the curvature as it is.
            last = slope < 1e-14 and not surface.flat.any()
            settled = stuck or last or slope < (1e-16 if surface.accurate else 1e-1) * surface.bend
            last_slope = slope if surface.accurate else math.inf
            if self.reach_bounds(step) or (not settled and self.search(step, slope)):
                continue
            if settled and not (stuck or surface.flat.any()):
                self.gain(self.x + step, -self.rounding)
            if not accurate:
                accurate = True
                self.steps = self.steps * math.sqrt(bend_at(self.height, True) / surface.bend)
            elif not (self.leave_bounds() or self.leave_saddle(surface)):
                return self.summit(inner, surface, step, slope)
        return Summit(self.x, self.height, self.free, None, "unfinished", step)

    def leave_saddle(self, surface: Surface) -> bool:
        if surface.curvatures[0] > 0 or surface.flat[0]:
            return False
        step = surface.basis @ surface.directions[:, 0] * math.sqrt(surface.bend)
        return self.search(step, surface.bend / 4) or self.search(-step, surface.bend / 4)

    def is_walled(self, inner: Flags) -> bool:
        """Whether it has climbed to where the function ends, which leaves no room to probe."""
        for step in np.diag(np.maximum(1e-7 * np.abs(self.x), 1e-9))[inner]:
            lower, higher = sorted((self.f(self.x + step), self.f(self.x - step)))
            if lower == -math.inf and higher < self.height - self.rounding:
                return True
        return False

    def summit(self, inner: Flags, surface: Surface, step: Floats, slope: float) -> Summit:
        if surface.flat.any():
            return Summit(
                self.x, self.height, inner, surface, "walled" if self.is_walled(inner) else "flat"
            )
        # At a peak the function falls both ways, but on the way to a limit it stays level one way.
        directions = (surface.basis @ surface.directions).T * math.sqrt(surface.bend)
        for direction, curvature in zip(directions, surface.curvatures.tolist(), strict=True):
            for move in (direction, -direction):
                if self.f(self.x + move) > self.height - 0.02 * curvature * surface.bend:
                    return Summit(self.x, self.height, inner, surface, "rising", move)
        if surface.sharpness > 2:
            return Summit(self.x, self.height, inner, surface, "kinked")
        if slope > 1e-2 * surface.bend or surface.curvatures[0] <= 0:
            return Summit(self.x, self.height, inner, surface, "unfinished", step)
        return Summit(self.x, self.height, inner, surface, "peak")


def _newton(surface: Surface) -> tuple[Floats, float]:
    """The step and the slope along it. Curvature of the wrong sign counts by its size."""
    pull = surface.directions.T @ surface.gradient
    # A flat direction is left alone, unless the function climbs along it.
    pull = np.where(surface.flat & (pull**2 < surface.bend), 0.0, pull)
    moves = pull / np.maximum(np.abs(surface.curvatures), 1e-2 if surface.rotated else 0)
    return surface.basis @ (surface.directions @ moves), float(pull @ moves)


def maximise(f: Function, start: Floats, low: Floats, high: Floats, free: Flags) -> Summit:
    """The local maximum above `start` in the `free` parameters, or what stood in the way."""
    with np.errstate(all="ignore"):
        return _Climber(f, start, low, high, free).run()
