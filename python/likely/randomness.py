"""From `rng=` to a generator, a seed for the core, or a random deal."""

from typing import TypeAlias

import numpy as np

from likely._native import core
from likely._types import Indices
from likely.errors import InputError

# Quoted, because NumPy loads its random module on first use.
Seed: TypeAlias = "int | np.random.Generator | None"
Generator: TypeAlias = "np.random.Generator"


def generator(rng: Seed) -> Generator:
    """The generator that `rng=` stands for. One that the user passes is advanced, not copied."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng must be a whole number of at least 0, a numpy.random.Generator or None, "
            f"but it is {rng!r:.60}."
        ) from error


def core_seed(rng: Seed) -> int:
    """The 64 bits that seed the core's generator."""
    return int(generator(rng).integers(2**64, dtype=np.uint64))


def dealt(counts: list[int], rng: Generator) -> Indices:
    """Codes in a random order, each as often as `counts` says. The core beats NumPy's shuffle."""
    with (bits := rng.bit_generator).lock:
        return core.resampling.deal_codes(counts, bits.capsule)
