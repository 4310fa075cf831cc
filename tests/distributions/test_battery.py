"""The same checks on every distribution."""

import pickle

import numpy as np
import pytest
from distribution_oracles import (
    CONTINUOUS,
    DISCRETE,
    MIXED,
    OTHER_CONTINUOUS,
    OTHER_DISCRETE,
    PARAMETRIC,
    UNIVARIATE,
    VECTOR,
    Twin,
    atoms,
    every,
    given,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import likely as lk

LEVELS = np.array([1e-9, 1e-4, 0.03, 0.25, 0.5, 0.6, 0.9, 0.999])


@every(UNIVARIATE + VECTOR)
def test_mass_sums_to_one_and_gives_the_entropy(dist):
    x, masses = atoms(dist)
    assert masses.sum() == pytest.approx(1, abs=1e-10)
    assert dist.entropy() == pytest.approx(-masses @ dist.logpdf(x), abs=1e-9)


@every([dist for dist in UNIVARIATE + VECTOR if np.isfinite(dist.var()).all()])
def test_moments_and_mode_are_those_of_the_density(dist):
    x, masses = atoms(dist)
    assert_allclose(dist.mean(), masses @ x, rtol=1e-9, atol=1e-12)
    assert_allclose(dist.var(), masses @ (x - dist.mean()) ** 2, rtol=1e-9)
    assert_allclose(dist.std() ** 2, dist.var())
    if dist in VECTOR:
        assert_allclose(dist.covariance(), np.cov(x.T, aweights=masses, ddof=0), rtol=1e-8)
    if not (np.isnan(dist.mode()).any() or dist in MIXED):
        assert dist.logpdf(dist.mode()) >= dist.logpdf(x).max() - 1e-12


@every(CONTINUOUS + OTHER_CONTINUOUS)
def test_quantile_inverts_the_cdf(dist):
    # Beside an end other than 0, neighbouring numbers differ by this much in probability.
    low = dist.support()[0]
    grain = dist.pdf(low) * abs(np.spacing(low)) if dist in OTHER_CONTINUOUS else 0
    assert_allclose(dist.cdf(dist.ppf(LEVELS)), LEVELS, rtol=1e-11, atol=grain)
    assert_allclose(dist.sf(dist.isf(LEVELS[1:])), LEVELS[1:], rtol=1e-10)
    assert dist.cdf(dist.median()) == pytest.approx(0.5, rel=1e-13)
    assert dist.support() == dist.to_scipy().support()


@every([*CONTINUOUS, lk.Gamma(0.02), lk.Gamma(1e4), lk.Beta(0.05, 900), lk.StudentT(0.1)])
def test_quantiles_of_a_long_array_are_those_of_short_ones(dist):
    levels = np.random.default_rng(0).random(6000)
    levels[:9] = 0, 1, np.nan, 0.5, 1e-300, 1e-40, 1e-8, 1e-7, 1 - 1e-12
    for quantile in (dist.ppf, dist.isf):
        assert_allclose(
            quantile(levels)[:400],
            quantile(levels[:400]),
            rtol=1e-10,
            atol=1e-300 if dist.support()[0] == 0 else 1e-15,
        )


@every(DISCRETE + OTHER_DISCRETE)
def test_quantile_is_the_first_count_to_reach_its_level(dist):
    x = dist.ppf(LEVELS)
    assert (dist.cdf(x) >= LEVELS).all()
    assert (dist.cdf(x - 1) < LEVELS).all()
    assert_array_equal(dist.ppf(dist.cdf(x)), x)
    assert_array_equal(dist.isf(dist.sf(x)), x)
    assert_array_equal([dist.ppf(level) for level in LEVELS], x)


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_of_counts_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    means, shapes = 10 ** rng.uniform(-3, 9, 40), 10 ** rng.uniform(-3, 6, 40)
    levels = 10 ** rng.uniform(-rng.choice([1, 30]), 0, 40)
    for dist in (
        lk.Poisson(means),
        lk.NegativeBinomial(means, shapes),
        lk.Binomial(np.ceil(means), shapes / (1 + shapes)),
    ):
        x, y = dist.ppf(levels), dist.isf(levels)
        assert ((dist.cdf(x - 1) < levels) & (dist.cdf(x) >= levels * (1 - 1e-13))).all()
        assert ((dist.sf(y - 1) > levels) & (dist.sf(y) <= levels * (1 + 1e-13))).all()


@every([dist for dist in UNIVARIATE if dist not in MIXED])
def test_values_match_scipy(dist):
    peer = dist.to_scipy()
    x = np.concatenate([dist.ppf(LEVELS), [-1.0, 0.3, 1.5]])
    assert_allclose(dist.pdf(x), peer.pmf(x) if dist.discrete else peer.pdf(x), rtol=1e-10)
    for name in ("cdf", "sf"):
        assert_allclose(getattr(dist, name)(x), getattr(peer, name)(x), rtol=1e-10, atol=1e-15)
        logs = getattr(dist, "log" + name)(x)
        assert_allclose(np.exp(logs), getattr(dist, name)(x), rtol=1e-12)
    assert_allclose(dist.ppf(LEVELS + 1e-7), peer.ppf(LEVELS + 1e-7), rtol=1e-9)


@every(VECTOR)
def test_vector_densities_match_scipy(dist):
    x, peer = dist.sample(20, rng=0), dist.to_scipy()
    expected = [(peer.logpmf if dist.discrete else peer.logpdf)(row) for row in x]
    assert_allclose(dist.logpdf(x), expected, rtol=1e-12)
    assert dist.logpdf(x[0]) == dist.logpdf(x.reshape(4, 5, -1))[0, 0] == dist.logpdf(x)[0]


@every(PARAMETRIC + OTHER_CONTINUOUS)
def test_score_and_hessian_match_mpmath(dist):
    x, weights, twin = dist.sample(3, rng=1), [1, 0.5, 2], Twin(dist)

    def loglik(*free):
        return sum(w * twin.logpdf(row, *free) for row, w in zip(x, weights, strict=True))

    score, information = twin.derivatives(loglik)
    assert len(dist.free_parameters) == len(score)
    assert dist.loglik(x, weights=weights) == pytest.approx(float(loglik()), rel=1e-13)
    assert_allclose(dist.score(x, weights=weights), score, rtol=1e-11)
    assert_allclose(
        dist.observed_information(x, weights=weights), information, rtol=1e-10, atol=1e-30
    )


@every(PARAMETRIC)
def test_score_has_mean_zero_and_the_information_as_covariance(dist):
    x, masses = atoms(dist)
    information = dist.fisher_information()
    unit = np.diag(information) ** -0.5
    assert_allclose(dist.score(x, weights=masses) * unit, 0, atol=1e-8)
    expected = dist.observed_information(x, weights=masses)
    assert_allclose((expected - information) * np.outer(unit, unit), 0, atol=1e-8)
    # The rules are fine enough to thin, which spares thousands of calls.
    stride = 1 if dist.discrete or dist in VECTOR + MIXED else min(max(len(x) // 700, 1), 5)
    x, masses = x[::stride], masses[::stride] * stride
    x, masses = x[masses > 1e-15], masses[masses > 1e-15]
    scores = np.array([dist.score(row) for row in x]) * unit
    assert_allclose(scores.T * masses @ scores, information * np.outer(unit, unit), atol=1e-6)


@every(
    UNIVARIATE + VECTOR + [lk.DirichletMultinomial(6, [1, 2, 3]), lk.NormalInverseGamma(1, 2, 3, 4)]
)
def test_samples_fit_the_distribution(dist):
    draws = dist.sample(20_000, rng=2)
    assert_array_equal(draws, dist.sample(20_000, rng=np.random.default_rng(2)))
    assert np.shape(dist.sample(rng=0)) == draws.shape[1:]
    columns = [(dist, draws)]
    if draws.ndim == 2:
        columns = [(dist.marginal(j), column) for j, column in enumerate(draws.T)]
    for marginal, x in columns:
        jitter = np.random.default_rng(3).random(len(x)) * marginal.pdf(x) if dist.discrete else 0
        if dist in MIXED:
            jitter = np.random.default_rng(3).random(len(x)) * dist.pdf(0) * (x == 0)
        assert stats.kstest(marginal.cdf(x) - jitter, "uniform").pvalue > 1e-3


@every([dist for dist in PARAMETRIC if dist.is_exponential_family])
def test_exponential_form_gives_the_density(dist):
    x, eta = dist.sample(6, rng=4), dist.natural_parameters()
    logpdf = dist.sufficient_statistics(x) @ eta - dist.log_normalizer() + dist.log_carrier(x)
    assert_allclose(logpdf, dist.logpdf(x), rtol=1e-11)
    known = {name: dist.params[name] for name in dist._known}
    back = type(dist).from_natural(eta, **known)
    for name, value in dist.params.items():
        assert_allclose(back.params[name], value, rtol=1e-13)
    x, masses = atoms(dist)
    assert_allclose(dist.expected_statistics(), masses @ dist.sufficient_statistics(x), rtol=1e-8)


@every([lk.StudentT(3), lk.Cauchy(), lk.Logistic()])
def test_other_distributions_say_that_they_have_no_exponential_form(dist):
    assert not dist.is_exponential_family
    with pytest.raises(lk.InputError, match="not an exponential family"):
        dist.natural_parameters()


@every(PARAMETRIC)
def test_fit_is_where_the_score_vanishes(dist):
    x = dist.sample(5000, rng=5)
    fit = type(dist).fit(x, fixed=given(dist))
    assert fit.names == dist.free_parameters
    assert fit.loglik == pytest.approx(fit.dist.loglik(x), rel=1e-12)
    assert fit.loglik >= dist.loglik(x) - 1e-9
    if fit.status == "converged":
        assert_allclose(fit.dist.score(x) * fit.se, 0, atol=1e-9)
        product = fit.cov @ fit.dist.observed_information(x) * np.outer(1 / fit.se, fit.se)
        assert_allclose(product, np.eye(len(fit.se)), atol=1e-8)
        assert_allclose(fit.se**2, np.diag(fit.cov))


@every([dist for dist in UNIVARIATE + VECTOR if not isinstance(dist, lk.Empirical)])
def test_parameters_broadcast(dist):
    name = "p" if "p" in dist.params else list(dist.params)[-1]
    value = dist.params[name]
    other = value[::-1] if np.ndim(value) == 1 else value * 0.9
    members = [dist, type(dist)(**{**dist.params, name: other})]
    both = type(dist)(**{**dist.params, name: [value, other]})
    x = dist.sample((3, 1), rng=6)
    calls = [("logpdf", x), ("mean",), ("var",), ("mode",), ("entropy",), ("median",)]
    if dist in UNIVARIATE:
        calls += [("cdf", x), ("logsf", x), ("ppf", [[0], [0.2], [1]]), ("isf", [[1e-12]])]
    if dist in PARAMETRIC:
        calls += [("fisher_information",)]
    if dist.is_exponential_family:
        calls += [("natural_parameters",), ("log_normalizer",), ("expected_statistics",)]
    for method, *arguments in calls:
        parts = [getattr(member, method)(*arguments) for member in members]
        expected = np.hstack(parts) if arguments else np.stack(parts)
        assert_allclose(getattr(both, method)(*arguments), expected, rtol=1e-12, err_msg=method)
    assert both.sample((5, 2), rng=0).shape == (5, 2, *x.shape[2:])


@every(UNIVARIATE)
def test_edges_of_the_line(dist):
    x = [-np.inf, np.inf, np.nan, -1e308, 1e308]
    assert_array_equal(dist.logpdf(x)[:3], [-np.inf, -np.inf, np.nan])
    assert_array_equal(dist.cdf(x)[:3], [0, 1, np.nan])
    assert_array_equal(dist.logsf(x)[:3], [0, -np.inf, np.nan])
    assert_allclose(dist.cdf(x)[3:], [0, 1], atol=1e-100)
    assert_allclose(dist.pdf(x)[3:], 0, atol=1e-100)
    assert np.isnan(dist.ppf(np.nan))
    assert dist.logpdf([]).shape == dist.cdf([]).shape == dist.ppf([]).shape == (0,)


@every(UNIVARIATE + VECTOR)
def test_a_distribution_is_an_immutable_value(dist):
    copy = pickle.loads(pickle.dumps(dist))
    assert copy == dist == type(dist)(**dist.params)
    assert hash(copy) == hash(dist)
    with pytest.raises(AttributeError):
        setattr(dist, next(iter(dist.params)), 1.0)


@every(UNIVARIATE)
def test_limited_mean_is_the_integral_of_the_upper_tail(dist):
    limits = dist.isf([0.4, 0.01])
    found = dist.limited_mean(limits)
    if dist.discrete:
        x, masses = atoms(dist)
        assert_allclose(found, masses @ np.minimum(x[:, None], limits), rtol=1e-10)
    elif np.isnan(dist.mean()):
        assert (found == -np.inf).all()
    else:
        layer = integrate.fixed_quad(dist.sf, *limits, n=200)[0]
        assert found[1] - found[0] == pytest.approx(layer, rel=1e-8)
        assert dist.limited_mean(dist.isf(1e-30)) == pytest.approx(dist.mean(), rel=1e-9, abs=1e-11)
    assert_array_equal(dist.limited_mean([-np.inf, np.inf, np.nan]), [-np.inf, dist.mean(), np.nan])
