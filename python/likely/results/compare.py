"""Likelihoods of several fits of the same data, with tests between the nested ones."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from likely.errors import InputError, check_choice
from likely.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd


def compare(
    *fits: Fit, test: str | None = None, labels: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Tabulate the log-likelihood, AIC and BIC of several fits, and test the nested ones.

    Fits to different rows are refused. As in R, an estimated dispersion is that of the family's
    largest fit in the table.

    Args:
        *fits: Two or more fits of the same observations.
        test: "lrt" or "f". The default is F for linear models and quasi families.
        labels: A name for each fit. The default is its formula or its family.

    Returns:
        A DataFrame with a row for each fit, in the order given. Where a fit and the one before it
        are nested, in either order, `df`, `statistic` and `p_value` give their test. Elsewhere
        they are NaN.

    Examples:
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 0, 2, 4, 3, 8]}
        >>> fits = [lk.glm(formula, data, family="poisson") for formula in ("y ~ 1", "y ~ x")]
        >>> lk.compare(*fits)[["model", "aic", "statistic", "p_value"]].round(3)
           model     aic  statistic  p_value
        0  y ~ 1  30.985        NaN      NaN
        1  y ~ x  22.222     10.763    0.001
    """
    import pandas as pd

    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("compare needs two or more fits, given as compare(first, second).")
    if test is not None:
        check_choice("test", test, ("lrt", "f"))
    for fit in fits:
        fit._check_comparable(fits[0])
        fits[0]._check_comparable(fit)
    largest = max(fits, key=lambda each: each._parameters)
    for fit in fits:
        if fit is not largest:
            largest._check_same_rows(fit)
    rows = []
    for previous, fit in zip((None, *fits), fits, strict=False):
        df = statistic = p_value = math.nan
        if previous is not None and previous._parameters != fit._parameters:
            smaller, larger = sorted((previous, fit), key=lambda each: each._parameters)
            if not math.isnan(ratio := larger._ratio_against(smaller)):
                df = larger._parameters - smaller._parameters
                statistic, p_value = larger._test_ratio(ratio, df, fits, test)
        rows.append((fit._parameters, fit.loglik, fit.aic, fit.bic, df, statistic, p_value))
    columns = ["parameters", "loglik", "aic", "bic", "df", "statistic", "p_value"]
    table = pd.DataFrame(rows, columns=columns)
    table.insert(0, "model", labels_of(fits, labels) or [fit._label() for fit in fits])
    return table


def labels_of(fits: Sequence[Fit], labels: Sequence[str] | None) -> list[str] | None:
    if labels is None:
        return None
    if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != len(fits):
        raise InputError(f"labels must be a list with a name for each of the {len(fits)} fits.")
    return list(map(str, labels))
