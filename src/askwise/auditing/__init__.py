"""Ranking the labels that are worth checking again."""
