"""Predictions for new rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import likely as lk


def test_prediction_with_empty_cells_needs_little_memory():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 20, 50_000)
    b = (a + rng.integers(0, 3, 50_000)) % 20
    data = pd.DataFrame({"a": a, "b": b, "y": rng.poisson(2, 50_000)})
    with pytest.warns(lk.AliasWarning):
        fit = lk.glm("y ~ C(a) * C(b)", data, "poisson")
    shifted = data.assign(b=(b + 7) % 20)
    tracemalloc.start()
    means = fit.predict(data)
    with pytest.warns(lk.AliasWarning, match="row 0 and 49,999 more"):
        fit.predict(shifted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert means == pytest.approx(data.groupby(["a", "b"])["y"].transform("mean").to_numpy())
