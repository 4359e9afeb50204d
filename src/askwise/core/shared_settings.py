"""Settings of the whole process that askwise changes for a while, perhaps from several threads at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


class SharedSetting:
    """Undoes the changes only when the last thread leaves, so that none undoes another's."""

    def __init__(self) -> None:
        self._lock, self._holders, self._changes = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        with self._lock:
            self._changes.enter_context(change())
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._changes.close()
