"""Fisher's exact test: inference on a table of counts, conditional on its margins."""

import math
from functools import cached_property

import numpy as np

from likely._native import core
from likely._types import ArrayLike, Floats, Indices
from likely.data.arrays import as_numbers
from likely.errors import InputError, check_choice
from likely.inference.fourfold import (
    conditional_odds_ratio,
    exact_limits,
    exact_p_value,
    informative,
    whole_counts,
)
from likely.inference.tails import Resamples, draws_of
from likely.randomness import Seed, core_seed
from likely.results.permutation import ALTERNATIVES, PermutationResult
from likely.results.report import Report, Result

#: For tables larger than 2 x 2: probabilities worked out, and held at once.
MOST_STEPS = 2_000_000_000
MOST_STORED = 20_000_000


class FisherResult(Result):
    """The result of `fisher_exact`.

    Attributes:
        table: The counts.
        p_value: Of the hypothesis that rows and columns are independent.
        alternative: "two-sided", "less" or "greater".
        exact: False if the p-value comes from random tables.
        mc_error: The Monte Carlo standard error of `p_value`; 0 if exact.

    Examples:
        >>> round(lk.fisher_exact([[86, 29], [44, 30]]).odds_ratio, 2)
        2.01
    """

    table: Indices
    p_value: float
    alternative: str
    exact: bool
    mc_error: float

    def __init__(
        self, table: Indices, p_value: float, alternative: str, mc_error: float | None = None
    ) -> None:
        self._set(
            table=table,
            p_value=min(p_value, 1.0),
            alternative=alternative,
            exact=mc_error is None,
            mc_error=mc_error or 0.0,
        )

    @cached_property
    def odds_ratio(self) -> float:
        """The conditional maximum likelihood estimate, of a 2 x 2 table. NaN if a margin is 0."""
        return conditional_odds_ratio(self._fourfold())

    def confint(self, level: float = 0.95) -> Floats:
        """Exact confidence limits for the odds ratio of a 2 x 2 table.

        Args:
            level: The confidence level.

        Returns:
            The lower and the upper limit. They are one-sided if the test is.

        Examples:
            >>> lk.fisher_exact([[86, 29], [44, 30]]).confint().round(2)
            array([1.03, 3.96])
        """
        return exact_limits(self._fourfold(), level, self.alternative)

    def summary(self) -> Report:
        facts: dict[str, object] = {"alternative": self.alternative, "p_value": self.p_value}
        if not self.exact:
            facts["mc_error"] = self.mc_error
        if self.table.shape == (2, 2):
            lower, upper = self.confint()
            facts |= {"odds_ratio": self.odds_ratio, "95% lower": lower, "95% upper": upper}
        rows, columns = self.table.shape
        kind = "exact" if self.exact else "Monte Carlo"
        return Report(f"Fisher's {kind} test of a {rows} x {columns} table", facts)

    def _fourfold(self) -> Indices:
        if self.table.shape != (2, 2):
            raise _NoOddsRatio(
                f"Only a 2 x 2 table has an odds ratio, but this has shape {self.table.shape}."
            )
        return informative(self.table)


class _NoOddsRatio(InputError, AttributeError):
    pass


def fisher_exact(
    table: ArrayLike,
    alternative: str = "two-sided",
    *,
    resamples: Resamples = "exact",
    rng: Seed = None,
) -> FisherResult:
    """Test that the rows and columns of a table of counts are independent.

    The two-sided p-value is the probability, given the margins, of a table no more probable than
    this one.

    Args:
        table: Counts, with at least two rows and two columns.
        alternative: "two-sided" or, for the odds ratio of a 2 x 2 table, "less" or "greater".
        resamples: A number of random tables, for a table too large to test exactly. A 2 x 2 table
            is always tested exactly.
        rng: A seed or a NumPy generator.

    Returns:
        The test, with `p_value` and, for a 2 x 2 table, `odds_ratio` and `confint()`.

    Examples:
        >>> round(lk.fisher_exact([[86, 29], [44, 30]]).p_value, 3)
        0.036
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    draws, counts = draws_of(resamples), _as_counts(table)
    used = counts
    if counts.shape != (2, 2):
        if alternative != "two-sided":
            raise InputError(
                f"alternative={alternative!r} needs a 2 x 2 table, but its shape is "
                f"{counts.shape}. Use 'two-sided'."
            )
        used = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(used.shape) < 2:
        return FisherResult(counts, 1.0, alternative)
    if used.shape == (2, 2):
        return FisherResult(counts, exact_p_value(informative(used), alternative), alternative)
    if draws:
        rarer = core.resampling.count_rarer_tables(used, draws, core_seed(rng))
        drawn = PermutationResult.from_draws("", math.nan, resamples=draws, at_least=rarer)
        return FisherResult(counts, drawn.p_value, alternative, drawn.mc_error)
    return FisherResult(counts, _network_p_value(used), alternative)


def _as_counts(table: object) -> Indices:
    numbers = as_numbers(table, "table")
    if numbers.ndim != 2 or min(numbers.shape) < 2:
        raise InputError(
            f"table needs two rows and two columns at least, but its shape is {numbers.shape}. "
            "To count pairs of labels, use pandas.crosstab."
        )
    return whole_counts(numbers, "table")


def _network_p_value(table: Indices) -> float:
    p_value = core.resampling.network_p_value(table, MOST_STEPS, MOST_STORED)
    if not math.isnan(p_value):
        return p_value
    if _log_p_bound(table) < math.log(1e-250):
        return 0.0
    rows, columns = table.shape
    raise InputError(
        f"This {rows} x {columns} table of {table.sum():,} counts is too large for an exact test, "
        f"which is limited to {MOST_STEPS:.0e} steps and {MOST_STORED:.0e} stored probabilities. "
        "Pass a count, such as resamples=99_999, for a Monte Carlo test."
    )


def _log_p_bound(table: Indices) -> float:
    """The p-value is at most the table's own probability times the number of tables."""
    from scipy.special import gammaln

    def log_factorials(counts: Indices) -> float:
        return float(np.sum(gammaln(counts + 1.0)))

    rows, columns = table.sum(axis=1), table.sum(axis=0)
    own = log_factorials(rows) + log_factorials(columns) - log_factorials(table)
    return (
        own - math.lgamma(rows.sum() + 1) + float(np.log1p(np.minimum.outer(rows, columns)).sum())
    )
