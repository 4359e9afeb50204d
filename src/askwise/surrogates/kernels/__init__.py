"""Kernels, and how their settings are learned."""
