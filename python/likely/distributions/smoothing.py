"""Smooth curves through counts, by Poisson regression on a basis.

The method is Lindsey's (1974), as Efron and Tibshirani (1996) describe it.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
    InputError,
    SeparationWarning,
    check_choice,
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
_MOST_KNOTS = 50


@stored
@dataclass(frozen=True)
class _Basis:
    """Natural cubic splines with these knots, or polynomials between the two that there are.

    A `penalised` spline is in the formula of its fit, and its knots here are only the ends.
    """

    knots: tuple[float, ...]
    df: int
    spline: bool
    penalised: bool = False

    def scaled(self, x: Any) -> Any:
        low, high = self.knots[0], self.knots[-1]
        return (x - (low / 2 + high / 2)) / (high / 2 - low / 2)

    def __call__(self, x: Floats) -> Floats:
        if self.penalised:
            return np.asarray(self.scaled(x)[:, None])
        if self.spline:
            return ns(self.scaled(x), knots=self.scaled(np.array(self.knots)).tolist()).values
        return np.asarray(np.polynomial.chebyshev.chebvander(self.scaled(x), self.df)[:, 1:])

    def rows(self, x: Floats) -> dict[str, Any]:
        """The arguments with which the fit predicts for one unit of exposure."""
        with np.errstate(all="ignore"):
            columns = self(x)
        if (far := ~(np.isfinite(columns).all(axis=1) | np.isnan(x))).any():
            raise InputError(f"The curve does not reach that far: {first_cell('x', x, far)}.")
        data = {"x": columns[:, 0]} if self.penalised else columns
        return {"data": data, "exposure": np.ones(len(x))}


@dataclass(frozen=True)
class Bins:
    """With `peaked`, a penalised spline shrinks towards a parabola, and not a straight line."""

    x: Floats
    counts: Floats
    exposure: Floats | None
    peaked: bool = False

    def regress(
        self, df: int | None, spline: bool, *layouts: Callable[[Floats], Floats]
    ) -> tuple[_Basis, GLMFit]:
        """The fit of this `df`, or else the penalised spline or the polynomial that BIC chooses.

        Each layout maps even shares to the knots of an unpenalised spline.
        """

        def best(family: str) -> tuple[_Basis, GLMFit]:
            if df is None and spline and len(np.unique(self.x)) > 2:
                found = self._penalised(family)
            else:
                found = self._unpenalised(family, df, spline, layouts)
            if found is None:
                raise NoMaximumError(
                    f"The counts are above 0 at too few values of x to fix a curve with "
                    f"df={df or 1}. Lower df, or give more data."
                )
            return found

        # Weighted counts have the Poisson estimates, though not its likelihood.
        if (self.counts == np.floor(self.counts)).all():
            found = best("poisson")
            if not self._are_overdispersed(found[1].predict()):
                return found
        return best("quasipoisson")

    def _fit(self, design: Any, data: Any, family: str) -> GLMFit | None:
        with warnings.catch_warnings(), suppress(ConvergenceError):
            warnings.simplefilter("ignore", AliasWarning)
            warnings.simplefilter("ignore", SeparationWarning)
            fit: GLMFit = glm(design, data, family, exposure=self.exposure, progress=False)
            return fit if fit.status == "converged" and not fit.aliased else None
        return None

    def _penalised(self, family: str) -> tuple[_Basis, GLMFit] | None:
        basis = _Basis((float(self.x.min()), float(self.x.max())), 1, True, True)
        data = {"x": basis.scaled(self.x), "count": self.counts}
        distinct = len(np.unique(data["x"]))
        # A third of the bins are left to show the noise.
        knots = min(distinct, max(2 * distinct // 3, 6), _MOST_KNOTS)
        terms = f"s(x, k={knots})" if knots > 2 else "x"
        fit = self._fit(f"count ~ I(x^2) + {terms}", data, family) if self.peaked else None
        fit = fit or self._fit(f"count ~ {terms}", data, family)
        if fit is None:
            return None
        return replace(basis, df=max(round(fit.nobs - fit.df_resid) - 1, 1)), fit

    def _unpenalised(
        self, family: str, df: int | None, spline: bool, layouts: Sequence[Callable[..., Floats]]
    ) -> tuple[_Basis, GLMFit] | None:
        total = self.counts.sum()
        price, best, least = max(math.log(total), 2.0), None, math.inf
        # With fewer than three events each, basis functions would chase single ones.
        most = int(min(_MOST_TRIED, max(total / 3, 2), len(np.unique(self.x)) - 1))
        for size in [df] if df else range(1, most + 1):
            if best and size > best[0].df + _MOST_WITHOUT_GAIN and _is_plausible(best[1]):
                break
            for layout in layouts:
                knots = np.unique(layout(np.linspace(0, 1, size + 1 if spline else 2)))
                basis = _Basis(tuple(knots.tolist()), len(knots) - 1 if spline else size, spline)
                if (fit := self._fit(basis(self.x), self.counts, family)) is None:
                    continue
                misfit = fit.deviance
                if family == "quasipoisson" and (rest := fit.df_resid) > 0:
                    # The dispersion is estimated, but is no less than the Poisson's.
                    scale = max(misfit / rest, 1)
                    misfit = misfit / scale + fit.nobs * math.log(scale)
                if (score := misfit + price * basis.df) < least:
                    best, least = (basis, fit), score
        return best

    def _are_overdispersed(self, fitted: Floats) -> bool:
        """By differences of neighbouring residuals, which too smooth a curve does not inflate."""
        residuals = (self.counts - fitted) / np.sqrt(np.maximum(fitted, 1.0))
        dispersion = np.mean(np.diff(residuals[np.argsort(self.x, kind="stable")]) ** 2) / 2
        # Its variance under the Poisson is at most 4 / n, and its cube root is nearly normal.
        return bool(dispersion ** (1 / 3) > 1 + 2 * math.sqrt(4 / len(fitted)) / 3)


def _is_plausible(fit: GLMFit) -> bool:
    """Whether chance explains what is left. If not, a cycle may need a far larger basis."""
    return bool(fit.deviance < fit.df_resid + 3 * math.sqrt(2 * fit.df_resid))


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
    """Fit counts with a mean whose log is a smooth function of `x`.

    They are taken as Poisson, or as quasi-Poisson if they vary more than that allows.

    Args:
        x: The centre of each bin.
        counts: The count in each.
        df: The number of basis functions besides the constant. By default a spline is penalised,
            with its smoothness chosen by REML, and BIC chooses the degree of a polynomial.
        basis: "spline", natural and cubic with knots at quantiles of `x`; or "poly".
        exposure: The width of each bin, or the time at risk in it. The curve is then a rate.

    Returns:
        The curve, with `fitted`, `predict`, `predict_interval` and `plot`.

    Examples:
        >>> curve = lk.smooth_counts(np.arange(8), [3, 9, 21, 30, 28, 17, 8, 2])
        >>> curve.predict([1.5, 3.5]).round()
        array([14., 30.])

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

    found = Bins(centres, seen, sizes).regress(df, basis == "spline", knots_at)
    smooth = SmoothCounts(centres, seen, sizes, *found)
    smooth._set(_names=(name_of(x), name_of(counts)))
    return smooth


class SmoothCounts(Result):
    """A smooth curve through counts.

    Attributes:
        fitted: The expected count in each bin. They sum to the total of `counts`.
        df: The number of basis functions besides the constant. Of a penalised spline it is the
            effective number, rounded.
        fit: The regression on them, with its deviance, dispersion and residuals.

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
        curve: Floats = self.fit.predict(**self._basis.rows(at.reshape(-1)))
        return curve.reshape(at.shape)[()]

    def predict_interval(self, x: object = None, level: float = 0.95) -> "pd.DataFrame":
        """The curve with pointwise limits, as columns `fit`, `se`, `lower` and `upper`."""
        at = self.x if x is None else as_vector(np.atleast_1d(as_numbers(x, "x")), "x")
        return self.fit.predict_interval(level=level, **self._basis.rows(at))

    def summary(self) -> Report:
        kind = "natural spline" if self._basis.spline else "polynomial"
        facts = {
            "bins": len(self.x),
            "total": int_if_whole(float(self.counts.sum())),
            "basis": "penalised spline" if self._basis.penalised else kind,
            "df": self.df,
            "deviance": self.fit.deviance,
            "residual df": self.fit.df_resid,
        }
        if self.fit.family == "quasipoisson":
            facts["dispersion"] = self.fit.dispersion
        return Report("Smoothed counts", facts)


class SmoothDensity(Tabulated):
    """An estimated density. It is a distribution, with `pdf`, `cdf`, `ppf`, `sample` and moments.

    Attributes:
        df: The number of basis functions besides the constant, or their effective number, rounded.
        nobs: The number of observations, or the sum of their weights.
        atoms: The probability of each point mass, such as a cap. `pdf` is the density of the rest.

    Examples:
        >>> density = lk.smooth_density(lk.Exponential(1).sample(2000, rng=0), support=(0, None))
        >>> float(density.cdf(0))
        0.0
    """

    df: int
    nobs: float

    def __init__(
        self, points: Floats, logs: Floats, df: int, nobs: float, atoms: Mapping[float, float] = {}
    ) -> None:
        super().__init__(points, logs, atoms)
        self._set(df=df, nobs=nobs)

    def __repr__(self) -> str:
        low, high = self.support()
        return f"SmoothDensity(df={self.df}, nobs={self.nobs:g}, support=({low:.6g}, {high:.6g}))"
