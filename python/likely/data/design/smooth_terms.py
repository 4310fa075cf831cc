"""Centres the smooths of a formula on the rows of its fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data import smooths
from likely.data.blocks import column_sums
from likely.data.design.model import Roles
from likely.data.encoding import PLAIN, Coding, constraint_key, value_of
from likely.data.evaluation import States
from likely.data.formula import Formula, is_smooth
from likely.data.frames import Frame
from likely.errors import InputError


def sum_smooths(formula: Formula, roles: Roles, frame: Frame) -> dict[str, Floats]:
    """The eigenvectors of each smooth, summed over the observations that the fit uses."""
    if not formula.has_smooths:
        return {}
    counts = np.broadcast_to(1.0, frame.rows or 0)
    if "frequencies" in roles.places:
        counts = roles.numbers("frequencies", frame)
    if (used := roles.used(frame)) is not None:
        counts = np.where(used, counts, 0)
    own = {term[0].tree.key: term[0] for term in formula.terms if is_smooth(term)}
    blocks = [value_of(each, frame, roles.states).block for each in own.values()]
    return dict(zip(own, column_sums(blocks, counts), strict=True))


def constraints_of(
    formula: Formula, states: States, codings: Mapping[str, Coding], sums: Mapping[str, Floats]
) -> tuple[dict[str, Any], dict[str, Coding]]:
    """The further states of the smooths, and their codings."""
    found, own = {}, {}
    for smooth, *by in filter(is_smooth, formula.terms):
        coding = codings[by[0].key] if by else None
        if coding is not None and coding.levels is None and coding != PLAIN:
            raise InputError(f"by= in {smooth.text} must be one column of numbers, or a factor.")
        # A curve that multiplies a column has a level of its own to estimate.
        how = "free" if coding == PLAIN else "centred"
        how = "interaction" if smooth.tree.head == "ti" else how
        # The first eigenvector is 1. The fit goes on to name a value that is not finite.
        totals = sums[smooth.tree.key]
        means = totals / totals[0] if np.isfinite(totals).all() and totals[0] else None
        means = np.eye(len(totals))[0] if means is None else means
        found[constraint_key(smooth)] = state = smooths.constrain(
            states[smooth.tree.key], means, how
        )
        own[smooth.key] = Coding(labels=tuple(str(j + 1) for j in range(len(state["penalties"]))))
    return found, own
