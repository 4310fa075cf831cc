"""What every permutation test shares: its result and its p-value rule."""

import math
from collections.abc import Callable, Mapping
from typing import Self, TypeAlias

import numpy as np

from likely._types import Floats
from likely.errors import InputError
from likely.results.figures import plotted_by
from likely.results.report import Report, Result

ALTERNATIVES = ("two-sided", "less", "greater")

#: Values of a statistic under the null, or a function that draws them when they are first wanted.
Null: TypeAlias = Floats | Callable[[], Floats]
#: The most of them that a result keeps.
NULL_SIZE = 2000


def null_size(steps: float) -> int:
    """How many can be drawn in a second or so, if each takes so many steps of a nanosecond."""
    return int(min(max(1e9 / steps, 20), NULL_SIZE))


def tail_p_value(less: float, greater: float, alternative: str) -> float:
    """The tail that `alternative` names, or twice the smaller one."""
    tails = {"less": less, "greater": greater, "two-sided": 2 * min(less, greater)}
    return min(float(tails[alternative]), 1.0)


class _NoNull(InputError, AttributeError):
    pass


class PermutationResult(Result):
    """A test whose null distribution comes from rearranging the data.

    Attributes:
        statistic: The observed value of the statistic.
        p_value: The probability under the null of a statistic at least as extreme.
        alternative: "two-sided", "less" or "greater".
        exact: Whether every arrangement was counted.
        mc_error: The Monte Carlo standard error of `p_value`; 0 if exact.
        resamples: The number of random draws, or of all arrangements if exact.

    Examples:
        >>> test = lk.permutation_test([5, 6, 7], [1, 2, 3], resamples="exact")
        >>> test.exact, int(test.resamples)
        (True, 20)
    """

    statistic: float
    p_value: float
    exact: bool
    mc_error: float
    alternative: str
    resamples: float
    _title: str
    _facts: dict[str, object]
    _null: Null | None

    plot = plotted_by("permutation_null")

    def __init__(
        self,
        title: str,
        statistic: float,
        *,
        less: float,
        greater: float,
        resamples: float,
        exact: bool,
        alternative: str,
        facts: Mapping[str, object] | None = None,
        null: Null | None = None,
    ) -> None:
        """`less` and `greater` are the probabilities of the two tails, each with the ties."""
        p_value = tail_p_value(less, greater, alternative)
        sides = 2 if alternative == "two-sided" else 1
        tail = p_value / sides
        self._set(
            statistic=float(statistic),
            p_value=p_value,
            exact=exact,
            mc_error=0.0 if exact else sides * math.sqrt(tail * (1 - tail) / resamples),
            alternative=alternative,
            resamples=resamples,
            _title=title,
            _facts=dict(facts or {}),
            _null=null,
        )

    @property
    def null(self) -> Floats:
        """The statistic of up to 2,000 random arrangements."""
        if self._null is None:
            raise _NoNull("This test draws its null from the data, which a pickle does not keep.")
        if callable(self._null):
            self._set(_null=self._null())
        return np.asarray(self._null)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_null": None} if callable(self._null) else vars(self)

    @classmethod
    def from_draws(
        cls,
        title: str,
        statistic: float,
        *,
        resamples: int,
        at_least: int,
        at_most: int = 0,
        alternative: str = "greater",
        facts: Mapping[str, object] | None = None,
        null: Null | None = None,
    ) -> Self:
        """The Monte Carlo test, from how many draws gave at least, or at most, `statistic`.

        The observed arrangement counts as one more draw, so that the p-value is never 0 and the
        test holds its size (Phipson and Smyth 2010).
        """
        return cls(
            title,
            statistic,
            less=(at_most + 1) / (resamples + 1),
            greater=(at_least + 1) / (resamples + 1),
            resamples=resamples,
            exact=False,
            alternative=alternative,
            facts=facts,
            null=null,
        )

    def summary(self) -> Report:
        facts = {
            **self._facts,
            "statistic": self.statistic,
            "alternative": self.alternative,
            "p_value": self.p_value,
        }
        if self.exact:
            facts["exact, arrangements"] = self.resamples
        else:
            facts |= {"mc_error": self.mc_error, "resamples": self.resamples}
        return Report(self._title, facts)
