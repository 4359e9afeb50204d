"""A ``torch.nn.Module`` as the Kalman filter needs it: one vector of weights, outputs and Jacobians."""

from typing import Any, Self

import numpy as np
import torch
from torch.func import grad, vmap

from askwise.core.errors import InputError
from askwise.core.types import Floats, Positions
from askwise.design.arrays import on_host
from askwise.surrogates.deep.torch_backend import TorchBackend

_FEW_ROWS = 3


class Filtered:
    """The module stays in evaluation mode, and its frozen weights stay out of the filter."""

    def __init__(self, module: torch.nn.Module, classify: bool, device: Any, rows: Any = None) -> None:
        """``rows`` give lazy layers their shapes."""
        backend = TorchBackend(module, None, device, torch.get_num_threads())
        if backend.feeder.home != backend.feeder.device:  # the filter needs float64 beside the weights
            backend = TorchBackend(module, None, backend.feeder.home, torch.get_num_threads())
        if rows is not None:
            backend.meet(rows)
        self._backend, self._classify, self._untouched = backend, classify, backend.copy()
        self._shapes = {name: weights.shape for name, weights in self._backend.trainable().items()}
        if not self._shapes:
            raise InputError("Every weight of this network is frozen, so there is nothing to train.")
        self.weights = torch.cat([weights.detach().reshape(-1) for weights in self._backend.trainable().values()])
        self._is_batched = True

    @property
    def module(self) -> torch.nn.Module:
        """A copy of the module with the weights that the filter has reached."""
        module = self._untouched.copy().module
        module.load_state_dict(self._named(self.weights), strict=False)
        return module

    def outputs(self, X: Any) -> Floats:
        with self._backend.working(X), torch.no_grad():
            return on_host(self._scores(self.weights, self._backend.feeder.tensors(X))).astype(float)

    def jacobian(self, X: Any, directions: Floats) -> torch.Tensor:
        def along(weights: torch.Tensor, row: torch.Tensor, direction: torch.Tensor) -> torch.Tensor:
            return self._scores(weights, row[None])[0] @ direction

        rows, steer = self._backend.feeder.tensors(X), self.weights.new_tensor(directions)
        with self._backend.working(X), torch.enable_grad():
            if self._is_batched and len(rows) > _FEW_ROWS:
                try:
                    return torch.as_tensor(vmap(grad(along), in_dims=(None, 0, 0))(self.weights, rows, steer))
                except RuntimeError:
                    self._is_batched = False  # vmap lacks some layers, such as recurrent ones
            weights = self.weights.detach().requires_grad_()
            return torch.stack(
                [torch.autograd.grad(along(weights, *pair), weights)[0] for pair in zip(rows, steer, strict=True)]
            )

    def places(self) -> tuple[Positions, Positions]:
        """A layer is a submodule, and a node is a place along the first axis of its weights."""
        owners = list(dict.fromkeys(name.rpartition(".")[0] for name in self._shapes))
        layers = [np.full(shape.numel(), owners.index(name.rpartition(".")[0])) for name, shape in self._shapes.items()]
        nodes = [np.arange(shape.numel()) // shape[1:].numel() for shape in self._shapes.values()]
        return np.concatenate(layers), np.concatenate(nodes)

    def widened(self, outputs: int) -> Self:
        raise InputError(f"There are now {outputs} classes, which is more than the network has outputs for.")

    def _named(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = torch.split(weights, [shape.numel() for shape in self._shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)}

    def _scores(self, weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return self._backend.forward(rows, self._classify, self._named(weights))
