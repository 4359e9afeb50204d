"""Other tools' pipelines, as players for the replay loop. Each runs through its own package."""

import contextlib
import io

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from skactiveml.base import SkactivemlClassifier, SkactivemlRegressor
from skactiveml.pool import Badge, GreedySamplingTarget, UncertaintySampling
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

import askwise

LCMD = {"base_kernel": "grad", "kernel_transforms": [("rp", [512])], "selection_method": "lcmd"}


def torch_mlp(width, seed):
    import torch
    from torch.nn import Linear, Sequential, SiLU

    torch.manual_seed(seed)
    return Sequential(Linear(width, 64), SiLU(), Linear(64, 64), SiLU(), Linear(64, 1))


def user_model(name, task, seed, width=None):
    """A model as a careful user would set it up for a few hundred rows."""
    regression = task == "regression"
    if name == "torch":
        return torch_mlp(width, seed)
    if name == "forest":
        return (RandomForestRegressor if regression else RandomForestClassifier)(random_state=seed)
    if name == "lightgbm":
        kind = LGBMRegressor if regression else LGBMClassifier
        return kind(min_child_samples=5, num_leaves=15, random_state=seed, n_jobs=1, verbose=-1)
    if regression:
        network = MLPRegressor(hidden_layer_sizes=(128, 128), alpha=0.1, learning_rate_init=0.003, max_iter=300)
        return TransformedTargetRegressor(network.set_params(random_state=seed), transformer=StandardScaler())
    return MLPClassifier((128,), alpha=0.01, learning_rate_init=0.01, max_iter=300, random_state=seed)


class FittedRegressor(SkactivemlRegressor):
    def __init__(self, model=None):
        super().__init__()
        self.model = model

    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return self.model.predict(X)


class FittedClassifier(SkactivemlClassifier):
    def __init__(self, model=None):
        super().__init__()
        self.model = model

    def fit(self, X, y, sample_weight=None):
        return self

    def predict_proba(self, X, embed=False):
        probabilities = self.model.predict_proba(X)
        if not embed:
            return probabilities
        return probabilities, np.maximum(X @ self.model.coefs_[0] + self.model.intercepts_[0], 0)


class Peer:
    """A scikit-learn model with a strategy of scikit-activeml, its trees' variance, or random picks."""

    def __init__(self, model, strategy, task, known):
        self.X, self.y, self.candidates = known.X[known.labelled], known.labels, known.X[known.candidates]
        self.strategy, self.seed = strategy, known.seed
        self.model = user_model(model, task, known.seed, self.X.shape[1])
        # A torch network is trained by the same loop on both sides.
        self.model = (askwise.Deep(self.model) if model == "torch" else self.model).fit(self.X, self.y)

    def predict(self, rows):
        return self.model.predict(rows)

    def choose(self, n):
        rows = self.candidates
        if self.strategy == "random":
            return np.random.default_rng(self.seed).choice(len(rows), n, replace=False)
        if self.strategy == "lcmd":
            return bmdal_select(n, self.X, rows, models=[self.model.backend.module], **LCMD)
        if self.strategy == "committee":
            return np.argsort(-np.var([tree.predict(rows) for tree in self.model.estimators_], axis=0))[:n]
        if self.strategy == "greedy-target":
            strategy = GreedySamplingTarget(random_state=self.seed)
            fitted = {"reg": FittedRegressor(self.model), "fit_reg": False}
        else:
            # BADGE is defined on a network's last hidden layer; other models offer their inputs.
            flag = "embed" if isinstance(self.model, MLPClassifier) else None
            strategy = {
                "margin": UncertaintySampling("margin_sampling", random_state=self.seed),
                "badge": Badge(clf_embedding_flag_name=flag, random_state=self.seed),
            }[self.strategy]
            fitted = {"clf": FittedClassifier(self.model), "fit_clf": False}
        X, y = np.vstack([self.X, rows]), np.concatenate([self.y, np.full(len(rows), np.nan)])
        return np.asarray(strategy.query(X, y, batch_size=n, **fitted)) - len(self.X)


def bmdal_select(n, train, pool, **settings):
    import torch
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    np.Inf = np.inf  # noqa: NPY201 (bmdal_reg predates NumPy 2)
    data = {"train": train, "pool": pool}
    data = {key: TensorFeatureData(torch.as_tensor(rows, dtype=torch.float32)) for key, rows in data.items()}
    return select_batch(n, data=data, y_train=None, verbosity=0, **settings)[0].numpy()


class Bmdal:
    """bmdal_reg's network, with LCMD on 512 random projections of its gradients."""

    def __init__(self, known):
        from bmdal_reg.nn_interface import NNRegressor

        np.Inf = np.inf  # noqa: NPY201 (bmdal_reg predates NumPy 2)
        X, self.candidates = known.X[known.labelled], known.X[known.candidates]
        # Its own scaling divides by zero for a column that is constant so far, so such columns are left out.
        self.varying = X.std(axis=0) > 1e-9
        self.X = X[:, self.varying]
        self.network = NNRegressor(seed=known.seed, device="cpu")
        with contextlib.redirect_stdout(io.StringIO()):
            self.network.fit(self.X, known.labels)

    def predict(self, rows):
        return self.network.predict(rows[:, self.varying])[:, 0]

    def choose(self, n):
        def scaled(X):
            return 5 * np.tanh(0.2 * (X - self.network.means_.numpy()) / self.network.stds_.numpy())

        return bmdal_select(
            n,
            scaled(self.X),
            scaled(self.candidates[:, self.varying]),
            models=[self.network.model_.get_single_model(0)],
            **LCMD,
        )
