"""Permutation tests, Fisher's exact test and randomised designs."""

from likely.inference.design import Design, randomize
from likely.inference.fisher import FisherResult, fisher_exact
from likely.inference.permutation import correlation_test, k_sample_test, permutation_test
from likely.results.permutation import PermutationResult

__all__ = [
    "Design",
    "FisherResult",
    "PermutationResult",
    "correlation_test",
    "fisher_exact",
    "k_sample_test",
    "permutation_test",
    "randomize",
]
