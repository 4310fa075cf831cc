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


RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "g": RNG.choice(list("abc"), 90),
        "x": RNG.normal(1000, 3, 90),
        "flag": RNG.random(90) < 0.5,
        "t": RNG.uniform(1, 2, 90),
        "y": RNG.poisson(3, 90),
    },
    index=np.arange(90) * 2,
)
FIT = lk.glm("y ~ g * x + flag", DATA, "poisson", exposure="t")


def by_hand(data):
    b, c, x = data["g"] == "b", data["g"] == "c", data["x"]
    return np.column_stack([np.ones(len(data)), b, c, x, data["flag"], b * x, c * x])


def test_the_model_matrix_of_the_fit_and_of_new_rows():
    matrix = FIT.model_matrix()
    assert list(matrix.columns) == FIT.names
    assert matrix.index.equals(DATA.index)
    assert np.array_equal(matrix, by_hand(DATA))
    assert np.array_equal(FIT.model_matrix(DATA[:5].drop(columns="t")), by_hand(DATA[:5]))
    assert np.array_equal(pd.concat(FIT.model_matrix(lambda: [DATA[:9], DATA[9:]])), by_hand(DATA))
    holes = DATA.assign(x=DATA["x"].mask(DATA.index == 4))
    fit = lk.glm("y ~ g * x + flag + offset(t)", holes, "poisson", missing="drop")
    assert np.array_equal(fit.model_matrix(), by_hand(holes.dropna()))
    assert np.array_equal(fit.model_matrix(DATA.drop(columns="t")), by_hand(DATA))


@pytest.mark.parametrize("options", [{}, {"penalty": 0.01}])
def test_terms_are_centred_parts_of_the_linear_predictor(options):
    counts = np.arange(90) % 3
    fit = lk.glm("y ~ g * x + flag", DATA, "poisson", frequencies=counts, **options)
    matrix = by_hand(DATA)
    parts = (matrix - np.average(matrix, axis=0, weights=counts)) * fit.coef
    want = np.add.reduceat(parts, [1, 3, 4, 5], axis=1)
    terms = fit.predict(DATA, scale="terms")
    assert list(terms.columns) == ["g", "x", "flag", "g:x"]
    assert terms.to_numpy() == pytest.approx(want)
    assert fit.predict(scale="terms").to_numpy() == pytest.approx(want[counts > 0])
    total = terms.sum(axis=1) + terms.attrs["constant"]
    assert total.to_numpy() == pytest.approx(fit.predict(DATA, scale="link"))


def test_terms_of_classes_and_of_a_matrix():
    fit = lk.glm("g ~ x + flag", DATA, "multinomial")
    terms = fit.predict(scale="terms")
    assert list(terms.columns) == ["b:x", "b:flag", "c:x", "c:flag"]
    total = terms.to_numpy().reshape(-1, 2, 2).sum(axis=2) + terms.attrs["constant"]
    assert total == pytest.approx(fit.predict(scale="link"))
    matrix = DATA[["x", "t"]].to_numpy()
    fit = lk.lm(matrix, DATA["y"], intercept=False)
    assert fit.predict(matrix, scale="terms").to_numpy() == pytest.approx(matrix * fit.coef)


def test_an_unseen_level_need_not_stop_a_batch():
    new = DATA[:3].assign(g=["b", "z", None])
    with pytest.raises(lk.InputError, match="has not seen"):
        FIT.predict(new)
    known, first = FIT.predict(new.assign(g=["b", "a", "a"]))[:2]
    assert FIT.predict(new, unseen="nan") == pytest.approx([known, np.nan, np.nan], nan_ok=True)
    assert FIT.predict(new, unseen="zero") == pytest.approx([known, first, np.nan], nan_ok=True)
    [streamed] = FIT.predict(lambda: [new], unseen="zero")
    assert streamed[:2] == pytest.approx([known, first])
    with pytest.raises(lk.InputError, match="unseen='skip'"):
        FIT.predict(new, unseen="skip")


def test_an_unseen_level_under_separation():
    data = {"g": list("aabbcc"), "y": [0, 1, 0, 0, 1, 1], "h": list("uvuvuv")}
    with pytest.warns(lk.SeparationWarning):
        fit = lk.glm("y ~ g + C(h)", data, "binomial")
    assert fit.predict({"g": ["b", "c"], "h": "new"}, unseen="zero").tolist() == [0, 1]


def test_one_case_in_any_form():
    want, records = FIT.predict(DATA[:3]), DATA[:3].to_dict("records")
    assert FIT.predict(records) == pytest.approx(want)
    assert FIT.predict(records[0]) == pytest.approx(want[:1])
    assert FIT.predict(DATA.iloc[0]) == pytest.approx(want[:1])
    assert FIT.predict_interval(DATA.iloc[0])["fit"].tolist() == pytest.approx(want[:1])
    assert FIT.predict(records[0] | {"note": None}) == pytest.approx(want[:1])
    for name in ("g", "x", "flag", "t"):
        for missing in (None, pd.NA, np.nan):
            holed = records[0] | {name: missing}
            assert np.isnan(FIT.predict(holed)).tolist() == [True]
            assert FIT.predict([holed, records[1]]) == pytest.approx([np.nan, want[1]], nan_ok=True)
    with pytest.raises(lk.InputError, match="no column 'x'"):
        FIT.predict({"g": "a", "flag": True, "t": None})
