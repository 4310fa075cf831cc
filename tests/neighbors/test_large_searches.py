"""Sizes at which a tree is built in Morton order, and wide queries are shortlisted from bytes."""

import numpy as np
import pytest
from distance_oracles import SHAPES
from numpy.testing import assert_array_equal

import likely as lk


def assert_exact(points, queries, k, **options):
    distances, rows = lk.KDTree(points, **options).query(queries, k)
    matrix = lk.pairwise_distances(queries, points)
    # Row by row within a distance, the points that lie no farther than the k-th.
    query, point = np.nonzero(matrix <= np.partition(matrix, k - 1)[:, [k - 1]])
    order = np.lexsort((matrix[query, point], query))
    wanted = point[order][np.searchsorted(query, np.arange(len(queries)))[:, None] + np.arange(k)]
    assert_array_equal(rows, wanted)
    assert_array_equal(distances, np.take_along_axis(matrix, wanted, axis=1))


def with_outliers(rng, n, d):
    x = rng.normal(size=(n, d))
    x[rng.integers(0, n, 12)] *= rng.choice([2, 3, 8, 1e6], size=(12, 1))
    return x


LARGE_SHAPES = SHAPES | {
    "outliers": with_outliers,
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "binary": lambda rng, n, d: rng.integers(0, 2, (n, d)).astype(float),
    "constant": lambda rng, n, d: np.ones((n, d)),
    "thin": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-7 ** (np.arange(d) > 0),
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "huge": lambda rng, n, d: rng.uniform(-1, 1, (n, d)) * 1.7e308,
}


@pytest.mark.parametrize("shape", LARGE_SHAPES)
@pytest.mark.parametrize(("d", "leaf_size"), [(1, None), (3, None), (3, 1), (7, 300), (21, None)])
def test_a_large_tree(shape, d, leaf_size):
    x = LARGE_SHAPES[shape](np.random.default_rng(d), 17_021, d)
    assert_exact(x[:-10], x[-20:], 7, leaf_size=leaf_size)
    assert_array_equal(lk.KDTree(x, leaf_size=leaf_size).points, x)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [slice(12_345, 12_346), slice(None)])
def test_a_large_tree_refuses_values_that_are_not_finite(bad, rows):
    x = np.random.default_rng(0).random((20_000, 3))
    x[rows, 1] = bad
    with pytest.raises(lk.InputError, match=rf"points\[{rows.start or 0}, 1\]"):
        lk.KDTree(x)


def test_a_large_tree_reads_any_layout():
    x = np.random.default_rng(0).random((20_000, 6), dtype=np.float32)
    for points in (np.asfortranarray(x), x[::-1, ::2]):
        assert_exact(points, points[:20], 3)


@pytest.mark.parametrize("shape", ["normal", "uniform", "binary", "lattice", "far", "outliers"])
@pytest.mark.parametrize(("d", "k"), [(21, 1), (72, 10), (101, 16)])
def test_many_wide_queries(shape, d, k):
    x = LARGE_SHAPES[shape](np.random.default_rng(d), 4700, d)
    assert_exact(x[:4203], x[-613:], k)


def test_many_neighbours_of_many_wide_queries():
    x = np.random.default_rng(0).normal(size=(17_000, 40))
    assert_exact(x[:-520], x[-520:], 64)


def test_wide_queries_that_bytes_cannot_settle():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(6000, 48)), rng.normal(size=(600, 48))
    # Hundreds of near copies tie. Far queries are clamped to the grid, or their scores wrap.
    points[:700] = points[0] + 1e-9 * points[-700:]
    queries[1:40] = points[0] + 0.1 * queries[1:40]
    queries[101:190] *= np.geomspace(1.2, 1e4, 89)[:, None]
    queries[201:240, 5] = 9
    assert_exact(points, queries, 10)
