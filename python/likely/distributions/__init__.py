"""Distributions, maximum likelihood, information and conjugate Bayes."""
