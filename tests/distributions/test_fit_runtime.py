"""Thread counts and interrupts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import likely as lk
from runtime import assert_interruptible, needs_linux

X = lk.Gamma(2, 3).sample(100_000, rng=0)


def numbers():
    fits = (
        lk.Gamma.fit(X),
        lk.Weibull.fit(X, censored=X > 9),
        lk.MultivariateNormal.fit(X.reshape(-1, 2)),
    )
    return np.concatenate([*(fit.cov.ravel() for fit in fits), fits[0].dist.logpdf(X)])


def test_the_thread_count_changes_no_bit():
    with lk.set_threads(1):
        expected = numbers()
    with lk.set_threads(3):
        assert_array_equal(numbers(), expected)


@needs_linux
def test_ctrl_c_stops_a_long_fit():
    # A view of a million million rows, which no fit would get through.
    endless = np.broadcast_to(1.5, 10**12)
    assert_interruptible(lambda: lk.Weibull.fit(endless))
    assert lk.Exponential.fit([1, 3]).coef == pytest.approx([2])
