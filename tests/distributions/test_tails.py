"""Tails at huge and tiny shapes, and quantiles of random members, against slow obvious twins."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import likely as lk

SCORES = np.array([-4.1, -3.9, -1.3, -1e-3, 0, 0.04, 2.2, 3.9, 4.1])


def integrated(log_density, x, spread, side):
    """The mass of a bell-shaped density on one side of x."""
    ends = sorted(mp.mpf(x) + side * spread * k for k in (0, 1, 2, 4, 6, 9, 14, 25))
    return float(mp.quad(lambda t: mp.exp(log_density(t)), ends, method="gauss-legendre"))


@pytest.mark.parametrize(
    "dist",
    [lk.Gamma(a) for a in (101, 3e3, 1e13)]
    + [lk.Beta(*ab) for ab in ((202, 202), (103, 1e6), (4e4, 150), (3e9, 1e10))],
    ids=repr,
)
def test_tails_near_the_centre_of_large_shapes(dist):
    x = dist.mean() + dist.std() * SCORES
    with mp.workdps(35):
        a, b = map(mp.mpf, dist.params.values())
        gamma = isinstance(dist, lk.Gamma)
        level = mp.loggamma(a) if gamma else mp.log(mp.beta(a, b))

        def log_density(t):
            if t <= 0 or (t >= 1 and not gamma):
                return -mp.inf
            return (a - 1) * mp.log(t) + (-t if gamma else (b - 1) * mp.log1p(-t)) - level

        sides = np.where(SCORES < 0, -1, 1).tolist()
        small = [
            integrated(log_density, *at) for at in zip(x, [dist.std()] * 9, sides, strict=True)
        ]
    assert_allclose(np.where(SCORES < 0, dist.cdf(x), dist.sf(x)), small, rtol=3e-14)


@pytest.mark.parametrize("a", [9e-3, 1e-5, 1e-30])
def test_the_upper_tail_of_a_tiny_shape_keeps_its_digits(a):
    x = np.array([1e-305, 1e-150, 1e-9, 0.01, 0.3, 0.49, 0.99])
    with mp.workdps(70):
        expected = [float(1 - mp.gammainc(a, 0, t, regularized=True)) for t in x]
        assert_allclose(lk.Gamma(a).sf(x), expected, rtol=3e-14)
        for b in (1e-8, 0.4, 3):
            expected = [float(1 - mp.betainc(a, b, 0, t, regularized=True)) for t in x]
            assert_allclose(lk.Beta(a, b).sf(x), expected, rtol=3e-13)


def members(family, size=2000):
    """Random parameters over many orders of magnitude, and levels from far out to the centre."""
    rng = np.random.default_rng(0)
    first, second = 10 ** (rng.uniform(-1.5, 3, (2, size)) * rng.choice([1, 4], (2, size)))
    tails = 0.5 * 10 ** -(rng.random(size) * rng.choice([1e-6, 2, 14, 290], size))
    levels = np.where(rng.random(size) < 0.3, 1 - np.maximum(tails, 2e-16), tails)
    if family is lk.Binomial:
        return family(np.ceil(first), second / (1 + second)), levels
    return family(first) if family in (lk.Poisson, lk.StudentT) else family(first, second), levels


@pytest.mark.parametrize("family", [lk.Gamma, lk.ChiSquared, lk.InverseGamma, lk.Beta, lk.StudentT])
def test_a_quantile_is_within_rounding_of_where_the_tail_passes_the_level(family):
    dist, q = members(family)
    target, small = np.log(np.minimum(q, 1 - q)), q < 0.5
    for x, lower in ((dist.ppf(q), small), (dist.isf(q), ~small)):
        x = np.clip(x, -1.79e308, 1.79e308)
        reach = np.maximum(1e-14 * np.abs(x), 1e-307)
        ends = np.where(np.abs(x) > 1e308, [[-np.inf], [np.inf]], [x - reach, x + reach])
        logs = np.sort(np.where(lower, dist.logcdf(ends), dist.logsf(ends)), axis=0)
        assert ((logs[0] <= target * (1 - 1e-12)) & (logs[1] >= target * (1 + 1e-12))).all()


@pytest.mark.parametrize("family", [lk.Poisson, lk.Binomial, lk.NegativeBinomial])
def test_a_count_quantile_is_the_least_that_reaches_the_level(family):
    dist, q = members(family)
    slack = 2.1e-14 * np.minimum(q, 1 - q)
    for k, rising, level in ((dist.ppf(q), dist.cdf, q), (dist.isf(q), lambda x: -dist.sf(x), -q)):
        assert (rising(k) >= level - slack).all()
        assert (rising(np.minimum(k - 1, np.nextafter(k, -1))) < level).all()


@pytest.mark.parametrize("family", [lk.Gamma, lk.Beta, lk.StudentT, lk.NegativeBinomial])
def test_a_quantile_does_not_depend_on_its_neighbours(family):
    dist, q = members(family, 60)
    alone = [
        family(**{k: np.broadcast_to(v, 60)[i] for k, v in dist.params.items()}).ppf(q[i])
        for i in range(60)
    ]
    assert_allclose(dist.ppf(q), alone, rtol=1e-13)


def test_the_t_quantile_keeps_its_digits_beside_the_centre():
    offsets = 2.0 ** -np.arange(3, 53, 7)
    assert_allclose(lk.StudentT([1]).ppf(0.5 + offsets), np.tan(np.pi * offsets), rtol=1e-14)
    assert_array_equal(lk.StudentT(3, 2).ppf([0, 0.5, 1]), [-np.inf, 2, np.inf])


@pytest.mark.parametrize(
    "dist",
    [lk.StudentT(df) for df in (1, 2, 4)] + [lk.Beta(*ab) for ab in ((1, 7), (3, 1), (0.5, 0.5))],
    ids=repr,
)
def test_closed_forms_match_the_search(dist):
    searched = type(dist)(**{name: [value] for name, value in dist.params.items()})
    q = np.array([0, 1e-100, 1e-9, 0.2, 0.5, 0.5 + 1e-12, 0.9, 1 - 1e-13, 1, np.nan])
    for method, x in (("ppf", q), ("isf", q), ("cdf", [-1, *q, 2])):
        assert_allclose(getattr(dist, method)(x), getattr(searched, method)(x), rtol=2e-13)


@pytest.mark.parametrize("members", [(), (2,)])
def test_beta_binomial_log_tails_stay_finite(members):
    dist, counts = lk.BetaBinomial(np.full(members, 4000), 900, 1100), np.arange(4001)
    logs = stats.betabinom.logpmf(counts, 4000, 900, 1100)
    assert_allclose(dist.logcdf(10), special.logsumexp(logs[:11]), rtol=1e-12)
    assert_allclose(dist.logsf(3990), special.logsumexp(logs[3991:]), rtol=1e-12)
    assert (dist.logcdf(-1) == -np.inf).all()
    assert (dist.logsf(4000) == -np.inf).all()


@pytest.mark.parametrize("shapes", [(2, 3), (0.5, 900)])
def test_the_first_counts_of_a_wide_beta_binomial(shapes):
    x = np.array([-np.inf, -1, 0, 2.5, 40])
    for method in ("cdf", "sf"):
        short, whole = (getattr(lk.BetaBinomial(n, *shapes), method) for n in (5000, [5000]))
        assert_allclose(short(x), whole(x), rtol=1e-11)


def test_a_gamma_whose_mean_overflows():
    assert_allclose(lk.Gamma(3, 1e308).ppf([0.01, 0.9]), [stats.gamma.ppf(0.01, 3) * 1e308, np.inf])


@pytest.mark.parametrize(
    "dist",
    [lk.Poisson(0), lk.Poisson(90), lk.Binomial(5, 0.4), lk.NegativeBinomial(7, 0.5)],
    ids=repr,
)
def test_many_levels_give_the_counts_that_few_do(dist):
    steps = [*dist.cdf(np.arange(150)), *dist.sf(np.arange(150))]
    q = np.array([0, 1, np.nan, 1e-30, *steps, *np.random.default_rng(0).random(2696)])
    for quantile in (dist.ppf, dist.isf):
        assert_array_equal(quantile(q.reshape(3, -1)), [quantile(part) for part in np.split(q, 3)])


def test_a_beta_binomial_quantile_inverts_its_first_counts():
    x = np.arange(40)
    for tail, quantile in (("cdf", "ppf"), ("sf", "isf")):
        dist = lk.BetaBinomial(3000, 1.5, 20)
        levels = getattr(dist, tail)(x)
        assert_array_equal(getattr(dist, quantile)(levels), x)
        assert_array_equal(getattr(dist, tail)(x), levels)


def test_the_support_holds_masses_too_small_to_move_the_cdf():
    assert lk.BetaBinomial(4000, 900, 1100).support() == (0, 4000)
    assert lk.Categorical([0, 1e-30, 1, 1e-30, 0]).support() == (1, 3)
    assert np.isfinite(lk.kl_divergence(lk.Binomial(40, 0.1), lk.BetaBinomial(40, 20, 200)))


@pytest.mark.parametrize("size", [10, 20, 100, 1000, 5000])
def test_a_quantile_on_a_step_of_a_uniform_table(size):
    counts = np.arange(size)
    for dist in (lk.BetaBinomial(size - 1, 1, 1), lk.Categorical(np.full(size, 1 / size))):
        assert (dist.ppf((counts + 1) / size) == counts).all()
        assert (dist.isf((size - 1 - counts) / size) == counts).all()
        assert dist.median() == size / 2 - 1
