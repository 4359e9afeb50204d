"""Kalman-trained networks as scikit-learn estimators."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from askwise.core.errors import InputError, require_level
from askwise.core.executor import chunks, one_thread
from askwise.core.seeds import generator
from askwise.core.types import Floats, Values
from askwise.design.covariance import Covariance
from askwise.io.frames import as_values
from askwise.surrogates.kalman.built_in import BuiltIn
from askwise.surrogates.kalman.factor import prediction_covariance
from askwise.surrogates.kalman.settings import KalmanSettings
from askwise.surrogates.kalman.trainer import Trainer

_DENSE_VALUES = 2**22
_ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": "allow-nan"}


def dense_chunks(X: Any) -> Iterator[tuple[slice, Floats]]:
    for rows in chunks(X.shape[0], _DENSE_VALUES // int(np.prod(X.shape[1:]))):
        yield rows, np.asarray(X[rows].toarray() if sparse.issparse(X) else X[rows], dtype=float)


class KalmanEstimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share.

    Args:
        hidden: The widths of the hidden layers; ``()`` is a linear model.
        update: ``"uncompressed"``, or the paper's ``"compressed"``, which turns a label into one number.
        form: How P is held: ``"exact"``, ``"layer"``, ``"node"``, ``"output-node"``, ``"weight"`` or
            ``"low-rank"``. With ``"auto"`` the network's size and ``memory_mb`` decide.
        forgetting: A factor λ, or the schedule ``(λ₁, nu)``. By default the paper's schedule for the
            compressed update, and none for the other.
        prior: A weight's variance before any label.
        standardise: Whether to scale inputs and targets; by default, unless the network is yours.
        rehearse: Up to how many labels the earlier ones are run through again, now and then.
        memory_mb: The most that P may take.
        network: A ``torch.nn.Module`` to train a copy of, in place of the built-in network.
        device: Where that module and P should be, such as ``"cuda"``.
    """

    trainer_: Trainer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trainer_")

    @property
    def form_(self) -> str:
        return self.trainer_.form_name

    @property
    def network_(self) -> Any:
        """A copy of your torch module, with the weights that the filter has reached."""
        return self.trainer_.network.module  # type: ignore[attr-defined]

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn the rows in a shuffled order, or in their own if there is forgetting."""
        if self.__sklearn_is_fitted__():
            del self.trainer_
        X, y = self._read(X, y)
        settings = self._settings()
        order = np.arange(len(y)) if settings.in_order else generator(settings.seed, "fit").permutation(len(y))
        return self.learn(X[order], y[order], together=True)

    def learn(self, X: Any, y: Values, together: bool = False) -> Self:
        """``partial_fit`` for rows and labels that are already checked."""
        with one_thread():
            Y = self._as_labels(X, y)
            for rows, values in dense_chunks(X):
                self.trainer_.learn(values, Y[rows], together)
        return self

    def covariance(self, X: Any, rank: int = 512) -> Covariance:
        """Return the covariance of the predictions, for ``select``. With more weights than ``rank``, it is a sketch."""
        X = self._read_rows(X)
        with one_thread():
            return prediction_covariance(self.trainer_, (values for _, values in dense_chunks(X)), rank)

    def _as_labels(self, X: Any, y: Values) -> Values:
        raise NotImplementedError

    def _settings(self) -> KalmanSettings:
        return KalmanSettings.read(vars(self), isinstance(self, ClassifierMixin))

    def _start(self, X: Any, outputs: int) -> None:
        settings, self.n_features_in_ = self._settings(), X.shape[1]
        if self.network is None:
            self.trainer_ = Trainer(BuiltIn([X.shape[1], *settings.hidden, outputs], settings.seed), outputs, settings)
            return
        from askwise.surrogates.deep.torch_filtered import Filtered

        network = Filtered(self.network, settings.classify, self.device, first := next(dense_chunks(X[:1]))[1])
        width = network.outputs(first).shape[1]
        if width < outputs or (width > outputs and not settings.classify):
            raise InputError(f"The network has {width} outputs, and the labels need {outputs}.")
        self.trainer_ = Trainer(network, width, settings)

    def _read(self, X: Any, y: Any) -> tuple[Any, Values]:
        numbers = isinstance(self, RegressorMixin)
        reset = not self.__sklearn_is_fitted__()
        X, y = (as_values(part) if hasattr(part, "detach") else part for part in (X, y))
        options = {"multi_output": numbers, "y_numeric": numbers, "allow_nd": self.network is not None, **_ROWS}
        X, y = validate_data(self, X, y, reset=reset, **options)
        if not numbers:
            check_classification_targets(y)
        return X, y

    def _read_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_values(X) if hasattr(X, "detach") else X
        return validate_data(self, X, reset=False, allow_nd=self.network is not None, **_ROWS)

    def _outputs(self, X: Any) -> Floats:
        X = self._read_rows(X)
        with one_thread():
            return np.concatenate([self.trainer_.predict(values) for _, values in dense_chunks(X)])


class KalmanRegressor(RegressorMixin, KalmanEstimator):  # type: ignore[misc]
    """A network for one or several numbers, trained a row at a time. ``KalmanEstimator`` has the arguments.

    ``noise`` is a label's variance in the target's units, which is otherwise estimated. With
    ``target_scale="auto"`` a strongly skewed target is modelled on a log scale, and with ``"linear"`` none is.

    >>> X = np.linspace(10, 20, 200)[:, None]
    >>> model = KalmanRegressor().fit(X, X[:, 0] ** 2 + 100)
    >>> model.predict([[15.0]]).round()
    array([325.])
    """

    def __init__(
        self,
        hidden: Sequence[int] = (12, 12, 12),
        *,
        update: str = "uncompressed",
        form: str = "auto",
        forgetting: float | tuple[float, float] | None = None,
        prior: float | None = None,
        noise: float | None = None,
        target_scale: str = "auto",
        standardise: bool | None = None,
        rehearse: int | None = None,
        memory_mb: float = 512,
        network: Any = None,
        device: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.hidden, self.update, self.form, self.forgetting = hidden, update, form, forgetting
        self.prior, self.noise, self.standardise, self.rehearse = prior, noise, standardise, rehearse
        self.target_scale = target_scale
        self.memory_mb, self.network, self.device, self.random_state = memory_mb, network, device, random_state

    def partial_fit(self, X: Any, y: Any) -> Self:
        return self.learn(*self._read(X, y))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With ``return_std``, also return a new label's standard deviation about each prediction."""
        values = self._outputs(X)
        if not return_std:
            return self._shaped(values)
        return self._shaped(values), self._shaped(self.trainer_.scales.half_width(values, self._deviation(X)))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and high ends of a range that should hold this share of new labels."""
        require_level(level)
        values, reach = self._outputs(X), self._deviation(X) * self.trainer_.errors.multiplier(level)
        low, high = self.trainer_.scales.interval(values, reach)
        return self._shaped(low), self._shaped(high)

    def _deviation(self, X: Any) -> Floats:
        trainer = self.trainer_
        with one_thread():
            variances = np.concatenate([trainer.output_variances(rows) for _, rows in dense_chunks(self._read_rows(X))])
        return trainer.errors.deviation(variances * trainer.targets.spread**2)

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if self.is_flat_ else values

    def _as_labels(self, X: Any, y: Values) -> Values:
        Y = np.asarray(y, dtype=float).reshape(len(y), -1)
        if not self.__sklearn_is_fitted__():
            self.is_flat_ = y.ndim == 1
            self._start(X, Y.shape[1])
        if Y.shape[1] != self.trainer_.outputs:
            raise InputError(f"A label has {Y.shape[1]} numbers, and the earlier ones had {self.trainer_.outputs}.")
        return Y


class KalmanClassifier(ClassifierMixin, KalmanEstimator):  # type: ignore[misc]
    """A network for classes, trained a row at a time. ``KalmanEstimator`` has the arguments.

    ``classes`` need not be given, and others may appear later.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (64,),
        *,
        classes: Iterable[Any] | None = None,
        update: str = "uncompressed",
        form: str = "auto",
        forgetting: float | tuple[float, float] | None = None,
        prior: float | None = None,
        standardise: bool | None = None,
        rehearse: int | None = None,
        memory_mb: float = 512,
        network: Any = None,
        device: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.hidden, self.classes, self.update, self.form, self.forgetting = hidden, classes, update, form, forgetting
        self.prior, self.standardise, self.rehearse = prior, standardise, rehearse
        self.memory_mb, self.network, self.device, self.random_state = memory_mb, network, device, random_state

    def partial_fit(self, X: Any, y: Any, classes: Iterable[Any] | None = None) -> Self:
        X, y = self._read(X, y)
        if classes is not None:
            self._admit(X, np.asarray(list(classes)))
        return self.learn(X, y)

    def predict_proba(self, X: Any) -> Floats:
        return self.by_class(self._outputs(X))

    def by_class(self, probabilities: Floats) -> Floats:
        """Put the network's outputs in the order of ``classes_``. Your own may have some to spare."""
        chosen = probabilities[:, self.output_of_class_] + 1e-300
        return np.asarray(chosen / chosen.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Values:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _as_labels(self, X: Any, y: Values) -> Values:
        if not (self.__sklearn_is_fitted__() and set(y.tolist()) <= set(self.classes_.tolist())):
            self._admit(X, y)
        return np.asarray(self.output_of_class_[np.searchsorted(self.classes_, y)][:, None])

    def _admit(self, X: Any, labels: Values) -> None:
        """Give each new class the next free output, while ``classes_`` stays sorted."""
        if not self.__sklearn_is_fitted__():
            stated = [] if self.classes is None else [np.asarray(list(self.classes))]
            self.classes_: Values = _all_classes(*stated, labels)
            self.output_of_class_ = np.arange(len(self.classes_))
            self._start(X, len(self.classes_))
            each = np.arange(self.trainer_.outputs)
            if self.network is not None and self.classes_.dtype.kind in "iuf" and np.isin(self.classes_, each).all():
                self.classes_, self.output_of_class_ = each.astype(self.classes_.dtype), each
            return
        classes = _all_classes(self.classes_, labels)
        if added := len(classes) - len(self.classes_):
            if len(classes) > self.trainer_.outputs:
                self.trainer_.add_classes(len(classes) - self.trainer_.outputs)
            is_new, outputs = ~np.isin(classes, self.classes_), np.zeros(len(classes), dtype=np.intp)
            outputs[~is_new], outputs[is_new] = self.output_of_class_, len(self.classes_) + np.arange(added)
            self.classes_, self.output_of_class_ = classes, outputs


def _all_classes(*labels: Values) -> Values:
    try:
        return np.asarray(unique_labels(*labels))
    except ValueError as error:
        raise InputError(f"Classes must be all text, or all whole numbers: {error}") from error
