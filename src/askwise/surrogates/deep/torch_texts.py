"""Texts as the inputs of a Hugging Face model."""

import copy
from typing import Any

from askwise.core.errors import InputError
from askwise.core.tokenizers import allow_padding, tokenise
from askwise.core.types import Values
from askwise.io.frames import is_absent

_MOST_TOKENS = 512


class Texts:
    """Without a ``tokenizer``, the one that was saved beside the model is loaded when a text first comes."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        self._config, self._tokenizer = config, copy.deepcopy(tokenizer)
        if tokenizer is not None:
            allow_padding(self._tokenizer, config)

    def tokens(self, cells: Values) -> dict[str, Any]:
        if cells.size != len(cells):
            raise InputError("A network takes numbers, or one text for each row. Encode or join the columns first.")
        if self._tokenizer is None:
            allow_padding(tokenizer := self._saved(), self._config)
            self._tokenizer = tokenizer
        texts = ["" if is_absent(cell) else str(cell) for cell in cells.ravel()]
        return tokenise(self._tokenizer, self._config, texts, _MOST_TOKENS)

    def _saved(self) -> Any:
        remedy = "For texts, pass askwise.Deep(network, tokenizer=...)."
        if not (source := getattr(self._config, "name_or_path", "")):
            raise InputError(f"A network takes numbers. Encode categories first, as it was trained on them. {remedy}")
        import transformers

        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot load a tokenizer from {source!r}. {remedy}") from error
        if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what transformers makes of a folder that has none
            raise InputError(f"There is no tokenizer in {source!r}. {remedy}")
        return tokenizer
