"""Paths whose penalty acts on standardised columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import likely as lk
from references import answers, dataset

BIRTHS = dataset("birthwt.csv").assign(w=1 + np.arange(1, 190) % 3, fold=np.arange(1, 190) % 4)
BIRTHS["race"] = BIRTHS["race"].astype(str)
RACES = pd.get_dummies(BIRTHS["race"], dtype=float).to_numpy()[:, 1:]
X = np.column_stack(
    [BIRTHS[["age", "lwt"]], RACES, BIRTHS["smoke"], RACES * BIRTHS[["smoke"]].values]
)
TERMS = "age + lwt + race * smoke"


@pytest.mark.parametrize("case", answers("standardized_paths")["cases"])
def test_paths_and_their_cross_validation_are_glmnets(case):
    options = {key: case[key] for key in ("family", "l1_ratio", "penalties", "intercept")}
    options |= {"standardize": True, "weights": BIRTHS["w"], "folds": BIRTHS["fold"]}
    y = BIRTHS[case["response"]]
    calls = [(X, y), (sparse.csr_array(X), y)]
    for call in calls + [(f"{y.name} ~ {TERMS}", BIRTHS)] * case["intercept"]:
        path = lk.glm_path(*call, **options)
        assert_allclose(path.coefs, case["coefs"], rtol=1e-4, atol=1e-5)
        assert_allclose(path.test_loss, case["test_loss"], rtol=1e-4)
        assert_allclose(path.test_se, case["test_se"], rtol=2e-3)


@pytest.mark.parametrize("shape", [(200, 4), (25, 300)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_the_units_of_the_columns_do_not_matter(family, l1_ratio, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y, units = (
        np.digitize(x[:, 0] + rng.normal(size=len(x)), [-0.5, 0.5]),
        np.geomspace(1e-4, 1e4, shape[1]),
    )
    options = {"family": family, "l1_ratio": l1_ratio, "penalties": 4, "weakest": 0.05}
    want, path = (
        lk.glm_path(x, y, **options),
        lk.glm_path((x + 9) * units, y, standardize=True, **options),
    )
    assert_allclose(path.penalties, want.penalties, rtol=1e-6)
    assert_allclose(path[3].predict((x + 9) * units), want[3].predict(x), atol=1e-4)
    assert path[3].objective == pytest.approx(want[3].objective, rel=1e-6)


def test_streams_frequencies_trials_and_missing_values_give_the_scales_of_plain_rows(tmp_path):
    formula, options = f"low ~ {TERMS} + one", {"standardize": True, "penalties": 5}
    data = BIRTHS.assign(one=0.1, w=BIRTHS["w"] - 1, age=BIRTHS["age"].where(BIRTHS.index != 7))
    plain = data.loc[data.index.repeat(data["w"])].dropna()
    want = lk.glm_path(formula, plain, "binomial", **options)
    assert not want.coefs[:, want.names.index("one")].any()
    data.to_parquet(tmp_path / "a.parquet")
    options |= {"family": "binomial", "missing": "drop"}
    for source in (data, lambda: [data[:50], data[50:]], tmp_path / "a.parquet"):
        path = lk.glm_path(formula, source, frequencies="w", **options)
        assert_allclose(path.coefs, want.coefs, atol=1e-4)
    counted = lk.glm_path(formula, data.assign(low=data["low"] * data["w"]), trials="w", **options)
    assert_allclose(counted.coefs, want.coefs, atol=1e-4)
