"""Whether a model is a special case of one with absorbed effects."""

import numpy as np

from likely._types import Flags, Floats
from likely.data.design.model import Batch
from likely.regression.absorbed.projection import LEAST_SQUARES, firsts_of
from likely.regression.absorbed.separation import least_squares
from likely.regression.inference.comparison import by_formulas
from likely.regression.inference.grid import total_offset
from likely.regression.inference.same_rows import agree, in_same_order
from likely.regression.maximum import Problem
from likely.regression.predictor import Predictor, used_flags
from likely.regression.wald_fit import WaldFit


def spans(fit: WaldFit, smaller: WaldFit) -> bool:
    """Whether least squares on the fit's columns and effects reproduces an arbitrary predictor."""
    if any(each.term.random for each in smaller._model.groups):
        return False
    if by_formulas(fit._model, smaller._model):
        return agree(fit, smaller) is not False
    if smaller._rows is None or not in_same_order(fit, smaller):
        return False
    random, sizes = np.random.default_rng(0), smaller._maximum.magnitudes
    coef = random.uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1)
    effects = random.uniform(size=firsts_of(smaller._model)[-1])
    arbitrary = Predictor(LEAST_SQUARES, smaller._maximum.basis.parts(), coef, effects=effects)
    target = smaller._rows.map(lambda b: b.only_used(arbitrary.predict(b, "link", True)), None)

    def response(batch: Batch) -> tuple[Floats, Flags]:
        used, y = used_flags(batch), np.zeros(batch.count)
        y[used] = target - total_offset(batch)[used]
        return y, used

    left = least_squares(Problem(fit._data, LEAST_SQUARES), response).deviance
    return bool(left <= 1e-14 * (target @ target))
