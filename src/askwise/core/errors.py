"""The errors that askwise raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Collection, Iterable


class AskwiseError(Exception):
    """Base of every error that a user can put right."""


class InputError(AskwiseError, ValueError):
    """The data or the options cannot be used as given."""


class TooLargeError(InputError):
    """The job is past a stated limit, and was refused before any memory was taken."""


class FitError(AskwiseError, RuntimeError):
    """The user's model raised an error, which is this one's ``__cause__``."""


def listed(items: Iterable[object], most: int = 5, total: int = 0) -> str:
    """Join items for a message. They may be the first of a larger ``total``.

    >>> listed(range(7), most=2)
    '0, 1 and 5 more'
    """
    words = [str(item) for item in items]
    total = max(total, len(words))
    rest = f" and {total - most:,} more" if total > most else ""
    return ", ".join(words[:most]) + rest


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices)}.")


def require_count(what: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{what} must be a whole number from {least} up, not {value!r}.")


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")
