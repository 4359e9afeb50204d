"""The default training loop for a torch module, or for a stack of them."""

from collections.abc import Callable
from typing import Any

import torch

from askwise.core.types import Positions, Rows
from askwise.io.rows import take_rows
from askwise.surrogates.deep.backend import Labels
from askwise.surrogates.deep.torch_inputs import Feeder, are_texts, pick_rows

_WEIGHT_DECAY = 0.05


class Loss:
    """Cross-entropy, or the squared error over the labels that there are."""

    def __init__(self, feeder: Feeder, rows: Rows, goal: Labels) -> None:
        self._feeder, self._classify = feeder, goal.classify
        # A sparse matrix is made dense, and texts are padded, a batch at a time.
        self._rows, self._tensors = rows, None if hasattr(rows, "toarray") or are_texts(rows) else feeder.tensors(rows)
        kind = torch.int64 if goal.classify else feeder.dtype
        self._values = torch.tensor(goal.values, dtype=kind, device=feeder.device)

    def __call__(self, scores_of: Callable[[Any], torch.Tensor], batch: Positions) -> torch.Tensor:
        return self.of(scores_of, *self.take(batch))

    def take(self, batch: Positions) -> tuple[Any, torch.Tensor]:
        places = torch.from_numpy(batch).to(self._feeder.device)
        if self._tensors is not None:
            return pick_rows(self._tensors, places), self._values[places]
        tensors = self._feeder.tensors(take_rows(self._rows, batch.ravel()))
        return pick_rows(tensors, torch.arange(batch.size).view(batch.shape)), self._values[places]

    def of(self, scores_of: Callable[[Any], torch.Tensor], tensors: Any, values: torch.Tensor) -> torch.Tensor:
        scores = scores_of(tensors)
        if self._classify:
            return -torch.log_softmax(scores, dim=1).gather(1, values[:, None]).mean()
        return torch.where(values.isnan(), 0, scores - values.nan_to_num()).square().mean()


def default_optimiser(weights: list[Any], rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, rate, weight_decay=_WEIGHT_DECAY, fused=True)


def descend(optimiser: Any, batches: Positions, loss_of: Callable[[Positions], torch.Tensor], fades: bool) -> None:
    """With ``fades``, the rate rises briefly and then falls to nothing."""
    peak = optimiser.param_groups[0]["lr"]
    for step, batch in enumerate(batches):

        def closure(batch: Positions = batch) -> torch.Tensor:
            optimiser.zero_grad()
            loss = loss_of(batch)
            torch.autograd.backward(loss)
            return loss

        if fades:
            optimiser.param_groups[0]["lr"] = peak * min(
                (step + 1) / (0.1 * len(batches)), (1 - step / len(batches)) / 0.9, 1
            )
        optimiser.step(closure)
