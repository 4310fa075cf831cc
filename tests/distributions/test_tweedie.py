"""The Tweedie distribution against its series in mpmath."""

import mpmath as mp
import numpy as np
import pytest
from distribution_oracles import Twin, compound, exact, gamma, lgamma, log, log_sum
from numpy.testing import assert_allclose

import likely as lk


def logpdf(x, mean, power, dispersion):
    """Where the terms are thousands, every k-th of them gives the same sum to 30 digits."""
    rate, shape, scale = compound(mean, power, dispersion)
    if x == 0:
        return -rate
    centre = compound(x, power, dispersion)[0]
    stride = max(int(mp.sqrt(centre / (1 + shape)) / 2), 1) if centre > 300 else 1

    def term(k):
        j = k * stride
        return j * log(rate) - rate - lgamma(j + 1) + gamma(x, j * shape, scale)

    return log_sum(term, centre / stride) + log(stride)


@pytest.mark.parametrize("power", [1.01, 1.1, 1.5, 1.9, 1.999])
def test_log_densities_from_tiny_to_huge_dispersions(power):
    for dispersion in (1e-10, 1e-6, 3e-5, 1e-3, 0.02, 0.3, 7, 1e4, 1e10):
        dist = lk.Tweedie(3, power, dispersion)
        x = np.array([0, 1e-7, 0.4, 3, 3 + dist.std(), 500])
        expected = [float(logpdf(*exact([each, 3, power, dispersion]))) for each in x]
        assert_allclose(dist.logpdf(x), expected, rtol=1e-10, atol=1e-10, err_msg=repr(dist))


@pytest.mark.parametrize(
    ("power", "dispersion"), [(1.02, 0.5), (1.5, 1e-7), (1.5, 1e-3), (1.5, 300), (1.95, 2)]
)
def test_derivatives(power, dispersion):
    dist = lk.Tweedie(3, power, dispersion)
    x = float(3 + dist.std() / 2)
    score, information = Twin(dist).derivatives(lambda *free: logpdf(exact(x), *free))
    assert_allclose(dist.score([x]), score, rtol=1e-7)
    assert_allclose(dist.observed_information([x]), information, rtol=1e-6)


@pytest.mark.parametrize(
    "dist",
    [
        lk.Tweedie(2, 1.05, 1),
        lk.Tweedie(1, 1.5, 1e6),
        lk.Tweedie(9, 1.9, 0.5),
        lk.Tweedie(5, 1.3, 0.025),
    ],
    ids=repr,
)
def test_tails_and_quantiles(dist):
    levels = dist.sf(0) * np.array([0.999, 0.6, 1e-3, 1e-40])
    x = dist.isf(levels)
    assert_allclose([float(Twin(dist).sf(each)) for each in x], levels, rtol=1e-9)
    assert dist.ppf(dist.pdf(0) * 0.99) == dist.ppf(dist.cdf(0)) == 0
    assert dist.logcdf(0) == pytest.approx(dist.logpdf(0))


def test_a_tiny_dispersion_is_nearly_normal():
    dist = lk.Tweedie(2, 1.5, [1e-12, 1e-18])
    assert_allclose(dist.cdf(2 + dist.std()), lk.Normal().cdf(1), rtol=1e-5)


def test_the_mass_at_zero_counts_in_expectations():
    dist = lk.Tweedie(2, 1.5, 3)
    assert lk.expected_loss(dist, 1, lambda y, a: (y - a) ** 2) == pytest.approx(dist.var() + 1)
    assert lk.kl_divergence(dist, lk.Exponential(2)) == np.inf
    x = dist.sample(200, rng=0)
    with pytest.raises(lk.InputError, match="cannot be compared"):
        lk.compare(lk.Exponential.fit(x), lk.Tweedie.fit(x))
    assert list(lk.fit_distributions(x, [lk.Exponential, lk.Tweedie]).skipped) == ["Exponential"]
