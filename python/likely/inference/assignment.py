"""Draws the arm of each unit, by blocks within strata."""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from likely._types import Indices
from likely.data.arrays import order_of
from likely.pickling import stored
from likely.randomness import Generator, dealt


@stored
class Plan(NamedTuple):
    """A scheme of assignment. `strata` has a code a unit, and `members` the size of each."""

    arms: tuple[object, ...]
    shares: tuple[float, ...]
    strata: Indices | None
    members: Indices
    block_sizes: tuple[int, ...]
    #: Of strata that came from pandas.
    row_index: Any = None

    def by_unit(self, values: Indices) -> Indices:
        """Values that are listed stratum by stratum, in the order of the units."""
        if self.strata is None:
            return values
        placed = np.empty_like(values)
        placed[order_of(self.strata)] = values
        return placed


def draw(plan: Plan, rng: Generator) -> tuple[Indices, Indices]:
    """The arm of each unit, and the number of units in each block.

    A block's places are spread evenly over the unit interval from a random start, and the arms
    divide that interval by their shares. A seed is the record of a trial's allocation, so the order
    in which random numbers are spent must not change.
    """
    cuts, least = list(accumulate(plan.shares[:-1])), min(plan.block_sizes, default=0)
    if plan.strata is None and not least:
        start, units = rng.random(), plan.members.item()
        ends = [0, *[min(math.ceil(cut * units - start), units) for cut in cuts], units]
        return dealt([b - a for a, b in pairwise(ends)], rng), plan.members
    sizes, filled = _blocks(plan, rng)
    firsts, codes = filled.cumsum() - filled, np.empty(filled.sum(), np.intp)
    by_size = order_of(sizes)
    for blocks in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1):
        size = sizes[blocks[0]]
        slots = np.arange(size)
        places = rng.permuted(np.tile(slots, (len(blocks), 1)), axis=1)
        starts = rng.random((len(blocks), 1))
        # Blocks of a stated size divide exactly, and their midpoints are safe from rounding.
        arms = np.searchsorted(cuts, (places + (0.5 if least else starts)) / size, side="right")
        used = slots < filled[blocks, None]
        codes[(firsts[blocks, None] + slots)[used]] = arms[used]
    return plan.by_unit(codes), filled


def _blocks(plan: Plan, rng: Generator) -> tuple[Indices, Indices]:
    """The size of each block, and its units. The last block of a stratum may be short of units."""
    if not plan.block_sizes:
        return plan.members, plan.members
    most = -(-plan.members // min(plan.block_sizes))
    sizes = rng.choice(np.array(plan.block_sizes, np.intp), most.sum())
    before = sizes.cumsum() - sizes
    left = (plan.members + before[most.cumsum() - most]).repeat(most) - before
    return sizes[left > 0], np.minimum(sizes, left)[left > 0]
