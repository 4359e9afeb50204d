"""Extremely randomised trees, a few for each fold."""

import numpy as np
import sklearn
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from askwise.core.types import Floats
from askwise.models.lesson import Lesson

_TREES_PER_FOLD = 12


class FoldTrees:
    def __init__(self, lesson: Lesson) -> None:
        kind = ExtraTreeClassifier if lesson.classify else ExtraTreeRegressor
        labels = lesson.Y.argmax(axis=1) if lesson.classify else lesson.Y[:, 0]
        settings = {
            "max_features": 0.5 if lesson.classify else 1.0,
            "min_samples_leaf": 1 + len(lesson) // 5_000,
            "random_state": np.random.RandomState(lesson.seed),
        }
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self._folds = [
                [kind(**settings).fit(lesson.X, labels, weights).tree_ for _ in range(_TREES_PER_FOLD)]
                for weights in lesson.training_weights
            ]
        self.held_out = np.empty_like(lesson.Y)
        for place, fold in enumerate(np.unique(lesson.folds)):
            self.held_out[lesson.folds == fold] = self._predict(place, lesson.X[lesson.folds == fold])

    def __call__(self, X: Floats) -> Floats:
        return np.stack([self._predict(place, X) for place in range(len(self._folds))])

    def _predict(self, place: int, X: Floats) -> Floats:
        return np.asarray(sum(tree.predict(X) for tree in self._folds[place]) / _TREES_PER_FOLD)
