"""The schema of a table, its observations, spaces, and conditions on rows."""
