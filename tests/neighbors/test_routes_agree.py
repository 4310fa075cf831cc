"""A distance has the same bits by every route, so comparisons at a boundary agree."""

import numpy as np
import pytest
from distance_oracles import every_metric
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import likely as lk


def test_radius_from_pairwise_distances():
    """A radius is inclusive, so the distance to the 4th neighbour finds 4 points."""
    X = np.random.default_rng(0).normal(size=(100, 30))
    radius = np.sort(lk.pairwise_distances(X))[:, 3]
    assert [len(rows) for rows in lk.KDTree(X).query_radius(X, radius)[1]] == [4] * 100


def check_routes(x, options):
    n, matrix = len(x), lk.pairwise_distances(x, **options)
    assert_array_equal(matrix, matrix.T)
    for rows in (1, 3, 9, 40):
        assert_array_equal(lk.pairwise_distances(x[:rows], x, **options), matrix[:rows])
        assert_array_equal(lk.pairwise_distances(x, x[:rows], **options), matrix[:, :rows])

    ordered = np.sort(matrix)
    radii = ordered[:40, 5]
    for search in ("auto", "tree", "exhaustive"):
        tree = lk.KDTree(x, search=search, **options)
        assert_array_equal(tree.query(x[:40], 6)[0], ordered[:40, :6])
        assert_array_equal(tree.query(x[:1], 6)[0], ordered[:1, :6])
        for r in (radii, np.nextafter(radii, 0)):
            counts = [len(rows) for rows in tree.query_radius(x[:40], r)[1]]
            assert_array_equal(counts, (matrix[:40] <= r[:, None]).sum(axis=1))

    extremes = lk.distance_concentration(x, **options)
    assert_array_equal([extremes.nearest, extremes.farthest], ordered[:, [1, -1]].T)
    pairs = matrix[np.triu_indices(n, 1)]
    edges = np.unique(pairs[:: 9973 if x.shape[1] == 1 else 499])
    summary = lk.distance_summary(x, bins=edges, **options)
    assert (summary.min, summary.max) == (pairs.min(), pairs.max())
    assert_array_equal(summary.histogram, np.histogram(pairs, edges)[0])


@every_metric
@pytest.mark.parametrize("d", [1, 2, 5, 6, 17, 30])
def test_every_metric_and_dimension(options, p, d):
    x = np.random.default_rng(d).normal(size=(520, d))
    check_routes(x.astype(np.float32) if d == 17 else x, options)


def test_wide_points():
    check_routes(np.random.default_rng(0).normal(size=(520, 170)), {})


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e-143, 1e-137, 4e144, 1e147, 1e160, 1e300])
def test_scales_at_which_squares_leave_the_range_of_float64(scale):
    check_routes(scale * np.random.default_rng(0).normal(size=(200, 7)), {})


@pytest.mark.parametrize(("centre", "spread"), [(1e-134, 1e-148), (0, 1e145)])
def test_an_extreme_query_changes_no_other_distance(centre, spread):
    x = centre + spread * np.random.default_rng(0).uniform(-1, 1, size=(300, 7))
    beside = lk.KDTree(x).query(np.vstack([x, np.full(7, 1e300)]), 300)[0]
    assert_array_equal(beside[:-1], np.sort(lk.pairwise_distances(x)))


def test_a_power_of_two_scales_distances_exactly():
    x = np.random.default_rng(0).normal(size=(50, 9))
    assert_array_equal(lk.pairwise_distances(x * 2.0**700), lk.pairwise_distances(x) * 2.0**700)
    np.testing.assert_allclose(lk.pairwise_distances(x), cdist(x, x), rtol=1e-15)
