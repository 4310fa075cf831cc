"""The Mantel-Haenszel test and the common odds ratio of 2 x 2 tables in strata."""

import math
from functools import cached_property

import numpy as np

from likely._types import ArrayLike, Floats, Indices
from likely.data.arrays import as_numbers
from likely.errors import InputError, check_choice
from likely.inference import fourfold
from likely.results.permutation import ALTERNATIVES, tail_p_value
from likely.results.report import Report, Result
from likely.results.wald import check_level

#: For an exact test of several strata: the sum of their smallest margins, which bounds the work.
MOST_RANGE = 10**8


class MantelHaenszelResult(Result):
    """The result of `mantel_haenszel`.

    Attributes:
        tables: The counts, of shape (k, 2, 2).
        statistic: The chi-squared statistic or, if `exact`, the total of the top left cells.
        p_value: Of the hypothesis that the common odds ratio is 1.
        alternative: "two-sided", "less" or "greater".
        exact: Whether the test, the estimate and the limits are the exact conditional ones.

    Examples:
        >>> result = lk.mantel_haenszel([[[8, 2], [4, 6]], [[5, 5], [2, 8]]])
        >>> round(result.statistic, 3)
        4.979
    """

    tables: Indices
    statistic: float
    p_value: float
    alternative: str
    exact: bool

    def __init__(self, tables: Indices, exact: bool, alternative: str) -> None:
        self._set(tables=tables, exact=exact, alternative=alternative)
        strata = self._strata()
        if exact:
            statistic = float(tables[:, 0, 0].sum())
            p_value = fourfold.exact_p_value(strata, alternative)
        else:
            z = _score_statistic(strata)
            less, greater = (math.erfc(sign * z / math.sqrt(2)) / 2 for sign in (-1, 1))
            statistic, p_value = z * z, tail_p_value(less, greater, alternative)
        self._set(statistic=statistic, p_value=p_value)

    @cached_property
    def odds_ratio(self) -> float:
        """The Mantel-Haenszel estimate or, if `exact`, the conditional maximum likelihood one.

        It may be 0 or infinite, and is NaN if every table has an empty row or column.
        """
        if self.exact:
            return fourfold.conditional_odds_ratio(self._strata())
        return _estimate(self._strata())[0]

    def confint(self, level: float = 0.95) -> Floats:
        """Confidence limits for the common odds ratio. They are one-sided if the test is.

        Args:
            level: The confidence level.

        Returns:
            The lower and the upper limit. Unless `exact`, they use the variance of Robins, Breslow
            and Greenland (1986), and are NaN where the estimate is 0 or infinite.

        Examples:
            >>> lk.mantel_haenszel([[[8, 2], [4, 6]], [[5, 5], [2, 8]]]).confint().round(2)
            array([ 1.2 , 19.95])
        """
        if self.exact:
            return fourfold.exact_limits(self._strata(), level, self.alternative)
        from scipy.special import ndtri

        check_level(level)
        odds_ratio, se = _estimate(self._strata())
        tail = (1 - level) / (2 if self.alternative == "two-sided" else 1)
        factor = math.exp(-ndtri(tail) * se)
        lower = 0.0 if self.alternative == "less" else odds_ratio / factor
        return np.array([lower, math.inf if self.alternative == "greater" else odds_ratio * factor])

    def summary(self) -> Report:
        total, used = len(self.tables), len(self._strata())
        lower, upper = self.confint()
        facts = {
            "strata": total,
            "statistic": self.statistic,
            "alternative": self.alternative,
            "p_value": self.p_value,
            "odds_ratio": self.odds_ratio,
            "95% lower": lower,
            "95% upper": upper,
        }
        notes = []
        if used < total:
            notes.append(
                f"Strata with an empty row or column, which add nothing: {total - used:,}."
            )
        if not self.exact and self.odds_ratio in (0, math.inf):
            notes.append("An estimate of 0 or infinity has no standard error. Pass exact=True.")
        return Report(f"{'Exact ' if self.exact else ''}Mantel-Haenszel test", facts, notes=notes)

    def _strata(self) -> Indices:
        return fourfold.informative(self.tables)


def mantel_haenszel(
    tables: ArrayLike, exact: bool = False, *, alternative: str = "two-sided"
) -> MantelHaenszelResult:
    """Test for association in 2 x 2 tables that share one odds ratio, and estimate that ratio.

    There is no continuity correction. A table with an empty row or column adds nothing.

    Args:
        tables: Counts of shape (k, 2, 2), one table `[[a, b], [c, d]]` for each stratum. The odds
            ratio is that of ad / bc.
        exact: Whether to use the exact distribution given the margins, as `fisher_exact` does.
        alternative: "two-sided", or "less" or "greater" for an odds ratio below or above 1.

    Returns:
        The test, with `p_value`, `odds_ratio` and `confint()`.

    Examples:
        >>> tables = [[[8, 2], [4, 6]], [[5, 5], [2, 8]]]
        >>> result = lk.mantel_haenszel(tables)
        >>> round(result.odds_ratio, 2), round(result.p_value, 3)
        (4.89, 0.026)
        >>> round(lk.mantel_haenszel(tables, exact=True).p_value, 3)
        0.051
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    if not isinstance(exact, bool | np.bool_):
        raise InputError(f"exact must be True or False, but it is {exact!r:.60}.")
    numbers = as_numbers(tables, "tables")
    if numbers.shape[1:] != (2, 2) or not len(numbers):
        remedy = "Pass one 2 x 2 table for each stratum."
        if numbers.ndim == 3 and numbers.shape[:2] == (2, 2):
            remedy = "If the strata come last, as in R, pass numpy.moveaxis(tables, -1, 0)."
        raise InputError(f"tables needs the shape (k, 2, 2), but it has {numbers.shape}. {remedy}")
    counts = fourfold.whole_counts(numbers, "tables")
    margins = fourfold.smallest_margins(counts.reshape(-1, 4))
    if exact and np.count_nonzero(margins) > 1 and margins.sum() > MOST_RANGE:
        raise InputError(
            f"tables is too large for an exact test: the smallest margins of the strata add up to "
            f"{margins.sum():,}, past the limit of {MOST_RANGE:,}. Pass exact=False."
        )
    return MantelHaenszelResult(counts, bool(exact), alternative)


def _score_statistic(strata: Indices) -> float:
    """The total of the top left cells in standard units, given the margins."""
    if not len(strata):
        return math.nan
    a, b, c, d = strata.T.astype(np.float64)
    n = a + b + c + d
    variance = (a + b) * (c + d) * (a + c) * (b + d) / (n * n * (n - 1))
    return float(((a * d - b * c) / n).sum() / math.sqrt(variance.sum()))


def _estimate(strata: Indices) -> tuple[float, float]:
    """The Mantel-Haenszel odds ratio, and the standard error of its logarithm."""
    a, b, c, d = strata.T.astype(np.float64)
    n = a + b + c + d
    concordant, discordant = a * d / n, b * c / n
    r, s = concordant.sum(), discordant.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = (concordant / r + discordant / s) * ((a + d) / r + (b + c) / s) / (2 * n)
        return float(r / s), math.sqrt(terms.sum())
