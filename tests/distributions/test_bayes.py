"""Conjugate models against Bayes' rule, applied by quadrature to SciPy's densities."""

import mpmath
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import likely as lk

STEP = 0.01
LINE = np.arange(-30, 30, STEP)
#: Points and quadrature weights over each range of a parameter.
REALS = LINE, STEP
POSITIVES = np.exp(LINE), STEP * np.exp(LINE)
SHARES = special.expit(LINE), STEP * special.expit(LINE) * special.expit(-LINE)
VALUES = [1.3, 0.2, 2.9, 1.1, 0.7]
COUNTS = [3, 0, 7, 2, 2]

#: The model, its data, SciPy's likelihood and the range of the unknown.
MODELS = {
    "Bernoulli": (
        lk.conjugate(lk.Bernoulli, lk.Beta(2, 3)),
        [1, 0, 1, 1, 0],
        stats.bernoulli.pmf,
        SHARES,
    ),
    "Binomial": (
        lk.conjugate(lk.Binomial, lk.Beta(0.9, 2), n=9),
        COUNTS,
        lambda x, p: stats.binom.pmf(x, 9, p),
        SHARES,
    ),
    "Poisson": (lk.conjugate(lk.Poisson, lk.Gamma(2, 3)), COUNTS, stats.poisson.pmf, POSITIVES),
    "Exponential": (
        lk.conjugate(lk.Exponential, lk.Gamma(2, 3)),
        VALUES,
        lambda x, rate: stats.expon.pdf(x, scale=1 / rate),
        POSITIVES,
    ),
    "mean": (
        lk.conjugate(lk.Normal, lk.Normal(-1, 2), scale=1.5),
        VALUES,
        lambda x, mean: stats.norm.pdf(x, mean, 1.5),
        REALS,
    ),
    "variance": (
        lk.conjugate(lk.Normal, lk.InverseGamma(3, 2), loc=0.5),
        VALUES,
        lambda x, variance: stats.norm.pdf(x, 0.5, np.sqrt(variance)),
        POSITIVES,
    ),
}
BOTH = lk.conjugate(lk.Normal, lk.NormalInverseGamma(-1, 0.5, 3, 2))
CODES = lk.conjugate(lk.Categorical, lk.Dirichlet([1, 2, 0.5]))
TALLIES = lk.conjugate(lk.Multinomial, lk.Dirichlet([1, 2, 0.5]), n=4)
EVERY_MODEL = [
    *(entry[:2] for entry in MODELS.values()),
    (BOTH, VALUES),
    (CODES, [0, 2, 2, 1, 2]),
    (TALLIES, [[1, 1, 2], [0, 4, 0], [3, 0, 1], [1, 2, 1], [0, 0, 4]]),
]


@pytest.mark.parametrize("name", MODELS)
def test_bayes_rule(name):
    start, x, likelihood, (grid, weights) = MODELS[name]
    model = start.update(x)
    joint = start.prior.to_scipy().pdf(grid) * np.prod([likelihood(v, grid) for v in x], axis=0)
    evidence = np.sum(joint * weights)
    assert model.log_evidence == pytest.approx(np.log(evidence), rel=1e-10)
    assert_allclose(model.posterior.pdf(grid), joint / evidence, rtol=1e-9, atol=1e-12)
    predicted = np.sum(likelihood(x[0], grid) * joint * weights) / evidence
    assert model.predictive().pdf(x[0]) == pytest.approx(predicted, rel=1e-10)
    assert_allclose(model.credible_interval(0.9), model.posterior.to_scipy().interval(0.9))


def test_unknown_mean_and_variance():
    model = BOTH.update(VALUES)
    # With both unknown, the observations are jointly t.
    shape = 2 / 3 * (np.eye(6) + 1 / 0.5)
    joint = [
        stats.multivariate_t(np.full(n, -1), shape[:n, :n], df=6).logpdf([*VALUES, 4.0][:n])
        for n in (5, 6)
    ]
    assert model.log_evidence == pytest.approx(joint[0], rel=1e-12)
    assert isinstance(model.predictive(), lk.StudentT)
    assert model.predictive().logpdf(4) == pytest.approx(joint[1] - joint[0], rel=1e-12)


def test_dirichlet_evidence():
    tally = stats.dirichlet_multinomial([1, 2, 0.5], 4)
    assert TALLIES.update([1, 1, 2]).log_evidence == pytest.approx(tally.logpmf([1, 1, 2]))
    model = CODES.update([0, 2, 1, 2])
    assert model.log_evidence == pytest.approx(tally.logpmf([1, 1, 2]) - np.log(12))
    assert_allclose(model.posterior.alpha, [2, 3, 2.5])
    assert_allclose(model.credible_interval()[0], stats.beta(2, 5.5).interval(0.95))


@pytest.mark.parametrize(("start", "x"), EVERY_MODEL)
def test_batches_weights_and_predictions_agree(start, x):
    x = np.array(x)[[0, 0, 1, 2, 3, 4]]
    whole, model, chained = start.update(x), start, 0.0
    for row in x:
        chained += model.predictive().logpdf(row)
        model = model.update(row)
    weighted = start.update(x, weights=[2, 0, 1, 1, 1, 1])
    for other in (model, start.update(x[:2]).update([]).update(x[2:]), weighted):
        assert (other.nobs, other.log_evidence) == (6, pytest.approx(chained, rel=1e-12))
        for name, value in whole.posterior.params.items():
            assert_allclose(other.posterior.params[name], value, rtol=1e-13)
    assert (start.nobs, start.posterior) == (0, start.prior)
    assert "credible" in repr(whole)


def test_rows_have_their_own_trials_or_exposure():
    model = lk.conjugate(lk.Poisson, lk.Gamma(2, 1)).update([3, 5], exposure=[0.5, 4])
    assert (model.posterior.shape, model.posterior.rate) == (10, pytest.approx(5.5))
    assert model.predictive(exposure=11).mean() == pytest.approx(20)
    model = lk.conjugate(lk.Binomial, lk.Beta(1, 1)).update([3, 0], n=[10, 2])
    assert model.posterior == lk.Beta(4, 10)


def test_a_distant_origin_costs_no_digits():
    x = np.array(VALUES) + 2.0**30
    near = BOTH.update(x - 2.0**30)
    far = lk.conjugate(lk.Normal, lk.NormalInverseGamma(2.0**30 - 1, 0.5, 3, 2)).update(x)
    assert far.posterior.scale == pytest.approx(near.posterior.scale, rel=1e-13)
    assert far.log_evidence == pytest.approx(near.log_evidence, rel=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.conjugate(lk.Poisson, lk.Beta(1, 1)), "no conjugate pair"),
        (lambda: lk.conjugate(lk.Normal, lk.Normal()).update([1]), "needs to know scale"),
        (lambda: MODELS["Poisson"][0].update([1, -1]), r"x\[1\] is -1"),
        (lambda: MODELS["Binomial"][0].update([10]), r"x\[0\] is 10"),
        (lambda: CODES.update([3]), r"x\[0\] is 3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


@pytest.mark.parametrize("dtype", [bool, "i1", "i8"])
def test_many_flags_or_counts_give_what_their_numbers_do(dtype):
    x = np.random.default_rng(0).poisson(0.8, 3000).astype(dtype)
    model = lk.conjugate(lk.Binomial, lk.Beta(2, 3), n=9)
    ours, plain = model.update(x), model.update(x.astype(float))
    assert (ours.posterior, ours.nobs) == (plain.posterior, plain.nobs)
    assert ours.log_evidence == pytest.approx(plain.log_evidence, rel=1e-12)
    assert repr(lk.Bernoulli.fit(x > 0)) == repr(lk.Bernoulli.fit((x > 0) * 1.0))
    for wrong in (10, -1):
        with pytest.raises(lk.InputError, match=rf"x\[3000\] is {wrong}"):
            model.update(np.append(x, np.int8(wrong)))


@pytest.mark.parametrize(("centre", "count", "shape"), [(0, 1, 2), (1e9, 1e9, 3), (5, 1e-6, 1e12)])
def test_the_evidence_of_a_normal_sample_keeps_its_digits(centre, count, shape):
    x = centre + np.random.default_rng(0).normal(size=20)
    model = lk.conjugate(lk.Normal, lk.NormalInverseGamma(centre + 1, count, shape, shape))
    with mp.workdps(60):
        offsets, k, a = [mp.mpf(each) - (centre + 1) for each in x], mp.mpf(count), mp.mpf(shape)
        scale = a + (mp.fdot(offsets, offsets) - sum(offsets) ** 2 / (k + 20)) / 2
        exact = mp.loggamma(a + 10) - mp.loggamma(a) + a * mp.log(a) - (a + 10) * mp.log(scale)
        exact += mp.log(k / (k + 20)) / 2 - 10 * mp.log(2 * mp.pi)
    assert model.update(x).log_evidence == pytest.approx(float(exact), rel=1e-13)


@pytest.mark.parametrize("shape", [1e-3, 2, 1e4, 1e12])
def test_normal_evidence_keeps_its_digits_under_any_prior(shape):
    x, weights = np.array([1e5, 3.1, 2.4, 4.0]), np.array([1e-12, 2, 1, 3])
    model = lk.conjugate(lk.Normal, lk.NormalInverseGamma(1, 2, shape, shape)).update(x, weights)
    with mpmath.workdps(50):
        values, counts = (
            [mpmath.mpf(each) for each in column] for column in ([1, *x], [2, *weights])
        )
        count, prior = sum(counts), mpmath.mpf(shape)
        mean, half = mpmath.fdot(values, counts) / count, (count - 2) / 2
        scale = prior + mpmath.fdot([(value - mean) ** 2 for value in values], counts) / 2
        want = mpmath.log(mpmath.rf(prior, half) * mpmath.sqrt(2 / count) / (2 * mpmath.pi) ** half)
        want += prior * mpmath.log(prior) - (prior + half) * mpmath.log(scale)
    assert model.posterior.scale == pytest.approx(float(scale), rel=1e-13)
    assert model.log_evidence == pytest.approx(float(want), rel=1e-10)
