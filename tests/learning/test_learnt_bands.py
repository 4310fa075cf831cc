"""A test row beyond the bands of the training rows falls in the nearest one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likely as lk


@pytest.mark.parametrize(
    ("term", "share"),
    [
        ("cut(x, 2)", lambda x: (x.min() + x.max()) / 2),
        ("pd.qcut(x, 2)", np.median),
        ("cut(x, c(min(x), mean(x), max(x)), include.lowest=TRUE, labels=FALSE)", np.mean),
    ],
)
def test_the_losses_are_those_of_open_bands(term, share):
    x, y = np.random.default_rng(0).normal(size=(2, 61))
    folds, wanted = np.arange(61) % 3, np.empty(61)
    for k in range(3):
        high, train = x > share(x[folds != k]), folds != k
        means = np.where(high, y[train & high].mean(), y[train & ~high].mean())
        wanted[~train] = ((y - means) ** 2)[~train]
    found = lk.validate(f"y ~ {term}", pd.DataFrame({"x": x, "y": y}), folds=folds)
    assert_allclose(found.losses, wanted[found.rows])
    assert "nearest band" in " ".join(found.summary().notes)
