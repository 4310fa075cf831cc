"""The same checks on every distribution."""

import pickle

import numpy as np
import pytest
from law_oracles import (
    CONTINUOUS,
    DISCRETE,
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
from scipy import stats

import likely as lk

LEVELS = np.array([1e-9, 1e-4, 0.03, 0.25, 0.5, 0.6, 0.9, 0.999])


@every(UNIVARIATE + VECTOR)
def test_mass_sums_to_one_and_gives_the_entropy(law):
    x, masses = atoms(law)
    assert masses.sum() == pytest.approx(1, abs=1e-10)
    assert law.entropy() == pytest.approx(-masses @ law.logpdf(x), abs=1e-9)


@every([law for law in UNIVARIATE + VECTOR if np.isfinite(law.var()).all()])
def test_moments_and_mode_are_those_of_the_density(law):
    x, masses = atoms(law)
    assert_allclose(law.mean(), masses @ x, rtol=1e-9, atol=1e-12)
    assert_allclose(law.var(), masses @ (x - law.mean()) ** 2, rtol=1e-9)
    assert_allclose(law.std() ** 2, law.var())
    if law in VECTOR:
        assert_allclose(law.covariance(), np.cov(x.T, aweights=masses, ddof=0), rtol=1e-8)
    if not np.isnan(law.mode()).any():
        assert law.logpdf(law.mode()) >= law.logpdf(x).max() - 1e-12


@every(CONTINUOUS + OTHER_CONTINUOUS)
def test_quantile_inverts_the_cdf(law):
    assert_allclose(law.cdf(law.ppf(LEVELS)), LEVELS, rtol=1e-11)
    assert_allclose(law.sf(law.isf(LEVELS[1:])), LEVELS[1:], rtol=1e-10)
    assert law.cdf(law.median()) == pytest.approx(0.5, rel=1e-13)
    assert law.support() == law.to_scipy().support()


@every([*CONTINUOUS, lk.Gamma(0.02), lk.Gamma(1e4), lk.Beta(0.05, 900), lk.StudentT(0.1)])
def test_quantiles_of_a_long_array_are_those_of_short_ones(law):
    levels = np.random.default_rng(0).random(6000)
    levels[:9] = 0, 1, np.nan, 0.5, 1e-300, 1e-40, 1e-8, 1e-7, 1 - 1e-12
    for quantile in (law.ppf, law.isf):
        assert_allclose(
            quantile(levels)[:400],
            quantile(levels[:400]),
            rtol=1e-10,
            atol=1e-300 if law.support()[0] == 0 else 1e-15,
        )


@every(DISCRETE + OTHER_DISCRETE)
def test_quantile_is_the_first_count_to_reach_its_level(law):
    x = law.ppf(LEVELS)
    assert (law.cdf(x) >= LEVELS).all()
    assert (law.cdf(x - 1) < LEVELS).all()
    assert_array_equal(law.ppf(law.cdf(x)), x)
    assert_array_equal(law.isf(law.sf(x)), x)
    assert_array_equal([law.ppf(level) for level in LEVELS], x)


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_of_counts_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    means, shapes = 10 ** rng.uniform(-3, 9, 40), 10 ** rng.uniform(-3, 6, 40)
    levels = 10 ** rng.uniform(-rng.choice([1, 30]), 0, 40)
    for law in (
        lk.Poisson(means),
        lk.NegativeBinomial(means, shapes),
        lk.Binomial(np.ceil(means), shapes / (1 + shapes)),
    ):
        x, y = law.ppf(levels), law.isf(levels)
        assert ((law.cdf(x - 1) < levels) & (law.cdf(x) >= levels * (1 - 1e-13))).all()
        assert ((law.sf(y - 1) > levels) & (law.sf(y) <= levels * (1 + 1e-13))).all()


@every(UNIVARIATE)
def test_values_match_scipy(law):
    peer = law.to_scipy()
    x = np.concatenate([law.ppf(LEVELS), [-1.0, 0.3, 1.5]])
    assert_allclose(law.pdf(x), peer.pmf(x) if law.discrete else peer.pdf(x), rtol=1e-10)
    for name in ("cdf", "sf"):
        assert_allclose(getattr(law, name)(x), getattr(peer, name)(x), rtol=1e-10, atol=1e-15)
        logs = getattr(law, "log" + name)(x)
        assert_allclose(np.exp(logs), getattr(law, name)(x), rtol=1e-12)
    assert_allclose(law.ppf(LEVELS + 1e-7), peer.ppf(LEVELS + 1e-7), rtol=1e-9)


@every(VECTOR)
def test_vector_densities_match_scipy(law):
    x, peer = law.sample(20, rng=0), law.to_scipy()
    expected = [(peer.logpmf if law.discrete else peer.logpdf)(row) for row in x]
    assert_allclose(law.logpdf(x), expected, rtol=1e-12)
    assert law.logpdf(x[0]) == law.logpdf(x.reshape(4, 5, -1))[0, 0] == law.logpdf(x)[0]


@every(PARAMETRIC)
def test_score_and_hessian_match_mpmath(law):
    x, weights, twin = law.sample(3, rng=1), [1, 0.5, 2], Twin(law)

    def loglik(*free):
        return sum(w * twin.logpdf(row, *free) for row, w in zip(x, weights, strict=True))

    score, information = twin.derivatives(loglik)
    assert len(law.free_parameters) == len(score)
    assert law.loglik(x, weights=weights) == pytest.approx(float(loglik()), rel=1e-13)
    assert_allclose(law.score(x, weights=weights), score, rtol=1e-11)
    assert_allclose(
        law.observed_information(x, weights=weights), information, rtol=1e-10, atol=1e-30
    )


@every(PARAMETRIC)
def test_score_has_mean_zero_and_the_information_as_covariance(law):
    x, masses = atoms(law)
    information = law.fisher_information()
    unit = np.diag(information) ** -0.5
    assert_allclose(law.score(x, weights=masses) * unit, 0, atol=1e-8)
    expected = law.observed_information(x, weights=masses)
    assert_allclose((expected - information) * np.outer(unit, unit), 0, atol=1e-8)
    # The rules are fine enough to thin, which spares thousands of calls.
    stride = 1 if law.discrete or law in VECTOR else min(max(len(x) // 700, 1), 5)
    x, masses = x[::stride], masses[::stride] * stride
    x, masses = x[masses > 1e-13], masses[masses > 1e-13]
    scores = np.array([law.score(row) for row in x]) * unit
    assert_allclose(scores.T * masses @ scores, information * np.outer(unit, unit), atol=1e-6)


@every(
    UNIVARIATE + VECTOR + [lk.DirichletMultinomial(6, [1, 2, 3]), lk.NormalInverseGamma(1, 2, 3, 4)]
)
def test_samples_fit_the_law(law):
    draws = law.sample(20_000, rng=2)
    assert_array_equal(draws, law.sample(20_000, rng=np.random.default_rng(2)))
    assert np.shape(law.sample(rng=0)) == draws.shape[1:]
    columns = [(law, draws)]
    if draws.ndim == 2:
        columns = [(law.marginal(j), column) for j, column in enumerate(draws.T)]
    for marginal, x in columns:
        jitter = np.random.default_rng(3).random(len(x)) * marginal.pdf(x) if law.discrete else 0
        assert stats.kstest(marginal.cdf(x) - jitter, "uniform").pvalue > 1e-3


@every([law for law in PARAMETRIC if law.is_exponential_family])
def test_exponential_form_gives_the_density(law):
    x, eta = law.sample(6, rng=4), law.natural_parameters()
    logpdf = law.sufficient_statistics(x) @ eta - law.log_normalizer() + law.log_carrier(x)
    assert_allclose(logpdf, law.logpdf(x), rtol=1e-11)
    known = {name: law.params[name] for name in law._known}
    back = type(law).from_natural(eta, **known)
    for name, value in law.params.items():
        assert_allclose(back.params[name], value, rtol=1e-13)
    x, masses = atoms(law)
    assert_allclose(law.expected_statistics(), masses @ law.sufficient_statistics(x), rtol=1e-8)


@every([lk.StudentT(3), lk.Cauchy(), lk.Logistic()])
def test_other_laws_say_that_they_have_no_exponential_form(law):
    assert not law.is_exponential_family
    with pytest.raises(lk.InputError, match="not an exponential family"):
        law.natural_parameters()


@every(PARAMETRIC)
def test_fit_is_where_the_score_vanishes(law):
    x = law.sample(5000, rng=5)
    fit = type(law).fit(x, fixed=given(law))
    assert fit.names == law.free_parameters
    assert fit.loglik == pytest.approx(fit.dist.loglik(x), rel=1e-12)
    assert fit.loglik >= law.loglik(x) - 1e-9
    if fit.status == "converged":
        assert_allclose(fit.dist.score(x) * fit.se, 0, atol=1e-9)
        product = fit.cov @ fit.dist.observed_information(x) * np.outer(1 / fit.se, fit.se)
        assert_allclose(product, np.eye(len(fit.se)), atol=1e-8)
        assert_allclose(fit.se**2, np.diag(fit.cov))


@every([law for law in UNIVARIATE + VECTOR if not isinstance(law, lk.Empirical)])
def test_parameters_broadcast(law):
    name = "p" if "p" in law.params else list(law.params)[-1]
    value = law.params[name]
    other = value[::-1] if np.ndim(value) == 1 else value * 0.9
    members = [law, type(law)(**{**law.params, name: other})]
    both = type(law)(**{**law.params, name: [value, other]})
    x = law.sample((3, 1), rng=6)
    calls = [("logpdf", x), ("mean",), ("var",), ("mode",), ("entropy",), ("median",)]
    if law in UNIVARIATE:
        calls += [("cdf", x), ("logsf", x), ("ppf", [[0], [0.2], [1]]), ("isf", [[1e-12]])]
    if law in PARAMETRIC:
        calls += [("fisher_information",)]
    if law.is_exponential_family:
        calls += [("natural_parameters",), ("log_normalizer",), ("expected_statistics",)]
    for method, *arguments in calls:
        parts = [getattr(member, method)(*arguments) for member in members]
        expected = np.hstack(parts) if arguments else np.stack(parts)
        assert_allclose(getattr(both, method)(*arguments), expected, rtol=1e-12, err_msg=method)
    assert both.sample((5, 2), rng=0).shape == (5, 2, *x.shape[2:])


@every(UNIVARIATE)
def test_edges_of_the_line(law):
    x = [-np.inf, np.inf, np.nan, -1e308, 1e308]
    assert_array_equal(law.logpdf(x)[:3], [-np.inf, -np.inf, np.nan])
    assert_array_equal(law.cdf(x)[:3], [0, 1, np.nan])
    assert_array_equal(law.logsf(x)[:3], [0, -np.inf, np.nan])
    assert_allclose(law.cdf(x)[3:], [0, 1], atol=1e-100)
    assert_allclose(law.pdf(x)[3:], 0, atol=1e-100)
    assert np.isnan(law.ppf(np.nan))
    assert law.logpdf([]).shape == law.cdf([]).shape == law.ppf([]).shape == (0,)


@every(UNIVARIATE + VECTOR)
def test_a_distribution_is_an_immutable_value(law):
    copy = pickle.loads(pickle.dumps(law))
    assert copy == law == type(law)(**law.params)
    assert hash(copy) == hash(law)
    with pytest.raises(AttributeError):
        setattr(law, next(iter(law.params)), 1.0)
