"""Neighbour searches and distance statistics against SciPy, scikit-learn, pykdtree, napf, faiss
and dcor.

"In strips" calls scikit-learn's matrix product on the upper triangle alone, 200 rows at a time;
"chunked" is its own `pairwise_distances_chunked`. faiss and scikit-learn expand squares, so their
distances are approximate, and ours are not.

The real data are the pixels of two photographs that ship with scikit-learn, by the Flickr users
danielbuechele and vultilion, under CC BY 2.0.

On a processor that its own OpenBLAS does not know, such as Zen 5, faiss uses slow kernels and its
rows overstate our lead. With the right kernels there, we are 4.2 times as fast on 40k x 72.
"""

import functools
import importlib
import sys
import timeit

import faiss
import napf
import numpy as np
import pandas as pd
import pykdtree.kdtree
import pytest
from scipy import spatial, stats
from sklearn import datasets, metrics, model_selection, neighbors

import likely as lk
from conftest import THREADS, extra_megabytes

every_kind = pytest.mark.parametrize("kind", ["uniform", "clustered", "photos"])


@pytest.fixture
def dcor():
    """Imported on demand, because it compiles for several seconds."""
    return importlib.import_module("dcor")


@functools.cache
def photos():
    return np.array(datasets.load_sample_images().images, dtype=float)


def sample(kind, n, d):
    rng = np.random.default_rng(0)
    if kind == "uniform":
        return rng.random((n, d))
    if kind == "clustered":
        cluster = rng.integers(0, 50, size=n)
        spread = rng.uniform(0.002, 0.05, size=(50, 1))
        return rng.random((50, d))[cluster] + spread[cluster] * rng.normal(size=(n, d))
    # Runs of d channel values along the rows. At d = 3 each is a colour, and many repeat.
    runs = np.lib.stride_tricks.sliding_window_view(photos().ravel(), d)
    return runs[rng.choice(len(runs), n, replace=False)]


def size(n):
    return f"{n // 10**6}M" if n >= 10**6 else f"{n // 1000}k" if n >= 1000 else str(n)


def close(ours, theirs, rtol=1e-8):
    return np.allclose(np.reshape(theirs, np.shape(ours)), ours, rtol=rtol, atol=0)


def tree_builders(points, leaf):
    return {
        "SciPy": lambda: spatial.cKDTree(points, leaf, balanced_tree=False, compact_nodes=False),
        "pykdtree": lambda: pykdtree.kdtree.KDTree(points, leaf),
        "napf": lambda: napf.KDT(points, leaf_size=leaf, nthread=THREADS),
    }


def tree_searches(points, queries, k):
    """Each peer's query, at the leaf size that suits it best on a few of the queries."""
    searches = {
        "SciPy": lambda tree, q: tree.query(q, k, workers=THREADS)[0],
        "pykdtree": lambda tree, q: tree.query(q, k)[0],
        "napf": lambda tree, q: np.sqrt(tree.knn_search(q, k, nthread=THREADS)[0]),
    }

    def tuned(name, search):
        trees = [tree_builders(points, leaf)[name]() for leaf in (16, 48)]
        few = queries[: len(queries) // 20 + 1]
        tree = min(
            trees, key=lambda t: min(timeit.repeat(lambda: search(t, few), number=1, repeat=2))
        )
        return lambda: search(tree, queries)

    return {name: tuned(name, search) for name, search in searches.items()}


def flat_searches(points, queries, k):
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points.astype(np.float32))
    single = queries.astype(np.float32)
    brute = neighbors.NearestNeighbors(algorithm="brute").fit(points)
    return {
        "faiss (float32)": lambda: np.sqrt(index.search(single, k)[0]),
        "scikit-learn": lambda: brute.kneighbors(queries, k)[0],
    }


def same_distances(ours, theirs):
    """Loose enough for the peers that expand squares in single precision."""
    return np.allclose(theirs.reshape(ours.shape), ours, rtol=1e-3, atol=1e-3 * ours.max())


@every_kind
def test_build(race, kind):
    points = sample(kind, 10**6, 3)
    race(
        f"KD-tree of 1M x 3, {kind}",
        lambda: lk.KDTree(points),
        tree_builders(points, 16),
        lambda ours, theirs: np.array_equal(ours.points.ravel(), np.ravel(points)),
        floor=3,
        headline=kind == "uniform",
    )


def test_build_clustered(race):
    points = sample("clustered", 800_000, 3)
    race(
        "KD-tree of 800k x 3, clustered",
        lambda: lk.KDTree(points),
        tree_builders(points, 16),
        lambda ours, theirs: np.array_equal(ours.points, points),
        floor=6,
    )


def test_build_and_search_wide(race):
    points, queries = np.split(np.random.default_rng(0).normal(size=(44_000, 72)), [40_000])
    single_points, single_queries = points.astype(np.float32), queries.astype(np.float32)

    def with_faiss():
        index = faiss.IndexFlatL2(72)
        index.add(single_points)
        return np.sqrt(index.search(single_queries, 10)[0])

    race(
        "Build 40k x 72 and search, 4k queries, k = 10, normal",
        lambda: lk.KDTree(points).query(queries, 10)[0],
        {"faiss (float32)": with_faiss},
        same_distances,
        floor=3,
    )


@pytest.mark.parametrize("kind", ["uniform", "clustered"])
@pytest.mark.parametrize(("n", "d", "m"), [(800_000, 3, 200_000), (200_000, 7, 20_000)])
def test_query_narrow(race, kind, n, d, m):
    points, queries = np.split(sample(kind, n + m, d), [n])
    tree = lk.KDTree(points)
    race(
        f"Neighbours in {size(n)} x {d}, {size(m)} queries, k = 10, {kind}",
        lambda: tree.query(queries, 10)[0],
        tree_searches(points, queries, 10),
        same_distances,
        floor=6,
    )


@every_kind
@pytest.mark.parametrize(
    ("n", "d", "m", "k", "floor"),
    [
        (10**6, 3, 500_000, 1, 4),
        (10**6, 3, 500_000, 10, 4),
        (200_000, 8, 20_000, 10, 3),
        (50_000, 64, 5000, 10, 2),
    ],
)
def test_query(race, kind, n, d, m, k, floor):
    both = sample(kind, n + m, d)
    points, queries = both[:n], both[n:]
    tree = lk.KDTree(points)
    # Trees take many seconds on uniform points in 64 dimensions, and flat searches on a million.
    peers = flat_searches(points, queries, k) if d > 8 else {}
    if d <= 8 or kind != "uniform":
        peers |= tree_searches(points, queries, k)
    problem = f"Neighbours in {size(n)} x {d}, {size(m)} queries, k = {k}, {kind}"
    race(
        problem,
        lambda: tree.query(queries, k)[0],
        peers,
        same_distances,
        floor,
        headline=kind == "uniform" and k > 1 and d < 20,
    )


@pytest.mark.parametrize(
    ("n", "d", "m"), [(20_000, 512, 1), (20_000, 512, 30), (20_000, 512, 400), (5000, 1536, 400)]
)
def test_embeddings(race, n, d, m):
    points, queries = np.split(sample("uniform", n + m, d).astype(np.float32), [n])
    tree = lk.KDTree(points)
    race(
        f"Neighbours in {size(n)} x {d}, {m} a call, k = 10, float32",
        lambda: tree.query(queries, 10)[0],
        flat_searches(points, queries, 10),
        same_distances,
    )


@pytest.mark.parametrize("form", ["float32", "by column", "pandas"])
def test_forms(race, form):
    points = sample("uniform", 300_000, 4)
    points = points.astype(np.float32) if form == "float32" else np.asfortranarray(points)
    given = pd.DataFrame(points) if form == "pandas" else points

    def with_pykdtree():
        rows = np.ascontiguousarray(given)
        return pykdtree.kdtree.KDTree(rows).query(rows, 5)[0]

    race(
        f"Build 300k x 4 and query each, k = 5, {form}",
        lambda: lk.KDTree(given).query(given, 5)[0],
        {"pykdtree": with_pykdtree},
        same_distances,
    )


def test_radius(race):
    points = sample("uniform", 200_000, 3)
    tree, ckd, nano = lk.KDTree(points), spatial.cKDTree(points), napf.KDT(points)
    queries = points[:50_000]
    race(
        "200k x 3, 50k radius queries",
        lambda: tree.query_radius(queries, 0.03)[1],
        {
            "SciPy": lambda: ckd.query_ball_point(
                queries, 0.03, workers=THREADS, return_sorted=False
            ),
            "napf": lambda: nano.radius_search(queries, 0.03**2, False, nthread=THREADS)[0],
        },
        lambda ours, theirs: list(map(len, ours)) == list(map(len, theirs)),
    )


def test_one_query_a_call(race):
    both = sample("uniform", 101_000, 3)
    points, queries = both[:100_000], both[100_000:, None]
    tree = lk.KDTree(points)
    ckd, pyk, nano = (build() for build in tree_builders(points, 16).values())
    race(
        "1,000 calls of one query, 100k x 3, k = 5",
        lambda: [tree.query(query, 5)[1] for query in queries],
        {
            "SciPy": lambda: [ckd.query(query, 5)[1] for query in queries],
            "pykdtree": lambda: [pyk.query(query, 5)[1] for query in queries],
            "napf": lambda: [nano.knn_search(query, 5, nthread=1)[1] for query in queries],
        },
        np.array_equal,
        floor=1.5,
    )


@every_kind
@pytest.mark.parametrize(("d", "floor"), [(8, 10), (100, 4)])
def test_summary(race, kind, d, floor):
    points = sample(kind, 10_000, d)

    def ours():
        summary = lk.distance_summary(points)
        return summary.mean, summary.std, summary.max

    def in_strips(between):
        count, total, squares, most = 0, 0.0, 0.0, 0.0
        for start in range(0, len(points), 200):
            strip, rest = points[start : start + 200], points[start + 200 :]
            for part in [spatial.distance.pdist(strip)] + [
                between(strip, rest).ravel() for _ in rest[:1]
            ]:
                count, total, squares = count + part.size, total + part.sum(), squares + part @ part
                most, _ = max(most, part.max()), part.min()
        return total / count, np.sqrt(squares / count - (total / count) ** 2), most

    def in_chunks():
        def reduce(part, _):
            return part.sum(1), np.einsum("ij,ij->i", part, part), part.max(1), part.min(1)

        chunks = metrics.pairwise_distances_chunked(points, reduce_func=reduce, working_memory=16)
        totals, squares, most, _ = map(np.concatenate, zip(*chunks, strict=True))
        count = len(points) * (len(points) - 1)
        mean = totals.sum() / count
        return mean, np.sqrt(squares.sum() / count - mean**2), most.max()

    def with_pdist():
        pairs = spatial.distance.pdist(points)
        return pairs.mean(), pairs.std(), (pairs.min(), pairs.max())[1]

    peers = {
        "scikit-learn in strips": lambda: in_strips(metrics.pairwise.euclidean_distances),
        "scikit-learn chunked": in_chunks,
        "SciPy": with_pdist,
    }
    race(
        f"Summary of all pairs, 10k x {d}, {kind}",
        ours,
        peers,
        close,
        floor,
        headline=kind == "uniform",
    )


@pytest.mark.parametrize(
    ("m", "n", "d"), [(0, 5000, 3), (0, 5000, 100), (1, 100_000, 5), (1000, 1000, 700)]
)
def test_matrix(race, m, n, d):
    others, points = np.split(sample("uniform", m + n, d), [m])
    given = (others, points) if m else (points,)
    race(
        f"Distance matrix, {f'{size(m)} against ' if m else ''}{size(n)} x {d}",
        lambda: lk.pairwise_distances(*given),
        {
            "scikit-learn": lambda: metrics.pairwise_distances(*given),
            "SciPy": lambda: spatial.distance.cdist(given[0], points),
        },
        lambda ours, theirs: close(ours[:100], theirs[:100], 1e-6),
    )


@every_kind
@pytest.mark.parametrize(("n", "d", "floor"), [(10_000, 5, 10), (10**6, 1, 3)])
def test_energy_distance(race, dcor, kind, n, d, floor):
    x = sample(kind, n, d)
    y = 1.1 * x[::-1]
    peers = {"dcor": lambda: dcor.energy_distance(x, y)}
    if d == 1:
        peers = {"SciPy": lambda: stats.energy_distance(x[:, 0], y[:, 0]) ** 2}
    problem = f"Energy distance, {size(n)} x {d}, {kind}"
    race(problem, lambda: lk.energy_distance(x, y), peers, close, floor)


@every_kind
@pytest.mark.parametrize(("n", "d", "floor"), [(10_000, 5, 10), (10**6, 1, 3)])
def test_distance_correlation(race, dcor, kind, n, d, floor):
    both = sample(kind, n, 2 * d)
    x, y = both[:, :d].copy(), both[:, :d] + both[:, d:]
    peers = {
        f"dcor {method}": functools.partial(dcor.distance_correlation, x, y, method=method)
        for method in (["naive"] if d > 1 else ["mergesort", "avl"])
    }
    problem = f"Distance correlation, {size(n)} x {d}, {kind}"
    race(problem, lambda: lk.distance_correlation(x, y), peers, close, floor)


@pytest.mark.parametrize("test", ["Energy", "Independence"])
def test_permutations(race, dcor, test):
    x, y = np.split(sample("uniform", 600, 5), 2)
    ours, theirs = {
        "Energy": (lk.energy_test, dcor.homogeneity.energy_test),
        "Independence": (lk.independence_test, dcor.independence.distance_covariance_test),
    }[test]
    race(
        f"{test} test, 300 x 5, 999 resamples",
        lambda: ours(x, y, rng=0).p_value,
        {"dcor": lambda: theirs(x, y, num_resamples=999, random_state=0).pvalue},
        lambda a, b: abs(a - b) < 0.08,
    )


@every_kind
def test_choosing_k(race, kind):
    x = sample(kind, 5000, 5)
    y = np.sin(3 * x / x.max()).sum(axis=1) + np.random.default_rng(1).normal(size=len(x)) / 3

    def grid_search():
        grid, model = {"n_neighbors": range(1, 51)}, neighbors.KNeighborsRegressor()
        scoring = "neg_mean_squared_error"
        search = model_selection.GridSearchCV(model, grid, scoring=scoring, cv=5, n_jobs=THREADS)
        return search.fit(x, y).best_params_["n_neighbors"]

    race(
        f"Choosing k among 1 to 50, 5k x 5, {kind}",
        lambda: lk.knn_regressor(x, y),
        {"scikit-learn": grid_search},
        lambda model, k: model.losses[k - 1] < 1.02 * model.losses.min(),
        floor=50,
        headline=kind == "uniform",
    )


def test_prediction(race):
    x, queries = np.split(sample("uniform", 400_000, 4), 2)
    y = x.sum(axis=1)
    model = neighbors.KNeighborsRegressor(10, n_jobs=THREADS)
    race(
        "Fit and predict 200k x 4, k = 10",
        lambda: lk.knn_regressor(x, y, 10).predict(queries),
        {"scikit-learn": lambda: model.fit(x, y).predict(queries)},
        close,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "call",
    [
        "distance_summary(x, bins=50)",
        "distance_concentration(x)",
        "energy_distance(x, y)",
        "distance_correlation(x, y)",
    ],
)
def test_memory(record, call):
    setup = "x, y = np.random.default_rng(0).random((2, 100_000, 10))"
    megabytes = extra_megabytes(setup, f"lk.{call}")
    record(f"{call} on 100k x 10: {megabytes:.0f} MB of extra memory (limit 100)")
    assert megabytes < 100
