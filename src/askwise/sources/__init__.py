"""Where a covariance of predictions comes from."""
