"""The interface that GLMs, distribution fits and custom likelihoods share."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from likely import pickling
from likely._types import Floats
from likely.errors import AliasWarning, DataWarning, InputError, check_choice, suggestion, warn
from likely.results import saving
from likely.results.report import Result
from likely.results.wald import (
    Estimate,
    check_level,
    chi_squared_p,
    critical_value,
    derivative,
    two_sided_p,
)

if TYPE_CHECKING:
    import pandas as pd

Status: TypeAlias = Literal["converged", "boundary", "separated"]

_NO_SLOPE = (
    "The function does not vary smoothly with the parameters: it ignores them, is flat or is a "
    "step. The delta method gives it no standard error."
)


class Fit(Result):
    """A fitted model: what every regression, distribution fit and `mle` result has.

    Attributes:
        coef: The estimates, in the order of `names`.
        se: Their standard errors.
        cov: Their covariance matrix.
        loglik: The log-likelihood at the estimates.
        nobs: The number of observations.
        status: "converged"; "boundary" if the maximum is on the edge of the parameter space; or
            "separated" if some coefficients are infinite.

    Examples:
        >>> fit = lk.Poisson.fit([2, 4, 3, 7])
        >>> fit.coef, fit.se
        (array([4.]), array([1.]))
    """

    coef: Floats
    se: Floats
    cov: Floats
    loglik: float
    nobs: float
    status: Status
    _names: tuple[str, ...]
    #: The count of estimated parameters that AIC and BIC charge for.
    _parameters: int
    #: Degrees of freedom of the t reference for Wald statistics; infinite means normal, and NaN
    #: that no Wald test holds.
    _df: float = math.inf
    #: Its name in saved files, which `load` maps back to the class.
    _kind: ClassVar[str]

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of `coef`, `se`, `cov` and `p_values`."""
        return list(self._names)

    @property
    def params(self) -> dict[str, float]:
        """The estimates by name."""
        return dict(zip(self._names, self.coef.tolist(), strict=True))

    @property
    def _coef_df(self) -> float | Floats:
        """`_df`, unless each coefficient has its own."""
        return self._df

    @property
    def p_values(self) -> Floats:
        """Two-sided Wald tests that each coefficient is 0."""
        return two_sided_p(self._statistics(), self._coef_df)

    @property
    def aic(self) -> float:
        """Akaike's criterion: -2 `loglik`, plus 2 for each estimated parameter."""
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion: -2 `loglik`, plus log(`nobs`) for each estimated parameter."""
        return math.log(self.nobs) * self._parameters - 2 * self.loglik

    def confint(
        self, level: float = 0.95, method: str = "wald", names: str | Sequence[str] | None = None
    ) -> Floats:
        """Confidence limits of the parameters.

        Args:
            level: The confidence level.
            method: "wald", or "profile" to invert the likelihood-ratio test.
            names: The parameters wanted; by default all. Each profile takes several fits.

        Returns:
            An array with a row for each parameter, holding its lower and upper limit.

        Examples:
            >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 8]}
            >>> fit = lk.glm("y ~ x", data, family="poisson")
            >>> fit.confint(method="profile", names="x").round(3)
            array([[0.192, 0.867]])
        """
        if names is None:
            return self._limits(level, method, list(range(len(self._names))))
        wanted = [names] if isinstance(names, str) or not np.iterable(names) else names
        return self._limits(level, method, [j for name in wanted for j in self._places(name)])

    def _places(self, name: Any) -> list[int]:
        """Where the parameters that `name` stands for are in `coef`."""
        if name not in self._names:
            raise InputError(f"No parameter is named {name!r}. {suggestion(name, self._names)}")
        return [self._names.index(name)]

    def _limits(self, level: float, method: str, places: list[int]) -> Floats:
        """Of some parameters alone, since each profile takes many fits."""
        check_choice("method", method, ("wald", "profile"))
        check_level(level)
        if method == "profile":
            return self._profile(level, places)
        with np.errstate(over="ignore"):
            margin = critical_value(level, self._coef_df) * self.se
            return np.column_stack([self.coef - margin, self.coef + margin])[places]

    def estimate(self, g: Callable[[Mapping[str, float]], Any], level: float = 0.95) -> Estimate:
        """A function of the parameters, with its standard error by the delta method.

        Args:
            g: Takes the parameters as a mapping by name, and returns one number.
            level: The confidence level.

        Returns:
            An `Estimate` with limits that are symmetric about the value. Where `g` is flat or a
            step, its error and limits are NaN and a `DataWarning` says so.

        Examples:
            >>> fit = lk.Poisson.fit([2, 4, 3, 7])
            >>> fit.estimate(lambda p: p["rate"] ** 0.5)
            Estimate(2, se 0.25, 95% interval 1.51001 to 2.48999)
        """
        if not callable(g):
            raise InputError("g must be a function, such as lambda b: b['x'] / b['z'].")
        check_level(level)
        point, scales = self._expansion_point()
        values = NamedValues(dict(zip(self._names, point.tolist(), strict=True)))
        value = g(values)
        if np.ndim(value) != 0:
            raise InputError(f"g must return one number, but it gave shape {np.shape(value)}.")
        slopes = [
            values.slope(g, name, float(scale)) if name in values.read else 0.0
            for name, scale in zip(self._names, scales, strict=True)
        ]
        if None in slopes or not any(slopes):
            found = Estimate(value, math.nan, math.nan, math.nan, level, _NO_SLOPE)
        else:
            found = self._delta(float(value), np.array(slopes), level)
        if found.note:
            warn((AliasWarning if math.isnan(found.value) else DataWarning)(found.note))
        return found

    def _expansion_point(self) -> tuple[Floats, Floats]:
        """Where the delta method differentiates, and the scale of its steps."""
        return self.coef, self.se

    def table(self, level: float = 0.95, *, method: str = "wald") -> "pd.DataFrame":
        """The parameters with their standard errors, Wald tests and confidence limits.

        Args:
            level: The confidence level.
            method: How the limits are found: "wald" or "profile".

        Returns:
            A DataFrame with a row for each parameter.

        Examples:
            >>> lk.Poisson.fit([2, 4, 3, 7]).table(method="profile")[["lower", "upper"]].round(2)
                  lower  upper
            rate   2.35    6.29
        """
        import pandas as pd

        columns = self._columns(level)
        if method != "wald":
            columns["lower"], columns["upper"] = self.confint(level, method).T
        return pd.DataFrame(columns, index=self.names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, without its rows. `lk.load` reads it back.

        Args:
            path: The file to write or replace.

        Examples:
            >>> lk.Poisson.fit([2, 4, 3, 7]).save("fit.json")
            >>> lk.load("fit.json").coef
            array([4.])
        """
        saving.save(path, self._kind, self._state())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a saved file does, and so no rows."""
        return pickling.reduced(self, self._state())

    def __deepcopy__(self, memo: object) -> Self:
        """It is immutable, and a copy by way of a pickle would lose the rows."""
        return self

    def _state(self) -> dict[str, Any]:
        """Plain values, lists, dicts and float arrays from which `_from_state` rebuilds the fit."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        """Old pickles call this by name, so it starts with `pickling.upgraded(cls, state)`."""
        raise NotImplementedError

    def _statistics(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    def _columns(self, level: float) -> dict[str, Floats]:
        lower, upper = self.confint(level).T
        return {
            "coef": self.coef,
            "se": self.se,
            "statistic": self._statistics(),
            "p_value": self.p_values,
            "lower": lower,
            "upper": upper,
        }

    def _delta(self, value: float, gradient: Floats, level: float) -> Estimate:
        se = self._standard_error(gradient)
        margin = critical_value(level, self._df) * se
        return Estimate(value, se, value - margin, value + margin, level)

    def _standard_error(self, gradient: Floats) -> float:
        return math.sqrt(max(self._variance(gradient), 0.0))

    def _variance(self, gradient: Floats) -> float:
        """The variance of `gradient @ coef`, whatever the coefficients that it leaves out."""
        used = np.flatnonzero(gradient)
        return float(gradient[used] @ self.cov[np.ix_(used, used)] @ gradient[used])

    def _profile(self, level: float, places: list[int]) -> Floats:
        """Profile-likelihood limits, a row for each of these parameters."""
        raise NotImplementedError

    def _check_comparable(self, other: "Fit") -> None:
        """Raise unless both likelihoods are of the same observations."""
        raise NotImplementedError

    def _check_same_rows(self, other: "Fit") -> None:
        """A dearer check than `_check_comparable`, which only the largest fit of a table makes."""

    def _ratio_against(self, smaller: "Fit") -> float:
        """The decrease in deviance from a fit nested in this one, or NaN if it is not."""
        raise NotImplementedError

    def _test_ratio(
        self, ratio: float, df: float, fits: Sequence["Fit"], test: str | None
    ) -> tuple[float, float]:
        """The statistic and the p-value of that decrease, in a table of these fits."""
        if test == "f":
            raise InputError("test='f' needs regressions. Leave it out for a likelihood ratio.")
        return ratio, float(chi_squared_p(max(ratio, 0.0), df))

    def _figures(self) -> dict[str, object]:
        """What a table of several fits says of this one as a whole."""
        return {"Observations": self.nobs, "Log-likelihood": self.loglik, "AIC": self.aic}

    def _label(self) -> str:
        """What a table of several fits calls this one."""
        return self.summary().title.removesuffix(" fit by maximum likelihood")


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `save` wrote, in this release or an earlier one.

    Reading runs no code. The fit has no rows, so it predicts only for data given to it.

    Args:
        path: The JSON file.

    Returns:
        A fit of the class that was saved.

    Raises:
        InputError: If the file is damaged, or comes from a later release.

    Examples:
        >>> lk.lm("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}).save("line.json")
        >>> lk.load("line.json").predict({"x": [4]}).round(2)
        array([9.5])
    """
    return saving.read(path, _rebuild)


def _rebuild(kind: str, state: dict[str, Any]) -> Fit:
    # A file chooses among the classes of this library that declare a kind, and nothing else.
    fits = [cls for cls in pickling.CLASSES.values() if issubclass(cls, Fit)]
    cls = {each._kind: each for each in fits if "_kind" in vars(each)}[kind]
    fit: Fit = pickling.restore(cls, state)
    # Printing reads most of the members, so damage shows now.
    repr(fit)
    return fit


class NamedValues(Mapping[str, float]):
    """The values that `g` sees. It notes which are read, as only those need a derivative."""

    def __init__(self, values: dict[str, float]) -> None:
        self._values = values
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> float:
        if name not in self._values:
            raise _UnknownParameter(f"No parameter is named {name!r}. {suggestion(name, self)}")
        self.read.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def slope(self, g: Callable[[Mapping[str, float]], Any], name: str, se: float) -> float | None:
        """The derivative of `g` by one parameter, or None if `g` is a step function of it."""
        centre = self._values[name]
        if not math.isfinite(centre + se):
            return math.nan

        def moved(step: float) -> Any:
            return g(NamedValues({**self._values, name: centre + step}))

        def change(step: float) -> float:
            """In units of the rounding of `g`."""
            try:
                with np.errstate(all="ignore"):
                    return float(abs(float(moved(step)) - value) / np.spacing(abs(value)))
            except (ArithmeticError, TypeError, ValueError):
                return math.nan

        # A power of two keeps centre + step exact, and a step below the centre keeps its sign.
        step = max(min(se, abs(centre) / 4 or se), 1e-4 * se, 1e-9 * abs(centre)) or 1.0
        step, value = 2.0 ** math.floor(math.log2(step)), float(moved(0.0))
        if change(step / 1024) <= 4 or change(-step / 1024) <= 4:
            # A smooth function that hardly moves over the short step cannot leap over a long one.
            if any(change(far) > 1e9 for far in (step, -step, 4 * step, -4 * step)):
                return None
            if change(step) <= 4 and change(-step) <= 4:
                return 0.0
        return derivative(moved, step)


class _UnknownParameter(InputError, KeyError):
    __str__ = InputError.__str__
