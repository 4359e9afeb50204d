"""Handing rows to a torch module, and reading what it returns."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.types import Rows

_INDEXED = torch.nn.Embedding, torch.nn.EmbeddingBag


def find_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


class Feeder:
    """Numbers take the module's own precision. Whole numbers stay whole if it has an embedding to look them up in."""

    def __init__(self, module: torch.nn.Module) -> None:
        first = next((weights for weights in module.parameters() if weights.is_floating_point()), None)
        if first is None:
            raise InputError(f"This {type(module).__name__} has no weights.")
        self.dtype, self.device = first.dtype, first.device
        self.looks_up = any(isinstance(part, _INDEXED) for part in module.modules())
        self._parameters = set(inspect.signature(module.forward).parameters)

    def tensors(self, rows: Rows) -> Any:
        if isinstance(rows, Mapping):
            return {name: self.tensors(part) for name, part in rows.items()}
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], torch.Tensor):
            rows = torch.stack(list(rows))
        if not isinstance(rows, torch.Tensor):
            values = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
            if values.dtype.kind not in "biuf":
                raise InputError(
                    "A network takes numbers. Encode text and categories first, as it was trained on them."
                )
            rows = torch.from_numpy(np.require(values, requirements=("C", "W")))
        is_index = self.looks_up and not rows.is_floating_point()
        return rows.detach().to(self.device, torch.int64 if is_index else self.dtype)

    def on_device(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.device)

    def arguments(self, tensors: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A dict is spread over the module's arguments if it has their names."""
        return ((), tensors) if isinstance(tensors, dict) and set(tensors) <= self._parameters else ((tensors,), {})


def as_outputs(result: Any) -> torch.Tensor:
    """Return rows x outputs from a tensor, or from the logits or first part of something that holds one."""
    if isinstance(result, Mapping):
        result = result["logits"] if "logits" in result else next(iter(result.values()))
    outputs: torch.Tensor = result[0] if isinstance(result, list | tuple) else getattr(result, "logits", result)
    return outputs.reshape(outputs.shape[0], -1)


def pick_rows(tensors: Any, rows: Any) -> Any:
    return {name: part[rows] for name, part in tensors.items()} if isinstance(tensors, dict) else tensors[rows]


def ends_in_probabilities(outputs: torch.Tensor) -> bool:
    """Recognise a final softmax or sigmoid in the graph of outputs that require a gradient."""
    node = outputs.grad_fn
    while node is not None and node.name().startswith(("View", "Squeeze", "Unsqueeze", "Reshape", "Unsafe", "Alias")):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith(("Softmax", "Sigmoid"))


def as_logits(outputs: torch.Tensor, are_probabilities: bool) -> torch.Tensor:
    """Return a column for each class, also where one output stands for two."""
    if outputs.shape[1] == 1:
        outputs = torch.cat([1 - outputs if are_probabilities else torch.zeros_like(outputs), outputs], dim=1)
    return torch.log(outputs + 1e-30) if are_probabilities else outputs
