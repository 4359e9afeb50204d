"""A teacher that is a function ``(position, row)`` in this process."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from askwise.io.headers import ROW_COLUMN
from askwise.teacher.messages import TeacherError
from askwise.teacher.serve import describe


class Function:
    """It is called in a thread of the runner's."""

    def __init__(self, function: Callable[[int, dict[str, Any]], Any]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._thread: int | None = None

    def ask(self, question: dict[str, Any]) -> Any:
        self._thread = threading.get_ident()
        try:
            answer = self._function(question.pop(ROW_COLUMN) - 1, question)
            if isinstance(answer, dict):
                return {name: np.asarray(own).tolist() for name, own in answer.items()}
            return np.asarray(answer).tolist()
        except (Exception, SystemExit) as error:
            raise TeacherError(describe(error)) from error
        finally:
            with self._lock:
                self._thread = None

    def close(self) -> None:
        """There is nothing to end."""

    def kill(self) -> None:
        """No thread can be killed. This raises ``SystemExit`` in the call, once that next runs Python code."""
        with self._lock:
            if self._thread is not None:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(SystemExit))
