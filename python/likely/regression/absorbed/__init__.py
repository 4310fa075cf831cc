"""Absorbed fixed effects: `y ~ x | a + b`."""
