"""The interface that GLMs, distribution fits and custom likelihoods share."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from likely import pickling
from likely._types import Floats
from likely.errors import InputError, check_choice, suggestion
from likely.results import saving
from likely.results.report import Result
from likely.results.wald import Estimate, check_level, critical_value, derivative, two_sided_p

if TYPE_CHECKING:
    import pandas as pd

Status: TypeAlias = Literal["converged", "boundary", "separated"]


class Fit(Result):
    """A maximum of a likelihood.

    Attributes:
        status: "converged"; "boundary" if the maximum is on the edge of the parameter space; or
            "separated" if some coefficients are infinite.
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
    #: Degrees of freedom of the t reference for Wald statistics; infinite means normal.
    _df: float = math.inf
    #: Its name in saved files, which `load` maps back to the class.
    _kind: ClassVar[str]

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of `coef`, `se`, `cov` and `p_values`."""
        return list(self._names)

    @property
    def p_values(self) -> Floats:
        """Two-sided Wald tests that each coefficient is 0."""
        return two_sided_p(self._statistics(), self._df)

    @property
    def aic(self) -> float:
        """Akaike's criterion: -2 `loglik`, plus 2 for each estimated parameter."""
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion: -2 `loglik`, plus log(`nobs`) for each estimated parameter."""
        return math.log(self.nobs) * self._parameters - 2 * self.loglik

    def confint(self, level: float = 0.95, method: str = "wald") -> Floats:
        """Confidence limits, shape (p, 2). `method="profile"` inverts the likelihood ratio."""
        return self._limits(level, method, list(range(len(self._names))))

    def _limits(self, level: float, method: str, places: list[int]) -> Floats:
        """Of some parameters alone, since each profile takes many fits."""
        check_choice("method", method, ("wald", "profile"))
        check_level(level)
        if method == "profile":
            return self._profile(level, places)
        with np.errstate(over="ignore"):
            margin = critical_value(level, self._df) * self.se
            return np.column_stack([self.coef - margin, self.coef + margin])[places]

    def estimate(self, g: Callable[[Mapping[str, float]], Any], level: float = 0.95) -> Estimate:
        """The delta method for `g({name: value})`, a function that returns one number."""
        if not callable(g):
            raise InputError("g must be a function, such as lambda b: b['x'] / b['z'].")
        values = NamedValues(dict(zip(self._names, self.coef.tolist(), strict=True)))
        value = g(values)
        if np.ndim(value) != 0:
            raise InputError(f"g must return one number, but it gave shape {np.shape(value)}.")
        gradient = np.zeros(len(self._names))
        for j, name in enumerate(self._names):
            if name in values.read:
                gradient[j] = values.slope(g, name, float(self.se[j]))
        return self._delta(float(value), gradient, level)

    def table(self, level: float = 0.95) -> "pd.DataFrame":
        """The coefficients with their standard errors, tests and Wald limits."""
        import pandas as pd

        return pd.DataFrame(self._columns(level), index=self.names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, without its rows. `lk.load` reads it back."""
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

    def _ratio_against(self, smaller: "Fit") -> float:
        """The fall in deviance from a fit nested in this one, or NaN if it is not."""
        raise NotImplementedError

    def _test_ratio(self, ratio: float, df: float, fits: Sequence["Fit"]) -> tuple[float, float]:
        """The statistic and the p-value of that fall, in a table of these fits."""
        from scipy.special import chdtrc

        return ratio, float(chdtrc(df, max(ratio, 0.0)))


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

    def slope(self, g: Callable[[Mapping[str, float]], Any], name: str, se: float) -> float:
        centre = self._values[name]
        if not math.isfinite(centre + se):
            return math.nan

        def moved(step: float) -> Any:
            return g(NamedValues({**self._values, name: centre + step}))

        # A power of two keeps centre + step exact, and a step below the centre keeps its sign.
        step = max(min(se, abs(centre) / 4 or se), 1e-4 * se, 1e-9 * abs(centre)) or 1.0
        return derivative(moved, 2.0 ** math.floor(math.log2(step)))


class _UnknownParameter(InputError, KeyError):
    __str__ = InputError.__str__
