import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn import metrics

import likely as lk

NINE_TENTHS = lk.Loss("quantile", q=0.9)


def test_losses_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, mean = rng.gamma(2, size=(2, 50))
    classes, p = np.arange(50) % 3, rng.dirichlet([1, 1, 1], 50)
    for losses, want in [
        (lk.Loss("squared")(y, mean[:, None]), metrics.mean_squared_error(y, mean)),
        (lk.Loss("absolute")(y, mean), metrics.mean_absolute_error(y, mean)),
        (NINE_TENTHS(y, mean), metrics.mean_pinball_loss(y, mean, alpha=0.9)),
        (lk.Loss("zero-one")(classes, p.argmax(1)), metrics.zero_one_loss(classes, p.argmax(1))),
        (lk.Loss("log")(classes, p), metrics.log_loss(classes, p)),
        (lk.Loss("log")(classes == 0, p[:, 0]), metrics.log_loss(classes == 0, p[:, 0])),
        (lk.Loss("log")(y, lk.Normal(mean, 2)), -stats.norm(mean, 2).logpdf(y).mean()),
    ]:
        assert losses.shape == (50,)
        assert losses.mean() == approx(want, rel=1e-12)


@pytest.mark.parametrize("power", [0, 1, 1.4, 2, 2.5, 3])
def test_tweedie_deviances_match_scikit_learn(power):
    y, mean = np.random.default_rng(0).gamma(2, size=(2, 50))
    y[0] *= power >= 2
    got = lk.Loss("deviance", family="tweedie", power=power)(y, mean).mean()
    assert got == approx(metrics.mean_tweedie_deviance(y, mean, power=power), rel=1e-12)


def test_count_deviances_are_likelihood_ratios():
    y, mean = np.array([0.0, 1, 7]), np.array([0.4, 3, 5])
    fitted, best = (stats.nbinom(2, 2 / (2 + m)).logpmf(y) for m in (mean, y))
    assert lk.Loss("deviance", family="negative_binomial", theta=2)(y, mean) == approx(
        2 * (best - fitted)
    )
    got = lk.Loss("deviance", family="binomial")([0, 1, 1, 1], [0.2, 0.2, 1, 0])
    assert got == approx([-2 * math.log(0.8), -2 * math.log(0.2), 0, math.inf])
    assert lk.Loss("deviance", family="gamma")([1, 1], [0, -1]).tolist() == [math.inf] * 2


def test_bayes_estimates_of_a_distribution():
    dist, twin = lk.Gamma(3, 2), stats.gamma(3, scale=2)
    assert lk.bayes_estimate(dist) == lk.bayes_estimate(dist, "deviance") == 6
    assert lk.bayes_estimate(dist, "absolute") == approx(twin.median())
    assert lk.bayes_estimate(dist, NINE_TENTHS) == approx(twin.ppf(0.9))
    assert lk.bayes_estimate(dist, "zero_one") == 4
    assert lk.bayes_estimate(dist, "log") is dist
    assert lk.bayes_estimate(lk.Normal([1, 2], 1), "absolute") == approx([1, 2])


def test_a_function_is_minimised():
    def linex(y, action):
        return np.exp(action - y) - (action - y) - 1

    assert lk.bayes_estimate(lk.Normal([1e6, 0], [1, 3]), linex) - [1e6, 0] == approx(
        [-0.5, -4.5], abs=1e-5
    )
    relative = lk.bayes_estimate(lk.Gamma(5, 2), lambda y, action: (1 - action / y) ** 2)
    assert relative == approx(6, rel=1e-5)
    assert lk.bayes_estimate(lk.Poisson(4), lambda y, action: abs(y - action)) == 4
    with pytest.raises(lk.InputError, match="no minimum"):
        lk.bayes_estimate(lk.Normal(0, 1), lambda y, action: y - action)


@pytest.mark.parametrize(
    "loss", ["squared", "absolute", NINE_TENTHS, "zero_one", lk.Loss("deviance", family="poisson")]
)
@pytest.mark.parametrize("seed", range(3))
def test_no_action_beats_the_bayes_estimate(loss, seed):
    draws = np.random.default_rng(seed).poisson(3, 14 + seed)
    actions = np.arange(1, 40) / 4
    by_hand = [(loss if callable(loss) else lk.Loss(loss))(draws, a).mean() for a in actions]
    assert lk.expected_loss(draws, actions, loss) == approx(by_hand)
    for source in (draws, lk.Poisson(3.3 + seed)):
        assert lk.expected_loss(source, loss=loss) <= lk.expected_loss(source, actions, loss).min()


def test_expected_losses_match_their_integrals():
    dist = lk.Normal(1, 2)
    assert lk.expected_loss(dist, 3) == 8
    assert lk.expected_loss(dist, loss="absolute") == approx(2 * math.sqrt(2 / math.pi), rel=1e-9)
    tail = 2 * stats.norm.pdf(stats.norm.ppf(0.9))
    assert lk.expected_loss(dist, loss=NINE_TENTHS) == approx(tail, rel=1e-9)
    assert lk.expected_loss(dist, loss="log") == approx(stats.norm(1, 2).entropy())
    assert lk.expected_loss(dist, 4, lambda y, action: y > action) == approx(stats.norm.sf(1.5))
    want = 2 * (math.log(0.3) - mpmath.digamma(0.3))
    got = lk.expected_loss(lk.Gamma(0.3, 5), loss=lk.Loss("deviance", family="gamma"))
    assert got == approx(float(want), rel=1e-8)
    assert lk.expected_loss(lk.StudentT(1.5, 0, 1), 0, "absolute") == approx(
        stats.t(1.5).expect(abs), rel=1e-6
    )
    for loss in ("squared", "absolute"):
        assert lk.expected_loss(lk.Cauchy(0, 1), 0, loss) == math.inf
    assert lk.expected_loss(lk.MultivariateNormal([0, 0], np.diag([1, 2])), [1, 0]) == 4


def test_decisions_minimise_the_expected_cost():
    # The states are well and ill, and the actions are to discharge, to treat and to retest.
    cost = [[0, 3, 1], [20, 0, 2]]
    assert lk.decide([0.97, 0.03], cost) == 0
    assert lk.decide([[0.97, 0.03], [0.7, 0.3], [0.2, 0.8]], cost).tolist() == [0, 2, 1]
    assert lk.decide([0.03, 0.3, 0.8], cost).tolist() == [0, 2, 1]
    assert lk.decide(lk.Bernoulli([0.03, 0.8]), cost).tolist() == [0, 1]
    assert lk.expected_loss(lk.Bernoulli(0.3), [0, 1, 2], cost) == approx([6, 2.1, 1.3])
    assert lk.decide([0.1, 0.2, 0.3, 0.4], [[1, 0], [1, 0], [0, 1], [0, 0]]) == 0

    named = pd.DataFrame(cost, ["well", "ill"], ["discharge", "treat", "retest"])
    assert lk.decide(pd.Series({"ill": 0.8, "well": 0.2}), named) == "treat"
    assert lk.bayes_estimate(["well"] * 7 + ["ill"] * 3, named) == "retest"
    assert lk.bayes_estimate(["a", "b", "b"], "zero_one") == "b"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.Loss("square"), "Did you mean 'squared'"),
        (lambda: lk.Loss("quantile"), "q=0.9"),
        (lambda: lk.Loss("deviance")(1, 1), "needs a family"),
        (lambda: lk.Loss("deviance", family="poisson")([1, -1], 1), r"y\[1\] is -1"),
        (lambda: lk.Loss("squared")([1, 2], [1, 2, 3]), "one shape"),
        (lambda: lk.bayes_estimate(lk.Cauchy(0, 1)), "no finite mean"),
        (lambda: lk.bayes_estimate([0.1, 0.25], "zero_one"), "no mode"),
        (lambda: lk.bayes_estimate([1, np.nan]), r"distribution\[1\] is NaN"),
        (lambda: lk.bayes_estimate(lk.Poisson(1), np.eye(2)), "other than the states"),
        (lambda: lk.decide([0.5, 0.6], np.eye(2)), "sum to 1"),
        (lambda: lk.decide([0.2, 0.3, 0.5], np.eye(2)), "a column for each"),
        (lambda: lk.decide([[0.2, 0.3, 0.5]], np.eye(2)), "a column for each"),
        (lambda: lk.expected_loss(np.ones((4, 3)), [1, 2]), "each of the 3 columns"),
        (lambda: lk.decide([np.nan, 1], np.eye(2)), r"probabilities\[0\] is NaN"),
        (lambda: lk.decide(np.eye(2), np.diag([1, np.inf])), "cost must be finite"),
        (lambda: lk.decide([0.5, 0.5], [1, 2]), "a row for each true state"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lk.InputError, match=message):
        call()


@pytest.mark.parametrize("n", [1, 10, 25, 100])
def test_a_sample_gives_what_its_empirical_distribution_gives(n):
    draws = np.random.default_rng(n).normal(size=n)
    dist = lk.Empirical(draws)
    for loss in [
        "squared",
        "absolute",
        *(lk.Loss("quantile", q=q) for q in (0.07, 0.28, 0.3, 0.9)),
    ]:
        assert lk.bayes_estimate(draws, loss) == approx(lk.bayes_estimate(dist, loss))
        assert lk.expected_loss(draws, [0, 1], loss) == approx(lk.expected_loss(dist, [0, 1], loss))


def test_long_vectors_are_scored_and_refused_like_short_ones():
    y, mean = np.arange(50_000.0) % 7, np.linspace(1, 5, 50_000)
    loss = lk.Loss("deviance", family="poisson")
    assert loss(y, mean).mean() == approx(metrics.mean_poisson_deviance(y, mean))
    y[40_000] = -1
    with pytest.raises(lk.InputError, match=r"y\[40000\]"):
        loss(y, mean)


def test_many_decisions_with_ties():
    rng = np.random.default_rng(0)
    tenths, cost = rng.multinomial(10, [0.2, 0.3, 0.5], 20_000), rng.integers(-2, 3, (3, 7))
    assert (lk.decide(tenths / 10, cost / 10) == (tenths @ cost).argmin(axis=1)).all()


@pytest.mark.parametrize("cases", [1, 33, 70_001])
@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, np.float32])
def test_many_cases_and_draws_match_plain_arithmetic(cases, hold):
    rng = np.random.default_rng(cases)
    p, cost = hold(rng.dirichlet(np.ones(5), cases)), rng.normal(size=(5, 7))
    cost[:, 5] = cost[:, 2]
    assert (lk.decide(p, cost) == (p[:, :, None] * cost).sum(axis=1).round(13).argmin(axis=1)).all()
    for loss in ("squared", "absolute", lk.Loss("quantile", q=0.2)):
        each = (lk.Loss(loss) if isinstance(loss, str) else loss)(p[:, 0], 0.3)
        assert lk.expected_loss(p[:, 0], 0.3, loss) == pytest.approx(each.mean(), rel=1e-12)
    p[-1, 0] += 1e-4
    with pytest.raises(lk.InputError, match=rf"the sum\[{cases - 1}\]"):
        lk.decide(p, cost)


def test_two_states_take_the_chance_of_the_second():
    cost = 1 - np.eye(2)
    for chances in ([0.3, 0.7, 0.1], [[0.3], [0.7], [0.0]]):
        assert lk.decide(chances, cost).tolist() == [0, 1, 0]
    assert lk.decide([0.3, 0.7], cost) == 1
    assert lk.decide([[0.3], [0.7]], cost).tolist() == [0, 1]


def test_the_losses_of_drawn_vectors_add():
    draws = np.random.default_rng(0).normal(size=(40, 3))
    assert lk.expected_loss(draws) == approx(draws.var(axis=0).sum())
    actions = np.array([[0, 1, 2], [0.5, 0, 0]])
    want = [np.abs(draws - action).sum(axis=1).mean() for action in actions]
    assert lk.expected_loss(draws, actions, "absolute") == approx(want)
    for loss in (lambda y, a: abs(y - a), lambda y, a: abs(y - a).sum(axis=-1)):
        assert lk.expected_loss(draws, actions, loss) == approx(want)
    with pytest.raises(lk.InputError, match="one coordinate at a time"):
        lk.bayes_estimate(draws, loss)
    pairs = np.array([[1.0, 2], [1, 3], [2, 2], [1, 2]])
    assert lk.expected_loss(pairs, [[1, 3], [0, 0]], "zero_one") == approx([0.75, 1])
    assert lk.expected_loss(pairs, loss="zero_one") == approx(0.5)


def test_rough_losses_over_many_counts_and_in_narrow_bands():
    dist, peer = lk.NegativeBinomial(50_000, 2), stats.nbinom(2, 2 / 50_002)
    assert lk.expected_loss(dist, 5e4, lambda y, a: 1.0 * (y > 1e5)) == approx(peer.sf(1e5))
    assert lk.expected_loss(dist, 5e4, lambda y, a: y % 2) == approx(0.5)
    with pytest.raises(lk.InputError, match="jumps too often"):
        lk.expected_loss(lk.NegativeBinomial(1e9, 2), 1e9, lambda y, a: y % 2)
    assert lk.expected_loss(lk.NegativeBinomial(1e9, 2), 0, lambda y, a: y - a) == approx(1e9)
    band = lk.expected_loss(lk.Normal(0, 1), 0, lambda y, a: 1.0 * (abs(y - 1.305) < 0.005))
    assert band == approx(stats.norm.cdf(1.31) - stats.norm.cdf(1.3))
