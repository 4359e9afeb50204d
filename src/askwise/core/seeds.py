"""Independent random streams, each named by a seed and a purpose."""

import zlib

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return a stream that is the same in every process, whatever else has been drawn."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng([seed, *(zlib.crc32(str(word).encode()) for word in purpose)])


def uniform_keys(seed: int, purpose: str, start: int, count: int) -> Floats:
    """Return a number in (0, 1] for each of these positions, the same however a pool is cut up."""
    rng = generator(seed, purpose)
    rng.bit_generator.advance(int(start))  # type: ignore[attr-defined]
    return 1 - rng.random(count)


def child_seed(seed: int, *purpose: str | int) -> int:
    """Return a seed that other libraries accept as a ``random_state``."""
    return int(generator(seed, *purpose).integers(2**31 - 1))
