"""Rows as the numbers that surrogates take."""
