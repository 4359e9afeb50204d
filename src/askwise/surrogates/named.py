"""The simple estimators that have a name. Each function is called by that name, and makes one for a task."""

from typing import Any

from askwise.core.types import Task
from askwise.surrogates.network.estimators import NetworkClassifier, NetworkRegressor


def linear(task: Task) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    return Ridge() if task == "regression" else LogisticRegression(max_iter=1_000)


def forest(task: Task) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    return RandomForestRegressor() if task == "regression" else RandomForestClassifier()


def boosting(task: Task) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if task == "regression" else HistGradientBoostingClassifier
    return kind(min_samples_leaf=5, max_leaf_nodes=15, early_stopping=False)


def network(task: Task) -> Any:
    return NetworkRegressor() if task == "regression" else NetworkClassifier()
