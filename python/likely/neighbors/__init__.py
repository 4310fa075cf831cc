"""Exact nearest neighbours, prediction from them, and statistics of all pairwise distances."""
