"""Columns of categories, which is what any text is that no other kind claims."""

from askwise.features.kinds.kind import Kind
from askwise.io import cells

KIND = Kind("category", "Categories", lambda sample: True, lambda values, column: cells.category_keys(values))
