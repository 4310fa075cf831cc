"""How alike the arms of an experiment are in their covariates."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import require_finite
from likely.data.columns import Column, Dates, missing_rows
from likely.data.factors import Factor
from likely.data.labels import columns_of, encode
from likely.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def balance_table(covariates: object, codes: Indices, arms: Sequence[object]) -> "pd.DataFrame":
    import pandas as pd

    names, rows = [], []
    for column, values in columns_of(covariates, "covariates").items():
        for name, means, variances, unit in _moments(column, values, codes, len(arms)):
            difference = means[1] - means[0] if len(arms) == 2 else means.max() - means.min()
            with np.errstate(divide="ignore", invalid="ignore"):
                rows.append(
                    [*means * unit, difference / np.sqrt(variances.mean()) if difference else 0.0]
                )
            names.append(name)
    return pd.DataFrame(rows, index=names, columns=[*arms, "std_difference"])


def _moments(
    name: str, column: Column, codes: Indices, arms: int
) -> Iterator[tuple[str, Floats, Floats, float]]:
    """The mean and variance in each arm: of a number, or of being at each level or missing.

    The last value is their unit.
    """
    if len(column) != len(codes):
        raise InputError(
            f"Covariate {name!r} needs a value for each of the {len(codes)} units, but it has "
            f"{len(column)}."
        )
    if isinstance(column, Dates):
        raise InputError(f"Covariate {name!r} holds dates. Convert them to days since a start.")

    def average(terms: Floats, rows: Indices, less: int = 0) -> Floats:
        counts = np.bincount(rows, minlength=arms) - less
        return np.asarray(np.bincount(rows, terms, arms) / np.where(counts > 0, counts, np.nan))

    missing = missing_rows(column)
    known = slice(None) if missing is None else ~missing
    present = codes[known]
    if isinstance(column, Factor):
        level_of, levels = encode(column[known])
        cells = np.bincount(level_of * arms + present, minlength=len(levels) * arms)
        counts = cells.reshape(-1, arms)
        shares = counts / np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
        for level, share in zip(levels, shares, strict=True):
            yield f"{name}[{level}]", share, share * (1 - share), 1.0
    else:
        require_finite(column if missing is None else np.where(missing, 0, column), name)
        # In units of a power of two, squares neither overflow nor vanish.
        unit = np.ldexp(0.5, np.frexp(float(np.abs(column[known], dtype=float).max(initial=0)))[1])
        values = np.divide(column[known], unit, dtype=float)
        means = average(values, present)
        yield name, means, average(np.square(values - means[present]), present, less=1), unit
    if missing is not None:
        share = average(missing.astype(float), codes)
        yield f"{name}[missing]", share, share * (1 - share), 1.0
