"""Reads the reference answers and their data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parent / "reference"


def answers(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def dataset(file):
    return pd.read_csv(FOLDER / "data" / file)


def hard_cases(area):
    return {case["id"]: case for case in answers("hard_cases") if case["area"] == area}


def each(cases):
    """Run a test once for each case."""
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case["id"])


def numbers(values):
    """JSON numbers as an array: null is NaN, and "inf" is infinite."""
    return np.array(values, dtype=float)
