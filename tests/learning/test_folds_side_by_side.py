"""The folds of a path give the same answer on any number of threads."""

import numpy as np
import pytest

import likely as lk


def path(threads, y=None, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 40))
    y = x[:, 0] + rng.logistic(size=600) > 0 if y is None else y
    with lk.set_threads(threads):
        return lk.glm_path(x, y, "binomial", penalties=10, folds=5, rng=1, **options)


def test_threads_change_no_bit():
    alone, together = path(1, standardize=True), path(3, standardize=True)
    np.testing.assert_array_equal(together.test_loss, alone.test_loss)
    np.testing.assert_array_equal(together.test_se, alone.test_se)


def test_the_error_of_one_fold_reaches_the_caller():
    with pytest.raises(lk.InputError, match="leaves none to train on"):
        path(3, np.arange(600) == 0)
