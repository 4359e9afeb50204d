"""Random forests and extremely randomised trees, a few trees for each fold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from askwise.core.types import Floats, Positions
from askwise.features.features import Features
from askwise.io.records import Storable
from askwise.surrogates.training_set import Member, TrainingSet

_TREES_PER_FOLD = 12
_MANY_CLASSES = 40
_NODE_FIELDS = ("left_child", "right_child", "feature", "threshold")


@dataclass(frozen=True, eq=False)
class Tree(Storable):
    """scikit-learn's splits, and nodes x outputs. Among many classes that is sparse, since a leaf has few."""

    splits: Any
    values: Any

    @classmethod
    def of(cls, tree: Any) -> Self:
        if tree.value.shape[2] <= _MANY_CLASSES:
            return cls(tree, tree.value[:, 0])
        leaves = sparse.csr_array(tree.value[:, 0] * (tree.children_left < 0)[:, None])
        return cls.from_state(cls(tree, leaves).state())

    def predict(self, X: Floats) -> Any:
        if X.shape[1] != self.splits.n_features:
            raise ValueError(f"a tree needs {self.splits.n_features} features")
        leaves = self.splits.apply(X)
        return self.values[leaves] if sparse.issparse(self.values) else self.values.take(leaves, axis=0)

    def state(self) -> dict[str, Any]:
        nodes = self.splits.__getstate__()["nodes"]
        return {"width": self.splits.n_features, "values": self.values} | {name: nodes[name] for name in _NODE_FIELDS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        from sklearn.tree._tree import NODE_DTYPE
        from sklearn.tree._tree import Tree as Splits

        count = len(state["threshold"])
        nodes = np.zeros(count, NODE_DTYPE)
        for name in _NODE_FIELDS:
            nodes[name] = state[name]
        # scikit-learn follows these numbers without a check, so a damaged file could lead it outside its arrays.
        inner = np.flatnonzero(nodes["left_child"] != -1)
        children, columns = np.array([nodes[name][inner] for name in _NODE_FIELDS[:2]]), nodes["feature"][inner]
        if not count or np.any((children <= inner) | (children >= count) | (columns < 0) | (columns >= state["width"])):
            raise ValueError("a tree leads outside itself")
        splits = Splits(state["width"], np.ones(1, dtype=np.intp), 1)
        splits.__setstate__(
            {"max_depth": count, "node_count": count, "nodes": nodes, "values": np.zeros((count, 1, 1))}
        )
        return cls(splits, state["values"])

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_state, (self.state(),)


@dataclass(frozen=True, eq=False)
class FoldTrees(Member):
    folds: list[list[Tree]]
    columns: Positions  # a tree has none for a class without a label

    @classmethod
    def fit(cls, training: TrainingSet, best_splits: bool = False) -> Self:
        """With ``best_splits``, classes get a forest, which finds sharp thresholds that random splits blur."""
        import sklearn
        from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier, ExtraTreeRegressor

        rng = np.random.RandomState(training.seed)
        share: float | str
        if not training.classify:
            kind, share, labels = ExtraTreeRegressor, 1.0, training.Y[:, 0]
        else:
            kind, share = (DecisionTreeClassifier, "sqrt") if best_splits else (ExtraTreeClassifier, 0.5)
            labels = training.Y.argmax(axis=1)

        def grow(weights: Floats) -> Tree:
            if best_splits and np.count_nonzero(weights) > 20:
                # A soft bootstrap, which seldom loses a class that has one example.
                weights = weights * rng.exponential(size=len(weights)) * (rng.rand(len(weights)) < 0.8)
            tree = kind(max_features=share, min_samples_leaf=1 + len(training) // 5_000, random_state=rng)
            return Tree.of(tree.fit(training.X, labels, weights, check_input=False).tree_)

        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            folds = [[grow(weights) for _ in range(_TREES_PER_FOLD)] for weights in training.training_weights]
        columns = np.unique(labels).astype(np.intp) if training.classify else np.zeros(1, dtype=np.intp)
        member = cls(np.empty_like(training.Y), folds, columns)
        for trees, fold in zip(folds, np.unique(training.folds), strict=True):
            member.out_of_fold[training.folds == fold] = member._mean(trees, training.X[training.folds == fold])
        return member

    def predict(self, features: Features) -> Floats:
        X = features.X.astype(np.float32, copy=False)
        return np.stack([self._mean(trees, X) for trees in self.folds])

    def _mean(self, trees: list[Tree], X: Floats) -> Floats:
        outputs = np.zeros((len(X), self.out_of_fold.shape[1]))
        total: Any = sum(tree.predict(X) for tree in trees)
        outputs[:, self.columns] = (total.toarray() if sparse.issparse(total) else total) / len(trees)
        return outputs
