"""The Kalman filter, the forms of its covariance P, and the estimators that it trains."""
