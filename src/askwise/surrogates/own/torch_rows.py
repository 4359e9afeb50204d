"""Rows that come in torch's containers. Import this only once the user has brought torch."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils import data

from askwise.core.errors import InputError, TooLargeError
from askwise.core.types import Rows
from askwise.surrogates.deep.backend import is_torch
from askwise.surrogates.deep.torch_inputs import forward_arguments
from askwise.surrogates.deep.torch_modules import unwrapped
from askwise.surrogates.own.random_state import own_random_state

MOST_DATASET_BYTES = 2**32


def plain(rows: Rows, network: Any) -> Rows:
    """Return tensors that NumPy can read, or a dict of them. ``network`` says which parts of an item are inputs."""
    if (
        isinstance(rows, tuple)
        and 1 < len(rows) <= sum(map(len, _arguments(network)))
        and all(hasattr(part, "shape") for part in rows)
    ):
        rows = dict(zip(chain(*_arguments(network)), rows, strict=False))  # an array for each argument
    if isinstance(rows, data.Dataset | data.DataLoader) or _is_list_of_items(rows):
        with own_random_state(0):  # a dataset may draw random transforms
            rows = _inputs(_collated(rows), network)
    if isinstance(rows, Mapping):
        parts = {name: plain(part, None) for name, part in rows.items()}
        return rows if all(parts[name] is rows[name] for name in rows) else parts
    if not isinstance(rows, torch.Tensor) or not (rows.dtype == torch.bfloat16 or rows.requires_grad):
        return rows
    return rows.detach().float() if rows.dtype == torch.bfloat16 else rows.detach()


def _is_list_of_items(rows: Rows) -> bool:
    """Recognise tuples that start with a tensor, and tensors that NumPy could not read."""
    first = rows[0] if isinstance(rows, list) and rows else None
    if isinstance(first, tuple) and first:
        return isinstance(first[0], torch.Tensor) and first[0].ndim > 0
    return isinstance(first, torch.Tensor) and first.dtype == torch.bfloat16


def _arguments(network: Any) -> tuple[list[str], list[str]]:
    return forward_arguments(unwrapped(network))[:2] if is_torch(network) else ([], [])


def _collated(source: Any) -> Any:
    """Return every item as one batch, in the dataset's order however a loader shuffles it."""
    dataset, collate = source, data.default_collate
    if isinstance(source, data.DataLoader):
        dataset, collate = source.dataset, source.collate_fn
        sampler = getattr(source.batch_sampler, "sampler", None)
        is_whole = isinstance(sampler, data.SequentialSampler | data.RandomSampler | data.WeightedRandomSampler)
        if sampler is None or not (is_whole or isinstance(dataset, data.IterableDataset)):
            raise InputError(
                "This DataLoader chooses its own rows or batches, so its rows have no positions. "
                "Pass its dataset, or a torch.utils.data.Subset of it."
            )
    if isinstance(dataset, data.TensorDataset) and collate is data.default_collate:
        return dataset.tensors
    if not (items := list(_items(dataset))):
        raise InputError("X has no rows.")
    try:
        return collate(items)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The dataset's items cannot be stacked ({str(error).splitlines()[0]}). "
            "Make them tensors of one shape, or pass a DataLoader whose collate_fn does."
        ) from error


def _items(dataset: Any) -> Iterator[Any]:
    held = 0
    for item in dataset if isinstance(dataset, data.IterableDataset) else map(dataset.__getitem__, range(len(dataset))):
        if (held := held + _bytes(item)) > MOST_DATASET_BYTES:
            raise TooLargeError(
                f"A dataset is read into memory, and this one takes more than {MOST_DATASET_BYTES / 2**30:.0f} GB. "
                "Write its inputs to a .npy file and pass the path, or pass a Subset."
            )
        yield item


def _bytes(item: Any) -> int:
    if isinstance(item, Mapping | list | tuple):
        return sum(map(_bytes, item.values() if isinstance(item, Mapping) else item))
    return item.nbytes if isinstance(item, torch.Tensor | np.ndarray) else 32


def _inputs(batch: Any, network: Any) -> Rows:
    """The parts of a tuple fill the network's arguments in order. Those that are left over are labels."""
    if not isinstance(batch, Sequence) or isinstance(batch[0], str):
        return batch
    required, optional = _arguments(network)
    names, least = [*required, *optional] or ["input"], max(len(required), 1)
    parts = dict(zip(names, batch, strict=False))
    if isinstance(batch[0], Mapping):
        return batch[0]
    for place, name in list(enumerate(parts))[least:]:
        part, is_last = parts[name], place == len(batch) - 1
        is_wide = isinstance(part, torch.Tensor) and part[0].numel() > 1
        if is_last and not (is_wide and not part.is_floating_point()):
            del parts[name]
        elif not is_wide:
            raise InputError(
                f"Part {place + 1} of the dataset's items could be a label, or the network's argument {name!r}. "
                "Let each item be a dict, whose keys name the arguments."
            )
    return parts if len(parts) > 1 else batch[0]
