import matplotlib
import numpy as np
import pandas as pd
import pytest

import likely as lk
from likely._native import core

matplotlib.use("agg")


@pytest.fixture
def as_a_script(tmp_path, monkeypatch):
    """An empty working folder, and settings that the code under test cannot change for good."""
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    with (
        lk.set_threads(core.thread_limit()),
        np.printoptions(),
        pd.option_context("display.width", 80, "display.max_columns", 20),
        matplotlib.rc_context(),
    ):
        yield
    pyplot.close("all")
