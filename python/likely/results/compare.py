"""Several fits of the same data side by side."""

import math
from typing import TYPE_CHECKING

from likely.errors import InputError
from likely.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd


def compare(*fits: Fit) -> "pd.DataFrame":
    """Tabulate log-likelihood, AIC and BIC, one row a fit in the order given.

    Where a fit and the one before it are nested, in either order, `df`, `statistic` and `p_value`
    give their likelihood-ratio test; elsewhere they are NaN. Fits on different rows are refused.

    The code of a likelihood cannot be inspected, so of two `mle` fits the smaller is taken to be
    nested if the larger has all its parameters' names. Name them apart if it is not.

    As in R, an estimated dispersion is that of the family's largest fit in the table, and if all
    the fits are from `lm`, the test is F.
    """
    import pandas as pd

    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("compare needs two or more fits, given as compare(first, second).")
    rows = []
    for previous, fit in zip((None, *fits), fits, strict=False):
        fit._check_comparable(fits[0])
        fits[0]._check_comparable(fit)
        df = statistic = p_value = math.nan
        if previous is not None and previous._parameters != fit._parameters:
            smaller, larger = sorted((previous, fit), key=lambda each: each._parameters)
            if not math.isnan(ratio := larger._ratio_against(smaller)):
                df = larger._parameters - smaller._parameters
                statistic, p_value = larger._test_ratio(ratio, df, fits)
        rows.append((fit._parameters, fit.loglik, fit.aic, fit.bic, df, statistic, p_value))
    columns = ["parameters", "loglik", "aic", "bic", "df", "statistic", "p_value"]
    return pd.DataFrame(rows, columns=columns)
