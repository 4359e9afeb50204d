"""Copying a torch module for training, and drawing its weights anew."""

import copy
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeVar

import torch
from torch.nn.parameter import UninitializedBuffer

from askwise.core.errors import InputError
from askwise.surrogates.deep.backend import shuffled

Held = TypeVar("Held")

_WRAPPERS = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
_HALVES = torch.float16, torch.bfloat16


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """Return the network that DataParallel or ``torch.compile`` holds, which hide its arguments."""
    inner = module.module if isinstance(module, _WRAPPERS) else getattr(module, "_orig_mod", None)
    return module if inner is None else unwrapped(inner)


def deep_copy(held: Held, *modules: torch.nn.Module) -> Held:
    """Copy something that holds these modules, with the tensors in them that torch refuses to copy."""
    stand_ins: dict[int, Any] = {}
    for values in chain(*map(_attributes, modules)):
        if isinstance(values, UninitializedBuffer):
            stand_ins[id(values)] = UninitializedBuffer(device=values.device, dtype=values.dtype)  # type: ignore[call-arg]
        elif isinstance(values, torch.Tensor) and not values.is_leaf:  # such as the weight that weight_norm computes
            stand_ins[id(values)] = values.detach().clone()
    twin = copy.deepcopy(held, stand_ins)
    # The copy of a TorchScript module is still joined to the original by gradients.
    for script in (stand_ins.get(id(module)) for module in modules):
        for weights in script.parameters() if isinstance(script, torch.jit.ScriptModule) else ():
            if not weights.is_leaf:
                weights.detach_().requires_grad_()
    return twin


def place(module: torch.nn.Module, device: Any) -> None:
    """Half precision would round small steps away, so such weights become single."""
    target, kinds = None if device is None else _find_device(device), {own.dtype for own in module.parameters()}
    if kinds & set(_HALVES) or (target is not None and not has_doubles(target)):
        module.float()
    if target is not None:
        module.to(target)


def has_doubles(device: torch.device) -> bool:
    return device.type != "mps"


def reset(module: torch.nn.Module) -> None:
    """Draw new weights for the layers that are not frozen."""
    before = {name: weights.detach().clone() for name, weights in module.named_parameters()}
    for part in module.modules():
        if any(weights.requires_grad for weights in part.parameters(recurse=False)):
            getattr(part, "reset_parameters", getattr(part, "_reset_parameters", lambda: None))()
    with torch.no_grad():
        for name, weights in module.named_parameters():
            if not weights.requires_grad:
                weights.copy_(before[name])
            elif torch.equal(weights, before[name]):  # a bare parameter, or one behind weight_norm
                weights.copy_(torch.tensor(shuffled(weights.numpy(force=True))))


def _attributes(module: torch.nn.Module) -> Iterator[Any]:
    yield from module.buffers()
    for part in module.modules():
        for value in vars(part).values():
            yield from value if isinstance(value, list) else [value]


def _find_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
