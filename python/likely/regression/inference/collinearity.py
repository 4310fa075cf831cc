"""How much the other terms inflate the variance of each term."""

import math
from typing import TYPE_CHECKING

import numpy as np

from likely._types import Array, Floats
from likely.regression.inference.submodels import constraints_of, places_of
from likely.regression.wald_fit import WaldFit

if TYPE_CHECKING:
    import pandas as pd


def _triangle(matrix: Array) -> Floats:
    return np.asarray(np.linalg.qr(matrix, "r"))


def inflation_factors(fit: WaldFit) -> "pd.Series":
    """Fox and Monette's (1992) det(R11) det(R22) / det(R), for the correlations R of the slopes."""
    import pandas as pd

    maximum, terms = fit._maximum, fit.terms
    kept = [j for j in places_of(fit, terms) if np.isfinite(fit.coef[j])]
    # The centred and the design's own columns have the same slopes. A root keeps their digits.
    free = maximum.inverse.diagonal() > 0
    root = np.zeros((len(free), free.sum()))
    root[free] = np.linalg.cholesky(maximum.inverse[np.ix_(free, free)])
    root = maximum.basis.to_centred(root)[kept]
    root = _triangle((root / np.linalg.norm(root, axis=1, keepdims=True)).T)
    inverse, where = np.linalg.inv(root).T, {j: k for k, j in enumerate(kept)}
    factors = {}
    for term in terms:
        places = fit._term_places(term)
        if len(constraints_of(fit, [term]) if fit.aliased else places) < len(places):
            factors[term] = math.inf
        elif all(j in where for j in places):
            own = [where[j] for j in places]
            sizes = [_triangle(each[:, own]).diagonal() for each in (root, inverse)]
            factors[term] = float(np.exp(2 * np.log(np.abs(sizes)).sum()))
    return pd.Series(factors, pd.Index(terms, name="term"), float, "vif")
