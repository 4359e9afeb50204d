"""Ctrl-C while a teacher is at work: the first lets it finish, and the second does not."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interruption:
    """``end`` ends the teachers, which a signal to askwise does not reach."""

    def __init__(self, end: Callable[[], None]) -> None:
        self.has_come, self._end = False, end

    def raise_if_come(self) -> None:
        if self.has_come:
            raise KeyboardInterrupt

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A signal that the caller handles or ignores is left to the caller."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))
                for number in (own for own in _ENDING if signal.getsignal(own) == signal.SIG_DFL):
                    stack.callback(signal.signal, number, signal.signal(number, self._terminate))
            try:
                yield
            except BaseException:
                self._end()
                raise

    def _interrupt(self, *_: object) -> None:
        self.raise_if_come()
        self.has_come = True

    def _terminate(self, number: int, _: object) -> None:
        raise SystemExit(128 + number)
