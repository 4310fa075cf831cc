"""Random assignment of units to the arms of an experiment, and the test that follows from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from likely._types import Array, Floats, Indices
from likely.arguments import as_count
from likely.data.arrays import is_number
from likely.data.labels import as_labels
from likely.data.memory import require_memory
from likely.errors import DataWarning, InputError, listing, suggestion, warn
from likely.inference.arrangements import Arrangements
from likely.inference.balance import balance_table
from likely.inference.permutation import Statistic, compare_groups, name_of, read_sample
from likely.inference.statistics import K_SAMPLE, TWO_SAMPLE
from likely.inference.tails import Method, Resamples
from likely.randomness import Generator, Seed, dealt, generator
from likely.results.permutation import PermutationResult
from likely.results.report import Report, Result

if TYPE_CHECKING:
    import pandas as pd


class _Plan(NamedTuple):
    arms: tuple[object, ...]
    shares: Floats
    strata: Indices
    block_sizes: tuple[int, ...]


class Design(Result):
    """An assignment, with the scheme that drew it. It reads as the array `assignment`.

    Attributes:
        assignment: The arm of each unit.
        blocks: The block of each unit, from 0. Without `block_size` each stratum is one block.
        counts: The units in each of `arms`.
    """

    assignment: Array
    blocks: Indices
    counts: Indices
    _codes: Indices
    _plan: _Plan

    def __init__(self, plan: _Plan, rng: Seed) -> None:
        codes, blocks = _draw(plan, generator(rng))
        same_type = len({type(arm) for arm in plan.arms}) == 1
        self._set(
            assignment=np.array(plan.arms, dtype=None if same_type else object)[codes],
            blocks=blocks,
            counts=np.bincount(codes, minlength=len(plan.arms)),
            _codes=codes,
            _plan=plan,
        )

    @property
    def arms(self) -> list[object]:
        """The labels of the arms, in the order of `counts`."""
        return list(self._plan.arms)

    def redraw(self, rng: Seed = None) -> "Design":
        """Another assignment by the same scheme."""
        return Design(self._plan, rng)

    def balance(self, covariates: object) -> "pd.DataFrame":
        """Each covariate's mean in each arm, and the standardised difference between arms.

        A column of labels gives a row for each level. The difference is the second arm less the
        first, or among more arms the highest less the lowest, over the pooled standard deviation.
        """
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

        Each block keeps the arm sizes that it had. Two arms are compared as by `permutation_test`,
        with the second arm as x. More are compared as by `k_sample_test`.

        Args:
            arms: The arms to compare, the baseline first. By default, all of them.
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
        if plan.strata.any():
            facts["strata"] = int(plan.strata.max()) + 1
            title = "Stratified randomisation"
        if plan.block_sizes:
            facts["blocks"] = int(self.blocks.max()) + 1
            facts["block size"] = " or ".join(map(str, plan.block_sizes))
            title = f"{'Stratified permuted' if plan.strata.any() else 'Permuted'} blocks"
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

    def __eq__(self, other: object) -> Any:
        return self.assignment == other

    def __ne__(self, other: object) -> Any:
        return self.assignment != other


def randomize(
    n: int,
    arms: int | Sequence[object] | Mapping[Any, float] = 2,
    strata: object = None,
    block_size: int | Sequence[int] | None = None,
    rng: Seed = None,
) -> Design:
    """Assign `n` units to arms at random, in fixed shares.

    Where a share is not a whole number of units, chance rounds it up or down so that every unit
    has exactly that probability of the arm.

    Args:
        arms: A count of equal arms, 0, 1, ...; a list of their names; a list of ratios such as
            `[2, 1]`; or a dict from name to ratio.
        strata: A label for each unit, or several columns of them. Each stratum gets the shares.
        block_size: Each run of this many units of a stratum gets the shares. From a list of
            sizes, each block takes one at random.
    """
    n = as_count(n, "n")
    require_memory(64 * n, f"A design of {n:,} units", "Assign them in parts.")
    names, ratios = _read_arms(arms)
    codes = np.zeros(n, dtype=np.intp) if strata is None else as_labels(strata, "strata", n).codes
    shares = np.array(ratios) / sum(ratios)
    sizes = () if block_size is None else _read_block_sizes(block_size, shares)
    if n > 1 and codes.max() == n - 1:
        warn(DataWarning("Each unit is its own stratum, so nothing is balanced. Merge strata."))
    return Design(_Plan(names, shares, codes, sizes), rng)


def _read_arms(arms: Any) -> tuple[tuple[object, ...], list[float]]:
    if isinstance(arms, str) or not hasattr(arms, "__iter__"):
        count = as_count(arms, "arms", least=2)
        require_memory(100 * count, f"{count:,} arms", "Check the order of the arguments.")
        return tuple(range(count)), [1.0] * count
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


def _read_block_sizes(block_size: Any, shares: Floats) -> tuple[int, ...]:
    sizes = tuple(as_count(size, "block_size", least=2) for size in np.ravel(block_size).tolist())
    if not sizes:
        raise InputError("block_size is empty. Pass a size, a list of sizes or None.")
    for size in sizes:
        require_memory(24 * size, f"A block of {size:,}", "Lower block_size.")
        if np.abs(size * shares - np.rint(size * shares)).max() > 1e-9:
            step = math.lcm(*(Fraction(share).limit_denominator().denominator for share in shares))
            raise InputError(
                f"block_size={size} cannot be divided among the arms in their ratio. "
                f"Use a multiple of {step}."
            )
    return sizes


def _draw(plan: _Plan, rng: Generator) -> tuple[Indices, Indices]:
    """The arm and the block of each unit."""
    members = np.bincount(plan.strata)
    if len(members) == 1 and not plan.block_sizes:
        # One block. The count of each arm is that of the places below, which need not be listed.
        n = int(members[0])
        ends = np.minimum(np.ceil(plan.shares.cumsum()[:-1] * n - rng.random()), n).astype(np.intp)
        return dealt(np.diff([0, *ends.tolist(), n]), rng), np.zeros(n, dtype=np.intp)
    sizes, filled = _cut_blocks(members, plan.block_sizes, rng)
    block = np.arange(len(sizes)).repeat(filled)
    position = np.arange(len(block)) - (filled.cumsum() - filled)[block]

    # A block's places are spread evenly over the unit interval from a random start, and the arms
    # divide that interval by their shares.
    places = np.empty(len(block))
    for size in np.unique(sizes).tolist():
        own = sizes == size
        ranks = rng.permuted(np.broadcast_to(np.arange(size), (own.sum(), size)), axis=1)
        spread = (ranks + rng.random((len(ranks), 1))) / size
        inside = own[block]
        places[inside] = spread[(own.cumsum() - 1)[block[inside]], position[inside]]

    unit = np.argsort(plan.strata, kind="stable")
    codes, blocks = np.empty_like(unit), np.empty_like(unit)
    codes[unit] = np.searchsorted(plan.shares.cumsum()[:-1], places, side="right")
    blocks[unit] = block
    return codes, blocks


def _cut_blocks(
    members: Indices, block_sizes: tuple[int, ...], rng: Generator
) -> tuple[Indices, Indices]:
    """The size of each block and its units, which in the last of a stratum may be fewer."""
    if not block_sizes:
        return members, members
    most = -(-members // min(block_sizes))
    stratum = np.arange(len(members)).repeat(most)
    sizes = rng.choice(block_sizes, len(stratum))
    before = sizes.cumsum() - sizes
    left = members[stratum] - (before - before[most.cumsum() - most][stratum])
    return sizes[left > 0], np.minimum(sizes, left)[left > 0]
