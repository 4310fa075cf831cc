"""Generalised linear models: fitting, inference and prediction."""
