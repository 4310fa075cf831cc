"""A sample turned into counts in fine bins, and those into a smooth density."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from likely._types import Array, Floats, Indices
from likely.data.arrays import require_finite
from likely.distributions.fitting.passes import as_batch
from likely.distributions.fitting.result import NoMaximumError, int_if_whole, no_observations
from likely.distributions.parameters import REAL, Values
from likely.distributions.smoothing import Bins, SmoothDensity, check_basis
from likely.errors import InputError

# A density has about twice this many bins, and its log is tabulated at `_STEPS` points in each.
_BINS, _STEPS = 150, 8


def smooth_density(
    x: object,
    df: int | None = None,
    basis: str = "spline",
    *,
    weights: object = None,
    support: tuple[float | None, float | None] | None = None,
) -> "SmoothDensity":
    """Estimate a density by binning `x` finely and smoothing the counts.

    A value that is far commoner than its neighbours, such as a cap, is kept as a point mass.

    Args:
        x: The sample.
        df: The number of basis functions besides the constant. By default a spline is penalised,
            with its smoothness chosen by REML, and BIC chooses the degree of a polynomial.
        basis: "spline", natural and cubic; or "poly", whose degree 2 is the normal distribution.
        weights: How many times each value was seen.
        support: The ends of the interval outside which the density is 0. An end that is not given
            lies as far beyond the data as the last two values are apart, but does not cross 0.

    Returns:
        A `SmoothDensity`, which is a distribution.

    Examples:
        >>> density = lk.smooth_density(np.minimum(lk.Normal().ppf(np.arange(1, 1000) / 1000), 1))
        >>> round(float(density.cdf(0)), 2), round(density.atoms[1], 2)
        (0.5, 0.16)
    """
    check_basis(df, basis)
    batch = as_batch(x, weights)
    require_finite(batch.x if weights is None else np.where(batch.weights, batch.x, 0.0), "x")  # type: ignore[arg-type]
    values, masses = batch.weighted()[:2]
    if not len(values):
        no_observations()
    sample = _Sorted(values, masses)
    values, quantiles = sample.values, sample.quantiles
    if values[0] == values[-1]:
        raise NoMaximumError(
            f"All the values of x are equal, to {values[0]:.15g}: no density fits."
        )
    low, high = _ends(values, support)
    nobs = float(sample.weight_before(np.array([len(values)]))[0])
    if atoms := _point_masses(sample):
        given = (None, None) if support is None else support
        low = values[0] if values[0] in atoms and given[0] is None else low
        high = values[-1] if values[-1] in atoms and given[1] is None else high
        sample = sample.without(list(atoms))
        values, quantiles = sample.values, sample.quantiles
    first, centre, third = quantiles(np.array([0.25, 0.5, 0.75]))
    unit = 2 * (third - first) or high - low
    spline = basis == "spline"

    def squeezed(x: Floats) -> Values:
        """A spline that is straight in this has tails like a power, which holds outliers in."""
        return np.arcsinh((x - centre) / unit) if spline else (x - centre) / unit

    shares = np.linspace(0, 1, _BINS + 1)
    start, stop = np.arcsinh((np.array([low, high]) - centre) / unit)
    even = centre + unit * np.sinh(start + (stop - start) * shares)
    inner = sample.between_values(
        np.clip(even[1:-1], low, high), quantiles(_by_angle(shares[1:-1])), squeezed
    )
    edges = np.unique([low, high, *inner])
    counts = np.diff(
        sample.weight_before(np.hstack([values.searchsorted(edges[:-1]), len(values)]))
    )
    widths = np.diff(edges)

    def knots(spacing: Callable[[Floats], Values], shares: Floats) -> Values:
        return squeezed(np.array([values[0], *quantiles(spacing(shares[1:-1])), values[-1]]))

    # The first spacing suits several peaks, and the second one peak with long tails.
    spacings = (_by_angle, partial(_by_score, counts.sum()))
    layouts = [partial(knots, spacing) for spacing in spacings[: 2 if spline else 1]]
    centres = squeezed(edges[:-1] + widths / 2)
    columns, fit = Bins(centres, counts, widths / unit, peaked=True).regress(df, spline, *layouts)
    steps = edges[:-1, None] + widths[:, None] * (np.arange(_STEPS) / _STEPS)
    points = np.unique(np.hstack([steps.ravel(), high, *atoms]))
    logs = fit.predict(scale="link", **columns.rows(squeezed(points)))
    return SmoothDensity(points, logs, columns.df, int_if_whole(nobs), atoms)


def _by_angle(shares: Floats) -> Values:
    """Levels that lie closer together in the tails, where a density changes most."""
    return np.sin(np.pi / 2 * shares) ** 2


def _by_score(count: float, shares: Floats) -> Values:
    """The levels of even steps across the range of `count` normal values."""
    from scipy.special import ndtr, ndtri

    return ndtr(ndtri(1 / (count + 2)) * (1 - 2 * shares))


class _Sorted:
    """Values in rising order, with their weights."""

    def __init__(self, values: Array, weights: Array | None) -> None:
        self._reached: Floats | None = None
        if weights is None:
            values = np.sort(values)
        else:
            order = np.argsort(values)
            values, self._reached = (
                values[order],
                np.hstack([0, weights[order].cumsum(dtype=float)]),
            )
        self.values: Floats = values.astype(float, copy=False)

    def without(self, values: list[float]) -> "_Sorted":
        kept, reached = ~np.isin(self.values, values), self._reached
        return _Sorted(self.values[kept], None if reached is None else np.diff(reached)[kept])

    def weight_before(self, places: Indices) -> Floats:
        return places.astype(float) if self._reached is None else self._reached[places]

    def quantiles(self, levels: Floats) -> Floats:
        reached = self._reached
        if reached is None:
            places = np.maximum(np.ceil(levels * len(self.values)).astype(int) - 1, 0)
        else:
            places = reached[1:-1].searchsorted(levels * reached[-1])
        return np.asarray(self.values[places])

    def between_values(
        self, even: Floats, own: Floats, scaled: Callable[[Floats], Values]
    ) -> Floats:
        """Edges for bins. One at a value, or among rounded values, goes midway between two."""
        edges, values = np.hstack([even, own]), self.values
        places = values.searchsorted(edges)
        below, above = (
            values[np.maximum(places - 1, 0)],
            values[np.minimum(places, len(values) - 1)],
        )
        tied = [
            self.weight_before(values.searchsorted(side, "right"))
            >= self.weight_before(values.searchsorted(side)) + 2
            for side in (below, above)
        ]
        rounded = (tied[0] | tied[1]) & (scaled(above) - scaled(below) < 0.5) & (below < above)
        return np.where(rounded | (edges == above), below / 2 + above / 2, edges)


def _point_masses(sample: _Sorted) -> dict[float, float]:
    """Rounding ties every value about as often as its neighbours. A cap or exact zeros do not."""
    values = sample.values

    def weight_at(x: Floats) -> Floats:
        ends = (sample.weight_before(values.searchsorted(x, side)) for side in ("right", "left"))
        return np.subtract(*ends)

    common = np.unique(sample.quantiles((np.arange(200) + 0.5) / 200))
    places = values.searchsorted(common) - 1, values.searchsorted(common, "right")
    sides = (
        weight_at(values.take(k, mode="clip")) * ((k >= 0) & (k < len(values))) for k in places
    )
    own, beside = weight_at(common), np.maximum(*sides)
    total = float(sample.weight_before(np.array([len(values)]))[0])
    # Weights may be on any scale, so one row counts as at least their mean.
    row = max(total / len(values), 1.0) if len(values) > 100 else 1.0
    spikes = (own > 5 * beside + 10 * row) & (own >= total / 100)
    # The rest must have a shape to smooth.
    if spikes.any() and np.count_nonzero(np.diff(values)) < spikes.sum() + 2:
        return {}
    return dict(zip(common[spikes].tolist(), (own[spikes] / total).tolist(), strict=True))


def _ends(values: Floats, support: Any) -> tuple[float, float]:
    """The support, for values in rising order."""
    least, most = float(values[0]), float(values[-1])
    low = least - (float(values[np.searchsorted(values, least, "right")]) - least)
    high = most + (most - float(values[np.searchsorted(values, most) - 1]))
    ends = [max(low, 0.0) if least >= 0 else low, min(high, 0.0) if most <= 0 else high]
    if support is not None:
        if not (isinstance(support, tuple | list | np.ndarray) and len(support) == 2):
            raise InputError(f"support must be a pair (low, high), but it is {support!r}.")
        ends = [
            own if end is None else REAL.number("support", end)
            for end, own in zip(support, ends, strict=True)
        ]
    if ends[0] > least or ends[1] < most:
        raise InputError(f"support must hold all of x, which runs from {least:g} to {most:g}.")
    if not 1e-290 < ends[1] - ends[0] < 1e290:
        raise InputError("The range of x is too near the limits of floating point. Rescale x.")
    return ends[0], ends[1]
