"""Marginals, conditionals and partitioned matrices."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import likely as lk

RNG = np.random.default_rng(0)
ROOT = RNG.normal(size=(5, 8))
COV, LOC = ROOT @ ROOT.T, RNG.normal(size=5)
JOINT = lk.MultivariateNormal(LOC, COV)


def test_joint_is_marginal_times_conditional():
    for x in JOINT.sample(5, rng=1):
        conditional = JOINT.conditional({3: x[3], 0: x[0]})
        parts = JOINT.marginal([3, 0]).logpdf(x[[3, 0]]) + conditional.logpdf(x[[1, 2, 4]])
        assert parts == pytest.approx(stats.multivariate_normal(LOC, COV).logpdf(x), rel=1e-12)
    assert JOINT.marginal(2) == lk.Normal(LOC[2], np.sqrt(COV[2, 2]))


@pytest.mark.parametrize("matrix", [COV, ROOT[:, :5]], ids=["symmetric", "general"])
@pytest.mark.parametrize("units", [np.ones(5), np.logspace(-9, 9, 5)], ids=["even", "uneven"])
def test_blocks_agree_with_the_whole_inverse(matrix, units):
    inverse, scales, rest = (
        np.linalg.inv(matrix),
        np.outer(units, units),
        np.ix_([0, 2, 3], [0, 2, 3]),
    )
    assert_allclose(lk.block_inverse(matrix * scales, [4, 1]) * scales, inverse, rtol=1e-9)
    complement = lk.schur_complement(matrix * scales, [4, 1]) / scales[rest]
    assert_allclose(complement, np.linalg.inv(inverse[rest]), rtol=1e-9)


def test_poisson_counts_given_their_total():
    rates, x = np.array([0.5, 2, 4]), [1, 2, 6]
    expected = stats.poisson.pmf(x, rates).prod() / stats.poisson.pmf(9, rates.sum())
    assert lk.Multinomial.from_poisson(rates, 9).pdf(x) == pytest.approx(expected)


@pytest.mark.parametrize("dim", [1, 4, 11, 70])
def test_densities_and_weighted_fits_in_any_dimension(dim):
    rng = np.random.default_rng(dim)
    x, weights = rng.normal(size=(1301, dim)).cumsum(axis=1), rng.integers(0, 3, 1301)
    dist = lk.MultivariateNormal.fit(x, weights).dist
    assert_allclose(dist.cov, np.cov(x.T, fweights=weights, ddof=0), rtol=1e-10)
    assert_allclose(dist.logpdf(x), dist.to_scipy().logpdf(x), rtol=1e-10)


def test_the_fit_far_from_the_origin_and_in_any_layout():
    x = JOINT.sample(3000, rng=2) + 1e9
    centred = x - x[0]
    for held in (x, np.asfortranarray(x), x.repeat(2, axis=1)[:, ::2]):
        fit = lk.MultivariateNormal.fit(held)
        assert_allclose(fit.dist.cov, np.cov(centred.T, ddof=0), rtol=1e-11)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: lk.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: lk.MultivariateNormal.fit(ROOT.T[:, [0, 1, 0]]), "Column 2"),
        (lambda: JOINT.conditional({5: 1.0}), "positions from 0 to 4"),
        (lambda: lk.schur_complement(np.ones((3, 3)), [0, 1]), "singular"),
        (lambda: lk.block_inverse([[0.1, 0.3], [0.3, 0.9]], [0]), "singular"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


def test_many_draws_are_the_standard_ones_turned_and_shifted():
    white = np.random.default_rng(3).standard_normal((3, 4001, 5))
    expected = white @ np.linalg.cholesky(COV).T + LOC
    assert_allclose(JOINT.sample((3, 4001), rng=3), expected, atol=1e-13)


def test_the_entropy_of_one_draw_from_many_categories():
    p = np.arange(40) / 780
    assert_allclose(lk.Multinomial(1, p).entropy(), -p[1:] @ np.log(p[1:]), rtol=1e-13)


@pytest.mark.parametrize(
    "fixed",
    [{"loc": np.ones(5)}, {"cov": COV}, {"loc[1]": 0.5}, {"cov": COV, "loc[3]": 1, "loc[0]": 2}],
    ids=lambda fixed: " ".join(fixed),
)
def test_closed_forms_are_where_the_free_scores_vanish(fixed):
    x = JOINT.sample(60, rng=0)
    fit = lk.MultivariateNormal.fit(x, fixed=fixed)
    free = np.isin(JOINT.free_parameters, fit.names)
    assert_allclose(fit.dist.score(x)[free] * fit.se, 0, atol=1e-9)
    cov = np.linalg.inv(fit.dist.observed_information(x)[np.ix_(free, free)])
    assert_allclose(fit.cov, cov, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.se, np.sqrt(np.diag(cov)), rtol=1e-7)


def test_wide_scores_and_fits_form_no_information_matrix():
    x = np.random.default_rng(0).normal(size=(300, 210))
    about_zero = lk.MultivariateNormal.fit(x, fixed={"loc": np.zeros(210)}).dist
    assert_allclose(about_zero.cov, x.T @ x / 300, atol=1e-12)
    assert_allclose(about_zero.score(x)[210:], 0, atol=1e-8)
    assert_allclose(lk.MultivariateNormal.fit(x, fixed={"cov": np.eye(210)}).se, 300**-0.5)
    flat = np.full(200_000, 5e-6)
    assert lk.Categorical(flat).score([0])[:2] == pytest.approx([200_000, 0])
    assert np.ptp(lk.Dirichlet(flat * 1e6).score(flat)) == 0
    with pytest.raises(lk.InputError, match="linear function"):
        lk.MultivariateNormal.fit(x[:, [0, 1, 0]] * [1, 1, 0.3], fixed={"loc": np.zeros(3)})


@pytest.mark.parametrize("dim", [1, 2, 3, 6])
@pytest.mark.parametrize("z", [-9, -1, 2, 6, 50])
def test_joint_tails_of_independent_coordinates(dim, z):
    dist = lk.MultivariateNormal(np.ones(dim), 4 * np.eye(dim))
    x = np.full(dim, 1 + 2.0 * z)
    assert dist.logsf(x) == pytest.approx(dim * stats.norm.logsf(z), rel=1e-8, abs=0)
    assert dist.logcdf(x) == pytest.approx(dim * stats.norm.logcdf(z), rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("a", "b", "rho"),
    [
        (-6, -6, 0.5),
        (-3, -4, -0.8),
        (-30, 2, -0.3),
        (-8, -8, 0.9999),
        (-5, 5, -0.999),
        (-5, 7, -0.9),
    ],
)
def test_bivariate_normal_tails_match_mpmath(a, b, rho):
    def integrand(t):
        return mp.npdf(t) * mp.ncdf((b - rho * t) / mp.sqrt(1 - mp.mpf(rho) ** 2))

    top = integrand(a)
    total = mp.quad(lambda t: integrand(t) / top, [a - d for d in (9, 3, 1, 0.3, 0.1, 0.02, 0)])
    found = lk.MultivariateNormal([0, 0], [[1, rho], [rho, 1]]).logcdf([a, b])
    assert found == pytest.approx(float(mp.log(total * top)), abs=1e-9)


@pytest.mark.parametrize(("dim", "z"), [(3, 2), (3, 8), (7, 5)])
def test_tails_of_equally_correlated_normals(dim, z):
    """Given their common factor they are independent, which leaves one integral."""
    t = np.linspace(-10, 30, 4001)
    terms = stats.norm.logpdf(t) + dim * stats.norm.logsf((z - 0.6 * t) / 0.8)
    dist = lk.MultivariateNormal(np.zeros(dim), 0.36 + 0.64 * np.eye(dim))
    assert dist.logsf([z] * dim) == pytest.approx(special.logsumexp(terms, b=0.01), abs=5e-4)


def test_joint_tails_at_infinite_and_missing_limits():
    dist = lk.MultivariateNormal(np.zeros(3), 0.5 + np.eye(3) / 2)
    x = [[-9, np.inf, np.inf], [-np.inf, 0, 0], [np.inf] * 3, [np.nan, 0, 0]]
    assert_allclose(dist.logcdf(x), [stats.norm.logcdf(-9), -np.inf, 0, np.nan])


def test_a_conditional_of_one_coordinate_has_quantiles():
    dist = lk.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]).conditional({0: 1})
    levels, peer = [0.1, 0.9], stats.norm(0.5, 0.75**0.5)
    assert_allclose([dist.ppf(levels), dist.isf(levels)], [peer.ppf(levels), peer.isf(levels)])
    assert_allclose(dist.cdf(dist.ppf(levels)), levels)
    assert dist.pdf(0.3) == pytest.approx(peer.pdf(0.3))


def test_multinomial_fit_with_unequal_totals():
    x = [[3, 4, 5], [1, 2, 2]]
    p = np.array([4, 6, 7]) / 17
    for fit in (lk.Multinomial.fit(x), lk.Multinomial.fit(lambda: [*np.array(x)[:, None]])):
        for each in (fit, pickle.loads(pickle.dumps(fit))):
            assert each.dist == lk.Multinomial(1, each.dist.p)
            assert_allclose([each.coef, each.se], [p[:2], np.sqrt(p * (1 - p) / 17)[:2]])
            assert each.loglik == pytest.approx(stats.multinomial.logpmf(x, [12, 5], p).sum())
    with pytest.raises(lk.InputError, match=r"x\[1\] sums to 5"):
        lk.Multinomial.fit(x, fixed={"n": 12})


def test_categorical_fit_takes_labels(tmp_path):
    days = ["sunny", "rainy", "sunny", "cloudy"]
    frame = pd.DataFrame({"sky": days})
    frame.to_parquet(tmp_path / "days.parquet")
    for fit in (
        lk.Categorical.fit(days),
        lk.Categorical.fit(frame["sky"].astype("category")),
        lk.Categorical.fit("sky", data=tmp_path / "days.parquet"),
        lk.Categorical.fit("sky", data=lambda: [frame[:1], frame[1:]]),
        pickle.loads(pickle.dumps(lk.Categorical.fit([*days, None], weights=[1, 1, 1, 1, 0]))),
    ):
        assert fit.names == ["p[cloudy]", "p[rainy]"]
        assert fit.dist == lk.Categorical([0.25, 0.25, 0.5], ["cloudy", "rainy", "sunny"])
        assert fit.dist.loglik(days) == pytest.approx(fit.loglik)
    assert fit.dist.pdf(["sunny", "snowy"]).tolist() == [0.5, 0]
    order = ["sunny", "cloudy", "rainy"]
    assert lk.Categorical.fit(pd.Categorical(days, order, ordered=True)).dist.labels == tuple(order)
    with pytest.raises(lk.InputError, match=r"x\[4\] is missing"):
        lk.Categorical.fit([*days, None])
