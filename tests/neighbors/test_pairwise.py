import pickle

import distance_oracles as oracles
import numpy as np
import pytest
from distance_oracles import SHAPES, every_metric
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk
from references import hard_cases

SIZES = [(2, 1, 3), (150, 70, 1), (64, 128, 2), (201, 3, 5), (5, 131, 8), (135, 66, 33)]


def samples(shape, dtype=np.float64):
    rng = np.random.default_rng(1)
    for n, m, d in SIZES:
        both = SHAPES[shape](rng, n + m, d).astype(dtype)
        yield both[:n], None
        yield both[:n], both[n:]


def each_pair_once(matrix, y):
    return matrix[np.triu_indices(len(matrix), 1)] if y is None else matrix.ravel()


@every_metric
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_matrix_summary_and_extremes_match_brute_force(options, p, shape, dtype):
    for x, y in samples(shape, dtype):
        wanted = oracles.matrix(x, y, p)
        found = lk.pairwise_distances(x, y, **options)
        assert_allclose(found, wanted, rtol=1e-14)

        pairs = each_pair_once(wanted, y)
        summary = lk.distance_summary(x, y, **options)
        assert summary.count == len(pairs)
        got = [summary.mean, summary.min, summary.max]
        assert_allclose(got, [pairs.mean(), pairs.min(), pairs.max()], rtol=1e-13)
        assert_allclose(summary.std, pairs.std(), rtol=1e-12, atol=1e-15 * pairs.max())

        if y is None:
            assert_array_equal(found, found.T)
            result = lk.distance_concentration(x, **options)
            assert_array_equal(result.farthest, found.max(axis=1))
            assert_array_equal(result.nearest, np.sort(found, axis=1)[:, 1])


def tight_clusters(spread):
    return lambda rng, n, d: (
        rng.normal(size=(2, d))[np.arange(n) % 2] + rng.normal(0, spread, (n, d))
    )


# Layouts in which inner products cancel, overflow, or tie.
TRYING = {
    **SHAPES,
    "two tight clusters": tight_clusters(2e-3),
    "two tighter clusters": tight_clusters(1e-9),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)) ** 3,
    "a few copies": lambda rng, n, d: rng.normal(size=(n, d))[rng.integers(0, n, n)],
    "sorted": lambda rng, n, d: np.sort(rng.lognormal(size=(n, d)), axis=0),
    "one far point": lambda rng, n, d: (
        rng.random((n, d)) * np.r_[1e130, [1e-120] * (n - 1)][:, None]
    ),
}


@pytest.mark.parametrize("shape", TRYING)
@pytest.mark.parametrize("d", [8, 18, 37, 50])
def test_summaries_of_many_wide_points_keep_their_digits(shape, d):
    both = TRYING[shape](np.random.default_rng(d), 1230, d)
    for x, y in ((both, None), (both[:520], both[520:])):
        pairs = each_pair_once(lk.pairwise_distances(x, y), y)
        summary = lk.distance_summary(x, y, bins=4)
        assert (summary.min, summary.max) == (pairs.min(), pairs.max())
        assert summary.histogram.sum() == len(pairs)
        assert_allclose(summary.mean, pairs.mean(), rtol=1e-13)
        assert_allclose(summary.std, pairs.std(), rtol=1e-12, atol=1e-15 * pairs.max())


@pytest.mark.parametrize("shape", SHAPES)
def test_histograms_match_numpy(shape):
    for x, y in samples(shape):
        pairs = each_pair_once(lk.pairwise_distances(x, y), y)
        on_values = np.unique(np.hstack([pairs[:: len(pairs) // 5 + 1], 7]))
        for bins in (1, 3, 500, [0, 1, 2], [-np.inf, -1, 1e-7, np.inf], on_values):
            summary = lk.distance_summary(x, y, bins)
            counts, edges = np.histogram(pairs, bins)
            assert_array_equal(summary.edges, edges)
            assert_array_equal(summary.histogram, counts)
            assert summary.table()["count"].sum() == counts.sum()


def test_map_coordinates_do_not_cancel():
    case = hard_cases("distance")["dot-product-cancellation"]
    x, y, right = case["input"]["x"], case["input"]["y"], case["right"]
    assert_allclose(lk.pairwise_distances(x, y), right["pairwise"], rtol=right["rtol"])
    assert_allclose(lk.energy_distance(x, y), right["energy_distance"], rtol=right["rtol"])


@pytest.mark.parametrize("d", [1, 3])
def test_the_spread_of_distances_between_far_samples(d):
    x, y = np.random.default_rng(2).integers(0, 100, size=(2, 300, d))
    wanted = oracles.matrix(x, y + 10**9, p=1, dtype=np.longdouble)
    summary = lk.distance_summary(x, y + 10**9, metric="manhattan")
    assert_allclose([summary.mean, summary.std], [float(wanted.mean()), float(wanted.std())], 1e-9)


@pytest.mark.parametrize("d", [1, 4, 20])
@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**1000])
def test_units_do_not_matter(d, unit):
    x = np.random.default_rng(3).integers(-999, 999, size=(100, d))
    assert_allclose(lk.pairwise_distances(x * unit) / unit, oracles.matrix(x), rtol=1e-14)
    plain, scaled = lk.distance_summary(x, bins=7), lk.distance_summary(x * unit, bins=7)
    assert_allclose([scaled.mean / unit, scaled.std / unit], [plain.mean, plain.std], rtol=1e-13)
    assert_array_equal(scaled.histogram, plain.histogram)


@pytest.mark.parametrize("p", [1.1, 2, 3, 7, 64, 300.5])
def test_every_power_at_every_scale(p):
    units = 2.0 ** np.arange(-1000, 1001, 5)
    found = lk.pairwise_distances([[0, 0]], np.outer(units, [1, 0.75]), metric="minkowski", p=p)
    assert_allclose(found[0] / units, (1 + 0.75**p) ** (1 / p), rtol=1e-15)


@pytest.mark.parametrize("few", [1, 3, 16])
def test_a_few_points_against_many(few):
    x, y = np.split(np.random.default_rng(few).normal(size=(5001, 4)), [few])
    assert_array_equal(lk.pairwise_distances(x, y), oracles.matrix(x, y))
    assert_array_equal(lk.pairwise_distances(y[::-1], x), oracles.matrix(y[::-1], x))


@every_metric
@pytest.mark.parametrize("d", [1, 5, 6, 300])
def test_one_point_gives_the_bits_of_a_whole_matrix(options, p, d):
    many = np.random.default_rng(d).normal(size=(2003, d))
    many[700], many[1500], many[2002] = many[0], 1e200, many[1] * (1 + 1e-15)
    for y in (many, np.asfortranarray(many), many[:1400].astype(np.float32), many * 1e-170):
        whole = lk.pairwise_distances(y[:20], y, **options)
        assert_array_equal(lk.pairwise_distances(y[:1], y, **options), whole[:1])
        assert_array_equal(lk.pairwise_distances(y, y[:2], **options), whole[:2].T)
    many[1999, -1] = np.nan
    with pytest.raises(lk.InputError, match=r"Y\[1999"):
        lk.pairwise_distances(many[5:6], many, **options)


def test_tiny_and_huge_differences_in_one_matrix():
    summary = lk.distance_summary([[0, 0], [3e-200, 4e-200], [3e200, 4e200]])
    assert_allclose([summary.min, summary.max], [5e-200, 5e200], rtol=1e-15)


def test_a_million_points_on_a_line():
    n = 10**6
    x = np.random.default_rng(4).permutation(n)
    summary = lk.distance_summary(x, bins=[0, 1, 10, n])
    assert (summary.count, summary.min, summary.max) == (n * (n - 1) // 2, 1, n - 1)
    assert_allclose([summary.mean, summary.std**2], [(n + 1) / 3, (n + 1) * (n - 2) / 18], 1e-13)
    assert summary.histogram.tolist() == [0, 9 * n - 45, summary.count - 9 * n + 45]
    assert_array_equal(lk.distance_concentration(x).ratio, 1 / np.maximum(x, n - 1 - x))


def test_a_matrix_too_large_is_refused():
    with pytest.raises(lk.InputError, match="2,000,000 by 2,000,000 .* 32,000.0 GB.*distance_summ"):
        lk.pairwise_distances(np.zeros(2_000_000))


def test_the_curse_on_given_columns():
    x = np.random.default_rng(5).normal(size=(60, 7)) * np.arange(1, 8)
    curve = lk.curse_of_dimensionality(x, standardize=True)
    assert curve.dimensions.tolist() == [1, 2, 3, 5, 7]
    for metric, p in [("euclidean", 2), ("manhattan", 1)]:
        for d in curve.dimensions:
            ranked = np.sort(oracles.matrix((x / x.std(axis=0))[:, :d], p=p), axis=1)
            wanted = np.mean(ranked[:, 1] / ranked[:, -1])
            assert_allclose(curve.table().loc[d, metric], wanted, rtol=1e-12)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_simulated_distances_concentrate(distribution):
    curve = lk.curse_of_dimensionality(n=200, distribution=distribution, rng=0)
    euclidean = curve.ratios["euclidean"]
    assert (np.diff(euclidean) > 0).all()
    assert euclidean[0] < 0.01 < 0.85 < euclidean[-1] < 1
    assert (curve.ratios["manhattan"][4:] < euclidean[4:]).all()
    again = lk.curse_of_dimensionality(n=200, distribution=distribution, rng=0)
    assert repr(pickle.loads(pickle.dumps(curve))) == repr(again)


def test_results_print():
    assert "1 to 2      1" in repr(lk.distance_summary([0, 1, 3], bins=2))
    assert "99 bins" in repr(lk.distance_summary([0, 1, 3], bins=99))
    result = lk.distance_concentration([0, 1, 4])
    assert result.table()["ratio"].tolist() == [1 / 4, 1 / 3, 3 / 4]
    assert "farthest" in result._repr_html_()
    assert np.isnan(lk.distance_concentration([2, 2]).ratio).all()
