"""Conditional logistic regression, for a binary response in matched sets."""
