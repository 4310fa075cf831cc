"""The design matrix written out, and each term's part of the linear predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from likely._types import Floats
from likely.data.design.groups import contribution, split_effects
from likely.data.design.model import Batch
from likely.data.design.parts import parts_of
from likely.data.encoding import FormulaEncoder
from likely.errors import InputError
from likely.regression.predictor import Design, Predictor, used_flags
from likely.regression.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS = 500_000_000


def empty_table(names: Sequence[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(np.empty((0, len(names))), columns=list(names))


def _table(values: Floats, names: Sequence[str], batch: Batch, own: bool) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(values, index=batch.frame.index, columns=list(names), copy=False)
    return table[used] if own and not (used := used_flags(batch)).all() else table


def model_matrix(predictor: Predictor, batch: Batch, own: bool) -> "pd.DataFrame":
    names = batch.model.encoder.names
    if batch.count * len(names) > _MOST_CELLS:
        raise InputError(
            f"The matrix would have {batch.count:,} rows and {len(names):,} columns, and the limit "
            f"is {_MOST_CELLS:,} cells. Pass the data in batches."
        )
    if own:
        # This takes the fingerprint of the rows.
        predictor.describe(batch, "link")
    return _table(Design.of(batch).matrix(), names, batch, own)


@dataclass
class TermParts:
    """Each term's part of each linear predictor, less its mean.

    Attributes:
        centres: The mean of each part; NaN for one with an infinite coefficient.
    """

    predictor: Predictor
    names: list[str]
    centres: Floats
    constant: Floats
    #: The labels of the random and absorbed terms, whose parts follow, and are not centred.
    groups: Sequence[str] = ()

    @classmethod
    def of(cls, predictor: Predictor, rows: Rows, classes: Sequence[Any] | None) -> "TermParts":
        encoder, centre = rows.model.encoder, predictor.basis[0]
        coef = predictor.by_predictor(predictor.coef)

        def sums(batch: Batch) -> Floats:
            counts = np.where(used_flags(batch), batch.columns.get("frequencies", 1.0), 0.0)
            design = Design.of(batch.without(counts == 0), centre)
            return design.sums(counts.astype(float)[:, None]).ravel()

        # As in R, a model with no intercept is not centred.
        means = np.zeros(len(coef))
        if ones := [part.first for part in parts_of(encoder) if part.constants]:
            means = rows.reduce(sums)
            means = means / means[ones[0]]
        parts = means[:, None] * coef
        if predictor.cone is not None:
            parts[predictor.by_predictor(predictor.cone.coefficients) != 0] = np.nan
        constant = parts.sum(axis=0)
        spans = [(k, span) for k in range(coef.shape[1]) for span in encoder.terms.values()]
        names = list(encoder.terms)
        if predictor.family.parts:
            centres = np.array([parts[span].sum() for span in encoder.terms.values()])
            return cls(predictor, names, centres, constant[: predictor.family.links])
        if predictor.family.classes and classes:
            names = [f"{level}:{name}" for level in classes[1:] for name in names]
        centres = np.array([parts[span, k].sum() for k, span in spans])
        groups = [each.term.label for each in rows.model.groups]
        return cls(predictor, names, centres, constant, groups)

    def empty(self) -> "pd.DataFrame":
        return empty_table([*self.names, *self.groups])

    def table(self, batch: Batch, own: bool) -> "pd.DataFrame":
        predictor, encoder = self.predictor, batch.model.encoder
        # The whole prediction brings the checks of the rows.
        predictor.columns(batch, "link", own)
        coef, whole = predictor.by_predictor(predictor.coef), Design.of(batch, predictor.basis[0])
        if predictor.family.parts:
            coef = predictor.coef[:, None]
        values = np.empty((batch.count, len(self.names)), order="F")
        known = batch.keep
        if isinstance(encoder, FormulaEncoder):
            known = ~encoder.unseen(batch.frame) & (True if known is None else known)
        for j, (label, span) in enumerate(encoder.terms.items()):
            design = whole.narrow(encoder.blocks(batch.frame, known, [label]), span)
            values[:, j :: len(encoder.terms)] = design.times(coef)
        values -= self.centres
        if predictor.effects is not None:
            effects = split_effects(batch.model.groups, predictor.effects)
            values = np.column_stack([values, *map(contribution, batch.groups, effects)])
        if batch.keep is not None:
            values[~batch.keep] = np.nan
        table = _table(values, [*self.names, *self.groups], batch, own)
        several = len(predictor.family.shape_of("link")) == 2
        table.attrs["constant"] = self.constant.tolist() if several else float(self.constant[0])
        return table
