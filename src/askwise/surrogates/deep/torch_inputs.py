"""Handing rows to a torch module, and reading what it returns."""

import inspect
from collections.abc import Callable, Collection, Mapping
from itertools import combinations, islice, product
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse

from askwise.core.errors import InputError, listed
from askwise.core.progress import notify
from askwise.core.types import Rows
from askwise.io.frames import as_values
from askwise.surrogates.deep.torch_modules import has_doubles
from askwise.surrogates.deep.torch_texts import Texts

_INDEXED = torch.nn.Embedding, torch.nn.EmbeddingBag
_LABELS = {"label", "labels"}
_TOKENIZER_EXTRAS = {"token_type_ids", "offset_mapping", "special_tokens_mask", "overflow_to_sample_mapping", "length"}
_MOST_TRIALS = 15
_VIEWS = "View", "Squeeze", "Unsqueeze", "Reshape", "Unsafe", "Alias"

# A dict is spread over the module's arguments, passed whole, or stands for its only entry.
Layout = Literal["spread", "whole", "only"]


class Feeder:
    """Numbers take the module's own precision. ``settle`` finds how it takes masks, whole numbers and dicts."""

    def __init__(self, module: torch.nn.Module, tokenizer: Any = None) -> None:
        first = next((weights for weights in module.parameters() if weights.is_floating_point()), None)
        if first is None:
            raise InputError(f"This {type(module).__name__} has no weights.")
        self.dtype, self.device = first.dtype, first.device
        # Where results go, since the linear algebra on them needs float64.
        self.home = self.device if has_doubles(self.device) else torch.device("cpu")
        self.looks_up = any(isinstance(part, _INDEXED) for part in module.modules())
        self._texts = Texts(getattr(module, "config", None), tokenizer)
        self._required, optional, takes_more = forward_arguments(module)
        self._named = {*self._required, *optional}
        # A Hugging Face model names all the inputs that it reads, and hands other keywords on to its layers.
        self._takes_more = takes_more and not hasattr(module, "main_input_name")
        self._masks: Collection[str] = ()  # the named inputs that stay boolean
        self._keeps_whole = self.looks_up
        self._layout: Layout = "whole"

    def settle(self, rows: Rows, run: Callable[[Any], Any]) -> None:
        """Try ways to pass these rows until ``run`` works. Named inputs are first tried in the types that they have."""
        given, failures = self._as_given(rows), []
        named = given if isinstance(given, dict) else {}
        booleans = [name for name, part in named.items() if getattr(part, "dtype", None) == torch.bool]
        most_first = (own for size in range(len(booleans), 0, -1) for own in combinations(booleans, size))
        masks, whole = [*islice(most_first, _MOST_TRIALS), ()], bool(named) or self.looks_up
        for way in product(self._layouts(given), masks, (whole, not whole)):
            self._layout, self._masks, self._keeps_whole = way
            try:
                run(self.tensors(given))
            except Exception as error:  # the module's own, of any kind
                failures.append(error)
                continue
            unused = set(named) - set(self._spread(named)) - _LABELS - _TOKENIZER_EXTRAS
            if self._layout == "spread" and unused:
                notify(f"The network has no argument {listed(map(repr, sorted(unused)))}, so that input is not used.")
            return
        raise failures[0]

    def tensors(self, rows: Rows) -> Any:
        return self._typed(self._as_given(rows))

    def on_device(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.home)

    def arguments(self, tensors: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if not isinstance(tensors, dict) or self._layout == "whole":
            return (tensors,), {}
        if self._layout == "only":
            return tuple(part for name, part in tensors.items() if name not in _LABELS), {}
        return (), self._spread(tensors)

    def _spread(self, tensors: dict[str, Any]) -> dict[str, Any]:
        taken = (name for name in tensors if name in self._named or self._takes_more)
        return {name: tensors[name] for name in taken if name not in _LABELS or name in self._required}

    def _layouts(self, given: Any) -> list[Layout]:
        if not isinstance(given, dict):
            return ["whole"]
        fits: dict[Layout, Any] = {
            "spread": self._spread(given) and set(self._required) <= set(given),
            "whole": True,
            "only": len(set(given) - _LABELS) == 1,
        }
        return [layout for layout, does in fits.items() if does]

    def _as_given(self, rows: Rows) -> Any:
        if isinstance(rows, torch.Tensor):
            return rows.detach()
        if isinstance(rows, Mapping):
            if (texts := [name for name, part in rows.items() if are_texts(part)]) and len(rows) == 1:
                return self._as_given(rows[texts[0]])
            # Beside its tokens, a dataset often keeps the texts that they came from, or the names of its files.
            if taken := self._named.intersection(texts):
                raise InputError(
                    f"A network takes numbers, and {listed(map(repr, taken))} holds text. Encode it first."
                )
            return {name: self._as_given(part) for name, part in rows.items() if name not in texts}
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], torch.Tensor):
            return torch.stack(list(rows)).detach()
        values = rows.toarray() if sparse.issparse(rows) else as_values(rows)
        if are_texts(rows):
            return self._texts.tokens(values)
        if values.dtype.kind not in "biuf":
            raise InputError("A network takes numbers, in rows of one length. Pad the rows, and fill any blanks.")
        return torch.from_numpy(np.require(values, requirements=("C", "W")))

    def _typed(self, given: Any, is_mask: bool = False) -> Any:
        if isinstance(given, dict):
            return {name: self._typed(part, name in self._masks) for name, part in given.items()}
        if is_mask:
            return given.to(self.device, torch.bool)
        is_index = self.looks_up if given.dtype == torch.bool else not given.is_floating_point()
        is_whole = self._keeps_whole and is_index
        # The type changes first, since a device may lack the one that the rows have.
        return given.to(torch.int64 if is_whole else self.dtype).to(self.device)


def forward_arguments(module: torch.nn.Module) -> tuple[list[str], list[str], bool]:
    """Return the names that the module requires, those that it may take, and whether it takes any others."""
    if isinstance(module, torch.jit.ScriptModule):
        stated = module.forward.schema.arguments[1:]  # type: ignore[attr-defined]
        defaults = {own.name: own.has_default_value() for own in stated}
        return [n for n in defaults if not defaults[n]], [n for n in defaults if defaults[n]], False
    parameters = inspect.signature(module.forward).parameters.values()
    named = [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    return (
        [own.name for own in named if own.default is own.empty],
        [own.name for own in named if own.default is not own.empty],
        any(own.kind == own.VAR_KEYWORD for own in parameters),
    )


def are_texts(rows: Rows) -> bool:
    if isinstance(rows, Mapping | torch.Tensor) or sparse.issparse(rows):
        return False
    if isinstance(rows, list | tuple):
        return any(isinstance(row, str) for row in rows)
    return (values := as_values(rows)).dtype.kind in "OU" and any(isinstance(cell, str) for cell in values.flat)


def as_outputs(result: Any) -> torch.Tensor:
    """Return rows x outputs from a tensor, or from the logits or first part of something that holds one."""
    if isinstance(result, Mapping):
        result = result["logits"] if "logits" in result else next(iter(result.values()))
    outputs: torch.Tensor = result[0] if isinstance(result, list | tuple) else getattr(result, "logits", result)
    return outputs.reshape(outputs.shape[0], -1)


def pick_rows(tensors: Any, rows: Any) -> Any:
    return {name: part[rows] for name, part in tensors.items()} if isinstance(tensors, dict) else tensors[rows]


def last_operation(outputs: torch.Tensor) -> str:
    """Name the last step, such as a softmax, in the graph of outputs that require a gradient."""
    node = outputs.grad_fn
    while node is not None and node.name().startswith(_VIEWS):
        node = node.next_functions[0][0]
    return "" if node is None else node.name()


def as_logits(outputs: torch.Tensor, are_probabilities: bool) -> torch.Tensor:
    """Return a column for each class, also where one output stands for two."""
    if outputs.shape[1] == 1:
        outputs = torch.cat([1 - outputs if are_probabilities else torch.zeros_like(outputs), outputs], dim=1)
    return torch.log(outputs + 1e-30) if are_probabilities else outputs
