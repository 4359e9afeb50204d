"""Text with no pretrained model: hashed counts of words, pairs of words, and runs of characters."""

import unicodedata
from collections.abc import Sequence

from sklearn.feature_extraction.text import HashingVectorizer

from askwise.features.descriptions import Description, digest

_BITS = 2**18
_LONGEST_TEXT = 5_000


def text_identity(text: str) -> int:
    return digest(" ".join(unicodedata.normalize("NFKC", text).casefold().split()))


class Words:
    name = "words 1"
    width, batch, has_threads = 2 * _BITS, 1_000, False

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        texts, plain = (
            [cell[:_LONGEST_TEXT] for cell in cells],
            {"n_features": _BITS, "alternate_sign": False, "norm": None},
        )
        words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[?!]", **plain).transform(texts)
        runs = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **plain).transform(texts)
        descriptions = [Description(text_identity(cell)) for cell in cells]
        for shift, counts in (0, words), (_BITS, runs):
            places, values, ends = (counts.indices + shift).tolist(), counts.data.astype(int).tolist(), counts.indptr
            for description, start, end in zip(descriptions, ends, ends[1:], strict=False):
                description.counts.update(zip(places[start:end], values[start:end], strict=True))
        return descriptions
