"""Smooth curves through counts, by Poisson regression on a basis.

The method is Lindsey's (1974), as Efron and Tibshirani (1996) describe it.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.alignment import require_aligned
from likely.data.arrays import as_numbers, as_vector, first_cell
from likely.data.bases import ns
from likely.data.containers import name_of
from likely.distributions.families.tabulated import Tabulated
from likely.distributions.fitting.result import NoMaximumError, int_if_whole
from likely.distributions.parameters import NON_NEGATIVE, POSITIVE, REAL, Values
from likely.errors import (
    AliasWarning,
    ConvergenceError,
    DataWarning,
    InputError,
    SeparationWarning,
    check_choice,
    warn,
)
from likely.pickling import stored
from likely.regression.api import glm
from likely.regression.fit import GLMFit
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd

_BASES = ("spline", "poly")
_MOST_DF = 100
# The search for df ends here, or after this many sizes that do no better than a plausible one.
_MOST_TRIED, _MOST_WITHOUT_GAIN = 30, 5


@stored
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


def regress(
    x: Floats,
    counts: Floats,
    exposure: Floats | None,
    df: int | None,
    spline: bool,
    *layouts: Callable[[Floats], Floats],
) -> tuple[_Basis, GLMFit]:
    """The fit of this `df`, or of the best by BIC. Each layout maps even shares to knots."""
    # Weighted counts have the Poisson estimates, though not its likelihood.
    family = "poisson" if (counts == np.floor(counts)).all() else "quasipoisson"
    price = max(math.log(counts.sum()), 2.0)
    best: tuple[float, int, _Basis, GLMFit] | None = None
    tried: set[_Basis] = set()
    # With fewer than three events each, basis functions would chase single ones.
    most = int(min(_MOST_TRIED, max(counts.sum() / 3, 2)))
    for size, layout in itertools.product([df] if df else range(1, most + 1), layouts):
        if best is not None and size > best[1] + _MOST_WITHOUT_GAIN and _is_plausible(best[3]):
            break
        knots = np.unique(layout(np.linspace(0, 1, size + 1 if spline else 2)))
        basis = _Basis(tuple(knots.tolist()), len(knots) - 1 if spline else size, spline)
        if basis in tried:
            continue
        tried.add(basis)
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


def _is_plausible(fit: GLMFit) -> bool:
    """Whether chance explains what is left. If not, a cycle may need a far larger basis."""
    return bool(fit.deviance < fit.df_resid + 3 * math.sqrt(2 * fit.df_resid))


def _quiet_glm(columns: Floats, counts: Floats, family: str, exposure: Floats | None) -> GLMFit:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AliasWarning)
        warnings.simplefilter("ignore", SeparationWarning)
        fit: GLMFit = glm(columns, counts, family, exposure=exposure, progress=False)
    return fit


def check_basis(df: object, basis: str) -> None:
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

    Returns:
        A `SmoothCounts`.

    Examples:
        >>> lk.smooth_counts([0, 1, 2, 3], [5, 10, 20, 40], df=1).fitted.round(1)
        array([ 5., 10., 20., 40.])
    """
    check_basis(df, basis)
    centres = REAL.check("x", as_vector(x, "x"))
    seen = NON_NEGATIVE.check("counts", as_vector(counts, "counts"))
    sizes = (
        None if exposure is None else POSITIVE.check("exposure", as_vector(exposure, "exposure"))
    )
    for name, column in (("counts", seen), ("exposure", sizes)):
        if column is not None and len(column) != len(centres):
            raise InputError(f"x has {len(centres)} rows, but {name} has {len(column)}.")
    require_aligned(x=x, counts=counts, exposure=exposure)
    distinct = np.unique(centres)
    if len(distinct) <= (df or 1):
        raise InputError(
            f"x has {len(distinct)} distinct values, but df={df or 1} needs more. Give more bins."
        )
    if not 0 < seen.sum() < math.inf:
        raise InputError(f"The counts sum to {seen.sum():g}, so there is no curve to fit.")

    def knots_at(shares: Floats) -> Values:
        return np.interp(shares, np.linspace(0, 1, len(distinct)), distinct)

    found = regress(centres, seen, sizes, df, basis == "spline", knots_at)
    smooth = SmoothCounts(centres, seen, sizes, *found)
    smooth._set(_names=(name_of(x), name_of(counts)))
    _warn_of_overdispersion(smooth)
    return smooth


def _warn_of_overdispersion(smooth: "SmoothCounts") -> None:
    """By differences of neighbouring residuals, which too smooth a curve does not inflate."""
    order = np.argsort(smooth.x, kind="stable")
    counts, means = smooth.counts[order], np.maximum(smooth.fitted[order], 1.0)
    residuals = (counts - smooth.fitted[order]) / np.sqrt(means)
    dispersion = np.mean(np.diff(residuals) ** 2) / 2
    # Its variance under the Poisson is at most 4 / n, and its cube root is nearly normal.
    if dispersion ** (1 / 3) > 1 + 3.3 * math.sqrt(4 / len(counts)) / 3:
        warn(
            DataWarning(
                f"The counts are overdispersed: their variance is about {dispersion:.1f} times a "
                "Poisson's. The curve may follow noise, and its limits are too narrow. Use lk.glm "
                'with family="negative_binomial".'
            )
        )


class SmoothCounts(Result):
    """A smooth curve through counts.

    Attributes:
        fitted: The expected count in each bin. They sum to the total of `counts`.
        df: The number of basis functions besides the constant.
        fit: The regression on them, with its deviance and residuals.

    Examples:
        >>> lk.smooth_counts([0, 1, 2, 3], [5, 10, 20, 40], df=1).predict([4]).round(1)
        array([80.])
    """

    x: Floats
    counts: Floats
    fitted: Floats
    df: int
    fit: GLMFit
    _basis: _Basis
    _exposure: Floats | None
    #: Of the columns of `x` and `counts`, for the axes.
    _names: tuple[str | None, str | None] = (None, None)

    plot = plotted_by("smooth_curve")

    def __init__(
        self, x: Floats, counts: Floats, exposure: Floats | None, basis: _Basis, fit: GLMFit
    ) -> None:
        self._set(x=x, counts=counts, fitted=fit.predict(), df=basis.df, fit=fit)
        self._set(_basis=basis, _exposure=exposure)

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
            "total": int_if_whole(float(self.counts.sum())),
            "basis": "natural spline" if self._basis.spline else "polynomial",
            "df": self.df,
            "deviance": self.fit.deviance,
            "residual df": self.fit.df_resid,
        }
        return Report("Smoothed counts", facts)

    def _rows(self, x: Floats) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            columns = self._basis(x)
        if (far := ~(np.isfinite(columns).all(axis=1) | np.isnan(x))).any():
            raise InputError(f"The curve does not reach that far: {first_cell('x', x, far)}.")
        return {"data": columns, "exposure": np.ones(len(x))}


class SmoothDensity(Tabulated):
    """An estimated density. It is a distribution, with `pdf`, `cdf`, `ppf`, `sample` and moments.

    Attributes:
        df: The number of basis functions besides the constant.
        nobs: The number of observations, or the sum of their weights.

    Examples:
        >>> density = lk.smooth_density(lk.Exponential(1).sample(2000, rng=0), support=(0, None))
        >>> float(density.cdf(0))
        0.0
    """

    df: int
    nobs: float

    def __init__(self, points: Floats, logs: Floats, df: int, nobs: float) -> None:
        super().__init__(points, logs)
        self._set(df=df, nobs=nobs)

    def __repr__(self) -> str:
        low, high = self.support()
        return f"SmoothDensity(df={self.df}, nobs={self.nobs:g}, support=({low:.6g}, {high:.6g}))"
