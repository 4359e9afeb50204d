"""New results that are so far from the known ones that a slip is likelier than a discovery."""

import numpy as np

from askwise.core.errors import InputError, listed
from askwise.core.types import Floats, Mask

_LEAST_KNOWN = 5
# One value is out of line this many ranges beyond the known ones.
_RANGES = 10
# Several together are out of line at this ratio of medians. A wrong prefix gives 1,000, and a percentage 100.
_RATIO = 30
_CHANCE = 1e-3


def out_of_line(told: Floats, known: Floats) -> Mask:
    """
    >>> out_of_line(np.array([0, 99, 7300]), np.array([31.0, 44, 58, 62, 86])).tolist()
    [False, False, True]
    """
    if len(np.unique(known)) < _LEAST_KNOWN:
        return np.zeros(len(told), dtype=bool)
    low, high = known.min(), known.max()
    beyond = np.maximum(told - high, low - told) / 2
    is_far = (beyond / _RANGES > high / 2 - low / 2) & (beyond > max(-low, high))
    if low > 0:
        # Results that span decades may well reach another.
        is_far &= (told < 0) | (told / high > np.sqrt(high / low))
    return np.asarray(is_far | (_is_on_another_scale(told, known) & (told != 0)))


def _is_on_another_scale(told: Floats, known: Floats) -> bool:
    told, known = np.abs(told[told != 0]), np.abs(known[known != 0])
    if len(np.unique(told)) < 2:
        return False
    gap = np.median(np.log(told)) - np.median(np.log(known))
    # How likely it is that so many results in a row would lie at that end of the known ones.
    share = (1 + np.sum(known >= told.min() if gap > 0 else known <= told.max())) / (len(known) + 1)
    return bool(abs(gap) > np.log(_RATIO) and (share ** len(told) < _CHANCE or share * len(known) < 1))


def require_in_line(target: str, source: str, cells: list[str], told: Floats, known: Floats) -> None:
    """``cells`` name the ``told`` values for the message."""
    is_number, known = np.isfinite(told), known[np.isfinite(known)]
    if len(far := np.flatnonzero(is_number)[out_of_line(told[is_number], known)]):
        raise InputError(
            f"{source} has values of {target!r} that are far out of line with the others, which run from "
            f"{known.min():g} to {known.max():g}: {listed(cells[place] for place in far)}. Check their unit and "
            "decimal mark, or add --confirm (confirm=True in Python) if they are right. Nothing was applied."
        )
