"""Half-sampling: the covariance of any model's predictions, from refits."""
