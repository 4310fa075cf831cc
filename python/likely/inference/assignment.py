"""Draws the arm of each unit, by blocks within strata."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from likely._types import Array, Indices
from likely.data.arrays import order_of
from likely.randomness import Generator, dealt


class Plan(NamedTuple):
    """A scheme of assignment. `strata` has a code a unit, and `members` the size of each."""

    arms: tuple[object, ...]
    shares: tuple[float, ...]
    strata: Indices | None
    members: Indices
    block_sizes: tuple[int, ...]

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
    cuts, units = list(accumulate(plan.shares[:-1])), int(plan.members.sum())
    if plan.strata is None and not plan.block_sizes:
        start = rng.random()
        ends = [0, *(min(math.ceil(cut * units - start), units) for cut in cuts), units]
        return dealt(np.array([b - a for a, b in pairwise(ends)]), rng), plan.members

    def blocks_of(size: int, count: int) -> Array:
        # Blocks of a stated size divide exactly, so there the start makes no difference.
        ranks = np.arange(size)
        places = np.empty((count, size), np.intp)
        places[:] = np.searchsorted(cuts, (ranks + 0.5) / size) if plan.block_sizes else ranks
        rng.permuted(places, axis=1, out=places)
        starts = rng.random((count, 1))
        if plan.block_sizes:
            return places
        spread = (places + starts) / size
        return np.searchsorted(cuts, spread, "right") if cuts[1:] else spread >= cuts[0]

    sizes, filled = _cut_blocks(plan.members, plan.block_sizes, rng)
    distinct = sorted(set(plan.block_sizes or sizes.tolist()))
    if len(distinct) == 1:
        codes = blocks_of(distinct[0], len(sizes)).ravel().astype(np.intp, copy=False)
    else:
        codes, firsts = np.empty(sizes.sum(), np.intp), sizes.cumsum() - sizes
        for size in distinct:
            own = firsts[sizes == size]
            codes[own[:, None] + np.arange(size)] = blocks_of(size, len(own))
    if len(codes) > units and plan.strata is not None:
        used = np.tile([True, False], len(sizes))
        codes = codes[used.repeat(np.column_stack([filled, sizes - filled]).ravel())]
    return plan.by_unit(codes[:units]), filled


def _cut_blocks(
    members: Indices, block_sizes: tuple[int, ...], rng: Generator
) -> tuple[Indices, Indices]:
    """The size of each block and its units, which in the last of a stratum may be fewer."""
    if not block_sizes:
        return members, members
    most = -(-members // min(block_sizes))
    ends = most.cumsum()
    if len(block_sizes) == 1:
        sizes = np.full(ends[-1], block_sizes[0])
        filled = sizes.copy()
        filled[ends - 1] = (members - 1) % block_sizes[0] + 1
        return sizes, filled
    sizes = rng.choice(block_sizes, ends[-1])
    before = sizes.cumsum() - sizes
    left = (members + before[ends - most]).repeat(most) - before
    return sizes[left > 0], np.minimum(sizes, left)[left > 0]
