"""Several estimates with their errors, tests and covariance."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from likely._types import Floats
from likely.results.figures import plotted_by
from likely.results.report import Report, Result, show_p

if TYPE_CHECKING:
    import pandas as pd

#: For each name, the label of every row.
Labels: TypeAlias = Mapping[str, Sequence[Any]]

_COLUMNS = ("value", "se", "statistic", "p_value", "lower", "upper")
_MOST_PRINTED = 60


def crossed(*parts: Labels) -> dict[str, list[Any]]:
    """Every row of each part with every row of the others, the first part slowest."""
    names = [name for part in parts for name in part]
    rows = itertools.product(*(zip(*part.values(), strict=True) for part in parts if part))
    columns = zip(*(tuple(itertools.chain(*row)) for row in rows), strict=True)
    labels: dict[str, list[Any]] = {}
    for name, column in zip(names, columns, strict=False):
        # A column of the data may be called "class" too.
        labels[f"{name}_" if name in labels else name] = list(column)
    return labels


def index_of(labels: Labels) -> "pd.Index[Any]":
    import pandas as pd

    if len(labels) > 1:
        return pd.MultiIndex.from_arrays(list(labels.values()), names=list(labels))
    [(name, values)] = labels.items()
    return pd.Index(values, name=name or None)


class Estimates(Result):
    """Estimates that follow from a fit, such as average predictions, contrasts or marginal means.

    Whatever cannot be estimated is NaN, and `notes` says why. A penalised fit gives only `value`.

    Attributes:
        value: The estimates.
        se: Their standard errors, by the delta method.
        statistic: The z or t statistics, on the scale on which the limits are symmetric.
        df: The degrees of freedom of each statistic; infinite for the normal distribution.
        p_value: Of two-sided tests of no effect: 1 for a ratio, and otherwise 0.
        lower: The lower confidence limits.
        upper: The upper confidence limits.
        level: The confidence level.
        notes: Sentences on how the estimates were made, and on any that are missing.

    Examples:
        >>> data = {"arm": ["a", "a", "a", "b", "b", "b"], "y": [1, 2, 3, 4, 6, 8]}
        >>> means = lk.lm("y ~ arm", data).avg_predictions(by="arm")
        >>> means.table()[["value", "se"]].round(2)
             value    se
        arm
        a      2.0  0.91
        b      6.0  0.91
    """

    value: Floats
    se: Floats
    statistic: Floats
    df: Floats
    p_value: Floats
    lower: Floats
    upper: Floats
    level: float
    notes: Sequence[str]
    _title: str
    _labels: Labels
    #: What the values are, for an axis; and the value that means no effect, if there is one.
    _quantity: str
    _null: float | None
    #: The gradients of the values in some coefficients, and the covariance of those.
    _gradient: Floats
    _covariance: Floats

    plot = plotted_by("estimates")

    def __init__(self, **members: Any) -> None:
        self._set(**members)

    @functools.cached_property
    def cov(self) -> Floats:
        """The covariance matrix of `value`."""
        known = np.isfinite(self.se)
        cov = np.full((len(known), len(known)), np.nan)
        if known.any():
            gradient = self._gradient[known]
            cov[np.ix_(known, known)] = gradient @ self._covariance @ gradient.T
        cov.setflags(write=False)
        return cov

    @property
    def names(self) -> list[str]:
        """The label of each estimate, as text."""
        return [", ".join(map(str, row)) for row in zip(*self._labels.values(), strict=True)]

    def __len__(self) -> int:
        return len(self.value)

    def table(self) -> "pd.DataFrame":
        """The estimates as a DataFrame.

        Returns:
            The columns `value`, `se`, `statistic`, `p_value`, `lower` and `upper`, indexed by the
            groups, levels or comparisons.
        """
        import pandas as pd

        columns = {name: getattr(self, name) for name in _COLUMNS}
        return pd.DataFrame(columns, index=index_of(self._labels))

    def summary(self) -> Report:
        """The printable report."""
        shown, notes = slice(_MOST_PRINTED), list(self.notes)
        if len(self) > _MOST_PRINTED:
            notes.append(f"These are the first {_MOST_PRINTED} of {len(self):,}. See table().")
        title, names = self._title, ["value"]
        if not np.isnan(self.se).all():
            title += f", with {100 * self.level:g}% intervals"
            names += ["se", "lower", "upper", "p_value"]
        columns = {name: getattr(self, name)[shown] for name in names}
        if "p_value" in columns:
            columns["p_value"] = list(map(show_p, columns["p_value"]))
        return Report(title, {}, self.names[shown], columns, notes)
