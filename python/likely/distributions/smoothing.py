"""Smooth curves through counts, and densities, by Poisson regression on a basis.

The method is Lindsey's (1974), as Efron and Tibshirani (1996) describe it.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.arrays import as_numbers, as_vector, require_finite
from likely.data.bases import ns
from likely.distributions.fitting.result import NoMaximumError, as_count, no_observations
from likely.distributions.fitting.rows import as_batch
from likely.distributions.laws.tabulated import Tabulated
from likely.distributions.parameters import NON_NEGATIVE, POSITIVE, REAL, Values
from likely.errors import (
    AliasWarning,
    ConvergenceError,
    InputError,
    SeparationWarning,
    check_choice,
)
from likely.regression.api import glm
from likely.regression.fit import GLMFit
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_BASES = ("spline", "poly")
_MOST_DF = 100
# The search for df ends here, or after this many sizes that do no better than a smaller one.
_MOST_TRIED, _PATIENCE = 30, 5
# A density has about twice this many bins, and its log is tabulated at `_STEPS` points in each.
_BINS, _STEPS = 150, 8


@dataclass(frozen=True)
class _Basis:
    """Natural cubic splines with these knots, or polynomials between the two that there are."""

    knots: tuple[float, ...]
    df: int
    spline: bool

    def __call__(self, x: Floats) -> Floats:
        low, high = self.knots[0], self.knots[-1]

        def scaled(values: Any) -> Any:
            return (values - (low / 2 + high / 2)) / (high / 2 - low / 2)

        if self.spline:
            return ns(scaled(x), knots=scaled(np.array(self.knots)).tolist()).values
        return np.asarray(np.polynomial.chebyshev.chebvander(scaled(x), self.df)[:, 1:])


def _regress(
    x: Floats,
    counts: Floats,
    exposure: Floats | None,
    df: int | None,
    spline: bool,
    knots_at: Callable[[Floats], Floats],
) -> tuple[_Basis, GLMFit]:
    """The fit of this `df`, or of the best by BIC. `knots_at` maps even shares to knots."""
    # Weighted counts have the Poisson estimates, though not its likelihood.
    family = "poisson" if (counts == np.floor(counts)).all() else "quasipoisson"
    price = max(math.log(counts.sum()), 2.0)
    best: tuple[float, int, _Basis, GLMFit] | None = None
    for size in range(1, _MOST_TRIED + 1) if df is None else [df]:
        if best is not None and size > best[1] + _PATIENCE:
            break
        knots = np.unique(knots_at(np.linspace(0, 1, size + 1 if spline else 2)))
        basis = _Basis(tuple(knots.tolist()), len(knots) - 1 if spline else size, spline)
        try:
            fit = _quiet_glm(basis(x), counts, family, exposure)
        except ConvergenceError:
            continue
        score = fit.deviance + price * basis.df
        if fit.status == "converged" and not fit.aliased and (best is None or score < best[0]):
            best = score, size, basis, fit
    if best is None:
        raise NoMaximumError(
            f"The counts are above 0 at too few values of x to fix a curve with df={df or 1}. "
            "Lower df, or give more data."
        )
    return best[2:]


def _quiet_glm(columns: Floats, counts: Floats, family: str, exposure: Floats | None) -> GLMFit:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AliasWarning)
        warnings.simplefilter("ignore", SeparationWarning)
        fit: GLMFit = glm(columns, counts, family, exposure=exposure, progress=False)
    return fit


def _check_basis(df: object, basis: str) -> None:
    check_choice("basis", basis, _BASES)
    if not (df is None or (isinstance(df, Integral) and 1 <= int(df) <= _MOST_DF)):
        raise InputError(f"df must be None or a whole number from 1 to {_MOST_DF}, not {df!r}.")


def smooth_counts(
    x: object,
    counts: object,
    df: int | None = None,
    basis: str = "spline",
    *,
    exposure: object = None,
) -> "SmoothCounts":
    """Fit Poisson counts with a mean whose log is a smooth function of `x`.

    Args:
        x: The centre of each bin.
        counts: The count in each.
        df: The number of basis functions besides the constant. By default BIC chooses it.
        basis: "spline", natural and cubic with knots at quantiles of `x`; or "poly".
        exposure: The width of each bin, or the time at risk in it. The curve is then a rate.
    """
    _check_basis(df, basis)
    centres = REAL.check("x", as_vector(x, "x"))
    seen = NON_NEGATIVE.check("counts", as_vector(counts, "counts"))
    sizes = (
        None if exposure is None else POSITIVE.check("exposure", as_vector(exposure, "exposure"))
    )
    for name, column in (("counts", seen), ("exposure", sizes)):
        if column is not None and len(column) != len(centres):
            raise InputError(f"x has {len(centres)} rows, but {name} has {len(column)}.")
    distinct = np.unique(centres)
    if len(distinct) <= (df or 1):
        raise InputError(
            f"x has {len(distinct)} distinct values, but df={df or 1} needs more. Give more bins."
        )
    if not 0 < seen.sum() < math.inf:
        raise InputError(f"The counts sum to {seen.sum():g}, so there is no curve to fit.")

    def knots_at(shares: Floats) -> Values:
        return np.interp(shares, np.linspace(0, 1, len(distinct)), distinct)

    found = _regress(centres, seen, sizes, df, basis == "spline", knots_at)
    return SmoothCounts(centres, seen, *found)


class SmoothCounts(Result):
    """A smooth curve through counts.

    Attributes:
        fitted: The expected count in each bin. They sum to the total of `counts`.
        df: The number of basis functions besides the constant.
        fit: The regression on them, with its deviance and residuals.
    """

    x: Floats
    counts: Floats
    fitted: Floats
    df: int
    fit: GLMFit
    _basis: _Basis

    def __init__(self, x: Floats, counts: Floats, basis: _Basis, fit: GLMFit) -> None:
        self._set(x=x, counts=counts, fitted=fit.predict(), df=basis.df, fit=fit, _basis=basis)

    def predict(self, x: object = None) -> Floats:
        """The curve at `x`, by default at the bins: the mean count for one unit of exposure."""
        at = self.x if x is None else as_numbers(x, "x")
        curve: Floats = self.fit.predict(**self._rows(at.reshape(-1)))
        return curve.reshape(at.shape)[()]

    def predict_interval(self, x: object = None, level: float = 0.95) -> "pd.DataFrame":
        """The curve with pointwise limits, as columns `fit`, `se`, `lower` and `upper`."""
        at = self.x if x is None else as_vector(np.atleast_1d(as_numbers(x, "x")), "x")
        return self.fit.predict_interval(level=level, **self._rows(at))

    def summary(self) -> Report:
        facts = {
            "bins": len(self.x),
            "total": as_count(float(self.counts.sum())),
            "basis": "natural spline" if self._basis.spline else "polynomial",
            "df": self.df,
            "deviance": self.fit.deviance,
            "residual df": self.fit.df_resid,
        }
        return Report("Smoothed counts", facts)

    def _rows(self, x: Floats) -> dict[str, Any]:
        require_finite(np.where(np.isnan(x), 0.0, x), "x")
        return {"data": self._basis(x), "exposure": np.ones(len(x))}


def smooth_density(
    x: object,
    df: int | None = None,
    basis: str = "spline",
    *,
    weights: object = None,
    support: tuple[float | None, float | None] | None = None,
) -> "SmoothDensity":
    """Estimate a density by binning `x` finely and smoothing the counts.

    Args:
        df: The number of basis functions besides the constant. By default BIC chooses it.
        basis: "spline", natural and cubic; or "poly", whose degree 2 is the normal distribution.
        weights: How many times each value was seen.
        support: The ends of the interval outside which the density is 0. An end that is not given
            lies as far beyond the data as their last gap is wide, but does not cross 0.
    """
    _check_basis(df, basis)
    batch = as_batch(x, weights, None, 0)
    require_finite(batch.x if weights is None else np.where(batch.weights, batch.x, 0.0), "x")  # type: ignore[arg-type]
    values, masses, _ = batch.weighted()
    if not len(values):
        no_observations()
    if masses is None:
        values, reached = np.sort(values).astype(float, copy=False), None
    else:
        order = np.argsort(values)
        values, reached = (
            values[order].astype(float),
            np.append(0.0, masses[order].cumsum(dtype=float)),
        )
    if values[0] == values[-1]:
        raise NoMaximumError(
            f"All the values of x are equal, to {values[0]:.15g}: no density fits."
        )

    def quantiles(shares: Any) -> Floats:
        """Closer together in the tails than `shares` are, since a density changes most there."""
        levels = np.sin(np.pi / 2 * np.asarray(shares)) ** 2
        if reached is None:
            return np.asarray(values[np.maximum(np.ceil(levels * len(values)).astype(int) - 1, 0)])
        return np.asarray(values[np.searchsorted(reached[1:-1], levels * reached[-1])])

    low, high = _ends(values, support)
    first, centre, third = quantiles([1 / 3, 1 / 2, 2 / 3])
    unit = 2 * (third - first) or high - low
    spline = basis == "spline"

    def squeezed(x: Floats) -> Values:
        """A spline that is straight in this has tails like a power, which holds outliers in."""
        return np.arcsinh((x - centre) / unit) if spline else (x - centre) / unit

    shares = np.linspace(0, 1, _BINS + 1)
    start, stop = np.arcsinh((np.array([low, high]) - centre) / unit)
    even = centre + unit * np.sinh(start + (stop - start) * shares)
    edges = np.unique(np.clip([low, high, *even[1:-1], *quantiles(shares[1:-1])], low, high))
    places = np.append(np.searchsorted(values, edges[:-1]), len(values))
    counts = np.diff(places if reached is None else reached[places]).astype(float)
    widths = np.diff(edges)
    columns, fit = _regress(
        squeezed(edges[:-1] + widths / 2),
        counts,
        widths / unit,
        df,
        spline,
        lambda shares: squeezed(np.array([values[0], *quantiles(shares[1:-1]), values[-1]])),
    )
    steps = edges[:-1, None] + widths[:, None] * (np.arange(_STEPS) / _STEPS)
    points = np.unique(np.append(steps, high))
    logs = columns(squeezed(points)) @ fit.coef[1:]
    return SmoothDensity(points, logs, columns.df, as_count(float(counts.sum())))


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


class SmoothDensity(Tabulated):
    """An estimated density. It is a distribution, with `pdf`, `cdf`, `ppf`, `sample` and moments.

    Attributes:
        df: The number of basis functions besides the constant.
        nobs: The number of observations, or the sum of their weights.
    """

    df: int
    nobs: float

    def __init__(self, points: Floats, logs: Floats, df: int, nobs: float) -> None:
        super().__init__(points, logs)
        self._set(df=df, nobs=nobs)

    def __repr__(self) -> str:
        low, high = self.support()
        return f"SmoothDensity(df={self.df}, nobs={self.nobs:g}, support=({low:.6g}, {high:.6g}))"
