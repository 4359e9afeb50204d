"""Random forests and extremely randomised trees, a few trees for each fold."""

from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier, ExtraTreeRegressor

from askwise.core.types import Floats
from askwise.surrogates.training_set import TrainingSet

_TREES_PER_FOLD = 12
_MANY_CLASSES = 40


class FoldTrees:
    """With ``best_splits``, classes get a forest, which finds sharp thresholds that random splits blur."""

    def __init__(self, training: TrainingSet, best_splits: bool = False) -> None:
        rng = np.random.RandomState(training.seed)
        share: float | str
        if not training.classify:
            kind, share, labels = ExtraTreeRegressor, 1.0, training.Y[:, 0]
        else:
            kind, share = (DecisionTreeClassifier, "sqrt") if best_splits else (ExtraTreeClassifier, 0.5)
            labels = training.Y.argmax(axis=1)

        # A tree has no column for a class without a label.
        self._columns = np.unique(labels).astype(int) if training.classify else np.zeros(1, dtype=int)

        def grow(weights: Floats) -> Any:
            if best_splits and np.count_nonzero(weights) > 20:
                # A soft bootstrap, which seldom loses a class that has one example.
                weights = weights * rng.exponential(size=len(weights)) * (rng.rand(len(weights)) < 0.8)
            tree = kind(max_features=share, min_samples_leaf=1 + len(training) // 5_000, random_state=rng)
            fitted = tree.fit(training.X, labels, weights, check_input=False).tree_
            return _SparseTree(fitted) if len(self._columns) > _MANY_CLASSES else fitted

        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self._folds = [[grow(weights) for _ in range(_TREES_PER_FOLD)] for weights in training.training_weights]
        self.out_of_fold = np.empty_like(training.Y)
        for place, fold in enumerate(np.unique(training.folds)):
            self.out_of_fold[training.folds == fold] = self._predict(place, training.X[training.folds == fold])

    def __call__(self, X: Floats) -> Floats:
        return np.stack([self._predict(place, X) for place in range(len(self._folds))])

    def _predict(self, place: int, X: Floats) -> Floats:
        outputs = np.zeros((len(X), self.out_of_fold.shape[1]))
        total: Any = sum(tree.predict(X) for tree in self._folds[place])
        outputs[:, self._columns] = (total.toarray() if sparse.issparse(total) else total) / _TREES_PER_FOLD
        return outputs


class _SparseTree:
    """scikit-learn keeps a number for every class at every node, and a leaf has few classes."""

    def __init__(self, tree: Any) -> None:
        self._leaves = sparse.csr_array(tree.value[:, 0] * (tree.children_left < 0)[:, None])
        self._splits = type(tree)(tree.n_features, np.ones(1, dtype=np.intp), 1)
        self._splits.__setstate__(tree.__getstate__() | {"values": np.zeros((tree.node_count, 1, 1))})

    def predict(self, X: Floats) -> Any:
        return self._leaves[self._splits.apply(X)]
