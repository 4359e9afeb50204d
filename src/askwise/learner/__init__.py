"""Fit, predict and pick."""
