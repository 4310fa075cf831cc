"""The score test that an ordinal model's slopes are the same at every threshold (Peterson and
Harrell 1990). It needs no fit of the larger model, whose probabilities may be negative."""

from typing import TYPE_CHECKING

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.data.design.model import Batch
from likely.data.encoding import refuse_if_wide
from likely.data.formula import MOST_COEFFICIENTS
from likely.errors import InputError
from likely.regression.inference.scores import LEAST_SQUARES, RowScores, units_of
from likely.regression.predictor import Design, used_flags
from likely.regression.wald_fit import WaldFit
from likely.results.wald import chi_squared_p

if TYPE_CHECKING:
    import pandas as pd


def test(fit: WaldFit) -> "pd.DataFrame":
    import pandas as pd
    from scipy.linalg import cho_factor, cho_solve

    cuts = fit._family.thresholds
    if cuts < 2:
        has = "two classes" if cuts else f"family={fit.family!r}"
        raise InputError(
            f"The test of proportional odds needs family='ordinal' and three or more classes, "
            f"but the fit has {has}."
        )
    fit._require_likelihood("The test of proportional odds")
    if fit.infinite:
        raise InputError("The test of proportional odds needs finite estimates, not separation.")
    # One column of ones and the slopes, for each threshold in turn.
    kept = [0, *(j for j in range(cuts, len(fit.coef)) if np.isfinite(fit.coef[j]))]
    refuse_if_wide(cuts * len(kept), MOST_COEFFICIENTS, lambda: "Merge some classes for this test.")
    score, information = _derivatives(fit, kept)
    unit = np.eye(len(kept))
    fitted = np.hstack([np.kron(np.eye(cuts), unit[:, :1]), np.tile(unit[:, 1:], (cuts, 1))])

    def statistic(places: list[int]) -> tuple[int, float]:
        freed = np.kron(np.eye(cuts)[:, 1:], unit[:, np.isin(kept, places)])
        span = np.hstack([fitted, freed])
        own = span.T @ score
        try:
            return freed.shape[1], own @ cho_solve(cho_factor(span.T @ information @ span), own)
        except np.linalg.LinAlgError:
            return freed.shape[1], np.nan

    tests = {"all": kept[1:]} | {term: fit._term_places(term) for term in fit.terms}
    df, statistics = np.array(list(map(statistic, tests.values()))).T
    p_values = np.where(df > 0, chi_squared_p(statistics, np.maximum(df, 1)), np.nan)
    return pd.DataFrame(
        {"df": df.astype(int), "statistic": statistics, "p_value": p_values},
        pd.Index(list(tests), name="term"),
    )


def _derivatives(fit: WaldFit, kept: list[int]) -> tuple[Floats, Floats]:
    """The score and the expected information of the model with slopes for each threshold."""
    source, cuts, size = RowScores.of(fit), fit._family.thresholds, len(fit.coef)
    # The statistic does not depend on the centres, but its digits do.
    means = fit._data.reduce(_column_sums)
    centre = [0.0] * cuts + (means[cuts:] / means[0]).tolist()

    def work(batch: Batch) -> Floats:
        used, basis = used_flags(batch), core.glm.Basis(centre, (), None)
        scores = np.where(used[:, None], source.scores(batch), 0)
        weights = source.describe(batch, "weights").reshape(-1, cuts + 1, cuts + 1)

        def summed(y: Floats, weight: Floats | float) -> "core.glm.Sums":
            columns = {"y": y, "weights": np.ones(batch.count) * weight}
            rows = Batch(batch.model, batch.frame, batch.blocks, columns, used).rows
            request = core.glm.Request(
                LEAST_SQUARES.native, basis, "basis", np.zeros(size), "expected"
            )
            return core.glm.evaluate(rows, request)

        found = np.zeros((cuts, len(kept), cuts * len(kept) + 1))
        blocks = found[..., :-1].reshape(cuts, len(kept), cuts, len(kept))
        for t in range(cuts):
            found[t, :, -1] = summed(scores[:, t + 1].copy(), 1.0).score[kept]
            for u, sign in ((t, 1), (t - 1, -1))[: t + 1]:
                weight = np.maximum(sign * weights[:, t + 1, u + 1], 0) * units_of(batch)
                gram = summed(np.zeros(batch.count), weight).information
                blocks[t, :, u] = blocks[u, :, t] = sign * gram[np.ix_(kept, kept)]
        return found.reshape(cuts * len(kept), -1)

    found = fit._data.reduce(work)
    return found[:, -1], found[:, :-1]


def _column_sums(batch: Batch) -> Floats:
    used = used_flags(batch)
    return Design.of(batch.without(~used)).sums(used[:, None].astype(float)).ravel()
