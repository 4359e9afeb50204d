"""Hugging Face tokenizers, for encoders and classifiers alike."""

from collections.abc import Sequence
from typing import Any


def allow_padding(tokenizer: Any, config: Any) -> None:
    """A model that generates text has no token to pad with. Any will do, since padding is masked."""
    tokenizer.padding_side = "right"  # so that a token's position does not depend on the other texts
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token or tokenizer.convert_ids_to_tokens(0)
    if getattr(config, "pad_token_id", 0) is None:
        config.pad_token_id = tokenizer.pad_token_id


def tokenise(tokenizer: Any, config: Any, texts: Sequence[str], most: int) -> dict[str, Any]:
    """Return tensors of at most this many tokens a text, or as many as the model takes."""
    places = getattr(config, "max_position_embeddings", None) or 0
    # RoBERTa and its kin keep two places for themselves, which a tokenizer that states its limit has allowed for.
    limit = tokenizer.model_max_length if not 0 < places < tokenizer.model_max_length else places - 2
    # With no tokens at all, a text would have nothing to attend to.
    filled = [text if text.strip() else tokenizer.pad_token for text in texts]
    options = {"padding": True, "truncation": True, "return_attention_mask": True, "return_tensors": "pt"}
    return dict(tokenizer(filled, max_length=min(most, limit), **options))
