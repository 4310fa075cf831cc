"""The labels that cut a fit's rows into parts: the sets of `strata=`, or the groups of `by=`."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from likely._types import Flags
from likely.data.arrays import row_number
from likely.data.design.model import Roles, refuse_missing
from likely.data.factors import Factor, factorize
from likely.data.frames import Frame
from likely.data.sources import is_streamed
from likely.errors import InputError


def refuse_batches(feature: str) -> NoReturn:
    raise InputError(
        f"{feature} does not go with data read in batches (files, Dask or a lazy frame), as it "
        "needs all the rows at hand. Load the columns into memory."
    )


def check_labels(design: Any, data: Any, given: Mapping[str, Any]) -> None:
    """Of the roles that a call gave, those that split the rows."""
    for role, value in given.items():
        if role not in ("strata", "by"):
            continue
        if is_streamed(data if isinstance(design, str) else design):
            refuse_batches(f"{role}=")
        if isinstance(value, list | tuple) and isinstance(design, str) and _names(value, data):
            raise InputError(f"{role}= takes one column. Combine several into one first.")


def _names(values: Sequence[Any], data: Any) -> bool:
    names = Frame(data).names
    return 0 < len(values) <= len(names) and all(type(v) is str and v in names for v in values)


def labels_of(roles: Roles, frame: Frame, role: str, needed: Flags | None) -> Factor:
    """Raises if a row that is `needed` has no label."""
    values = roles.read(role, frame)
    factor = values if isinstance(values, Factor) else factorize(values, dense=len(values))
    absent = factor.missing()
    if absent is not None and (absent := absent if needed is None else absent & needed).any():
        refuse_missing(f"{roles.label(role)}[{row_number(int(np.argmax(absent)))}]")
    return factor
