"""Descriptions of cells that need a library of their own, which is imported only once such a column is met."""
