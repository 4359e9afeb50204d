"""Query by Self: criteria, gates, and the loop that decides row by row when to ask."""
