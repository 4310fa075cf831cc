"""Estimates from many resamples, and the errors and limits that they give."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.errors import InputError, check_choice, listing
from likely.results.fit import NamedValues
from likely.results.report import Report, Result
from likely.results.wald import Estimate, check_level, critical_value

if TYPE_CHECKING:
    import pandas as pd


class Bootstrap(Result):
    """The result of `fit.bootstrap`.

    Attributes:
        coef: The estimates of the fit itself.
        replicates: A row of estimates for each resample. They are infinite where it is separated,
            and NaN where it does not determine them.
        se: The standard deviation of each coefficient's finite replicates.
        bias: Their mean, less the estimate.
        note: Which coefficients are not finite in some resamples, if any.

    Examples:
        >>> data = {"x": np.arange(30), "y": np.arange(30) % 7 + np.arange(30) / 2}
        >>> boot = lk.lm("y ~ x", data).bootstrap(500, rng=0)
        >>> boot.replicates.shape, boot.confint()[1].round(1)
        ((500, 2), array([0.4, 0.6]))
    """

    names: Sequence[str]
    coef: Floats
    replicates: Floats
    se: Floats
    bias: Floats
    note: str
    _units: str

    def __init__(self, names: Sequence[str], coef: Floats, replicates: Floats, units: str) -> None:
        finite = np.isfinite(replicates)
        counts, note = finite.sum(axis=0), ""
        with np.errstate(all="ignore"):
            mean = replicates.sum(axis=0, where=finite) / counts
            squares = np.square(replicates - mean).sum(axis=0, where=finite)
            se, bias = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan)), mean - coef
        if (short := (counts < len(replicates)) & np.isfinite(coef)).any():
            lost = np.count_nonzero(~finite[:, short].all(axis=1))
            note = (
                f"In {lost:,} of the {len(replicates):,} resamples some estimate is infinite or "
                f"not determined, which affects {listing(compress(names, short))}. The errors "
                "leave those out, and the percentile limits count the infinite ones."
            )
        self._set(names=list(names), coef=coef, replicates=replicates, se=se, bias=bias)
        self._set(note=note, _units=units)

    @property
    def cov(self) -> Floats:
        """The covariance of the replicates, over the resamples in which all are finite."""
        known = np.flatnonzero(np.isfinite(self.se) & np.isfinite(self.coef))
        values = self.replicates[:, known]
        values, cov = values[np.isfinite(values).all(axis=1)], np.full((len(self.se),) * 2, np.nan)
        if len(values) > 1:
            cov[np.ix_(known, known)] = np.cov(values.T)
        return cov

    def confint(self, level: float = 0.95, method: str = "percentile") -> Floats:
        """Confidence limits of the coefficients.

        Args:
            level: The confidence level.
            method: "percentile"; "basic", which reflects those about the estimate; or "normal",
                which is the estimate and a multiple of `se`.

        Returns:
            An array with a row for each coefficient, holding its lower and upper limit.
        """
        check_choice("method", method, ("percentile", "basic", "normal"))
        check_level(level)
        if method == "normal":
            return self.coef[:, None] + critical_value(level) * np.outer(self.se, [-1, 1])
        limits = np.array([_percentiles(each, level) for each in self.replicates.T]).reshape(-1, 2)
        with np.errstate(invalid="ignore"):
            return limits if method == "percentile" else 2 * self.coef[:, None] - limits[:, ::-1]

    def estimate(self, g: Callable[[Mapping[str, float]], Any], level: float = 0.95) -> Estimate:
        """A function of the coefficients, with its bootstrap error and percentile limits.

        Args:
            g: Takes the coefficients as a mapping by name, and returns one number.
            level: The confidence level.

        Returns:
            An `Estimate`.
        """
        if not callable(g):
            raise InputError("g must be a function, such as lambda b: b['x'] / b['z'].")
        rows = (self.coef, *self.replicates)
        with np.errstate(all="ignore"):
            values = np.array([g(NamedValues(dict(zip(self.names, r, strict=True)))) for r in rows])
        if values.ndim != 1:
            raise InputError(f"g must return one number, but it gave shape {values.shape[1:]}.")
        own = Bootstrap(["g"], values[:1].astype(float), values[1:, None].astype(float), "")
        lower, upper = own.confint(level)[0]
        return Estimate(own.coef[0], own.se[0], lower, upper, level, own.note)

    def _columns(self, level: float, method: str) -> dict[str, Floats]:
        lower, upper = self.confint(level, method).T
        return {"coef": self.coef, "bias": self.bias, "se": self.se, "lower": lower, "upper": upper}

    def table(self, level: float = 0.95, *, method: str = "percentile") -> "pd.DataFrame":
        """The estimates with their bias, errors and the limits of `confint`."""
        import pandas as pd

        return pd.DataFrame(self._columns(level, method), index=self.names)

    def summary(self, level: float = 0.95) -> Report:
        """The printable report, with percentile limits."""
        facts = {"Resamples": f"{len(self.replicates):,}, each of {self._units}"}
        facts["Limits"] = f"{100 * level:g}%, percentile"
        columns = self._columns(level, "percentile")
        return Report("Bootstrap", facts, self.names, columns, [self.note] if self.note else [])


def _percentiles(values: Floats, level: float) -> Floats:
    """NumPy's interpolation, but next to an infinite value a limit is infinite too."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return np.full(2, np.nan)
    places = np.array([1 - level, 1 + level]) / 2 * (len(values) - 1)
    below, above = values[np.floor(places).astype(int)], values[np.ceil(places).astype(int)]
    with np.errstate(invalid="ignore"):
        between = below + places % 1 * (above - below)
    return np.asarray(np.select([np.isinf(below), np.isinf(above)], [below, above], between))
