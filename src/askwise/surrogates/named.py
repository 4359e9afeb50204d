"""The simple models that have a name. They are fitted on askwise's own features."""

from dataclasses import dataclass
from typing import Any

from askwise.core.types import Task

# These two are blends, which need no refits.
BLENDS = ("blend", "gp")
NAMES = (*BLENDS, "linear", "forest", "boosting", "network")


@dataclass(frozen=True)
class OnFeatures:
    """A model that is given the feature columns, typed or ``encoded`` as numbers, and not the rows as they came."""

    model: Any
    encoded: bool

    @classmethod
    def of(cls, model: Any) -> "OnFeatures":
        """A pipeline that starts with a ``ColumnTransformer`` gets the columns by name; others get numbers."""
        first_step = getattr(model, "steps", [(None, None)])[0][1]
        return cls(model, encoded=not hasattr(first_step, "transformers"))


def named_estimator(name: str, task: Task) -> Any:
    regression = task == "regression"
    if name == "linear":
        from sklearn.linear_model import LogisticRegression, Ridge

        return Ridge() if regression else LogisticRegression(max_iter=1_000)
    if name == "network":
        from askwise.surrogates.network.estimators import NetworkClassifier, NetworkRegressor

        return NetworkRegressor() if regression else NetworkClassifier()
    from sklearn import ensemble

    if name == "forest":
        return ensemble.RandomForestRegressor() if regression else ensemble.RandomForestClassifier()
    boosting = ensemble.HistGradientBoostingRegressor if regression else ensemble.HistGradientBoostingClassifier
    return boosting(min_samples_leaf=5, max_leaf_nodes=15, early_stopping=False)
