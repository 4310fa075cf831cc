"""How alike the arms of an experiment are in their covariates."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from likely._types import Floats, Indices
from likely.data.arrays import as_vector, is_number, require_finite, to_numpy
from likely.errors import InputError
from likely.inference.labels import columns_of

if TYPE_CHECKING:
    import pandas as pd


def balance_table(covariates: object, codes: Indices, arms: Sequence[object]) -> "pd.DataFrame":
    import pandas as pd

    names, rows = [], []
    for column, values in columns_of(covariates, "covariates").items():
        for name, means, variances in _moments(str(column), values, codes, len(arms)):
            gap = means[1] - means[0] if len(arms) == 2 else means.max() - means.min()
            with np.errstate(divide="ignore", invalid="ignore"):
                rows.append([*means, gap / np.sqrt(variances.mean()) if gap else 0.0])
            names.append(name)
    return pd.DataFrame(rows, index=names, columns=[*arms, "std_difference"])


def _moments(
    name: str, values: object, codes: Indices, arms: int
) -> Iterator[tuple[str, Floats, Floats]]:
    """The mean and variance in each arm: of a number, or of being at each level or missing."""
    import pandas as pd

    array = to_numpy(values, name)
    if array.shape != codes.shape:
        raise InputError(
            f"Covariate {name!r} needs a value for each of the {len(codes)} units, but its shape "
            f"is {array.shape}."
        )

    def average(terms: Floats, rows: Indices, less: int = 0) -> Floats:
        counts = np.bincount(rows, minlength=arms) - less
        return np.asarray(np.bincount(rows, terms, arms) / np.where(counts > 0, counts, np.nan))

    missing = np.asarray(pd.isna(array))
    present = codes[~missing]
    declared = str(getattr(values, "dtype", "")) == "category"
    if declared or (array.dtype.kind not in "biuf" and not all(map(is_number, array[~missing]))):
        levels_of, levels = pd.factorize(values if declared else array, sort=True)
        cells = np.bincount(levels_of[~missing] * arms + present, minlength=len(levels) * arms)
        counts = cells.reshape(-1, arms)
        shares = counts / np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
        for level, share in zip(levels, shares, strict=True):
            yield f"{name}[{level}]", share, share * (1 - share)
    else:
        numbers = as_vector(array, name)
        require_finite(np.where(missing, 0, numbers), name)
        means = average(numbers[~missing], present)
        yield name, means, average(np.square(numbers[~missing] - means[present]), present, less=1)
    if missing.any():
        share = average(missing.astype(float), codes)
        yield f"{name}[missing]", share, share * (1 - share)
