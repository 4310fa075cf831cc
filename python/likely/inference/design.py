"""Random assignment of units to the arms of an experiment, and the test that follows from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Array, ArrayLike, DTypeLike, Flags, Indices
from likely.arguments import as_count
from likely.data.alignment import require_same_index
from likely.data.arrays import is_number
from likely.data.containers import is_pandas
from likely.data.labels import as_labels, in_order
from likely.data.memory import require_memory
from likely.errors import DataWarning, InputError, listing, suggestion, warn
from likely.inference.arrangements import Arrangements
from likely.inference.assignment import Plan, draw
from likely.inference.balance import balance_table
from likely.inference.permutation import Statistic, compare_groups, name_of, read_sample
from likely.inference.statistics import K_SAMPLE, TWO_SAMPLE
from likely.inference.tails import Method, Resamples
from likely.randomness import Seed, generator
from likely.results.permutation import PermutationResult
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd


class Design(Result):
    """A random assignment and the scheme that drew it, from `randomize`.

    It reads as the array `assignment`.

    Attributes:
        assignment: The arm of each unit.

    Examples:
        >>> design = lk.randomize(6, ["placebo", "drug"], rng=0)
        >>> int((design == "drug").sum())
        3
    """

    assignment: Array
    _codes: Indices
    _filled: Indices
    _plan: Plan

    def __init__(self, plan: Plan, rng: Seed) -> None:
        codes, filled = draw(plan, generator(rng))
        alike = len(set(map(type, plan.arms))) == 1
        assignment = np.array(plan.arms, dtype=None if alike else object)[codes]
        self._set(assignment=assignment, _codes=codes, _filled=filled, _plan=plan)

    @cached_property
    def blocks(self) -> Indices:
        """The block of each unit, from 0. Without `block_size` each stratum is one block."""
        self._set(blocks=self._plan.by_unit(np.arange(len(self._filled)).repeat(self._filled)))
        return self.blocks

    @cached_property
    def counts(self) -> Indices:
        """The units in each of `arms`."""
        self._set(counts=np.bincount(self._codes, minlength=len(self._plan.arms)))
        return self.counts

    @property
    def arms(self) -> list[object]:
        """The labels of the arms, in the order of `counts`."""
        return list(self._plan.arms)

    def redraw(self, rng: Seed = None) -> "Design":
        """Draw another assignment by the same scheme.

        Args:
            rng: A seed or a NumPy generator.

        Returns:
            A new design.

        Examples:
            >>> lk.randomize(9, [2, 1], rng=0).redraw(rng=1).counts
            array([6, 3])
        """
        return Design(self._plan, rng)

    def balance(self, covariates: object) -> "pd.DataFrame":
        """Compare the arms on their covariates.

        Args:
            covariates: A data frame, a dict of columns or an array, with a row for each unit.

        Returns:
            A row for each covariate, or for each level of a categorical one, with its mean in each
            arm. `std_difference` is the second arm minus the first, over the pooled standard
            deviation. With more arms it takes the highest minus the lowest.

        Examples:
            >>> site = ["north"] * 4 + ["south"] * 4
            >>> lk.randomize(8, strata=site, rng=0).balance({"site": site})
                           0    1  std_difference
            site[north]  0.5  0.5             0.0
            site[south]  0.5  0.5             0.0
        """
        self._require_own_index("covariates", covariates)
        return balance_table(covariates, self._codes, self._plan.arms)

    def test(
        self,
        outcome: ArrayLike,
        statistic: Statistic | None = None,
        alternative: str | None = None,
        arms: Sequence[object] | None = None,
        resamples: Resamples = 9999,
        rng: Seed = None,
    ) -> PermutationResult:
        """Test that no unit's outcome depends on its arm, by redrawing the assignment.

        Each block keeps its arm sizes. Two arms are compared as by `permutation_test`, with the
        second arm as x. More are compared as by `k_sample_test`.

        Args:
            outcome: One value for each unit.
            statistic: By default "mean_difference" for two arms, and "f" for more.
            alternative: For two arms, "two-sided" (the default), "less" or "greater".
            arms: The arms to compare, the baseline first. By default, all of them.
            resamples: The number of random assignments, or "exact" for all of them.
            rng: A seed or a NumPy generator.

        Returns:
            The test, with `statistic`, `p_value` and `mc_error`.

        Examples:
            >>> design = lk.randomize(8, rng=0)
            >>> test = design.test(10 + 2 * design.assignment, resamples="exact")
            >>> test.statistic, round(test.p_value, 3)
            (2.0, 0.029)
        """
        chosen = self._chosen(arms)
        two = len(chosen) == 2
        statistic = ("mean_difference" if two else "f") if statistic is None else statistic
        alternative = ("two-sided" if two else "greater") if alternative is None else alternative
        method = Method(alternative, resamples, rng)
        if not two and alternative != "greater":
            raise InputError(
                f"alternative={alternative!r} needs two arms, but there are {len(chosen)}. "
                "Name two with arms=."
            )
        sample = read_sample(outcome, "outcome", statistic)
        if len(sample.values) != len(self):
            raise InputError(
                f"outcome needs a value for each of the {len(self)} units, in their order, but it "
                f"has {len(sample.values)}."
            )
        self._require_own_index("outcome", outcome)
        chosen = chosen[::-1] if two else chosen
        group_of_arm = np.full(len(self.counts), -1)
        group_of_arm[chosen] = np.arange(len(chosen))
        groups = group_of_arm[self._codes]
        used = groups >= 0
        units = Arrangements(groups[used], as_labels(self.blocks[used], "blocks").codes)
        sample = sample._replace(values=sample.values[used])
        compared = compare_groups(statistic, TWO_SAMPLE if two else K_SAMPLE, sample, units)
        names = [self._plan.arms[arm] for arm in chosen]
        facts = {"arms": f"{names[0]!r} against {names[1]!r}" if two else listing(names)}
        return method.run(f"Randomisation test: {name_of(statistic)}", compared, units, facts)

    def _require_own_index(self, name: str, values: Any) -> None:
        if self._plan.row_index is not None and is_pandas(values):
            require_same_index("strata", self._plan.row_index, name, values.index)

    def _chosen(self, arms: Sequence[object] | None) -> list[int]:
        known = self._plan.arms
        names = known if arms is None else [arms] if np.ndim(arms) == 0 else list(arms)  # type: ignore[arg-type]
        for name in names:
            if name not in known:
                raise InputError(f"arms names {name!r}, which is no arm. {suggestion(name, known)}")
            if self.counts[known.index(name)] == 0:
                raise InputError(f"Arm {name!r} has no units. Name the others with arms=.")
        if len(names) < 2 or len(set(names)) < len(names):
            raise InputError(f"arms must name two different arms at least, but it is {arms!r}.")
        return [known.index(name) for name in names]

    def summary(self) -> Report:
        plan = self._plan
        facts: dict[str, object] = {"units": len(self)}
        title = "Complete randomisation"
        if plan.strata is not None:
            facts["strata"] = len(plan.members)
            title = "Stratified randomisation"
        if plan.block_sizes:
            facts["blocks"] = len(self._filled)
            facts["block size"] = " or ".join(map(str, plan.block_sizes))
            title = f"{'Permuted' if plan.strata is None else 'Stratified permuted'} blocks"
        columns = {"units": self.counts, "share": self.counts / len(self), "planned": plan.shares}
        return Report(title, facts, plan.arms, columns)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.assignment, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.assignment)

    def __iter__(self) -> Iterator[Any]:
        yield from self.assignment.tolist()

    def __getitem__(self, rows: Any) -> Any:
        return self.assignment[rows]

    def __eq__(self, other: object) -> Flags:  # type: ignore[override]
        return np.asarray(self.assignment == other)

    def __ne__(self, other: object) -> Flags:  # type: ignore[override]
        return np.asarray(self.assignment != other)


def randomize(
    n: int,
    arms: int | Sequence[object] | Mapping[Any, float] = 2,
    strata: object = None,
    block_size: int | Sequence[int] | None = None,
    rng: Seed = None,
) -> Design:
    """Assign `n` units to arms at random, in fixed proportions.

    Where an arm's proportion is not a whole number of units, it is rounded up or down at random,
    so that every unit has exactly that probability of the arm.

    Args:
        n: The number of units.
        arms: A number of equal arms, named 0, 1, ...; a list of their names; a list of ratios such
            as `[2, 1]`; or a dict from name to ratio.
        strata: A label for each unit, or several columns of them. Each stratum gets the ratio.
        block_size: Each run of this many units in a stratum gets the ratio. From a list of sizes,
            each block takes one at random.
        rng: A seed or a NumPy generator.

    Returns:
        The design, with `assignment`, `balance()` and `test()`.

    Examples:
        >>> design = lk.randomize(12, {"placebo": 1, "drug": 2}, block_size=6, rng=0)
        >>> design.arms, design.counts.tolist()
        (['placebo', 'drug'], [4, 8])
    """
    n = as_count(n, "n")
    require_memory(64 * n, f"A design of {n:,} units", "Assign them in parts.")
    names, ratios = _read_arms(arms)
    codes = None if strata is None else as_labels(strata, "strata", n).codes
    members, total = np.array([n]) if codes is None else np.bincount(codes), sum(ratios)
    shares = tuple(ratio / total for ratio in ratios)
    sizes = () if block_size is None else _read_block_sizes(block_size, shares)
    if len(members) == n > 1:
        warn(DataWarning("Each unit is its own stratum, so nothing is balanced. Merge strata."))
    index = strata.index if is_pandas(strata) else None  # type: ignore[attr-defined]
    plan = Plan(names, shares, codes if len(members) > 1 else None, members, sizes, index)
    return Design(plan, rng)


def _read_arms(arms: Any) -> tuple[tuple[object, ...], list[float]]:
    if isinstance(arms, str) or not hasattr(arms, "__iter__"):
        count = as_count(arms, "arms", least=2)
        require_memory(100 * count, f"{count:,} arms", "Check the order of the arguments.")
        return tuple(range(count)), [1.0] * count
    arms = in_order(arms)
    if hasattr(arms, "items"):
        names, ratios = [name for name, _ in arms.items()], [ratio for _, ratio in arms.items()]
    elif all(is_number(arm) for arm in arms):
        names, ratios = list(range(len(arms))), list(arms)
    else:
        names, ratios = np.asarray(arms, dtype=object).tolist(), [1] * len(arms)
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(f"arms needs two different arms at least, but it is {arms!r}.")
    for ratio in ratios:
        if not (isinstance(ratio, Real) and 0 < float(ratio) < math.inf):
            raise InputError(
                f"The ratios in arms must be positive numbers, but one is {ratio!r}. To name arms "
                "by numbers, pass a dict from name to ratio."
            )
    return tuple(names), [float(ratio) for ratio in ratios]


def _read_block_sizes(block_size: Any, shares: Sequence[float]) -> tuple[int, ...]:
    given = np.ravel(in_order(block_size)).tolist()
    sizes = tuple(as_count(size, "block_size", least=2) for size in given)
    if not sizes:
        raise InputError("block_size is empty. Pass a size, a list of sizes or None.")
    for size in sizes:
        require_memory(48 * size, f"A block of {size:,}", "Lower block_size.")
        if any(abs(math.remainder(size * share, 1)) > 1e-9 for share in shares):
            step = math.lcm(*(Fraction(share).limit_denominator().denominator for share in shares))
            raise InputError(
                f"block_size={size} cannot be divided among the arms in their ratio. "
                f"Use a multiple of {step}."
            )
    return sizes
