"""The action that minimises the mean of a loss that is known only as a function."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from likely._types import Floats
from likely.distributions.expectation import UnresolvedError, expectation
from likely.distributions.univariate import Univariate
from likely.errors import InputError
from likely.learning.count_sums import CountSums, Function, ListedSums, sums_over
from likely.learning.losses import Loss

#: The expected loss of an action, to a relative tolerance.
Risk = Callable[[float, float], float]

#: A loss may be defined only for probabilities, or for positive actions, wherever the values lie.
_LANDMARKS = np.array([0.01, 0.5, 0.99])
_COARSE, _FINE = 1e-5, 1e-12


def risk_of(distribution: Univariate, action: float, loss: Loss, tolerance: float = _FINE) -> float:
    return expectation(distribution, lambda y: loss(y, action), tolerance, action)


def minimise_risk(distribution: Univariate, loss: Loss) -> float:
    inner = np.unique(np.clip(distribution.ppf(np.linspace(0.001, 0.999, 65)), -1e290, 1e290))
    centre, unit = float(np.median(inner)), float(np.ptp(inner)) or 1.0
    # The best action may lie far outside the bulk, or outside the support.
    units = [unit, spread] if 1e3 * unit < (spread := distribution.std()) < 1e290 else [unit]
    reach = np.outer(units, 2.0 ** np.r_[-4:8, 8:41:4]).ravel()
    parts = [inner[0] - reach, inner, inner[-1] + reach]
    whole = distribution.discrete and bool((inner == np.rint(inner)).all())
    if distribution.discrete:
        with contextlib.suppress(InputError):
            parts.append(np.nan_to_num(np.ravel(distribution.mode()), nan=centre))
    grid = np.unique(np.concatenate(parts))

    def search(risk: Risk) -> float:
        return _Search(risk, centre).lowest(grid, whole)

    def regret(action: float, tolerance: float) -> float:
        """The risk less that of the centre, which can be finite though neither of them is."""
        typical = np.abs(loss(inner[[0, -1]], centre)).min() + abs(loss(inner, centre)).min()

        def difference(y: Floats) -> Floats:
            return np.asarray(loss(y, action) - loss(y, centre) + typical)

        def trusted(y: Floats) -> Floats:
            limit = 1e6 * np.maximum(np.abs(difference(y)), 1e2 * typical)
            return np.asarray(np.abs(loss(y, centre)) < limit)

        value = expectation(distribution, difference, tolerance, action, trusted)
        # One tail gains without end what the other loses, so no two actions can be compared.
        return -math.inf if math.isnan(value) and np.isfinite(loss(inner, action)).all() else value

    with np.errstate(all="ignore"):
        found = math.nan
        if (sums := sums_over(distribution)) is not None:
            found = _over_counts(sums, loss, search, inner[[0, -1]].tolist())
        if not math.isfinite(found):
            found = search(lambda action, tolerance: risk_of(distribution, action, loss, tolerance))
        if found == math.inf:
            found = search(regret)
    if not math.isfinite(found):
        raise InputError(f"The expected value of loss has no minimum under {distribution!r}.")
    return found


def _over_counts(
    sums: CountSums, loss: Loss, search: Callable[[Risk], float], probes: list[float]
) -> float:
    """The best action, checked count by count where possible; NaN if the far tails matter."""

    def at(action: float) -> Function:
        return lambda y: np.broadcast_to(loss(y, action), y.shape)

    def best() -> float:
        return search(lambda action, tolerance: sums.mean(at(action), action, tolerance))

    if not isinstance(sums, ListedSums):
        found = best()
    else:
        for action in probes:
            sums.verify(at(action), action)
        for attempt in range(3):
            if attempt == 2:
                sums.stop_interpolating()
            found = best()
            if not math.isfinite(found) or sums.verify(at(found), found):
                break
    return (
        found if math.isfinite(found) and sums.has_negligible_tails(at(found), found) else math.nan
    )


class _Search:
    """Minimises one risk, and remembers the actions at which it was found precisely."""

    def __init__(self, risk: Risk, centre: float) -> None:
        self._risk, self._centre = risk, centre
        self._known: dict[float, float] = {}

    def __call__(self, action: float) -> float:
        if action not in self._known:
            self._known[action] = self._value(action, _FINE)
        return self._known[action]

    def _value(self, action: float, tolerance: float) -> float:
        value = self._risk(float(action), tolerance)
        return math.inf if math.isnan(value) else value

    def lowest(self, grid: Floats, whole: bool) -> float:
        """The best action of the grid, refined: inf if every risk is, and -inf if none is least.

        If the values are `whole` numbers, a loss may favour actions that are whole too.
        """
        risks, refusal = self._scan(grid)
        if (risks == math.inf).any():
            more = np.setdiff1d(_LANDMARKS, grid)
            order = np.argsort(grid := np.append(grid, more))
            grid, risks = grid[order], np.append(risks, self._scan(more)[0])[order]
        if not math.isfinite(least := risks.min()):
            if refusal and least > 0:
                raise refusal
            return float(least)
        close = np.flatnonzero(risks <= least + 1e-4 * abs(least))
        risks[close] = [self(action) for action in grid[close].tolist()]
        best = int(np.lexsort((np.abs(grid - self._centre), risks))[0])
        if best in (0, len(grid) - 1):
            return -math.inf
        # The search spans the neighbours that only rounding tells apart from the best.
        higher = risks > risks[best] + 1e-11 * abs(risks[best])
        ends = [best - 1 - higher[:best][::-1].argmax(), best + 1 + higher[best + 1 :].argmax()]
        self._known.update({grid[end]: math.inf for end in ends if risks[end] == math.inf})
        low, action, high = grid[[ends[0], best, ends[1]]].tolist()
        if whole and high - low > 2 and max(-low, high) < 2**52:
            low, action, high = self._among_whole_numbers(low, action, high)
        return self._refine(low, action, high)

    def _scan(self, grid: Floats) -> tuple[Floats, UnresolvedError | None]:
        risks, refusal = np.full(len(grid), math.inf), None
        for j, action in enumerate(grid.tolist()):
            try:
                risks[j] = self._value(action, _COARSE)
            except UnresolvedError as error:
                refusal = error
        return risks, refusal

    def _narrowed(
        self, low: float, best: float, high: float, trial: float
    ) -> tuple[float, float, float]:
        """The bracket of a minimum, after one more action within it."""
        if self(trial) < self(best):
            return (low, trial, best) if trial < best else (best, trial, high)
        return (trial, best, high) if trial < best else (low, best, trial)

    def _among_whole_numbers(
        self, low: float, best: float, high: float
    ) -> tuple[float, float, float]:
        """A golden-section search, and then a look at the fractions beside its answer."""
        while max(best - low, high - best) > 2:
            far = low if best - low > high - best else high
            low, best, high = self._narrowed(low, best, high, round(best + 0.382 * (far - best)))
        beside = [each for each in round(best) + np.arange(-3, 4) / 2 if low < each < high]
        return low, float(min([best, *beside], key=self)), high

    def _refine(self, low: float, best: float, high: float) -> float:
        from scipy.optimize import minimize_scalar

        # Brent's method can lose a minimum among actions at which the loss is not defined.
        for _ in range(100):
            ends = [end for end in (low, high) if self._known.get(end) == math.inf]
            if not (trials := {(end + best) / 2 for end in ends} - {low, best, high}):
                break
            low, best, high = self._narrowed(low, best, high, trials.pop())
        width = high - low
        found = minimize_scalar(
            lambda t: self(float(low + t * width)),
            bounds=(0, 1),
            options={"xatol": 1e-10},
        )
        return float(low + found.x * width if found.fun < self(best) else best)
