"""Several families fitted to one sample."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likely as lk

HEIGHTS = np.random.default_rng(0).normal(64, 2.5, 1000).round()


def test_families_are_ranked_and_nested_ones_tested():
    x = lk.Gamma(1.4, 900).sample(3000, rng=6)
    ranking = lk.fit_distributions(x)
    table = ranking.table()
    assert table["aic"].is_monotonic_increasing
    assert (table.index[0], list(ranking.skipped)) == ("Gamma", ["Beta"])
    assert table.loc["Normal", "aic"] == pytest.approx(
        4 - 2 * stats.norm.logpdf(x, x.mean(), x.std()).sum()
    )
    tests = lk.compare(ranking["Exponential"], ranking["Gamma"], ranking["Normal"])
    statistic = 2 * (table.loc["Gamma", "loglik"] - table.loc["Exponential", "loglik"])
    assert_allclose(tests["p_value"], [np.nan, stats.chi2.sf(statistic, 1), np.nan])
    assert "badly" not in repr(ranking)
    assert ".." not in repr(lk.fit_distributions(x, [lk.Beta, lk.Gamma]))


def test_heights_in_whole_inches_are_not_poisson():
    ranking = lk.fit_distributions(HEIGHTS)
    assert ranking.best.dist.std() == pytest.approx(2.5, rel=0.05)
    assert ranking["Poisson"].aic > ranking.best.aic + 1000
    assert len(lk.compare(*pickle.loads(pickle.dumps(ranking)))) == len(ranking)
    assert "badly" not in repr(ranking)
    assert "Even the best fits badly" in repr(lk.fit_distributions(HEIGHTS, "counts"))


@pytest.mark.parametrize("dist", [lk.LogNormal(9, 1.5), lk.Gamma(2, 1.5), lk.Poisson(4)], ids=repr)
@pytest.mark.parametrize("capped", [False, True])
def test_every_likelihood_of_whole_numbers_is_a_probability(dist, capped):
    whole = dist.sample(1500, rng=0).round()
    cap = dist.ppf(0.9).round() if capped else np.inf
    x, cut = np.minimum(whole, cap), whole > cap
    ranking = lk.fit_distributions(x, censored=cut)
    for fit in ranking:
        peer = fit.dist.to_scipy()
        if not fit.dist.discrete:
            masses = np.where(
                x > peer.median(),
                peer.sf(x - 0.5) - peer.sf(x + 0.5),
                peer.cdf(x + 0.5) - peer.cdf(x - 0.5),
            )
            assert fit.loglik == pytest.approx(
                np.log(np.where(cut, peer.sf(x + 0.5), masses)).sum()
            )
    assert ranking[type(dist).__name__].aic < ranking.best.aic + 10


def test_flags_are_bernoulli():
    ranking = lk.fit_distributions([0, 1, 1, 0, 1, 1, 1, 0] * 5)
    assert isinstance(ranking.best.dist, lk.Bernoulli)
    assert "Normal" in ranking.skipped


def test_a_list_may_mix_the_kinds_only_for_whole_numbers():
    ranking = lk.fit_distributions(HEIGHTS, [lk.Poisson, lk.Normal])
    batches = lk.fit_distributions(lambda: np.split(HEIGHTS, 4), [lk.Poisson, lk.Normal])
    pd.testing.assert_frame_equal(batches.table(), ranking.table(), rtol=1e-10)
    assert_allclose(*(each.best.confint(method="profile") for each in (ranking, batches)))
    with pytest.raises(lk.InputError, match="cannot be compared"):
        lk.fit_distributions(HEIGHTS + 0.5, [lk.Poisson, lk.Normal])


def test_the_summary_says_when_no_family_fits():
    rng = np.random.default_rng(0)
    assert "badly" in repr(lk.fit_distributions(rng.normal([5, 11], 1, (200, 2)).ravel()))
    assert "badly" in repr(lk.fit_distributions(rng.poisson(9, 400) * (rng.random(400) < 0.7)))
    samples = (lk.Gamma(3).sample(200, rng) for _ in range(100))
    assert sum("badly" in repr(lk.fit_distributions(x, [lk.Gamma])) for x in samples) <= 4
