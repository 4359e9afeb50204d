"""Workbooks, as their sheets show them."""
