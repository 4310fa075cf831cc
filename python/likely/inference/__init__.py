"""Permutation tests, Fisher's exact test and randomised designs."""
