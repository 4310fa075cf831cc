"""Slow, obvious twins of the spatial code, and awkward point sets to try it on."""

from itertools import combinations, permutations

import numpy as np
import pytest

METRICS = {
    "euclidean": ({}, 2),
    "manhattan": ({"metric": "manhattan"}, 1),
    "chebyshev": ({"metric": "chebyshev"}, np.inf),
    "cubic": ({"metric": "minkowski", "p": 3}, 3),
    "fractional": ({"metric": "minkowski", "p": 1.5}, 1.5),
}
every_metric = pytest.mark.parametrize(("options", "p"), METRICS.values(), ids=METRICS)

SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "lattice": lambda rng, n, d: rng.integers(0, 4, size=(n, d)).astype(float),
    "duplicates": lambda rng, n, d: rng.normal(size=(3, d))[rng.integers(0, 3, size=n)],
    "clusters": lambda rng, n, d: (
        rng.normal(size=(5, d))[rng.integers(0, 5, size=n)] + 1e-6 * rng.normal(size=(n, d))
    ),
    "exponential": lambda rng, n, d: 2.0 ** rng.uniform(-40, 40, size=(n, d)),
    "far": lambda rng, n, d: 1e9 + rng.normal(size=(n, d)),
}


def matrix(x, y=None, p=2, dtype=float):
    x = np.asarray(x, dtype=dtype).reshape(len(x), -1)
    y = x if y is None else np.asarray(y, dtype=dtype).reshape(len(y), -1)
    total = np.zeros((len(x), len(y)), dtype=dtype)
    for a, b in zip(x.T, y.T, strict=True):
        difference = np.abs(a[:, None] - b)
        total = np.maximum(total, difference) if p == np.inf else total + difference**p
    return total if p == np.inf else np.sqrt(total) if p == 2 else total ** (1 / p)


def nearest(points, queries, k, p=2):
    distances = matrix(queries, points, p)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def neighbour_weights(distances, k, weights):
    """The weight of each training row, for each row of distances."""
    edge = np.sort(distances, axis=1)[:, [k - 1]]
    tied = np.isclose(distances, edge, rtol=1e-12, atol=0)
    inside = (distances < edge) & ~tied
    shares = inside + tied * (k - inside.sum(axis=1, keepdims=True)) / tied.sum(1, keepdims=True)
    if weights == "distance":
        touching = (distances == 0).any(axis=1, keepdims=True)
        shares *= np.where(touching, distances == 0, 1 / np.where(distances == 0, 1, distances))
    return shares / shares.sum(axis=1, keepdims=True)


def left_out_means(x, responses, k, weights):
    distances = matrix(x)
    np.fill_diagonal(distances, np.inf)
    return neighbour_weights(distances, k, weights) @ responses


def energy(x, y):
    def mean(a, b):
        return matrix(a, b, dtype=np.longdouble).mean()

    return float(2 * mean(x, y) - mean(x, x) - mean(y, y))


def centred(x, corrected):
    a, n = matrix(x, dtype=np.longdouble), len(x)
    if not corrected:
        return a - a.mean(axis=0) - a.mean(axis=1)[:, None] + a.mean()
    a = a - (a.sum(axis=0) + a.sum(axis=1)[:, None]) / (n - 2) + a.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(a, 0)
    return a


def dependence(x, y, corrected=False):
    """Distance covariance and correlation."""
    a, b, n = centred(x, corrected), centred(y, corrected), len(x)
    covariance = (a * b).sum() / (n * (n - 3) if corrected else n * n)
    both = np.array([covariance, (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())], float)
    return tuple(both if corrected else np.sqrt(both))


def exact_energy_p(x, y):
    pooled = np.concatenate([x, y])
    values = [
        energy(pooled[list(chosen)], np.delete(pooled, chosen, axis=0))
        for chosen in combinations(range(len(pooled)), len(x))
    ]
    return np.mean(np.array(values) >= values[0] - 1e-12)


def independence_p(x, y, orders=None):
    a, b = centred(x, False).astype(float), centred(y, False).astype(float)
    values = [
        (a * b[np.ix_(order, order)]).sum() for order in orders or permutations(range(len(x)))
    ]
    return np.mean(np.array(values) >= (a * b).sum() * (1 - 1e-12))
