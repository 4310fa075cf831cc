"""Quantiles that have no closed form: SciPy's inverses, with Newton's method where it helps.

SciPy's are slow on long arrays, and wrong or NaN far out in the tails at large shapes.
"""

import numpy as np

from likely._types import Floats
from likely.distributions.compiled import Compiled
from likely.distributions.parameters import Values

# Long arrays start from quantiles at these log-odds, four of which give a cubic through each level.
_REACH, _SPACING = 16, 1 / 32
_LONG = 5000


class Inverted(Compiled):
    """The search runs on a line that the support is stretched to, where log tails are concave."""

    def _rough_quantile(self, q: Floats, upper: bool) -> Values:
        raise NotImplementedError

    def _to_line(self, x: Floats) -> Values:
        return np.log(x)

    def _from_line(self, y: Floats) -> Values:
        return np.exp(y)

    def _stretch(self, x: Floats) -> Values:
        """The derivative of `_from_line` at the point that it takes to `x`."""
        return x

    def _quantile(self, q: Floats, upper: bool) -> Values:
        if q.size >= _LONG and not self._batch and self._handover is None:
            x = self._interpolated(q, upper)
            if x is not None:
                return x
        x = np.asarray(self._rough_quantile(q, upper))
        tail = np.minimum(q, 1 - q)
        doubtful = (tail < (1e-30 if self._handover is None else 1e-4)) & (tail > 0)
        if doubtful.any():
            members = self._take(q.shape, doubtful)
            start = np.where(np.isnan(x[doubtful]), members.median(), x[doubtful])
            x[doubtful] = members._polished(start, q[doubtful], upper)
        return x

    def _interpolated(self, q: Floats, upper: bool) -> Floats | None:
        nodes = np.arange(-_REACH - _SPACING, _REACH + 3 * _SPACING, _SPACING)
        y = self._to_line(self._rough_quantile(1 / (1 + np.exp(-nodes)), upper))
        if not np.isfinite(y).all():
            return None
        half_bend, third = np.diff(y, 2)[:-1] / 2, np.diff(y, 3) / 6
        cubic = np.array([third, half_bend, np.diff(y)[1:-1] - half_bend - third, y[1:-2]])
        levels, x = q.reshape(-1), np.empty(q.size)
        for begin in range(0, q.size, 2**16):
            some, found = levels[begin : begin + 2**16], x[begin : begin + 2**16]
            place = (np.log(some / (1 - some)) + _REACH) / _SPACING
            outside = np.flatnonzero(~((place >= 0) & (place <= 2 * _REACH / _SPACING)))
            place[outside] = 0
            index = place.astype(np.intp)
            share = place - index
            a, b, c, d = cubic.take(index, axis=1)
            start = self._from_line(((a * share + b) * share + c) * share + d)
            start[outside] = np.nan
            found[:] = self._polished(start, some, upper)
            for part in np.array_split(outside, len(outside) // (_LONG - 1) + 1):
                found[part] = self._quantile(some[part], upper)
        return x.reshape(q.shape)

    def _polished(self, x: Floats, q: Floats, upper: bool) -> Floats:
        """Newton's method on the log of the smaller tail. A start outside the support stays."""
        for small in (True, False):
            active = np.flatnonzero(((q <= 0.5) == small) & self._in_support(x))
            target = np.log(q[active] if small else 1 - q[active])
            for _ in range(100):
                if not len(active):
                    break
                members, point = self._take(q.shape, active), x[active]
                log_tail = members.logsf(point) if small == upper else members.logcdf(point)
                miss, stretch = target - log_tail, members._stretch(point)
                reach = np.exp(log_tail - members.logpdf(point) - np.log(stretch))
                step = np.clip(miss * reach, -30, 30) * (-1 if small == upper else 1)
                # A short step is taken on x itself, which has digits that the line does not.
                moved, long = point + step * stretch, np.abs(step) > 1e-8
                if long.any():
                    moved = np.where(
                        long, members._from_line(members._to_line(point) + step), moved
                    )
                usable = self._in_support(moved)
                x[active] = np.where(usable, moved, point)
                going = usable & (long | (np.abs(miss) > 1e-8)) & (moved != point)
                active, target = active[going], target[going]
        return x
