"""``askwise.Deep``: a PyTorch or Keras network as an estimator."""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from askwise.core.errors import InputError, require_choice, require_count
from askwise.core.types import Array, Floats, Rows, Values
from askwise.design.arrays import double, like, on_host, softmax
from askwise.io.frames import as_values
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep.backend import (
    Backend,
    Labels,
    Schedule,
    class_names,
    is_keras,
    is_pipeline,
    is_pretrained,
    is_torch,
)

HALVES = ("auto", "cold", "warm", "linearised")
_LARGE_WEIGHTS, _LARGE_WORK = 100_000, 3e8
_SKILL_ROWS = 512
# Epochs, and the least and most steps, from scratch and from a trained network. The paper's warm starts take four.
_COLD, _WARM = (20, 500, 100_000), (4, 60, 20_000)


class Deep:
    """Settings for a network. A bare ``torch.nn.Module`` or Keras model stands for ``Deep(network)``.

    Args:
        network: It is copied, and never changed.
        train: Your own ``train(network, X, y)``, in place of the default loop. It trains the copy that it is given.
        trained: The network has learned exactly these labelled rows, so only halves are trained.
        halves: ``"cold"`` or ``"warm"`` refits, or ``"linearised"`` for none. ``"auto"`` goes by size.
        epochs: For a fit from scratch. ``warm_epochs`` are for one that starts from a trained network.
        optimiser: For torch: a function from parameters to an optimiser, or an optimiser bound to ``network``.
        device: For torch: where to work, such as ``"cuda"``. Contrasts and covariances then stay there.
        tokenizer: For a Hugging Face model whose rows are texts. By default, the one that was saved with it.
    """

    def __init__(
        self,
        network: Any,
        train: Callable[..., Any] | None = None,
        *,
        trained: bool = False,
        halves: str = "auto",
        epochs: int | None = None,
        warm_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimiser: Any = None,
        device: Any = None,
        tokenizer: Any = None,
    ) -> None:
        if is_pipeline(network):
            network, tokenizer = network.model, tokenizer or network.tokenizer
        if not (is_torch(network) or is_keras(network)):
            raise InputError(f"Deep takes a torch.nn.Module or a Keras model, not a {type(network).__name__}.")
        if is_keras(network) and any(value is not None for value in (learning_rate, optimiser, device)):
            raise InputError("A Keras model brings its own optimiser, and its backend chooses the device.")
        if is_keras(network) and tokenizer is not None:
            raise InputError("tokenizer= is for a torch model. Give a Keras model the tokens themselves.")
        require_choice("kind of halves", halves, HALVES)
        for name, count in ("epochs", epochs), ("warm_epochs", warm_epochs), ("batch_size", batch_size):
            require_count(name, 1 if count is None else count)
        self.network, self.train, self.trained, self.halves = network, train, trained, halves
        self.epochs, self.warm_epochs, self.batch_size = epochs, warm_epochs, batch_size
        self.learning_rate, self.optimiser, self.device, self.tokenizer = learning_rate, optimiser, device, tokenizer
        # Noted now, since askwise later holds every library to one thread.
        self._threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 1
        self.seed, self._backend = 0, self.new_backend()
        self.first_backend = self._backend  # fits work on copies, so this keeps the weights as they were given
        self._shift: Floats = np.zeros(1)
        self.stretch: Floats = np.ones(1)

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Keras cannot pickle every model, so the backend's copy stands for it."""
        return vars(self) | ({"network": None} if is_keras(self.network) else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.network is None:
            self.network = self.first_backend.module

    def __deepcopy__(self, memo: object) -> Self:
        return self.with_backend(self._backend.copy())

    @property
    def backend(self) -> Backend:
        return self._backend

    def new_backend(self) -> Backend:
        if is_keras(self.network):
            from askwise.surrogates.deep.keras_backend import KerasBackend

            return KerasBackend(self.network, self._threads)
        from askwise.surrogates.deep.torch_backend import TorchBackend

        return TorchBackend(self.network, self.optimiser, self.device, self._threads, self.tokenizer)

    def with_backend(self, backend: Backend) -> Self:
        twin = copy.copy(self)
        twin._backend = backend
        return twin

    def is_large(self, rows: int) -> bool:
        return self._backend.size >= _LARGE_WEIGHTS or self._backend.size * rows >= _LARGE_WORK

    def width(self, rows: Rows, classify: bool = False) -> int:
        return int(self._backend.scores(take_rows(rows, np.arange(1)), classify).shape[1])

    def fit(self, X: Rows, y: Any, sample_weight: Floats | None = None, classes: Values | None = None) -> Self:
        """Go on briefly from a network that already predicts these rows, and train any other at length."""
        self._backend, self._shift, self.stretch = self.first_backend.copy(), np.zeros(1), np.ones(1)
        self._adopt(X, y, classes)
        goal = self.goal(y, sample_weight)
        self.was_trained_ = self.trained or self._has_skill(X, goal)
        if not (self.was_trained_ or goal.classify or self.train) and self._backend.is_scale_free(X):
            # An untrained network gives numbers near zero, and would take long to reach a target that is not.
            self._shift, self.stretch = np.nanmean(goal.values, axis=0), np.nanstd(goal.values, axis=0)
            self.stretch = np.where(self.stretch > 0, self.stretch, 1)
        if not self.trained:
            self.learn(X, y, sample_weight, warm=self.was_trained_)
        return self

    def learn(self, X: Rows, y: Any, sample_weight: Floats | None, warm: bool) -> None:
        if self.train is None:
            self._backend.train(X, self.goal(y, sample_weight), self.schedule(count_rows(X), warm), self.seed)
            return
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        labels = self.goal(y, None).values.astype(int) if hasattr(self, "classes_") else y
        self._backend.run_training(self.train, X, labels, weighted)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None) -> Self:
        """Take one step of the optimiser on these rows."""
        if classes is not None and not hasattr(self, "classes_"):
            self._adopt(X, y, np.unique(list(classes)))
        self._backend = self._backend.copy() if self._backend is self.first_backend else self._backend
        self._backend.step(X, self.goal(y, None), self.learning_rate or 1e-3)
        self.was_trained_ = True
        return self

    def outputs(self, X: Rows) -> Array:
        """Return rows x outputs where the network is: numbers in the target's units, or probabilities."""
        return self.from_scores(self._backend.scores(X, hasattr(self, "classes_")))

    def from_scores(self, scores: Array) -> Array:
        if hasattr(self, "classes_"):
            return softmax(scores[:, self.columns_.tolist()])
        scores = double(scores)
        return scores * like(self.stretch, scores) + like(self._shift, scores)

    def predict_proba(self, X: Rows) -> Floats:
        return on_host(self.outputs(X)).astype(float)

    def predict(self, X: Rows) -> Values:
        outputs = on_host(self.outputs(X))
        if hasattr(self, "classes_"):
            return np.asarray(self.classes_[outputs.argmax(axis=1)])
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def goal(self, y: Any, weights: Floats | None) -> Labels:
        y, classify = as_values(y), hasattr(self, "classes_")
        if classify and not np.isin(y, self.classes_).all():
            raise InputError(f"The network has no output for the class {y[~np.isin(y, self.classes_)].tolist()[0]!r}.")
        if classify:
            values = self.columns_[np.searchsorted(self.classes_, y)].astype(float)
        else:
            values = (y.astype(float).reshape(len(y), -1) - self._shift) / self.stretch
        return Labels(values, classify, np.ones(len(y)) if weights is None else weights)

    def schedule(self, rows: int, warm: bool) -> Schedule:
        batch = self.batch_size or int(np.clip(2 ** np.round(np.log2(rows / 40 + 1)), 32, 256))
        is_tuned = warm or (is_pretrained(self._backend.module) and self._backend.size >= _LARGE_WEIGHTS)
        usual, least, most = _WARM if is_tuned else _COLD
        steps = -(-rows // batch)
        epochs = (self.warm_epochs if warm else self.epochs) or max(min(usual, most // steps), -(-least // steps))
        rate = self.learning_rate or min(2 / (self._backend.size + 1) ** 0.5, 0.025) / (5 if is_tuned else 1)
        return Schedule(epochs, batch, rate)

    def _adopt(self, X: Rows, y: Any, classes: Values | None) -> None:
        """Classes go to the columns that have their names or numbers, and otherwise fill them in sorted order."""
        width = self.width(X, classes is not None)
        if classes is None:
            if width != (targets := int(np.prod(np.shape(y)[1:]))):
                raise InputError(
                    f"The network has {width} outputs for {targets} numeric targets. For classes, set task=."
                )
            return
        named = {str(name).casefold(): int(column) for column, name in class_names(self._backend.module).items()}
        columns = [named.get(str(name).casefold(), -1) for name in classes]
        if len(named) == width and len(set(columns) - {-1}) == len(classes):
            self.classes_, self.columns_ = classes, np.array(columns)
            return
        is_numbered = classes.dtype.kind in "biuf" and np.isin(classes, np.arange(width)).all()
        if not is_numbered and len(classes) != width:
            raise InputError(
                f"The network has outputs for {width} classes, and the labels have {len(classes)}. "
                "Number the classes from 0, as the network's outputs are."
            )
        self.classes_, self.columns_ = classes, classes.astype(int) if is_numbered else np.arange(width)

    def _has_skill(self, X: Rows, goal: Labels) -> bool:
        """Say whether the network already has well under the error of a constant."""
        sample = np.arange(len(goal.values))[:: len(goal.values) // _SKILL_ROWS + 1]
        goal = replace(goal, values=goal.values[sample])
        scores = on_host(self._backend.scores(take_rows(X, sample), goal.classify))
        truth = goal.values[:, None] == np.arange(scores.shape[1]) if goal.classify else goal.values
        errors = truth - (softmax(scores) if goal.classify else scores)
        return bool(np.nansum(errors**2) < 0.8 * np.nansum((truth - np.nanmean(truth, axis=0)) ** 2))


def as_estimator(model: Any, device: Any = None) -> Any:
    """Wrap a bare network, and leave any other model as it is."""
    if isinstance(model, Deep) and device is not None:
        model = copy.copy(model)
        model.device = device
        model.first_backend = model.new_backend()
        return model.with_backend(model.first_backend)
    if is_torch(model) or is_keras(model) or is_pipeline(model):
        return Deep(model, device=device)
    if device is not None:
        raise InputError("device= is for a torch network. askwise's own models and scikit-learn's run on the CPU.")
    return model
