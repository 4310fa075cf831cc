from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import likely as lk
from references import hard_cases
from runtime import assert_interruptible, needs_linux

CASES = hard_cases("runtime")


@pytest.fixture(scope="module")
def many_points():
    return eval(CASES["ctrl-c-ignored"]["input"]["data_expr"])


LONG_JOBS = {
    "query": lambda x: lk.KDTree(x).query(x, 5),
    "radius": lambda x: lk.KDTree(x).query_radius(x, 0.7),
    "leave_one_out": lambda x: lk.knn_regressor(x, x[:, 0]),
    "matrix": lambda x: lk.pairwise_distances(x.reshape(3000, -1), metric="minkowski", p=1.5),
    "summary": lk.distance_summary,
    "line_histogram": lambda x: lk.distance_summary(x[:, 0], bins=15_000),
    "concentration": lk.distance_concentration,
    "energy": lambda x: lk.energy_distance(x, x),
    "correlation": lambda x: lk.distance_correlation(x, x),
    "energy_test": lambda x: lk.energy_test(x[:500], x[:500], resamples=10**9),
    "line_energy_test": lambda x: lk.energy_test(x[:, 0], x[:, 1], resamples=10**9),
    "independence_test": lambda x: lk.independence_test(x[:500], x[:500], resamples=10**9),
    "line_independence_test": lambda x: lk.independence_test(x[:, 0], x[:, 1], resamples=10**9),
}


@needs_linux
@pytest.mark.parametrize("job", LONG_JOBS.values(), ids=LONG_JOBS)
def test_ctrl_c_stops_the_work(job, many_points):
    assert_interruptible(lambda: job(many_points))
    assert_array_equal(lk.KDTree(many_points[:5000]).query(many_points[:900], 1)[1].T, [range(900)])


@pytest.mark.parametrize(("n", "d"), [(70_000, 1), (1500, 4), (700, 30)])
def test_statistics_are_the_same_bits_on_any_thread_count(n, d):
    x, y = np.random.default_rng(d).normal(size=(2, n, d))

    def statistics():
        summary = lk.distance_summary(x, bins=5)
        return [
            *(summary.mean, summary.std, *summary.histogram, lk.distance_summary(x, y).std),
            *lk.distance_concentration(x).ratio,
            lk.energy_distance(x, y),
            lk.distance_correlation(x, y),
            lk.energy_test(x, y, resamples=19, rng=0).p_value,
            lk.independence_test(x, y, resamples=19, rng=0).p_value,
        ]

    with lk.set_threads(1):
        alone = statistics()
    with lk.set_threads(5):
        assert statistics() == alone


def test_one_model_serves_several_threads():
    x = np.random.default_rng(0).normal(size=(3000, 4))
    model = lk.knn_regressor(x, x[:, 0], 5)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            np.concatenate([*pool.map(model.predict, np.split(x, 12))]), model.predict(x)
        )
