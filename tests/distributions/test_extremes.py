"""Fits to large losses and to maxima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likely as lk
from references import dataset

CUT = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize("shape", [-0.45, -0.1, 0, 0.3, 1, 2.5])
@pytest.mark.parametrize("family", [lk.GeneralizedPareto, lk.GeneralizedExtremeValue])
def test_fits_succeed_whatever_the_tail(family, shape):
    dist, rng = family(shape, scale=40), np.random.default_rng(0)
    for size in (100, 100, 100, 500, 500, 6000):
        x = dist.sample(size, rng)
        fit = family.fit(x)
        assert fit.loglik >= dist.loglik(x)
        assert abs(fit.coef[0] - shape) < 5 * fit.se[0]


@pytest.mark.parametrize("shape", [0.2, 1, 3])
def test_the_lomax_is_a_generalised_pareto(shape):
    x = lk.Lomax(shape, 1e4).sample(3000, rng=1)
    fit, other = lk.Lomax.fit(x), lk.GeneralizedPareto.fit(x)
    assert_allclose(fit.coef, np.array([1, other.coef[1]]) / other.coef[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: lk.Lomax.fit(lk.Gamma(2).sample(300, rng=0)), "no heavier than an exponential"),
        (lambda: lk.BetaBinomial.fit([4, 5, 5, 6, 5], fixed={"n": 10}), "than a Binomial"),
        (lambda: lk.BetaBinomial.fit([0, 1, 1, 0, 1], fixed={"n": 1}), "no single maximum"),
        (lambda: lk.BetaBinomial.fit([0, 5, 5, 0, 0], fixed={"n": 5}), "all 0 or n"),
        (lambda: lk.Poisson.fit([1, 1, 1], truncated=0), "edge of the parameter space"),
        (lambda: lk.GeneralizedPareto.fit([8, 9, 9.5, 10]), "falls to -1"),
        (lambda: lk.Tweedie.fit(lk.LogNormal().sample(200, rng=0)), "suit the Gamma"),
    ],
)
def test_a_limit_outside_the_family_is_named(fit, message):
    with pytest.raises(lk.NoMaximumError, match=message):
        fit()


def test_a_short_tail_has_no_wald_limits():
    fit = lk.GeneralizedPareto.fit(lk.GeneralizedPareto(-0.75).sample(500, rng=0))
    assert np.isnan([*fit.confint().ravel(), *fit.p_values]).all()
    assert "Below a shape of -0.5" in repr(fit)


def test_the_danish_fire_losses():
    """McNeil (1997) has 0.497 (0.136) and 6.98 (1.11) for the excesses over 10."""
    losses = dataset("danish.csv").iloc[:, -1].to_numpy()
    fit = lk.GeneralizedPareto.fit(losses[losses > 10] - 10)
    assert_allclose([fit.coef, fit.se], [[0.497, 6.98], [0.136, 1.11]], rtol=5e-3)
    # Above a threshold it is the same family, so truncation gives the same model.
    shifted = lk.GeneralizedPareto.fit(losses[losses > 10], truncated=10)
    ours, theirs = (each.return_level(20, per_period=109 / 11) for each in (fit, shifted))
    assert_allclose([ours.value + 10, ours.lower + 10], [theirs.value, theirs.lower], rtol=1e-6)
    for family in (lk.LogNormal, lk.Weibull, lk.Lomax):
        dist = family.fit(losses, truncated=1).dist.to_scipy()
        assert (dist.logpdf(losses) - dist.logsf(1)).sum() > -3345


@pytest.mark.parametrize(("shape", "size"), [(0.2, 50), (-0.25, 40), (0.5, 25)])
def test_a_return_level_has_profile_limits(shape, size):
    x = lk.GeneralizedExtremeValue(shape, 30, 5).sample(size, rng=3)
    fit = lk.GeneralizedExtremeValue.fit(x)
    found = fit.return_level(100)
    assert found.value == pytest.approx(fit.dist.ppf(0.99))
    assert found.lower < found.value < found.upper

    def loss(free, level):
        """With the scale written in terms of the return level."""
        xi, loc = free
        scale = (level - loc) * xi / ((-np.log(0.99)) ** -xi - 1)
        t = 1 + xi * (x - loc) / scale
        if scale <= 0 or t.min() <= 0:
            return 1e9
        return (np.log(scale) + (1 + 1 / xi) * np.log(t) + t ** (-1 / xi)).sum()

    for limit in (found.lower, found.upper):
        start = min(
            ([xi, fit.coef[1]] for xi in np.linspace(-0.79, 2, 60)), key=lambda s: loss(s, limit)
        )
        held = optimize.minimize(loss, start, (limit,), "Nelder-Mead", tol=1e-9)
        assert 2 * (fit.loglik + held.fun) == pytest.approx(CUT, abs=1e-5)


def test_the_profile_of_a_function_is_that_of_its_parameter():
    for fit in (lk.Gamma.fit([1.2, 3.4, 0.5, 2.2, 7.0]), lk.StudentT.fit(np.arange(12.0))):
        found = fit.estimate(lambda p: p["scale"] ** 2, method="profile")
        assert_allclose(
            np.sqrt([found.lower, found.upper]), fit.confint(method="profile")[-1], 1e-5
        )


def test_return_levels_refuse_what_is_ambiguous():
    fit = lk.Exponential.fit([3, 4, 9], truncated=[1, 2, 2])
    with pytest.raises(lk.InputError, match="different truncation points"):
        fit.return_level(10)
    assert fit.return_level(10, above=2).value == pytest.approx(2 + 11 / 3 * np.log(10))
    with pytest.raises(lk.InputError, match="more than one observation"):
        fit.return_level(0.5, above=2)
