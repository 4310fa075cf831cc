"""How many passes over all the rows typical fits take. A change may lower these counts."""

import numpy as np
import pyarrow as pa
import pytest
from glm_oracles import OPTIONS, policies, simulate

import likely as lk


def arrays(family, link, n, p, **options):
    X, y = simulate(family, link, n, p, np.random.default_rng(p))
    return lk.glm(X, y, family, link, **(OPTIONS.get(family, {}) | options))


def formula(text, family, n, **options):
    return lk.glm(text, policies(n, np.random.default_rng(0)), family, **options)


FITS = {
    "small logistic": (lambda: arrays("binomial", "logit", 1000, 5), 5),
    "tall logistic": (lambda: arrays("binomial", "logit", 200_000, 10), 3),
    "wide logistic": (lambda: arrays("binomial", "logit", 30_000, 100), 5),
    "probit": (lambda: arrays("binomial", "probit", 100_000, 8), 3),
    "least squares": (lambda: arrays("gaussian", "identity", 100_000, 8), 1),
    "small gamma": (lambda: arrays("gamma", "inverse", 500, 4), 7),
    "gamma": (lambda: arrays("gamma", "log", 100_000, 8), 3),
    "tweedie": (lambda: arrays("tweedie", "log", 100_000, 8), 3),
    "identity Poisson": (lambda: arrays("poisson", "identity", 100_000, 8), 4),
    "rates": (lambda: formula("claims ~ age + C(broker)", "poisson", 100_000, exposure="years"), 4),
    "theta": (lambda: formula("claims ~ age + region", "negative_binomial", 100_000), 4),
    "classes": (lambda: formula("plan ~ age + region", "multinomial", 100_000), 3),
    # Five find the plain maximum to start from, at half the cost of a pass with leverages.
    "Firth": (lambda: arrays("binomial", "logit", 2000, 5, firth=True), 9),
    "lasso": (lambda: arrays("poisson", "log", 100_000, 8, penalty=0.01, l1_ratio=1), 4),
    "wide ridge": (lambda: arrays("binomial", "logit", 100, 1000, penalty=0.1), 3),
}


@pytest.mark.parametrize("name", FITS)
def test_a_typical_fit_takes_few_passes(name):
    fit, most = FITS[name]
    assert fit()._maximum.passes <= most


@pytest.mark.parametrize("odds", [0.3, 0.01])
def test_the_sample_of_a_stream_grows_as_events_get_rarer(odds):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2_000_000))
    data = {"x": x, "z": z, "y": rng.logistic(size=len(x)) < x + np.log(odds)}
    table = pa.table(data)
    assert lk.glm("y ~ x + z", lambda: table.to_batches(250_000), "binomial")._maximum.passes <= 3
