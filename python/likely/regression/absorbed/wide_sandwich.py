"""Sandwiches for a plain factor with very many levels, from the fit that absorbs it.

They are held by their parts. A product of the square matrices would also lose its digits where the
levels differ much in weight.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from likely._types import Floats
from likely.data.design.model import Batch
from likely.regression.absorbed.errors import nested_factors
from likely.regression.absorbed.fit import AbsorbedFit
from likely.regression.absorbed.projection import known_codes
from likely.regression.inference.clusters import multiway_meat
from likely.regression.inference.sandwich import row_meat, score_factors
from likely.regression.inference.scores import RowScores, units_of
from likely.regression.predictor import used_flags
from likely.regression.structured import Structured
from likely.regression.wald_fit import EPSILON


def sandwich(
    fit: AbsorbedFit,
    slopes: Floats,
    by_row: tuple[Callable[[Floats], Structured], Callable[[Floats], Floats]] | None,
    kind: str,
    ways: Sequence[Any],
) -> tuple[Structured, Floats, list[int]] | None:
    """The sandwich, its rounding and the number of clusters; None if clusters cross the levels.

    Args:
        fit: With the factor absorbed.
        slopes: How the coefficients move with those of the other columns.
        by_row: What gives their covariance from the variances of the levels' own errors, and what
            turns columns of effects into them. None if a level is aliased.
        kind: Of the sandwich.
        ways: The cluster variables.
    """
    source, inverse = RowScores.of(fit), fit._maximum.inverse
    q, levels, bread = len(inverse), fit._model.groups[0].count, slopes @ inverse
    if ways:
        if len(ways) > 1 or not nested_factors(fit._data, ways)[0]:
            return None
        # A level's scores add to 0, so its coefficient varies only with the other columns'.
        meat, unsigned, counts = multiway_meat(fit._data, source, list(ways))
        product = Structured(np.zeros(len(bread)), bread, meat)
        return product, 256 * EPSILON * bread**2 @ unsigned, counts
    if by_row is None:
        return None
    spread, convert = by_row

    def by_level(batch: Batch) -> Floats:
        """The sums of squared scores, and of those times the columns' remainders."""
        scores = source.scores(batch) * score_factors(source, batch, kind)[:, None]
        squares = np.where(used_flags(batch), scores[:, 0] ** 2 / units_of(batch), 0)
        codes = known_codes(batch.groups[0].codes, levels)
        totals = np.bincount(codes, squares, levels + 1)[:-1]
        return np.column_stack([totals, source.group_sums(batch, squares[:, None], codes, levels)])

    meat, solve = row_meat(fit, source, kind), fit._errors.projection.solve
    sums = solve(fit._data.reduce(by_level))
    own = spread(solve(sums[:, :1])[:, 0])
    inner = np.pad(own.inner, (0, q))
    inner[:q, :q] = inverse @ meat @ inverse
    inner[:q, q + 1 :] = inner[q + 1 :, :q] = np.eye(q)
    product = Structured(own.own, np.hstack([own.loadings, convert(sums[:, 1:] @ inverse)]), inner)
    return product, 256 * EPSILON * bread**2 @ meat.diagonal(), []
