"""Some rows of a frame or of a batch, as one of their own."""

from typing import Any

import numpy as np

from likely._types import Indices
from likely.data.blocks import Banded, Coded, CodedFactor, Sparse
from likely.data.columns import Column
from likely.data.design.model import Batch
from likely.data.frames import Frame


class Subset(Frame):
    """Unlike `Frame.take`, it can still read every column, such as one to cluster by."""

    def __init__(self, whole: Frame, chosen: Indices) -> None:
        super().__init__()
        self._whole, self._chosen, self.rows = whole, chosen, len(chosen)
        self.names, self.stored_index = whole.names, whole.stored_index
        self.given = {name: values[chosen] for name, values in whole.given.items()}
        if whole._index:
            self._index = whole._index[0], whole.index[chosen]

    def column(self, name: str) -> Column:
        if name not in self._read:
            self._read[name] = self._whole.column(name)[self._chosen]
        return self._read[name]

    def take(self, rows: Any) -> Frame:
        return Subset(self, np.arange(len(self._chosen))[rows])


def part_of(batch: Batch, chosen: Indices) -> Batch:
    """The design is cut and not computed again, which might round it differently."""
    frame, keep = Subset(batch.frame, chosen), None if batch.keep is None else batch.keep[chosen]

    if any(isinstance(block, Sparse) for block in batch.blocks):
        blocks = batch.model.encoder.blocks(frame, keep)
    else:
        blocks = [_cut(block, chosen) for block in batch.blocks]
    columns = {role: values[chosen] for role, values in batch.columns.items()}
    return Batch(batch.model, frame, blocks, columns, keep)


def _cut(block: Any, chosen: Indices) -> Any:
    if isinstance(block, Coded):
        factors = [_cut(each, chosen) for each in block.factors]
        return block._replace(factors=factors, multiplier=_cut(block.multiplier, chosen))
    if isinstance(block, Banded):
        margins = [each._replace(x=each.x[chosen]) for each in block.margins]
        multiplier, by = _cut(block.multiplier, chosen), _cut(block.by, chosen)
        return block._replace(margins=margins, multiplier=multiplier, by=by)
    if isinstance(block, CodedFactor):
        return block._replace(codes=block.codes[chosen])
    return None if block is None else block[chosen]
