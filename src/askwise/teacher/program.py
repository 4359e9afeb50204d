"""A teacher in another process, which reads one JSON object a line and answers with one JSON value a line."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from queue import Empty, Queue
from typing import IO, Any

from askwise.core.errors import InputError
from askwise.teacher.messages import TeacherError

_LONGEST_ANSWER = 2**20
_FUNCTION = re.compile(r"[\w.]+:[\w.]+")
_GRACE_SECONDS = 2


class Program:
    """Starts at the first question, and again after a failure. ``module:function`` names a Python function."""

    def __init__(self, command: str, timeout: float | None) -> None:
        try:
            words = shlex.split(command, posix=os.name != "nt")
        except ValueError as error:
            raise InputError(f"Cannot split the teacher's command {command!r}: {error}.") from error
        if not words or (timeout is not None and not 0 < timeout < 1e9):
            raise InputError("--teacher takes a command or module:function, and --timeout a number of seconds.")
        is_function = _FUNCTION.fullmatch(command)
        self._words = [sys.executable, "-m", "askwise.teacher.serve", command] if is_function else words
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._answers: Queue[bytes] = Queue()

    def ask(self, question: dict[str, Any]) -> Any:
        if self._process is not None and self._has_ended():
            self.stop()
        if not self._answers.empty():
            raise TeacherError(f"it wrote {_start(self._answers.get())} unasked; logs belong on standard error")
        is_fresh, process = self._process is None, self._process or self._start()
        # In a thread, since a program that never reads would block a long question.
        threading.Thread(target=_send, args=(process.stdin, json.dumps(question) + "\n"), daemon=True).start()
        try:
            line = self._answers.get(timeout=self._timeout)
        except Empty:
            raise TeacherError(f"it gave no answer within {self._timeout:g} seconds") from None
        if not line:
            status = self.stop()
            if status == 0 and not is_fresh:
                return self.ask(question)  # it answers one question a run, and was already on its way out
            raise TeacherError(f"it ended with status {status} and no answer")
        try:
            return json.loads(line)
        except (ValueError, RecursionError):
            raise TeacherError(f"its answer {_start(line)} is not JSON") from None

    def stop(self, grace: float = _GRACE_SECONDS) -> int | None:
        """Close its input, give it a moment to finish, and then end it with all that it started."""
        process, self._process, self._answers = self._process, None, Queue()
        if process is None:
            return None
        threading.Thread(target=_send, args=(process.stdin, None), daemon=True).start()
        try:
            return process.wait(grace)
        except subprocess.TimeoutExpired:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
            return process.wait()

    def _has_ended(self) -> bool:
        return list(self._answers.queue) == [b""]

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        try:
            # Without the variable, a Python script that forgets to flush would seem to hang.
            environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
            process = subprocess.Popen(self._words, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
        except OSError as error:
            raise InputError(f"Cannot start the teacher {self._words[0]!r}: {error.strerror}.") from error
        threading.Thread(target=_listen, args=(process.stdout, self._answers), daemon=True).start()
        self._process = process
        return process


def _send(pipe: IO[bytes], text: str | None) -> None:
    # A program that has ended shows that by its output.
    with contextlib.suppress(OSError, ValueError):
        if text is None:
            pipe.close()
        else:
            pipe.write(text.encode())
            pipe.flush()


def _listen(pipe: IO[bytes], answers: "Queue[bytes]") -> None:
    with pipe:
        while answers.qsize() < 10 and (line := pipe.readline(_LONGEST_ANSWER)):
            if line.strip():
                answers.put(line)
    answers.put(b"")


def _start(line: bytes) -> str:
    return repr(line.decode(errors="replace").strip()[:60])
