"""What a Keras model's loss expects, found by trying it. A name would say nothing of the user's own loss."""

from typing import Any

import keras
import numpy as np

from askwise.core.types import Floats, Values


def class_labels(model: Any, classes: Values, width: int) -> Values:
    """Return the classes one-hot if the loss takes them so, and else as numbers."""
    if width == 1:
        return classes.astype(np.float32)
    # Three rows for two classes, so that no wrong shape fits by chance.
    right = np.eye(width, dtype=np.float32)[np.arange(3 if width == 2 else 2) % 2]
    guess = 0.9 * right + 0.1 / width
    is_one_hot = _loss(model, right, guess) < _loss(model, right, np.roll(guess, 1, axis=1))
    return np.eye(width, dtype=np.float32)[classes] if is_one_hot else classes


def takes_logits(model: Any, width: int) -> bool:
    """A score of 5 for the right class is better than one of 1 only if it is a logit."""
    scores = np.eye(1, width, dtype=np.float32)
    labels = scores if width == 1 else class_labels(model, np.zeros(1, dtype=int), width)
    return 0 <= _loss(model, labels, 5 * scores) < _loss(model, labels, scores) - 1e-3


def depends_on_level(model: Any, width: int) -> bool:
    """Say whether the loss is other than a function of the error, as a Poisson or a percentage loss is."""
    labels = np.full((2, width), 2, dtype=np.float32)
    high, low = _loss(model, labels, labels + 1), _loss(model, labels - 5, labels - 4)
    return bool(np.isfinite(high) and not np.isclose(high, low, rtol=1e-3))


def _loss(model: Any, labels: Values, outputs: Floats) -> float:
    """Return NaN if the loss does not take these, or the model works out its own."""
    try:
        loss = keras.losses.get(keras.tree.flatten(model.loss)[0])
        values = loss(*(keras.ops.convert_to_tensor(part, "float32") for part in (labels, outputs)))
        return float(keras.ops.mean(values))
    except Exception:  # each back end has errors of its own for a wrong shape
        return np.nan
