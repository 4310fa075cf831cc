"""Means of losses where quantiles underflow, tails are heavy or the loss is narrow."""

import math

import mpmath
import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import special, stats

import likely as lk

VAGUE = lk.Gamma(0.001, 1000)


def squared(y, action):
    return (y - action) ** 2


def linex(y, action):
    return np.exp(action - y) - (action - y) - 1


def gamma_distance(shape, scale, action):
    below, part = (mpmath.gammainc(a, 0, action / scale, True) for a in (shape, shape + 1))
    return float(shape * scale * (1 - 2 * part) + action * (2 * below - 1))


@pytest.mark.parametrize("loss", ["absolute", lambda y, action: abs(y - action)])
def test_vague_priors_have_absolute_losses(loss):
    assert lk.expected_loss(VAGUE, 1.0, loss) == approx(gamma_distance(0.001, 1000, 1), rel=1e-9)
    posterior = lk.conjugate(lk.Poisson, VAGUE).update([0, 0, 0]).posterior
    assert lk.expected_loss(posterior, posterior.median(), loss) == approx(0.001 / 3.001)
    assert lk.expected_loss(lk.Gamma(1e-6, 1e6), 0.0, loss) == approx(1, rel=1e-9)
    for a, b in [(0.001, 10.001), (10.001, 0.001), (0.001, 0.001)]:
        below, part = special.betainc([a, a + 1], b, 0.5)
        want = a / (a + b) * (1 - 2 * part) + below - 0.5
        assert lk.expected_loss(lk.Beta(a, b), 0.5, loss) == approx(want, rel=1e-9)


@pytest.mark.parametrize(
    "dist",
    [
        *(lk.Normal(1, 2), lk.Logistic(1, 2), lk.StudentT(1.3, 1, 2), lk.StudentT(np.inf)),
        *(lk.Exponential(2), lk.Gamma(0.4, 3), lk.ChiSquared(3, 2), lk.InverseGamma(1.5, 2)),
        *(lk.LogNormal(0.3, 1.2), lk.Weibull(0.6, 2), lk.Lomax(1.2, 2), lk.Beta(0.5, 0.7)),
        *(lk.Poisson(3.2), lk.Bernoulli(0.3), lk.Binomial(9, 0.3), lk.NegativeBinomial(3, 0.7)),
        *(lk.Poisson(0), lk.Binomial(3, 1), lk.NegativeBinomial(1e5, 2)),
    ],
    ids=repr,
)
def test_formulas_for_the_quantile_loss_match_its_integral(dist):
    loss, actions = lk.Loss("quantile", q=0.8), [-1, 0, 0.4, 1, 2.5, 9, 40, dist.mean()]
    want = lk.expected_loss(dist, actions, lambda y, action: loss(y, action))
    assert lk.expected_loss(dist, actions, loss) == approx(want, rel=1e-8)


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (10, 0.02), (0.001, 0.001), (3, 1e-5), (2, 5)])
def test_a_pole_at_an_end_that_quantiles_round_to(a, b):
    want = special.digamma(a + b) - special.digamma(b)
    assert lk.expected_loss(lk.Beta(a, b), 0.5, lambda y, _: -np.log1p(-y)) == approx(want)
    assert lk.expected_loss(lk.Beta(b, a), 0.5, lambda y, _: -np.log(y)) == approx(want)


@pytest.mark.parametrize(
    ("dist", "loss", "want"),
    [
        (lk.Normal(), lambda y, a: abs(y - a) < 0.01, np.diff(special.ndtr([0.29, 0.31]))[0]),
        (lk.Normal(), lambda y, a: (y > a) & (y < a + 1e-5), 1e-5 * stats.norm.pdf(0.300005)),
        (lk.Normal(0.3, 1), lambda y, a: np.log(abs(y - a)), -(np.euler_gamma + math.log(2)) / 2),
        (lk.Normal(0.3, 50), lambda y, a: np.ceil(y - a), 0.5),
        (lk.Normal(0, 10), linex, math.exp(50.3) - 1.3),
        (lk.Normal(), lambda y, a: np.where(y > 5, np.inf, 0), math.inf),
        (lk.Exponential(0.999), lambda y, a: np.exp(y), 1000),
        (lk.Lomax(2.01), squared, 2 / 1.01 / 0.01 - 0.6 / 1.01 + 0.09),
        (lk.Lomax(2), squared, math.inf),
        (lk.StudentT(30), linex, math.inf),
        (
            lk.InverseGamma(0.001, 0.001),
            lambda y, a: np.log(y),
            math.log(0.001) - special.psi(0.001),
        ),
        (lk.Poisson(20), lambda y, a: np.exp(1.5 * y), math.exp(20 * math.expm1(1.5))),
        (lk.NegativeBinomial(1e6, 1), lambda y, a: abs(y - a) < 1, 2e-6 * (1 - 1.5e-6)),
    ],
)
def test_hard_means(dist, loss, want):
    assert lk.expected_loss(dist, 0.3, loss) == approx(want, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("dist", "loss"),
    [
        (VAGUE, lambda y, a: np.sin(np.log(y))),
        (lk.Beta(10, 0.02), lambda y, a: np.log1p(-y) ** 4),
        (lk.Normal(0, 30), linex),
        (lk.Normal(1e15, 1), lambda y, a: (y - 1e15) ** 2),
        (lk.Poisson(500), lambda y, a: np.exp(y)),
    ],
)
def test_a_mean_beyond_floating_point_is_refused(dist, loss):
    with pytest.raises(lk.InputError, match="floating point"):
        lk.expected_loss(dist, 0.3, loss)


@pytest.mark.parametrize(
    ("dist", "loss", "want"),
    [
        (lk.Lomax(1.2, 1), squared, 5),
        (lk.Cauchy(3, 2), lambda y, a: abs(y - a), 3),
        (lk.Normal(0, 10), linex, -50),
        (VAGUE, squared, 1),
        (lk.Gamma(1e-5, 1e5), squared, 1),
        # The density is equal at the two ends of the best window.
        (lk.Gamma(3, 1), lambda y, a: 1.0 * (abs(y - a) > 0.05), 0.05 / math.tanh(0.025)),
    ],
)
def test_hard_minima(dist, loss, want):
    assert lk.bayes_estimate(dist, loss) == approx(want, rel=2e-5)


@pytest.mark.parametrize(
    ("dist", "loss"),
    [
        (lk.Lomax(0.8, 1), squared),
        (lk.Cauchy(), squared),
        (lk.StudentT(30), linex),
        (lk.Exponential(2), lambda y, a: linex(a, y)),
    ],
)
def test_a_tail_too_heavy_for_the_loss_has_no_estimate(dist, loss):
    with pytest.raises(lk.InputError, match=r"no minimum|is infinite"):
        lk.bayes_estimate(dist, loss)
