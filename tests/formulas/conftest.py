import pandas as pd
import pytest

from references import dataset


@pytest.fixture
def table():
    return dataset("formula_corpus.csv").astype(
        {
            "flag": bool,
            "h": pd.CategoricalDtype(["w", "u", "v"]),
            "o": pd.CategoricalDtype(["low", "mid", "high"], ordered=True),
        }
    )
