"""Linear algebra only: orthogonal arrays, covariances and selectors."""
