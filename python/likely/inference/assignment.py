"""Draws the arm of each unit, by blocks within strata."""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from likely._native import core
from likely._types import Indices
from likely.data.arrays import order_of
from likely.randomness import Generator, dealt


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
    divide that interval by their shares.
    """
    cuts, least = list(accumulate(plan.shares[:-1])), min(plan.block_sizes, default=0)
    if plan.strata is None and not least:
        start, units = rng.random(), plan.members.item()
        ends = [0, *[min(math.ceil(cut * units - start), units) for cut in cuts], units]
        return dealt([b - a for a, b in pairwise(ends)], rng), plan.members
    sizes = np.array(plan.block_sizes, np.intp)
    if len(sizes) > 1:
        sizes = rng.choice(sizes, (-(-plan.members // least)).sum())
    with (bits := rng.bit_generator).lock:
        codes, filled = core.resampling.assign_blocks(
            plan.members, sizes, least, cuts, bits.capsule
        )
    return plan.by_unit(codes), filled
