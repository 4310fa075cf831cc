"""Random shapes, types, strides and values: each call gives the right answer or an InputError."""

import distance_oracles as oracles
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likely as lk

SEEDS = 100
EXTREMES = [0.0, -0.0, 5e-324, 1e-310, 1e-200, 1e-160, 1e160, 1e200, 1e305, 1.7e308, -1.7e308]
DTYPES = ["f8"] * 6 + ["f4", "f2", ">f8", "i1", "u8", "?", "O"]
SPOILS = {
    "nan": lambda x: np.where(np.arange(x.size).reshape(x.shape) == x.size // 2, np.nan, x),
    "infinite": lambda x: np.full(x.shape, -np.inf, np.float32),
    "no rows": lambda x: x[:0],
    "no columns": lambda x: np.empty((len(x), 0)),
    "three axes": lambda x: x.reshape(len(x), -1, 1),
    "scalar": lambda x: np.array(1.0),
    "complex": lambda x: np.ones(x.shape, complex),
    "text": lambda x: np.full(x.shape, "a"),
    "dates": lambda x: np.zeros(x.shape, "M8[s]"),
    "ragged": lambda x: [[1.0, 2.0], [3.0]],
    "nothing": lambda x: object(),
}

# The twins work in long double, whose range holds the cube of any double.
pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).maxexp < 4096, reason="needs a wide float")


def draw(rng, n, d):
    x = rng.choice(list(oracles.SHAPES.values()))(rng, n, d)
    dtype = np.dtype(rng.choice(DTYPES))
    if dtype.kind in "iub" or dtype.itemsize == 2:
        x = np.abs(x) % 100
    elif dtype.itemsize == 8 and rng.random() < 0.5:
        x = x * rng.choice([1, 1, 1e-290, 1e-150, 1e150, 1e290])
        x.flat[rng.integers(0, x.size, size=rng.integers(0, 4))] = rng.choice(EXTREMES)
    x = x.astype(dtype)
    layouts = [x, np.asfortranarray(x), np.repeat(x, 2, axis=1)[::-1, ::2]]
    layouts += [np.broadcast_to(x[:1], x.shape), x[:, 0] if d == 1 else x]
    return layouts[rng.choice(5, p=[0.3, 0.2, 0.2, 0.05, 0.25])]


def distances(x, y, p):
    with np.errstate(over="ignore", under="ignore"):
        return oracles.matrix(x.astype(float), y.astype(float), p, np.longdouble).astype(float)


def same(found, wanted, scale=0.0):
    assert_allclose(found, wanted, rtol=1e-9, atol=1e-9 * scale + 1e-320, equal_nan=False)


def nearest(x, y, k, options, p):
    found, rows = lk.KDTree(x, **options).query(y, k)
    matrix = distances(y, x, p)
    same(found, np.sort(matrix)[:, :k])
    same(found, np.take_along_axis(matrix, rows, axis=1))
    assert (np.diff(np.sort(rows)) > 0).all()


def within(x, y, k, options, p):
    tree = lk.KDTree(x, **options)
    everything, rows = tree.query(y, len(tree))
    radii = everything[:, min(k, len(tree)) - 1]
    for i, found in enumerate(tree.query_radius(y, radii)[1]):
        assert_array_equal(found, rows[i][everything[i] <= radii[i]])


def regression(x, y, k, options, p):
    responses = np.arange(np.shape(x)[0] if isinstance(x, np.ndarray) and x.ndim else 2)
    found = lk.knn_regressor(x, responses, k, **options).predict(y)
    matrix = distances(y, x, p)
    edge = np.sort(matrix)[:, [k - 1]]
    near = matrix * (1 - 1e-9) <= edge + 1e-320
    plain = near.sum(axis=1) == k
    same(found[plain], near[plain] @ responses / k)
    assert ((found >= 0) & (found <= responses[-1] * (1 + 1e-12))).all()


def classification(x, y, k, options, p):
    labels = np.arange(np.shape(x)[0] if isinstance(x, np.ndarray) and x.ndim else 2) % 3
    model = lk.knn_classifier(x, labels, weights="distance", standardize=k > 2, **options)
    shares = model.predict_proba(y)
    same(shares.sum(axis=1), 1)
    assert_array_equal(model.predict(y), shares.argmax(axis=1))
    assert ((model.losses >= 0) & (model.losses <= 1)).all()


def matrix(x, y, k, options, p):
    same(lk.pairwise_distances(x, y, **options), distances(x, y, p))


def summary(x, y, k, options, p):
    found = lk.distance_summary(x, y, bins=k, **options)
    wanted = distances(x, y, p).astype(np.longdouble)
    same([found.min, found.max, found.mean], np.double([wanted.min(), wanted.max(), wanted.mean()]))
    same(found.std, float(wanted.std()), scale=1e-4 * found.max)
    assert found.histogram.sum() == found.count == wanted.size


def concentration(x, y, k, options, p):
    found, wanted = lk.distance_concentration(x, **options), np.sort(distances(x, x, p))
    same([found.nearest, found.farthest], [wanted[:, 1], wanted[:, -1]])
    curve = lk.curse_of_dimensionality(y, metrics=["chebyshev"]).ratios["chebyshev"]
    assert not ((curve < 0) | (curve > 1)).any()


def energy(x, y, k, options, p):
    found = lk.energy_distance(x, y)
    wide = [sample.astype(float) for sample in (x, y)]
    same(found, oracles.energy(*wide), scale=1e-4 * distances(x, y, 2).max())
    assert 0 < lk.energy_test(x, y, resamples=9, rng=0).p_value <= 1


def dependence(x, y, k, options, p):
    found = lk.distance_correlation(x, y)
    with np.errstate(all="ignore"):
        wanted = oracles.dependence(x.astype(float), y.astype(float))[1]
    assert found == pytest.approx(np.nan_to_num(wanted), abs=1e-6)
    assert lk.distance_covariance(x, y) >= 0
    assert 0 < lk.independence_test(x, y, resamples=9, rng=0).p_value <= 1


CHECKS = [
    nearest,
    within,
    regression,
    classification,
    matrix,
    summary,
    concentration,
    energy,
    dependence,
]


def arguments(rng, check):
    n, m, d = rng.choice([5, 8, 9, 33, 70]), rng.choice([2, 7, 65]), rng.choice([1, 2, 3, 6, 21])
    x, y = draw(rng, n, d), draw(rng, n if check is dependence else m, d)
    options, p = list(oracles.METRICS.values())[rng.integers(len(oracles.METRICS))]
    return [x, y, int(rng.integers(1, 6)), options, p]


@pytest.mark.parametrize("check", CHECKS)
def test_finite_points_get_the_right_answer(check):
    for seed in range(SEEDS):
        x, y, *rest = arguments(np.random.default_rng(seed), check)
        try:
            check(x, y, *rest)
        except lk.InputError as error:
            # Only a distance or a standard score beyond the range of float64 may be refused.
            size = max(np.abs(x.astype(float)).max(), np.abs(y.astype(float)).max())
            assert size > 1e300 or "standardized" in str(error), seed  # noqa: PT017
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("check", CHECKS)
def test_spoilt_points_are_refused(check):
    rng = np.random.default_rng(0)
    for spoil in SPOILS.values():
        for which in (0, 1):
            given = arguments(rng, check)
            given[which] = spoil(given[which])
            with pytest.raises(lk.InputError):
                check(*given)
