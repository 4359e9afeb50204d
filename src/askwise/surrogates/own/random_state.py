"""The global random generators, from which a user's model may draw."""

import contextlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from askwise.core.shared_settings import SharedSetting

_GENERATORS = SharedSetting()


@contextmanager
def own_random_state(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    with _GENERATORS.held(_put_back):
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
            for gpu in _gpus_in_use(torch):
                torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def _put_back() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    with torch.random.fork_rng(devices=_gpus_in_use(torch)) if torch else contextlib.nullcontext():
        yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002


def _gpus_in_use(torch: Any) -> list[int]:
    return list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
