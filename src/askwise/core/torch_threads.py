"""torch's threads. Import this only once the user has brought torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def own_threads(count: int) -> Iterator[None]:
    """askwise holds native libraries to one thread a job, but a network is one job for every core."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
