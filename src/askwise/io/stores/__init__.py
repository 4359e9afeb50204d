"""Rows that may not fit in memory, read a piece at a time."""
