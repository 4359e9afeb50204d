"""A ``torch.nn.Module`` as a backend."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch.func import functional_call, vmap
from torch.nn.parameter import is_lazy

from askwise.core.executor import chunks
from askwise.core.torch_threads import own_threads
from askwise.core.types import Array, Floats, Mask, Rows
from askwise.io.rows import count_rows, take_rows
from askwise.surrogates.deep import torch_modules, torch_training
from askwise.surrogates.deep.backend import Labels, Schedule
from askwise.surrogates.deep.torch_inputs import Feeder, are_texts, as_logits, as_outputs, last_operation

_BATCH_VALUES = 2**20
_BATCH_TEXTS = 32
_PROBABILITIES = "Softmax", "Sigmoid"
_BOUNDED = (*_PROBABILITIES, "Relu", "Softplus", "ExpBackward", "Tanh", "Hardtanh", "Clamp", "Abs")
_MOST_DENSE_UNITS = 4_096
_MOST_STACKED_WEIGHTS = 60_000


class TorchBackend:
    """``optimiser`` makes one from parameters, or is one that is already bound to ``module``."""

    def __init__(
        self, module: torch.nn.Module, optimiser: Any, device: Any, threads: int, tokenizer: Any = None
    ) -> None:
        module = torch_modules.unwrapped(module)
        # Copied together, a bound optimiser is bound to the copy.
        self.module, self._given_optimiser = torch_modules.deep_copy((module, optimiser), module)
        torch_modules.place(self.module, device)
        self.module.eval().zero_grad()
        self.feeder, self._threads = Feeder(self.module, tokenizer), threads
        self.looks_up = self.feeder.looks_up
        self._end = ""  # the module's last operation
        self._met: list[str] | None = None  # the names of the inputs, once it has run
        self._running_optimiser: torch.optim.Optimizer | None = None

    @property
    def size(self) -> int:
        return sum(weights.numel() for weights in self.trainable().values() if not is_lazy(weights))

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weights for name, weights in self.module.named_parameters() if weights.requires_grad}

    def copy(self) -> Self:
        return torch_modules.deep_copy(self, self.module)

    def reset(self) -> None:
        torch_modules.reset(self.module)

    def state(self) -> list[Any]:
        return [_on_host(values).copy() for values in self.module.state_dict().values()]

    def load(self, state: list[Any]) -> None:
        self.module.load_state_dict(dict(zip(self.module.state_dict(), map(torch.tensor, state), strict=True)))

    def forward(self, tensors: Any, classify: bool, weights: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        """Return the scores, with other ``weights`` in place of the module's if they are given."""
        arguments, named = self.feeder.arguments(tensors)
        result = (
            self.module(*arguments, **named)
            if weights is None
            else functional_call(self.module, weights, arguments, named)
        )
        outputs = as_outputs(result)
        return as_logits(outputs, self._end.startswith(_PROBABILITIES)) if classify else outputs

    def scores(self, rows: Rows, classify: bool) -> Array:
        with self.working(rows), torch.no_grad():
            scores = torch.cat([self.forward(tensors, classify) for tensors in self._batches(rows)])
        return (scores if scores.dtype == torch.float64 else scores.float()).to(self.feeder.home)

    def is_scale_free(self, rows: Rows) -> bool:
        with self.working(rows):
            return not self._end.startswith(_BOUNDED)

    def embed(self, rows: Rows) -> Floats:
        parts = []
        with self.working(rows), torch.no_grad():
            for tensors in self._batches(rows):
                with self._watching(lambda layer: True) as seen:
                    outputs = self.forward(tensors, False)
                inputs = [given for given, result in seen if given.ndim == 2 and len(given) == len(outputs)]
                parts.append(_on_host(inputs[-1] if inputs else outputs))
        return np.concatenate(parts)

    def dense_layers(self, rows: Rows, classify: bool, directions: Floats) -> list[tuple[Array, Array]]:
        parts, done = [], 0
        with self.working(rows), torch.enable_grad():
            for tensors in self._batches(rows):
                with self._watching(_is_free_and_small) as seen:
                    scores = self.forward(tensors, classify)
                seen = [(given, result) for given, result in seen if given.ndim == 2 and len(given) == len(scores)][-4:]
                if not seen:
                    return []
                results = [result for _, result in seen]
                along, done = scores.new_tensor(directions[done : done + len(scores)]), done + len(scores)
                slopes = torch.autograd.grad(scores, results, along, materialize_grads=True)
                pairs = zip((given.detach() for given, _ in seen), slopes, strict=True)
                parts.append([[own.to(self.feeder.home, torch.float32) for own in pair] for pair in pairs])
        return [tuple(map(torch.cat, zip(*layer, strict=True))) for layer in zip(*parts, strict=True)]

    def train(self, rows: Rows, goal: Labels, schedule: Schedule, seed: int) -> None:
        with self._training(rows):
            optimiser = self._optimiser(schedule.rate)
            loss = torch_training.Loss(self.feeder, rows, goal)
            batches = schedule.batches(goal.weights[None], seed)[:, 0]
            torch_training.descend(
                optimiser, batches, lambda batch: loss(self._scorer(goal), batch), self._given_optimiser is None
            )

    def run_training(self, train: Callable[..., Any], rows: Rows, labels: Any, options: dict[str, Any]) -> None:
        """The function gets tensors on the network's device, and may return another module."""
        is_index = labels.dtype.kind == "i"
        labels = torch.tensor(labels, dtype=torch.int64 if is_index else self.feeder.dtype, device=self.feeder.device)
        with self._training(rows):
            result = train(self.module, self.feeder.tensors(rows), labels, **options)
            if isinstance(result, torch.nn.Module) and result is not self.module:
                self.module.load_state_dict(torch_modules.unwrapped(result).state_dict())

    def step(self, rows: Rows, goal: Labels, rate: float) -> None:
        with self._training(rows):
            self._running_optimiser = self._running_optimiser or self._optimiser(rate)
            loss, batch = torch_training.Loss(self.feeder, rows, goal), np.arange(len(goal.values))
            if len(batch) == 1:
                self.module.eval()  # batch norm has nothing to normalise one row by
            torch_training.descend(
                self._running_optimiser, batch[None], lambda rows: loss(self._scorer(goal), rows), False
            )

    def train_stacked(self, rows: Rows, goal: Labels, shares: Mask, schedule: Schedule, seed: int) -> list[Any] | None:
        self.meet(rows)
        if self._given_optimiser is not None or self.size > _MOST_STACKED_WEIGHTS:
            return None
        count, trainable = len(shares), self.trainable()
        own = {**dict(self.module.named_buffers()), **trainable}
        stack = {name: values.detach().expand(count, *values.shape).clone() for name, values in own.items()}
        optimiser = torch_training.default_optimiser(
            [stack[name].requires_grad_() for name in trainable], schedule.rate
        )
        # A layer that keeps what it computed is left with stacked tensors, so a copy does the work.
        with (worker := self.copy())._training(rows):
            loss = torch_training.Loss(worker.feeder, rows, goal)
            each = vmap(lambda weights, *batch: loss.of(worker._scorer(goal, weights), *batch), randomness="different")
            try:
                batches = schedule.batches(shares * goal.weights, seed)
                torch_training.descend(optimiser, batches, lambda batch: each(stack, *loss.take(batch)).sum(), True)
            except RuntimeError:
                return None  # vmap lacks some layers, such as recurrent ones; a real fault shows again in a plain fit
        member, states = self.copy(), []
        for place in range(count):
            member.module.load_state_dict({name: values[place] for name, values in stack.items()}, strict=False)
            states.append(member.state())
        return states

    def meet(self, rows: Rows) -> None:
        """Find, once, how the module takes its rows and what its outputs are. Lazy layers get their shapes here."""
        if self._met == (names := sorted(rows) if isinstance(rows, Mapping) else []):
            return
        # Not one row alone, which a layer that squeezes its input may not take.
        first = take_rows(rows, np.arange(2) % count_rows(rows))
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            self.feeder.settle(first, lambda tensors: self.forward(tensors, False))
        frozen = [own for own in self.module.parameters() if own.is_floating_point() and not own.requires_grad]
        with torch.enable_grad():
            for weights in frozen:
                weights.requires_grad_()
            self._end = last_operation(self.forward(self.feeder.tensors(first), False))
        for weights in frozen:
            weights.requires_grad_(False)
        self._met = names

    @contextmanager
    def working(self, rows: Rows) -> Iterator[None]:
        with own_threads(self._threads):
            self.meet(rows)
            yield

    @contextmanager
    def _training(self, rows: Rows) -> Iterator[None]:
        with self.working(rows), torch.enable_grad():
            for part in self.module.modules():
                # A frozen batch norm keeps its statistics too.
                own = list(part.parameters(recurse=False))
                part.training = not own or any(weights.requires_grad for weights in own)
            try:
                yield
            finally:
                self.module.eval().zero_grad()

    @contextmanager
    def _watching(self, wanted: Callable[[torch.nn.Linear], bool]) -> Iterator[list[tuple[Any, Any]]]:
        """Note what dense layers take and give, in the order in which they run."""
        seen: list[tuple[Any, Any]] = []

        def note(layer: Any, inputs: Any, result: torch.Tensor) -> torch.Tensor:
            seen.append((inputs[0], result))
            return result.clone()  # which an activation may then change in place

        layers = [part for part in self.module.modules() if isinstance(part, torch.nn.Linear) and wanted(part)]
        hooks = [layer.register_forward_hook(note) for layer in layers]
        try:
            yield seen
        finally:
            for hook in hooks:
                hook.remove()

    def _scorer(self, goal: Labels, weights: dict[str, torch.Tensor] | None = None) -> Callable[[Any], torch.Tensor]:
        return lambda tensors: self.forward(tensors, goal.classify, weights)

    def _optimiser(self, rate: float) -> torch.optim.Optimizer:
        given, weights = self._given_optimiser, list(self.trainable().values())
        if isinstance(given, torch.optim.Optimizer):
            return given
        return torch_training.default_optimiser(weights, rate) if given is None else given(weights)

    def _batches(self, rows: Rows) -> Iterator[Any]:
        first = self.feeder.tensors(take_rows(rows, np.arange(1)))
        values = sum(part.numel() for part in (first.values() if isinstance(first, dict) else [first]))
        # Activations grow with the weights as well as with the inputs.
        size = min(max(min(_BATCH_VALUES // values, 2**31 // (self.size + 1)), 16), 8_192)
        for part in chunks(count_rows(rows), _BATCH_TEXTS if are_texts(rows) else size):
            yield self.feeder.tensors(take_rows(rows, np.arange(part.start, part.stop)))


def _is_free_and_small(layer: torch.nn.Linear) -> bool:
    is_free = any(own.requires_grad for name, own in layer.named_parameters() if name != "bias")
    return is_free and max(layer.weight.shape) <= _MOST_DENSE_UNITS


def _on_host(values: torch.Tensor) -> Any:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
