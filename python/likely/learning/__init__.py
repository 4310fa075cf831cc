"""Losses and decisions, and how well a learner or an estimator does."""
