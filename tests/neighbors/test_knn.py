import pickle

import distance_oracles as oracles
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distance_oracles import SHAPES, every_metric
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import dataset

every_weighting = pytest.mark.parametrize("weights", ["uniform", "distance"])
tied_or_not = pytest.mark.parametrize("shape", ["normal", "lattice", "duplicates"])


def first_largest(shares):
    return np.argmax(shares >= shares.max(axis=1, keepdims=True) - 1e-12, axis=1)


@every_metric
@every_weighting
@tied_or_not
def test_predictions_match_brute_force(options, p, weights, shape):
    rng = np.random.default_rng(1)
    for n, d in [(1, 2), (40, 1), (300, 3), (300, 12)]:
        both = SHAPES[shape](rng, n + 30, d)
        x, queries = both[:n], both[-35:]
        y, labels = rng.normal(size=(n, 2)), rng.integers(0, 4, size=n)
        for k in {1, min(n, 7), n}:
            shares = oracles.neighbour_weights(oracles.matrix(queries, x, p), k, weights)
            regressor = lk.knn_regressor(x, y, k, weights=weights, **options)
            assert_allclose(regressor.predict(queries), shares @ y, rtol=1e-11, atol=1e-14)
            classifier = lk.knn_classifier(x, labels, k, weights=weights, **options)
            votes = classifier.predict_proba(queries)
            assert_allclose(votes, shares @ (labels[:, None] == np.unique(labels)), rtol=1e-12)
            assert_array_equal(classifier.predict(queries), np.unique(labels)[votes.argmax(axis=1)])


@every_weighting
@tied_or_not
@pytest.mark.parametrize(("n", "d"), [(2, 1), (30, 2), (200, 3), (150, 10)])
def test_leave_one_out_curves_match_brute_force(weights, shape, n, d):
    rng = np.random.default_rng(n)
    x = SHAPES[shape](rng, n, d)
    y = x[:, :1] + rng.normal(size=(n, 2))
    labels = np.digitize(y[:, 0], np.quantile(y[:, 0], [0.3, 0.6]))
    indicators = labels[:, None] == np.unique(labels)
    curves = {"squared": [], "zero_one": [], "brier": []}
    for k in range(1, min(n - 1, 50) + 1):
        curves["squared"].append(np.mean((oracles.left_out_means(x, y, k, weights) - y) ** 2))
        votes = oracles.left_out_means(x, indicators, k, weights)
        curves["zero_one"].append(np.mean(np.unique(labels)[first_largest(votes)] != labels))
        curves["brier"].append(((votes - indicators) ** 2).sum(axis=1).mean())
    models = [
        lk.knn_classifier(x, labels, weights=weights, loss=loss) for loss in ("zero_one", "brier")
    ]
    for model in (lk.knn_regressor(x, y, weights=weights), *models):
        curve = np.array(curves[model.loss])
        assert_allclose(model.losses, curve, rtol=1e-11)
        assert model.k == first_largest(-curve[None]) + 1
        assert model.table().loc[model.k, "loss"] == model.losses[model.k - 1]


@every_weighting
@pytest.mark.parametrize("standardize", [False, True])
def test_neither_row_order_nor_threads_change_a_bit(weights, standardize):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 9, size=(3000, 4)) / 10
    y = x.sum(axis=1) + rng.normal(size=3000)
    order = rng.permutation(3000)
    options = {"weights": weights, "standardize": standardize, "max_k": 400}
    for fit, response in [(lk.knn_regressor, y), (lk.knn_classifier, y.round())]:
        with lk.set_threads(1):
            model = fit(x, response, **options)
        with lk.set_threads(3):
            shuffled = fit(x[order], response[order], **options)
        assert_array_equal(shuffled.losses, model.losses)
        assert_array_equal(shuffled.predict(x[:200]), model.predict(x[:200]))


def test_rounding_breaks_no_tie():
    assert 5.1 - 5.0 != 5.2 - 5.1
    assert lk.knn_regressor([5.0, 5.2, 9], [0, 10, 99], k=1).predict([5.1]) == 5
    model = lk.knn_regressor(np.arange(0, 100, 2), np.arange(0, 100, 2), k=1, standardize=True)
    assert_array_equal(model.predict(np.arange(99)), np.arange(99))


def test_ties_among_many_rows_stay_quick():
    x = np.arange(400_000) % 2
    model = lk.knn_regressor(x, 3.0 * x + np.arange(400_000) % 4 // 2)
    assert_allclose(model.predict(x), 3 * x + 0.5)
    assert model.k == 1


def test_standardizing_removes_units_and_ignores_a_constant():
    rng = np.random.default_rng(3)
    x, queries, y = rng.normal(size=(200, 3)), rng.normal(size=(40, 3)), rng.normal(size=200)
    scale = x.std(axis=0)
    wanted = (
        oracles.neighbour_weights(oracles.matrix(queries / scale, x / scale), 5, "distance") @ y
    )

    def recorded(points):
        constant = np.resize([0.3, 0.1 + 0.2], len(points))
        return np.column_stack([points * [1e-200, 1e200, 1] + [0, 0, 50], constant])

    model = lk.knn_regressor(recorded(x), y, 5, weights="distance", standardize=True)
    assert_allclose(model.predict(recorded(queries)), wanted, rtol=1e-10)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_units_of_y_do_not_change_k(unit):
    rng = np.random.default_rng(4)
    x = rng.normal(size=100)
    y = x + rng.normal(size=100)
    model, scaled = lk.knn_regressor(x, y), lk.knn_regressor(x, y * unit)
    assert scaled.k == model.k > 1
    assert_array_equal(scaled.predict(x), model.predict(x) * unit)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "c"],
        [True, False, True],
        [2**62 + 1, 2**62, -1],
        [1.5, -2.0, 0.25],
        ["one", 1, 2.5],
        np.array(["b", "a", "c"]),
        np.array(["2020-01-03", "2020-01-01", "2020-01-02"], dtype="datetime64[D]"),
        pd.Series(["b", "a", "c"], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
        pl.Series(["b", "a", "c"], dtype=pl.Categorical),
    ],
)
def test_labels_of_any_type_come_back(labels):
    model = lk.knn_classifier([0, 1, 2], labels, k=1)
    assert list(model.predict([0, 1, 2])) == list(labels)
    assert list(model.classes[model.predict_proba([0, 1, 2]).argmax(axis=1)]) == list(labels)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_frames_match_by_name(kind):
    iris = dataset("iris.csv")
    features = iris.drop(columns="Species").to_numpy()
    plain = lk.knn_classifier(features, iris["Species"].tolist())
    model = lk.knn_classifier(kind(iris.to_dict("list")), "Species")
    reversed_columns = kind(iris[iris.columns[::-1]].to_dict("list"))
    assert_array_equal(model.predict_proba(reversed_columns), plain.predict_proba(features))
    assert_array_equal(model.predict(features), plain.predict(features))
    assert list(model.classes) == ["setosa", "versicolor", "virginica"]
    with pytest.raises(lk.InputError, match="no column 'Sepal_Length'"):
        model.predict(kind(dict.fromkeys("abcd", np.ones(1))))


def test_predictions_take_the_shape_of_y():
    x = np.arange(5.0)
    for y, shape in [(x, (5,)), (x[:, None], (5, 1)), ({"a": x, "b": x}, (5, 2))]:
        assert lk.knn_regressor(x, y, 2).predict(x).shape == shape


def test_models_own_their_data_pickle_and_print():
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(80, 2)), rng.normal(size=80)
    queries = x.copy()
    model = lk.knn_regressor(x, y, max_k=3, standardize=True)
    before = model.predict(queries)
    x[:], y[:] = 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), before)
    assert "3, the best of 1 to 3" in repr(model)
    assert "higher max_k" in model._repr_html_()
    with pytest.raises(ValueError, match="read-only"):
        model.losses[0] = 0


def test_models_load_from_unaligned_buffers():
    x = np.random.default_rng(0).normal(size=(50, 2))
    model, buffers = lk.knn_regressor(x, x[:, 0]), []
    message = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b" " + bytes(buffer.raw()))[1:] for buffer in buffers]
    assert_array_equal(pickle.loads(message, buffers=shifted).predict(x), model.predict(x))
