"""Tail and mean-excess plots, and figures of truncated and interval-censored fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import likely as lk

X = lk.Lomax(4, 30).sample(4000, rng=0)
ENTRY = np.arange(4000) % 3 * 2.0 + 1
SEEN = X > ENTRY
FITS = {
    "exact": lambda: lk.Lomax.fit(X),
    "zeros": lambda: lk.Tweedie.fit(lk.Tweedie(9, 1.5, 4).sample(4000, rng=0)),
    "capped": lambda: lk.Lomax.fit(np.minimum(X, 40), censored=X > 40),
    "truncated": lambda: lk.Lomax.fit(X[SEEN], truncated=ENTRY[SEEN]),
    "grouped": lambda: lk.Lomax.fit(X[SEEN] // 1, upper=X[SEEN] // 1 + 1, truncated=ENTRY[SEEN]),
}


def test_the_mean_excess_of_a_sample(ax):
    x, means = lk.Empirical(X).plot("mean_excess", ax=ax).lines[0].get_data()
    assert_allclose(means, [(X[u < X] - u).mean() for u in x])


def test_the_tail_of_a_sample(ax):
    x, shares = lk.plots.tail(lk.Empirical(X), ax=ax).lines[0].get_data()
    assert_allclose(shares, [((u < X).sum() + 0.5) / len(X) for u in x])
    assert x.max() == X.max()


@pytest.mark.parametrize("rows", FITS)
@pytest.mark.parametrize("kind", ["tail", "mean_excess", "qq"])
def test_a_true_model_follows_its_data(ax, rows, kind):
    observed, fitted = FITS[rows]().plot(kind, ax=ax).lines[:2]
    x, y = observed.get_data()
    body = (x > 4) & (x < 25)
    assert body.sum() > 5
    assert_allclose(y[body], np.interp(x[body], *fitted.get_data()), rtol=0.15)


@pytest.mark.parametrize("rows", ["truncated", "grouped", "zeros"])
def test_such_a_fit_shows_its_survival_curve(ax, rows):
    steps, fitted = FITS[rows]().plot("density", ax=ax).lines
    assert_allclose(steps.get_ydata(), np.interp(steps.get_xdata(), *fitted.get_data()), atol=0.03)
