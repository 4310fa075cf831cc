"""The area under the ROC curve as a mean over rows, so that it is handled as any loss is."""

import numpy as np

from likely._native import core
from likely._types import Floats
from likely.errors import InputError


def auc_losses(scores: Floats, y: Floats, weights: Floats | None) -> Floats:
    """Each row's pseudo-value of 1 - AUC. `y` is the share of the row that is a positive.

    Their mean is 1 - AUC, and the variance of that mean is DeLong's.
    """
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    ranks, _ = core.levels.rank(scores, 0)
    positives, negatives = np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))
    p, q = positives.sum(), negatives.sum()
    if not (p > 0 and q > 0):
        raise InputError(
            "The AUC needs both classes in each fold, but one fold has a single class. Pass "
            "stratify=True, or fewer folds."
        )
    # The share of the other class that is ranked on the wrong side, where a tie counts half.
    above = 1 - (negatives.cumsum() - negatives / 2) / q
    below = (positives.cumsum() - positives / 2) / p
    loss = positives @ above / p
    return np.asarray(loss + y * (above[ranks] - loss) / p + (1 - y) * (below[ranks] - loss) / q)
