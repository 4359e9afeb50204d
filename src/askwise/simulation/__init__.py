"""Replaying a labelled table with its labels hidden."""
