"""The Kalman filter's P as a source: a covariance from one fit, with no refits."""

import numpy as np
from scipy.linalg import block_diag

from askwise.core.types import Rows
from askwise.design.covariance import Covariance
from askwise.surrogates.kalman.estimators import KalmanClassifier, KalmanEstimator, KalmanRegressor
from askwise.surrogates.training_set import TrainingSet

_RANK = 512


def fit_filter(training: TrainingSet) -> KalmanEstimator:
    if training.classify:
        return KalmanClassifier(random_state=training.seed).fit(training.X, training.Y.argmax(axis=1))
    return KalmanRegressor(target_scale="linear", random_state=training.seed).fit(training.X, training.Y[:, 0])


def joint_covariance(filters: list[KalmanEstimator], rows: Rows) -> Covariance:
    """Give each filter outputs and columns of its own, in standard units, so that none drowns another."""
    parts = [model.covariance(rows, max(_RANK // len(filters), 32)) for model in filters]
    if len(parts) == 1:
        return parts[0]
    units = [
        model.trainer_.targets.spread[0] if part.outputs == 1 else 1 for model, part in zip(filters, parts, strict=True)
    ]
    places = block_diag(*(np.ones((part.outputs, part.rank)) for part in parts)) > 0
    factor = np.zeros((len(parts[0]), *places.shape))
    factor[:, places] = np.hstack(
        [part.blocks.reshape(len(part), -1) / unit for part, unit in zip(parts, units, strict=True)]
    )
    return Covariance(factor, np.hstack([part.noise / unit**2 for part, unit in zip(parts, units, strict=True)]))
