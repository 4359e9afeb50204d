"""Fitting a user's estimator or training function as it is, and reading its outputs."""
