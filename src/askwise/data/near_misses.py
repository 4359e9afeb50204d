"""Names of classes and categories that look like a slip for a commoner one."""

import re
from collections.abc import Collection, Mapping

import polars as pl

# Among more names than this, some are alike by chance.
MOST_NAMES = 200
_KEYBOARD = "qwertyuiop", "asdfghjkl", "zxcvbnm"
_LEAST_LETTERS = 5
_RARE_SHARE = 0.25


def is_slip(typed: str, name: str) -> bool:
    """Recognise stray punctuation, or one letter of a long word that is missing, added, swapped or mistaken.

    >>> [is_slip(*pair) for pair in [("water.", "water"), ("tolune", "toluene"), ("ethanol", "methanol")]]
    [True, True, False]
    """
    first, second = (re.split(r"[\s_-]+(?=\w)", own.casefold().strip(" .,;:'\"`")) for own in (typed, name))
    if first == second or "".join(first) == "".join(second):
        # Case and signs mean something in short names and in formulas.
        is_same_case = typed.strip(" .,;:'\"`") == name.strip(" .,;:'\"`")
        return typed != name and (is_same_case or (all(word.isalpha() for word in first) and len(name) > 3))
    if len(first) != len(second) or len(words := [(a, b) for a, b in zip(first, second, strict=True) if a != b]) != 1:
        return False
    return _is_misspelt(*words[0])


def _is_misspelt(typed: str, word: str) -> bool:
    start = next(
        (place for place, (a, b) in enumerate(zip(typed, word, strict=False)) if a != b), min(len(typed), len(word))
    )
    if start == 0 or len(word) < _LEAST_LETTERS or not (typed.isalpha() and word.isalpha()):
        return False
    a, b = typed[start:], word[start:]
    if a[1:] == b[1:] and len(a) == len(b):
        # One letter tells many real words apart, such as inland and island, so only a neighbouring key counts.
        return any(a[0] + b[0] in row or b[0] + a[0] in row for row in _KEYBOARD)
    return a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def near_misses(names: pl.Series, known: Collection[str] = ()) -> dict[str, str]:
    """Return the rare names that are a slip for a commoner or ``known`` one. Blanks must be null."""
    counts: Mapping[str, int] = dict(
        names.drop_nulls().alias("name").value_counts(sort=True).head(MOST_NAMES + 1).rows()
    )
    if len(counts) > MOST_NAMES:
        return {}
    found = {}
    for typed, count in sorted(counts.items()):
        commoner = [name for name, own in counts.items() if count <= _RARE_SHARE * own]
        if typed not in known and (meant := [name for name in [*known, *commoner] if is_slip(typed, name)]):
            found[typed] = meant[0]
    return found
