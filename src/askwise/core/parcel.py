"""A function with all that it holds, packed once and unpacked once by each worker."""

import pickle
import threading
from collections.abc import Callable
from typing import Any

_opened = threading.local()


def pack(*objects: object) -> bytes | None:
    """Return None if these cannot be sent to another process."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(objects))
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RuntimeError):
        return None


def unpacked(name: str, fetch: Callable[[], bytes]) -> Any:
    """Each thread has a copy of its own, since a user's model may not be safe to share."""
    if getattr(_opened, "name", None) != name:
        (_opened.function,), _opened.name = pickle.loads(fetch()), name
    return _opened.function
