"""Divergences against sums and integrals of textbook densities."""

import numpy as np
import pytest
from distribution_oracles import PARAMETRIC, atoms, every
from numpy.testing import assert_allclose
from scipy import special, stats

import likely as lk


def neighbour(dist):
    name = "p" if "p" in dist.params else list(dist.params)[-1]
    value = dist.params[name]
    # Where the scale moves an end of the support, the neighbour's must hold this one's.
    factor = 1.25 if "Generalized" in repr(dist) else 0.8
    other = value[::-1] if np.ndim(value) == 1 else value * factor
    return type(dist)(**{**dist.params, name: other})


def summed(p, q):
    x, masses = atoms(p)
    return masses @ (p.logpdf(x) - q.logpdf(x))


@every(PARAMETRIC)
def test_within_a_family(dist):
    other = neighbour(dist)
    divergence = lk.kl_divergence(dist, other)
    assert divergence == pytest.approx(summed(dist, other), rel=1e-8)
    assert lk.cross_entropy(dist, other) == pytest.approx(dist.entropy() + divergence)
    assert lk.deviance(dist, other) == 2 * divergence
    assert lk.kl_divergence(dist, dist) == 0


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (lk.Gamma(2.5, 3), lk.LogNormal(1.8, 0.7)),
        (lk.Gamma(0.4, 1), lk.Weibull(0.6, 0.3)),
        (lk.Weibull(1.7, 3), lk.Weibull(0.9, 2)),
        (lk.Exponential(2), lk.Gamma(3, 1)),
        (lk.Normal(1, 2), lk.Cauchy(0, 1)),
        (lk.StudentT(5), lk.Normal(0, 1.3)),
        (lk.Beta(0.6, 0.9), lk.Normal(0.4, 0.3)),
        (lk.Binomial(12, 0.3), lk.Poisson(3.6)),
        (lk.Binomial(12, 0.3), lk.Binomial(20, 0.2)),
        (lk.Poisson(4), lk.NegativeBinomial(4, 2)),
        (lk.NegativeBinomial(4, 2), lk.NegativeBinomial(3, 7)),
    ],
    ids=repr,
)
def test_across_families(p, q):
    assert lk.kl_divergence(p, q) == pytest.approx(summed(p, q), rel=1e-8)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (lk.Normal(5, 1), lk.Gamma(25, 0.2)),
        (lk.Poisson(1), lk.Binomial(500, 0.002)),
        (lk.Poisson(1), lk.Poisson(0)),
        (lk.Categorical([0.5, 0.5]), lk.Categorical([1, 0])),
        (lk.Poisson(3), lk.Normal(3, 2)),
        (lk.Cauchy(), lk.Normal()),
        (lk.StudentT(2), lk.Normal()),
        (lk.Cauchy(), lk.Logistic()),
    ],
    ids=repr,
)
def test_infinite_where_supports_differ_or_tails_are_too_heavy(p, q):
    assert lk.kl_divergence(p, q) == np.inf


def test_near_members_keep_their_digits():
    assert lk.kl_divergence(lk.Normal(0, 1), lk.Normal(1e-7, 1)) == pytest.approx(5e-15, 1e-6, 0)
    assert lk.kl_divergence(lk.Normal(1e9, 1), lk.Normal(1e9 + 1, 1)) == pytest.approx(0.5, 1e-12)


def test_deviance_is_that_of_a_glm():
    y, mean = np.array([0, 1, 7]), np.array([0.5, 2, 6.1])
    expected = 2 * (special.xlogy(y, y / mean) - y + mean)
    assert_allclose(lk.deviance(lk.Poisson(y), lk.Poisson(mean)), expected, rtol=1e-12)
    with pytest.raises(lk.InputError, match="one family"):
        lk.deviance(lk.Poisson(1), lk.Bernoulli(0.5))


def test_cross_entropy_from_a_sample_is_the_mean_loss():
    x = lk.Gamma(2, 3).sample(50, rng=0)
    fit = lk.Gamma.fit(x)
    assert lk.cross_entropy(lk.Empirical(x), fit.dist) == pytest.approx(-fit.loglik / 50)


@pytest.mark.parametrize(("shape", "scale"), [(0.001, 1000), (0.005, 200), (1e-5, 1), (3, 2)])
def test_vague_priors_whose_quantiles_underflow(shape, scale):
    dist, level = (
        lk.Gamma(shape, scale),
        np.log(2 * np.pi) / 2 - stats.gamma(shape, 0, scale).entropy(),
    )
    want = level + shape * (shape + 1) * scale**2 / 2
    assert lk.kl_divergence(dist, lk.Normal(0, 1)) == pytest.approx(want, rel=1e-9)
    log = special.digamma(shape) + np.log(scale)
    want = level + log + (special.polygamma(1, shape) + log**2) / 2
    assert lk.kl_divergence(dist, lk.LogNormal(0, 1)) == pytest.approx(want, rel=1e-7)
