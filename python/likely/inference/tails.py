"""Chooses how to find the tails of a statistic: random draws, convolution or enumeration."""

from collections.abc import Mapping
from typing import Literal, NoReturn, TypeAlias

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.arguments import as_count
from likely.errors import InputError, check_choice
from likely.inference.arrangements import Arrangements
from likely.inference.callables import UserStatistic
from likely.inference.convolution import WholeSum
from likely.inference.statistics import Comparison
from likely.randomness import Seed, core_seed
from likely.results.permutation import ALTERNATIVES, NULL_SIZE, PermutationResult, null_size

Resamples: TypeAlias = int | Literal["exact"]

MOST_ARRANGEMENTS = 3_000_000_000
MOST_CALLS = 200_000_000
MOST_STEPS = 1e11
MOST_CELLS = 6e7
#: An arrangement takes as long to visit as about this many steps of a convolution.
_STEPS_AN_ARRANGEMENT = 10
_ALWAYS_QUICK = 50_000


def draws_of(resamples: object) -> int:
    """The number of random draws, which is 0 for an exact test."""
    if isinstance(resamples, str):
        if resamples != "exact":
            raise InputError(f"resamples must be a count or 'exact', but it is {resamples!r}.")
        return 0
    return as_count(resamples, "resamples")


class Method:
    """How a test is to be run."""

    def __init__(self, alternative: str, resamples: Resamples, rng: Seed) -> None:
        check_choice("alternative", alternative, ALTERNATIVES)
        self._alternative = alternative
        self._draws = draws_of(resamples)
        self._seed = core_seed(rng) if self._draws else 0

    def run(
        self,
        title: str,
        statistic: Comparison | UserStatistic,
        units: Arrangements,
        facts: Mapping[str, object],
    ) -> PermutationResult:
        if units.fixed:
            raise InputError(
                "No stratum holds two of the groups, so nothing can be rearranged. Check that the "
                "strata have the same labels in each group, or merge some."
            )
        observed = statistic.observed
        facts = {**facts, "strata": len(units.sizes)} if units.stratified else facts
        if self._draws:
            at_most, at_least, null = _tally(statistic, units, self._draws, self._seed)
            return PermutationResult.from_draws(
                title,
                observed,
                resamples=self._draws,
                at_least=at_least,
                at_most=at_most,
                alternative=self._alternative,
                facts=facts,
                null=null,
            )
        less, greater = self._exact_tails(statistic, units)
        return PermutationResult(
            title,
            observed,
            less=less,
            greater=greater,
            resamples=units.count,
            exact=True,
            alternative=self._alternative,
            facts=facts,
            null=lambda: _tally(statistic, units, null_size(len(units.order)), 0)[2],
        )

    def _exact_tails(
        self, statistic: Comparison | UserStatistic, units: Arrangements
    ) -> tuple[float, float]:
        limit, reason = MOST_ARRANGEMENTS, ""
        if isinstance(statistic, UserStatistic):
            limit = MOST_CALLS
        elif statistic.whole_sum and units.count > _ALWAYS_QUICK:
            whole = WholeSum(statistic.values, units)
            quicker = whole.steps < min(_STEPS_AN_ARRANGEMENT * units.count, MOST_STEPS)
            if quicker and whole.cells <= MOST_CELLS:
                return whole.tails()
            reason = ", and their sums take too many values to be counted by convolution"
        if units.count > limit:
            _refuse(units, limit, reason)
        at_most, at_least, _ = _tally(statistic, units, 0, 0)
        return at_most / units.count, at_least / units.count


def _tally(
    statistic: Comparison | UserStatistic, units: Arrangements, draws: int, seed: int
) -> tuple[int, int, Floats]:
    """The counts in the two tails, and the statistic of the first draws. No draws means all."""
    kept = np.empty(min(draws, NULL_SIZE))
    if isinstance(statistic, UserStatistic):
        return *statistic.tally(draws, seed, kept), kept
    tails = core.resampling.tally(
        units.runs,
        statistic.kind,
        statistic.values,
        statistic.scores,
        statistic.ranks,
        statistic.lower,
        statistic.upper,
        0 if draws else units.count,
        draws,
        seed,
        kept,
    )
    with np.errstate(all="ignore"):
        return *tails, statistic.statistic_of(kept)


def _refuse(units: Arrangements, limit: int, reason: str) -> NoReturn:
    power, fraction = divmod(units.log10_count, 1)
    raise InputError(
        f"resamples='exact' would visit {10**fraction:.1f}e{power:.0f} arrangements, past the "
        f"limit of {limit:,}{reason}. Pass a count, such as resamples=99_999, for a Monte Carlo "
        "test."
    )
