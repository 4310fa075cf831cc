import copy
import pickle

import distance_oracles as oracles
import numpy as np
import pytest
from distance_oracles import SHAPES, every_metric
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import answers, dataset, each, hard_cases

ROUTES = ("auto", "tree", "exhaustive")
HARD = hard_cases("neighbors")


def assert_nearest(found, all_distances, exact):
    distances, rows = found
    order = np.argsort(all_distances, axis=1, kind="stable")[:, : rows.shape[1]]
    wanted = np.take_along_axis(all_distances, order, axis=1)
    if exact:
        assert_array_equal(rows, order)
        assert_array_equal(distances, wanted)
        return
    # Powers round differently in NumPy, so near ties may fall either way.
    assert_allclose(distances, wanted, rtol=1e-13)
    assert_allclose(np.take_along_axis(all_distances, rows, axis=1), wanted, rtol=1e-13)
    assert (np.diff(rows)[np.diff(distances) == 0] > 0).all()


@every_metric
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_route_matches_brute_force(options, p, shape, dtype):
    rng = np.random.default_rng(1)
    for n, d in [(1, 2), (9, 1), (700, 1), (700, 2), (2500, 3), (2500, 7), (300, 40)]:
        both = SHAPES[shape](rng, n + 20, d).astype(dtype)
        points, queries = both[:n], both[-25:]
        distances = oracles.matrix(queries, points, p)
        trees = [lk.KDTree(points, search=route, **options) for route in ROUTES]
        for k in {1, min(n, 6), min(n, 37), min(n, 150)}:
            first, *others = (tree.query(queries, k) for tree in trees)
            assert_nearest(first, distances, exact=p in (1, 2, np.inf))
            for other in others:
                assert_array_equal(other, first)


@every_metric
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_radius_queries_are_inclusive_and_sorted(options, p, shape, dtype):
    rng = np.random.default_rng(2)
    for n, d in [(5, 1), (600, 2), (2300, 9)]:
        both = SHAPES[shape](rng, n + 8, d).astype(dtype)
        points, queries = both[:n], both[-10:]
        everything = lk.KDTree(points, **options).query(queries, n)
        assert_nearest(everything, oracles.matrix(queries, points, p), p in (1, 2, np.inf))
        radii = everything[0][np.arange(10), rng.integers(0, min(n, 200), size=10)]
        for route in ROUTES:
            found = lk.KDTree(points, search=route, **options).query_radius(queries, radii)
            for distances, rows, r, ranked, order in zip(*found, radii, *everything, strict=True):
                assert_array_equal(distances, ranked[ranked <= r])
                assert_array_equal(rows, order[ranked <= r])


def test_radius_may_be_zero_infinite_or_reach_nothing():
    tree = lk.KDTree([3, 1, 3, 7])
    for r, rows in [(0, [[0, 2], []]), (np.inf, [[0, 2, 1, 3], [3, 0, 2, 1]]), (1.0, [[0, 2], []])]:
        assert [found.tolist() for found in tree.query_radius([3, 9], r)[1]] == rows


@pytest.mark.parametrize("d", [2, 3, 5, 24])
def test_large_batches_agree_with_scipy_on_any_thread_count(d):
    from scipy.spatial import KDTree

    rng = np.random.default_rng(d)
    points, queries = rng.random((40_000 // (1 + d // 8), d)), rng.random((1500, d))
    distances, rows = KDTree(points).query(queries, k=4)
    for threads in (1, 3):
        with lk.set_threads(threads):
            found = lk.KDTree(points).query(queries, k=4)
        assert_array_equal(found[1], rows)
        assert_allclose(found[0], distances, rtol=1e-14)


@each(answers("tests")["knn"])
def test_reference_neighbours(case):
    frame = dataset(case["data"])[case["columns"]]
    distances, rows = lk.KDTree(frame[5:]).query(frame[:5], case["k"])
    assert_allclose(distances, case["expect"]["distances"], rtol=1e-12)
    if not case["expect"]["ties"]:
        assert_array_equal(rows, case["expect"]["indices"])


@each([HARD["sorted-grid"], HARD["equidistant-ties"]])
@pytest.mark.parametrize("leaf_size", [None, 1, 5, 10**12])
def test_hard_cases(case, leaf_size):
    given, right = case["input"], case["right"]
    points = given["data"] or eval(given["data_expr"])
    distances, rows = lk.KDTree(points, leaf_size=leaf_size).query(given["queries"], given["k"])
    assert_allclose(distances, right["distances"], rtol=right["rtol"])
    assert_array_equal(rows, right["indices"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("nan-in-points", r"points\[0, 0\] is NaN"), ("k-exceeds-n", "k=5 .* points, 3")],
)
def test_hard_errors(name, message):
    given = HARD[name]["input"]
    with pytest.raises(lk.InputError, match=message):
        lk.KDTree(given["data"]).query(given["queries"], given["k"])


def test_many_copies_of_one_point():
    points = np.ones((300_000, 2))
    distances, rows = lk.KDTree(points).query(points, k=3)
    assert (distances == 0).all()
    assert (rows == [0, 1, 2]).all()


def test_exponential_spacing_over_the_whole_range():
    line = 2.0 ** np.linspace(-1000, 1000, 100_001)
    distances, rows = lk.KDTree(np.column_stack([line, line])).query(np.c_[line, line][1:], k=2)
    assert_array_equal(rows, np.arange(1, len(line))[:, None] - [0, 1])
    assert_allclose(distances[:, 1], np.sqrt(2) * np.diff(line), rtol=1e-14)


@every_metric
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
@pytest.mark.parametrize("route", ROUTES)
def test_units_do_not_matter(options, p, scale, route):
    points = np.random.default_rng(3).normal(size=(500, 6))
    distances, rows = lk.KDTree(points * scale, search=route, **options).query(points[:30] * scale)
    assert_nearest((distances / scale, rows), oracles.matrix(points[:30], points, p), exact=False)


def test_the_tree_owns_its_points_and_pickles():
    points = np.random.default_rng(4).normal(size=(200, 3))
    original = points.copy()
    tree = lk.KDTree(points, "minkowski", p=3)
    before = tree.query(original)
    assert_array_equal(points, original)
    points[:] = 0
    tree.points[:] = 0
    for twin in (tree, pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree)):
        assert_array_equal(twin.query(original), before)
        assert_array_equal(twin.points, original)
    assert len(tree) == 200
    assert "minkowski, p = 3" in repr(tree)
    with pytest.raises(AttributeError, match="immutable"):
        tree.shape = (1, 1)


def test_answers_too_large_for_memory_are_refused(monkeypatch):
    line = np.arange(1e6)
    tree = lk.KDTree(line)
    with pytest.raises(lk.InputError, match="GB of memory.*Lower k"):
        tree.query(line, k=10**6)
    monkeypatch.setattr("likely.neighbors.tree.recently_available_bytes", lambda: 10**8)
    with pytest.raises(lk.InputError, match="not fit in memory. Lower r"):
        tree.query_radius(line, 5000)


@every_metric
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scale", [1, 2.0**-900, 2.0**900])
def test_lone_queries_among_wide_points(options, p, shape, scale):
    both = SHAPES[shape](np.random.default_rng(5), 2505, 14) * scale
    points, queries = both[:2500], np.vstack([both[-6:], 1e15 * both[0]])
    wanted = lk.KDTree(points, search="tree", **options).query(queries, 9)
    assert_nearest(
        (wanted[0] / scale, wanted[1]), oracles.matrix(queries / scale, points / scale, p), False
    )
    for route in ("auto", "exhaustive"):
        tree = lk.KDTree(points, search=route, **options)
        assert_array_equal(np.hstack([tree.query(query[None], 9) for query in queries]), wanted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [20, 33, 301])
def test_batches_of_queries_among_wide_points(shape, d):
    rng = np.random.default_rng(d)
    points = SHAPES[shape](rng, 700, d)
    points[::50] *= np.logspace(-30, 30, 14)[:, None]
    points[1::50, 1:] = 0
    points, queries = points[:600], np.concatenate([points[580:], points[:30] * (1 + 1e-7)])
    found = lk.KDTree(points, search="exhaustive").query(queries, 7)
    assert_array_equal(found, oracles.nearest(points, queries, 7))


@pytest.mark.parametrize("shape", [*SHAPES, "near ties", "outliers"])
@pytest.mark.parametrize("d", [161, 400])
def test_bounds_on_very_wide_points_lose_no_neighbour(shape, d):
    rng = np.random.default_rng(d)
    both = SHAPES.get(shape, SHAPES["normal"])(rng, 2640, d)
    if shape == "near ties":
        # A shell around the last query, thinner than 16-bit codes can see.
        both *= (1 + 1e-6 * rng.random((2640, 1))) / np.linalg.norm(both, axis=1, keepdims=True)
        both[-1] = 0
    if shape == "outliers":
        both[::13] *= 10.0 ** rng.integers(-9, 40, size=(len(both[::13]), 1))
    points, queries = both[:2600], both[-45:]
    distances = oracles.matrix(queries, points)
    for route in ("auto", "exhaustive"):
        tree = lk.KDTree(points, search=route)
        for k in (1, 10, 90):
            assert_nearest(tree.query(queries, k), distances, exact=True)
            assert_nearest(tree.query(queries[-1:], k), distances[-1:], exact=True)
