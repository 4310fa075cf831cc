"""Bayes estimates under a loss that is only a function."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import likely as lk

WIDE, PEER = lk.NegativeBinomial(5000, 3), stats.nbinom(3, 3 / 5003)


def log_loss(y, p):
    return -(y * np.log(p) + (1 - y) * np.log(1 - p))


@pytest.mark.parametrize("p", [0.3, 1e-6, 0.9999])
def test_a_proper_score_gives_the_probability(p):
    assert lk.bayes_estimate(lk.Bernoulli(p), log_loss) == approx(p, rel=1e-5)


def test_the_actions_may_lie_far_from_the_values():
    found = lk.bayes_estimate(lk.Binomial(1000, 0.3), lambda y, p: log_loss(y / 1000, p))
    assert found == approx(0.3)
    assert lk.bayes_estimate([0, 0, 0, 1], log_loss) == approx(0.25)
    assert lk.bayes_estimate(lk.Poisson(0.02), lambda y, m: m - y * np.log(m)) == approx(0.02)


@pytest.mark.parametrize(
    ("loss", "want"),
    [
        (lambda y, a: (y - a) ** 2, 5000),
        (lambda y, a: np.maximum(9 * (y - a), a - y), PEER.ppf(0.9)),
        (lambda y, a: y != a, 3333),
        (lambda y, a: (y - a) ** 2 * np.where(y % 2, 3, 1), 5000),
        (
            lambda y, a: np.exp((y - a) / 1e4) - (y - a) / 1e4,
            -3e4 * np.log1p(-np.expm1(1e-4) * 5e3 / 3),
        ),
    ],
)
def test_wide_counts(loss, want):
    assert lk.bayes_estimate(WIDE, loss) == approx(want, abs=0.01)


def test_counts_too_many_to_list():
    wide, peer = lk.NegativeBinomial(1e9, 2), stats.nbinom(2, 2 / (1e9 + 2))
    assert lk.bayes_estimate(wide, lambda y, a: (y - a) ** 2) == approx(1e9, rel=1e-7)
    assert lk.bayes_estimate(wide, lambda y, a: abs(y - a)) == approx(peer.median(), rel=1e-7)


def test_a_window_of_two_counts_lies_between_them():
    found = lk.bayes_estimate(lk.Poisson(40_000.2), lambda y, a: abs(y - a) > 0.6)
    assert found == approx(39_999.5, abs=0.1)


@pytest.mark.parametrize("spike", [1234, 9871, 20_011])
def test_a_spike_at_one_count_is_not_missed(spike):
    weight = 1e5 * PEER.pmf(spike)
    found = lk.bayes_estimate(WIDE, lambda y, a: (y - a) ** 2 * (1 + 1e5 * (y == spike)))
    assert found == approx((5000 + weight * spike) / (1 + weight))
    cover = lk.bayes_estimate(WIDE, lambda y, a: abs(y - a) + 1e15 * (y == spike) * (a < y))
    assert cover == approx(max(spike, PEER.median()), abs=0.01)


def test_few_of_the_counts_are_visited_for_most_actions():
    visited = []
    lk.bayes_estimate(
        lk.NegativeBinomial(50_000, 2), lambda y, a: visited.append(y.size) or abs(y - a)
    )
    assert sum(visited) < 8_000_000
