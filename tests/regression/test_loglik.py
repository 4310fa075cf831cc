"""Each family's log-likelihood, dispersion and quantile residuals, against its distribution."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk

N = 60
RNG = np.random.default_rng(5)
X = RNG.normal(size=N)
BESIDE = {role: RNG.integers(1, 5, N) for role in ("weights", "frequencies", "trials")}
COUNTS = RNG.negative_binomial(2, 2 / (2 + np.exp(1 + X / 2))) * (RNG.random(N) < 0.7)
SIZES = RNG.gamma(3, np.exp(X / 3))
RANKS = np.digitize(X + RNG.logistic(size=N), [-1, 0.3, 1.2])
RESPONSES = {
    "gaussian": X + RNG.normal(size=N),
    "binomial": 1 * (RNG.random(N) < special.expit(X)),
    "poisson": COUNTS,
    "negative_binomial": COUNTS,
    "gamma": SIZES,
    "inverse_gaussian": SIZES,
    "tweedie": SIZES * (COUNTS > 0),
    "beta": RNG.beta(4 * special.expit(X), 4 * special.expit(-X)),
    "multinomial": RANKS,
    "ordinal": RANKS,
}
SUCCESSES = RNG.binomial(BESIDE["trials"], special.expit(X))
MODELS = [
    *((name, {}) for name in RESPONSES),
    ("negative_binomial", {"theta": 2}),
    ("tweedie", {"power": 1.3}),
    *(
        (name, {part: "~ x"})
        for name in ("poisson", "negative_binomial")
        for part in ("zero", "hurdle")
    ),
    ("negative_binomial", {"theta": 2, "zero": "~ 1"}),
    *((name, {"firth": True}) for name in ("binomial", "poisson", "multinomial")),
    ("negative_binomial", {"theta": 2, "firth": True}),
    ("negative_binomial", {"firth": True}),
    *((name, {"penalty": 0.1}) for name in RESPONSES if name not in ("tweedie", "ordinal")),
    ("negative_binomial", {"theta": 2, "penalty": 0.1}),
    ("tweedie", {"power": 1.3, "penalty": 0.1}),
]
ROLES = [(), ("weights",), ("frequencies",), ("weights", "frequencies")]
CASES = [
    pytest.param(name, options, (*roles, *trials), id=f"{name} {options} {roles + trials}")
    for name, options in MODELS
    for roles in ROLES
    for trials in [(), ("trials",)][: 1 + (name == "binomial")]
]


def listed(masses):
    """The distribution of each row, from its probabilities of 0, 1, 2 and so on."""
    rows, values = np.arange(N), np.arange(masses.shape[1])
    mean = masses @ values
    return SimpleNamespace(
        logpmf=lambda y: np.log(masses[rows, y]),
        cdf=lambda y: (masses * (values <= y[:, None])).sum(axis=1),
        mean=lambda: mean,
        var=lambda: masses @ values**2 - mean**2,
    )


def compound(mean, power, dispersion):
    """A Poisson number of gamma claims."""
    claims = np.arange(1, 150)[:, None]
    number = stats.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    shape, scale = (
        claims * (2 - power) / (power - 1),
        dispersion * (power - 1) * mean ** (power - 1),
    )

    def logpdf(y):
        terms = number.logpmf(claims) + stats.gamma.logpdf(np.where(y > 0, y, 1), shape, 0, scale)
        return np.where(y > 0, special.logsumexp(terms, axis=0), number.logpmf(0))

    def cdf(y):
        return number.pmf(0) + (number.pmf(claims) * stats.gamma.cdf(y, shape, 0, scale)).sum(0)

    return SimpleNamespace(logpdf=logpdf, cdf=cdf, var=lambda: dispersion * mean**power)


def count(fit, mean):
    if fit.theta in (None, math.inf):
        return stats.poisson(mean)
    return stats.nbinom(fit.theta, fit.theta / (fit.theta + mean))


def distribution(fit, options, trials, dispersion):
    mean = fit.predict()
    if "zero" in options or "hurdle" in options:
        eta = fit.predict(scale="link")
        masses, chance = (
            count(fit, np.exp(eta[:, :1])).pmf(np.arange(400)),
            special.expit(eta[:, 1]),
        )
        if "zero" in options:
            masses *= 1 - chance[:, None]
            masses[:, 0] += chance
        else:
            masses *= (chance / (1 - masses[:, 0]))[:, None]
            masses[:, 0] = 1 - chance
        return listed(masses)
    return {
        "gaussian": lambda: stats.norm(mean, np.sqrt(dispersion)),
        "binomial": lambda: stats.binom(trials, mean),
        "poisson": lambda: count(fit, mean),
        "negative_binomial": lambda: count(fit, mean),
        "gamma": lambda: stats.gamma(1 / dispersion, scale=mean * dispersion),
        "inverse_gaussian": lambda: stats.invgauss(mean * dispersion, scale=1 / dispersion),
        "tweedie": lambda: compound(mean, fit.power, dispersion),
        "beta": lambda: stats.beta(mean * fit.precision, (1 - mean) * fit.precision),
        "multinomial": lambda: listed(mean),
        "ordinal": lambda: listed(mean),
    }[fit.family]()


@pytest.mark.parametrize(("name", "options", "roles"), CASES)
def test_figures_follow_from_the_distribution(name, options, roles):
    y = SUCCESSES if "trials" in roles else RESPONSES[name]
    weights, frequencies, trials = (BESIDE[r] if r in roles else np.ones(N, int) for r in BESIDE)
    link = "log" if name in ("gamma", "inverse_gaussian") else None
    given = {role: BESIDE[role] for role in roles}
    fit = lk.glm("y ~ x", {"x": X, "y": y}, name, link, **options, **given)

    def loglik(dispersion, multiples):
        each = distribution(fit, options, trials, dispersion)
        return multiples @ (each.logpmf(y) if hasattr(each, "logpmf") else each.logpdf(y))

    if name == "tweedie":
        expected = -optimize.minimize_scalar(
            lambda log: -loglik(np.exp(log) / weights, frequencies), (-1, 1)
        ).fun
    elif name == "gaussian":
        expected = loglik(fit.deviance / frequencies.sum() / weights, frequencies)
    else:
        # As in R, a weight multiplies the row's term, and a dispersion is the mean deviance.
        expected = loglik(fit.deviance / (weights @ frequencies), weights * frequencies)
    assert fit.loglik == pytest.approx(expected, rel=1e-9)
    if "penalty" in options:
        return

    is_free = name in ("gaussian", "gamma", "inverse_gaussian", "tweedie")
    estimated = fit.theta_se is not None or name == "beta" or fit.power_se is not None
    assert fit.aic == pytest.approx(2 * (len(fit.coef) + is_free + estimated - expected))
    assert fit.nobs == frequencies.sum()
    dispersion = 1.0
    if not fit._family.classes:
        unit = distribution(fit, options, trials, 1.0)
        squares = weights * (y - trials * fit.predict()) ** 2 / unit.var()
        assert_allclose(fit.residuals("pearson") ** 2, squares, rtol=1e-8)
        dispersion = frequencies @ squares / (fit.nobs - 2) if is_free else 1.0
    assert fit.dispersion == pytest.approx(dispersion, rel=1e-8)
    if name == "multinomial":
        return

    each = distribution(fit, options, trials, dispersion / weights)
    draws = special.ndtr([fit.residuals("quantile", rng=seed) for seed in range(4)])
    upper = each.cdf(y)
    lower = each.cdf(y - 1) if hasattr(each, "logpmf") else np.where(y == 0, 0, upper)
    assert np.all((lower - 1e-9 <= draws) & (draws <= upper + 1e-9))
    if (jumps := upper - lower > 1e-6).any():
        shares = (draws - lower)[:, jumps] / (upper - lower)[jumps]
        assert stats.kstest(shares.ravel(), "uniform").pvalue > 1e-4


def test_loglik_of_negative_binomial_with_given_theta():
    """SciPy's nbinom gives this, and so does R with MASS::negative.binomial."""
    data = {"x": np.arange(10.0), "y": [0, 1, 3, 7, 2, 0, 5, 1, 9, 4]}
    assert lk.glm("y ~ x", data, "negative_binomial", theta=2).loglik == pytest.approx(-21.90008)


def test_gaussian_log_link_with_a_vanishing_mean():
    """The dispersion is the deviance over its degrees of freedom, whatever the link."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.exp(x) + 0.3 * rng.normal(size=300)
    x[0], y[0] = -500, 0.1
    fit = lk.glm(x[:, None], y, "gaussian", "log")
    assert fit.dispersion == pytest.approx(fit.deviance / fit.df_resid)
    assert np.isfinite(fit.se).all()


@pytest.mark.parametrize("name", ["binomial", "poisson", "gamma", "gaussian"])
def test_a_missing_response_has_a_missing_deviance(name):
    family = lk.glm("y ~ 1", {"y": [0.2, 0.7]}, name)._family.native
    assert_allclose(family.unit_deviance(np.array([np.nan, 0.5]), np.full(2, 0.5)), [np.nan, 0])


@pytest.mark.parametrize("slope", [0, 0.7])
def test_a_perfect_beta_fit_has_infinite_precision_and_no_tests(slope):
    fit = lk.glm("y ~ x", {"x": X, "y": special.expit(0.3 + slope * X)}, "beta")
    assert_allclose(fit.coef, [0.3, slope], atol=1e-9)
    assert (fit.precision, fit.loglik, fit.status) == (math.inf, math.inf, "boundary")
    assert np.isnan(fit.p_values).all()
    assert "perfect" in str(fit)
