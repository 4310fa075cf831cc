import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import likely as lk

X = np.random.default_rng(0).integers(0, 50, size=(40, 3)).astype(float)
COLUMNS = dict(zip("abc", X.T, strict=True))
FRAME = pd.DataFrame(COLUMNS)

CALLS = {
    "build": lambda x: lk.KDTree(x).query(X),
    "query": lambda x: lk.KDTree(FRAME).query(x),
    "radius": lambda x: np.concatenate(lk.KDTree(FRAME).query_radius(x, 20)[0]),
    "fit": lambda x: lk.knn_regressor(x, X[:, 0]).losses,
    "predict": lambda x: lk.knn_classifier(FRAME, X[:, 0] > 9, standardize=True).predict_proba(x),
    "matrix": lambda x: lk.pairwise_distances(FRAME, x),
    "summary": lambda x: lk.distance_summary(x).std,
    "concentration": lambda x: lk.distance_concentration(x).ratio,
    "curse": lambda x: lk.curse_of_dimensionality(x).table(),
    "energy": lambda x: lk.energy_distance(FRAME[:9], x),
    "energy_test": lambda x: lk.energy_test(x, FRAME[:9], rng=0).p_value,
    "correlation": lambda x: lk.distance_correlation(x, X[::-1, 0]),
    "independence": lambda x: lk.independence_test(X[::-1], x, rng=0).p_value,
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_every_way_of_holding_points_gives_the_same(call):
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    forms = [
        *(X.astype(dtype) for dtype in ("f4", "f2", "u1", "i8", ">f8", object)),
        *(kind(COLUMNS) for kind in (dict, pd.DataFrame, pl.DataFrame, pa.table)),
        np.asfortranarray(X),
        np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        np.broadcast_to(X, X.shape),
        np.ma.array(X),
        unaligned,
        X.tolist(),
        FRAME.to_records(index=False),
        FRAME.astype({"a": "Int64", "b": "float32"}).set_index(X[:, 0]),
    ]
    wanted = call(X)
    for form in forms:
        assert_array_equal(call(form), wanted)


@every_call
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_named(call, value):
    bad = X.copy()
    bad[7, 1] = bad[30, 0] = value
    with pytest.raises(lk.InputError, match=r"\[7, 1\] is (NaN|-?inf)\. Remove"):
        call(bad)
    with pytest.raises(lk.InputError, match=r"\['b'\]\[7\] is"):
        call(pd.DataFrame(bad, columns=list("abc")))


@every_call
def test_unusable_points_are_refused(call):
    for bad, message in [
        (X[:0], "empty"),
        (X[:, :0], "empty"),
        ([], "empty"),
        (FRAME[:0], "empty"),
        (X[None], "must be a matrix"),
        (np.array(1.0), "must be a matrix"),
        (X + 1j, "real numbers"),
        (np.ma.masked_equal(X, X[0, 0]), r"\[0, 0\] is NaN"),
        (FRAME.assign(b="text"), r"b\[0\] is the text"),
        (pl.DataFrame({**COLUMNS, "c": [None, *range(39)]}), r"\['c'\]\[0\] is NaN"),
        ({**COLUMNS, "c": [1]}, "c has 1 rows, but a has 40"),
        (FRAME[["a", "b", "c", "c"]], "Several columns are named 'c'"),
        (pl.LazyFrame(COLUMNS), "collect"),
        (sparse.csr_array(X), "toarray"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            call(bad)


@pytest.mark.parametrize("name", ["query", "radius", "predict", "matrix", "energy"])
def test_second_sets_match_by_name_and_width(name):
    call = CALLS[name]
    assert_array_equal(call(FRAME[["c", "a", "b"]]), call(X))
    for bad, message in [
        (X[:, :2], "the 3 columns .* has 2"),
        (X[0], r"shape \(1, 3\)"),
        (FRAME.rename(columns={"b": "B"}), "no column 'b'"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            call(bad)


@pytest.mark.parametrize("features", [["b"], ["c", "a"]])
def test_one_row_of_a_frame_is_one_point(features):
    model = lk.knn_regressor(FRAME[features], X[:, 0], 3)
    for row in (FRAME.iloc[4], FRAME.iloc[4].to_dict(), FRAME.assign(note="text").iloc[4]):
        assert_array_equal(model.predict(row), model.predict(FRAME[4:5]))


def test_huge_whole_labels_stay_apart():
    labels = [2**63 + 1, 2**63 + 2, -1]
    assert lk.knn_classifier([0, 1, 2], labels, 1).predict([0, 1, 2]).tolist() == labels


def test_samples_with_no_name_in_common_match_by_position():
    assert lk.energy_distance(FRAME[["a"]], FRAME[["b"]]) == lk.energy_distance(X[:, 0], X[:, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.KDTree(X, "euclidian"), "Did you mean 'euclidean'"),
        (lambda: lk.KDTree(X, "minkowski"), "p is None"),
        (lambda: lk.KDTree(X, "minkowski", p=0.5), "at least 1"),
        (lambda: lk.KDTree(X, p=1), "metric='minkowski'"),
        (lambda: lk.KDTree(X, p=X), "does not go with"),
        (lambda: lk.KDTree(np.broadcast_to(1.0, (10**9, 10**4))), "GB of memory"),
        (lambda: lk.distance_summary(X, bins=[[1, 2], [3]]), "bins has rows"),
        (lambda: lk.curse_of_dimensionality(X, p=3), "does not go with"),
        (lambda: lk.curse_of_dimensionality(X, metrics=None), "metric=None"),
        (lambda: lk.KDTree(X, leaf_size=0), "leaf_size"),
        (lambda: lk.KDTree(X, search="brute"), "search='brute'"),
        (lambda: lk.KDTree(X).query(X, 0), "k must be"),
        (lambda: lk.KDTree(X).query(X, 2.5), "k must be"),
        (lambda: lk.KDTree(X).query(X, 41), "k=41"),
        (lambda: lk.KDTree(X).query_radius(X, -1.0), "r is -1"),
        (lambda: lk.KDTree(X).query_radius(X[:2], [1, np.nan]), r"r\[1\] is NaN"),
        (lambda: lk.KDTree(X).query_radius(X, [1, 2]), "each of the 40 queries"),
        (lambda: lk.knn_regressor(X, X, 41), "k=41"),
        (lambda: lk.knn_regressor(X, X[1:]), "y has 39 rows, but . has 40"),
        (lambda: lk.knn_regressor([1, 2], [1, None]), r"y\[1\] is NaN"),
        (lambda: lk.knn_regressor(FRAME, FRAME["a"][::-1]), "index of y differs"),
        (lambda: lk.knn_regressor([1], [1]), "Pass k=1"),
        (lambda: lk.knn_regressor(X, X, weights="inverse"), "weights='inverse'"),
        (lambda: lk.knn_regressor(X, X, 3).table(), "k=None"),
        (lambda: lk.knn_regressor(X, "a"), "not a data frame"),
        (lambda: lk.knn_regressor(FRAME, "A"), "Did you mean 'a'"),
        (lambda: lk.knn_classifier([1, 2], ["a", None]), r"y\[1\] is missing"),
        (lambda: lk.knn_classifier([1, 2], [1, np.nan]), r"y\[1\] is missing"),
        (lambda: lk.knn_classifier([1, 2], [None, None]), r"y\[0\] is missing"),
        (lambda: lk.knn_classifier(X, X), "one label a row"),
        (lambda: lk.distance_summary(X[:1]), "at least 2 rows"),
        (lambda: lk.distance_summary(X, bins=0), "bins must be"),
        (lambda: lk.distance_summary(X, bins=10**9), "1,000,000 bins"),
        (lambda: lk.distance_summary(X, bins=[0, 2, 1]), r"bins\[2\] is 1"),
        (lambda: lk.distance_summary([-1e308, 1e308]), "overflow"),
        (lambda: lk.distance_concentration(X[:1]), "at least 2 rows"),
        (lambda: lk.curse_of_dimensionality(X, dimensions=[4]), "X has 3"),
        (lambda: lk.energy_distance(FRAME[["a"]], FRAME), "x has no column 'b', 'c'"),
        (lambda: lk.energy_distance([[-1e308, 0]], [[1e308, 0]]), "overflow"),
        (lambda: lk.energy_test(X, X, resamples=0), "resamples"),
        (lambda: lk.distance_correlation(X, X[1:]), "y has 39 rows, but . has 40"),
        (lambda: lk.distance_correlation(X[:3], X[:3], True), "at least 4 rows"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()
