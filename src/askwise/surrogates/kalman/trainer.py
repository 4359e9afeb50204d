"""A network, its filter and its scales, kept in step as labels arrive."""

from typing import Any, Self

import numpy as np

from askwise.core.executor import chunks
from askwise.core.seeds import generator
from askwise.core.types import Array, Floats, Values
from askwise.design.arrays import softmax
from askwise.io.records import Stated
from askwise.surrogates.kalman import updates
from askwise.surrogates.kalman.built_in import BuiltIn, Differentiable
from askwise.surrogates.kalman.filter import Filter
from askwise.surrogates.kalman.forms import group_weights, make_form
from askwise.surrogates.kalman.recent_errors import RecentErrors
from askwise.surrogates.kalman.settings import KalmanSettings
from askwise.surrogates.kalman.target_scales import TargetScales
from askwise.surrogates.kalman.units import Units
from askwise.surrogates.kernels.matern import distances

_JACOBIAN_VALUES = 2**21
_SMALL_ERROR = 0.02
_LEAST_KEPT_ROWS = 2_000
_LANDMARK_VALUES = 2**16
_NEVER = 2**62
_ROW_LISTS = ("kept_rows", "kept_labels", "landmarks")


class Trainer(Stated):
    """Labels are rows x outputs, or one column of class numbers.

    A filter trusts the slopes that the network had when each row came, and early on those are poor. So each
    time the labels have grown by a share, they are *rehearsed*: scaled anew and run through a new filter.
    That is also when a skewed target gets its log scale, on which ``targets`` and ``errors`` then are.
    A label that its scale cannot reach has the scales chosen again at once, even after the last rehearsal.
    """

    FIELDS = (
        *("network", "outputs", "settings", "first_weights", "inputs", "scales", "targets", "label_variance"),
        *("errors", "count", "next_rehearsal", "form_name", "filter", *_ROW_LISTS),
    )

    def __init__(self, network: Differentiable, outputs: int, settings: KalmanSettings) -> None:
        self.network, self.outputs, self.settings = network, outputs, settings
        self.first_weights = network.weights * 1
        self._start(TargetScales())

    def state(self) -> dict[str, Any]:
        return super().state() | {name: np.array(getattr(self, name)) for name in _ROW_LISTS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return super().from_state(state | {name: list(state[name]) for name in _ROW_LISTS})

    def _start(self, scales: TargetScales) -> None:
        self.scales = scales
        self.inputs = self.targets = Units.unchanged()
        self.label_variance = 1.0  # in standard units, so only without them is it anything else
        self.errors = RecentErrors(self.outputs)
        self.count, self.next_rehearsal = 0, 1
        self.kept_rows: list[Floats] = []
        self.kept_labels: list[Values] = []
        self.landmarks: list[Floats] = []  # the latest labelled rows, in standard units
        self._start_filter(1.0)

    def learn(self, X: Floats, Y: Values, together: bool = False, keeps_scales: bool = False) -> None:
        """Take one step a row, or ``together`` one for each few rows, which is faster."""
        start = 0
        while start < len(X):
            size = min(self._block(self.count), max(self.next_rehearsal - self.count, 1)) if together else 1
            rows, labels = X[start : start + size], Y[start : start + size]
            if self.count:
                self._step(Z := self.inputs(rows), self.scales.forward(labels), is_new=True)
                self.landmarks += list(Z.reshape(len(Z), -1))
                del self.landmarks[: -self._most_landmarks]
            is_beyond = not self.scales.covers(labels)
            for row, label in zip(rows, labels, strict=True):
                self._keep(row, label, surely=is_beyond)
            is_due = is_beyond or self.count >= self.next_rehearsal
            if is_due and (keeps_scales or not self._rescale()):
                self._rehearse()
            start += size

    def add_classes(self, count: int) -> None:
        narrow, outputs = self.network, self.outputs + count
        self.network, self.outputs = narrow.widened(outputs), outputs
        narrow.weights[...] = self.first_weights
        self.first_weights = narrow.widened(outputs).weights
        if self.count:
            self._rehearse()

    def predict(self, X: Floats) -> Floats:
        """Return rows x outputs: values in the user's units, or probabilities."""
        return softmax(self.modelled(X)) if self.settings.classify else self.scales.back(self.modelled(X))

    def modelled(self, X: Floats) -> Floats:
        """Return rows x outputs: values on the targets' scales, or the classes' scores."""
        outputs = np.concatenate([self.network.outputs(self.inputs(X[rows])) for rows in chunks(len(X), 2_048)])
        return outputs if self.settings.classify else self.targets.back(outputs)

    def variance(self, X: Floats, directions: Floats) -> Floats:
        """Return S'PS for each row, where S is the gradient of its outputs, in standard units, along its direction."""
        parts = self.jacobian_chunks(len(X))
        return np.concatenate([self.filter.variance(self.jacobian(X[rows], directions[rows])) for rows in parts])

    def output_variances(self, X: Floats) -> Floats:
        """Return rows x outputs, in standard units."""
        return np.column_stack([self.variance(X, np.tile(unit, (len(X), 1))) for unit in np.eye(self.outputs)])

    def novelty(self, X: Floats) -> Floats:
        """Return each row's distance to the nearest of the latest labelled rows."""
        return np.asarray(distances(self.inputs(X).reshape(len(X), -1), np.array(self.landmarks)).min(axis=1))

    def jacobian(self, X: Floats, directions: Floats) -> Array:
        return self.network.jacobian(self.inputs(X), directions)

    def jacobian_chunks(self, rows: int) -> list[slice]:
        return chunks(rows, _JACOBIAN_VALUES // len(self.first_weights))

    @property
    def noise(self) -> Floats:
        """Each output's noise variance in standard units: as stated, or the recent error, which is no smaller."""
        settings = self.settings
        if settings.noise is not None:
            return np.asarray(np.full(self.outputs, settings.noise) / self.targets.spread**2)
        recent = (
            self.errors.mean_square / self.targets.spread**2 if self.errors.count else np.full(self.outputs, np.inf)
        )
        return np.asarray(np.clip(recent, 1e-10 * self.label_variance, self.label_variance))

    def _step(self, Z: Floats, Y: Values, is_new: bool = False) -> None:
        outputs, classify = self.network.outputs(Z), self.settings.classify
        labels = Y if classify else self.targets(Y)
        if self.settings.compressed:
            found = updates.compressed(outputs, labels, classify, self.filter.forgetting)
        else:
            found = updates.classes(outputs, Y[:, 0]) if classify else updates.numbers(labels - outputs, self.noise)
        if len(found.rows) == 0:
            return
        jacobian = self.network.jacobian(Z[found.rows], found.directions)
        # Two labels say nothing of the scale, so the errors that follow them do not count.
        counts = is_new and not classify and self.count > 2
        if counts and len(found.rows) < labels.size:
            each = self.filter.variance(self.network.jacobian(Z.repeat(self.outputs, axis=0), np.eye(self.outputs)))
        variance = self.filter.step(self.network.weights, jacobian, found.evidence, len(Z))
        if counts:
            spread, variance = self.targets.spread, variance if len(variance) == labels.size else each
            self.errors.add((labels - outputs) * spread, variance.reshape(len(Z), -1) * spread**2)

    @property
    def _most_landmarks(self) -> int:
        return min(max(_LANDMARK_VALUES // self.kept_rows[0].size, 64), 1_024)

    def _block(self, done: int) -> int:
        """Return how many rows can share one linearisation."""
        per_row = 3 if self.settings.classify else self.outputs
        most = min(36, _JACOBIAN_VALUES // len(self.first_weights)) // per_row
        return 1 if self.settings.compressed else max(min(1 + done // 4, most), 1)

    def _keep(self, row: Floats, label: Values, surely: bool) -> None:
        """Keep every row while there is room, and then a random sample or, with forgetting, the latest."""
        self.count += 1
        room = max(self.settings.last_rehearsal(len(self.first_weights)), _LEAST_KEPT_ROWS)
        if len(self.kept_rows) >= max(min(room, self.settings.memory / row.nbytes), 1):
            dropped = 0 if self.settings.in_order else generator(0, "kept", self.count).integers(self.count)
            if dropped >= len(self.kept_rows) and not surely:
                return
            dropped %= len(self.kept_rows)
            del self.kept_rows[dropped], self.kept_labels[dropped]
        self.kept_rows.append(row.copy())
        self.kept_labels.append(label.copy())

    def _rescale(self) -> bool:
        """Choose the targets' scales again. If they change, learn the kept labels anew, so that the errors follow."""
        if not self.settings.chooses_scales:
            return False
        X, Y = np.array(self.kept_rows), np.array(self.kept_labels)
        scales = self.scales.chosen_again(self.inputs(X).reshape(len(X), -1), Y)
        if scales == self.scales:
            return False
        self.network.weights[...] = self.first_weights
        self._start(scales)
        self.learn(X, Y, together=True, keeps_scales=True)
        return True

    def _rehearse(self) -> None:
        settings, X, Y = self.settings, np.array(self.kept_rows), self.scales.forward(np.array(self.kept_labels))
        if settings.standardise:
            self.inputs = Units.of(X.reshape(len(X), -1), tame=bool(settings.hidden) or settings.classify)
            self.targets = self.targets if settings.classify else Units.of(Y)
        elif not settings.classify:
            self.label_variance = float(Y.var(axis=0).mean() or np.mean(Y**2) or 1)
        Z, weights, is_whole = self.inputs(X), self.network.weights, len(X) == self.count
        self.landmarks = list(Z.reshape(len(Z), -1)[-self._most_landmarks :].copy())
        going_back, passes = self._rehearsal_plan()
        if is_whole:
            weights[...] = going_back * self.first_weights + (1 - going_back) * weights
        rng = generator(settings.seed, "rehearsal", self.count)
        for _ in range(passes):
            self._start_filter(self._square_length(Z))
            order, done = np.arange(len(Z)) if settings.in_order else rng.permutation(len(Z)), 0
            while len(rows := order[done : done + self._block(done)]):
                self._step(Z[rows], Y[rows])
                done += len(rows)
        last = settings.last_rehearsal(len(weights)) if is_whole else 0
        upcoming = max(int(self.count * (2 if settings.starts_afresh else 1.3)), self.count + 1)
        self.next_rehearsal = min(upcoming, last) if self.count < last else _NEVER

    def _rehearsal_plan(self) -> tuple[float, int]:
        """Return how far to go back toward the first weights, and how many passes to make.

        Going back undoes the fit to noise. Where the errors are small there is little noise, and closer fits pay.
        """
        if self.settings.starts_afresh:
            return 1.0, 1
        return min(4 * self._error, 0.5), 6 if self._error < _SMALL_ERROR else 3

    @property
    def _error(self) -> float:
        return 1.0 if self.settings.classify else float(self.noise.mean()) / self.label_variance

    def _square_length(self, Z: Floats) -> float:
        if self.settings.is_built_in:
            return float(np.sum(Z * Z)) / len(Z)
        directions = np.eye(self.outputs)[np.arange(len(Z[:8])) % self.outputs]
        jacobian = self.network.jacobian(Z[:8], directions)
        return float((jacobian * jacobian).sum()) / len(directions) / self.label_variance

    def _start_filter(self, square_length: float) -> None:
        settings, weights = self.settings, self.network.weights
        self.form_name, form = make_form(
            settings.form_for(len(weights)),
            weights,
            lambda grouping: group_weights(grouping, *self.network.places()),
            settings.memory,
        )
        prior = settings.prior_for(square_length, self._error < _SMALL_ERROR)
        if isinstance(self.network, BuiltIn) and settings.frees_biases:
            # Many inputs need a small prior, which would pin the biases. Smaller inputs do the same for the rest alone.
            self.network.scale_inputs(min(prior, 1) ** 0.5)
            prior = max(prior, 1)
        self.filter = Filter(form, prior, *settings.forgetting)
