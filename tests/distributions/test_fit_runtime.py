"""Threads, forks and interrupts."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import likely as lk

X = lk.Gamma(2, 3).sample(100_000, rng=0)


def numbers(_=None):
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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_finishes_with_the_same_result():
    with lk.set_threads(2):
        expected = numbers()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(numbers).get(60), expected)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
def test_callers_on_many_threads_share_one_pool():
    with lk.set_threads(2):
        expected, before = numbers(), len(os.listdir("/proc/self/task"))
        with ThreadPoolExecutor(6) as callers:
            for result in callers.map(numbers, range(6)):
                assert_array_equal(result, expected)
            assert len(os.listdir("/proc/self/task")) <= before + 6 + 2


def test_ctrl_c_stops_a_long_fit():
    # A view of a million million rows, which no fit would get through.
    endless = np.broadcast_to(1.5, 10**12)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        lk.Weibull.fit(endless)
    assert lk.Exponential.fit([1, 3]).coef == pytest.approx([2])
