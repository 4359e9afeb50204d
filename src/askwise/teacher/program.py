"""A teacher in another process, which reads one JSON object a line and answers with one JSON value a line."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from queue import Queue
from typing import IO, Any

import psutil  # type: ignore[import-untyped]

from askwise.core.errors import InputError
from askwise.teacher.command import Command
from askwise.teacher.messages import TeacherError
from askwise.teacher.serve import CANNOT_LOAD, ERROR_KEY

_LONGEST_ANSWER = 2**20
_GRACE_SECONDS, _MOMENT_SECONDS = 2, 0.2


class Program:
    """Starts at the first question, and again whenever it has left. Any thread may ``kill`` it, which is final."""

    def __init__(self, command: Command) -> None:
        self._command, self._starting, self._is_killed = command, threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None
        self._answers: Queue[bytes] = Queue()
        self._answers_once = False

    def ask(self, question: dict[str, Any]) -> Any:
        if self._process is not None and self._has_ended():
            self.close()
        if not self._answers.empty():
            raise TeacherError(f"it wrote {_start(self._answers.get())} unasked; logs belong on standard error")
        is_fresh, process = self._process is None, self._process or self._start()
        # In a thread, since a program that never reads would block a long question.
        threading.Thread(target=_send, args=(process.stdin, json.dumps(question) + "\n"), daemon=True).start()
        if not (line := self._answers.get()):
            status = self.close()
            if status == 0 and not is_fresh:
                self._answers_once = True
                return self.ask(question)  # it answers one question a run, and was already on its way out
            _kill_group(process)
            if status == CANNOT_LOAD and self._command.is_function:
                raise InputError(f"Cannot start the teacher {self._command.text!r}. The line above says why.")
            raise TeacherError(f"it ended with status {status} and no answer")
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            raise TeacherError(f"its answer {_start(line)} is not JSON") from None
        if isinstance(answer, dict) and ERROR_KEY in answer:
            self.close()
            raise TeacherError(str(answer[ERROR_KEY]))
        if is_fresh and not self._command.is_function:
            self._require_no_crash(process)
        return answer

    def close(self) -> int | None:
        """Close its input, give it a moment to finish, and return its status."""
        if (process := self._process) is None:
            return None
        threading.Thread(target=_send, args=(process.stdin, None), daemon=True).start()
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            _kill_tree(process)
        self._process, self._answers = None, Queue()
        return process.returncode

    def kill(self) -> None:
        """End it at once, with all that it started."""
        with self._starting:
            self._is_killed, process = True, self._process
        if process is not None:
            _kill_tree(process)
            threading.Thread(target=_send, args=(process.stdin, None), daemon=True).start()

    def _require_no_crash(self, process: "subprocess.Popen[bytes]") -> None:
        """A program that answers one question a run may print something, and only then fail."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(_GRACE_SECONDS if self._answers_once else _MOMENT_SECONDS)
            self._answers_once = True
            if status:
                raise TeacherError(f"it ended with status {status} after its answer")

    def _has_ended(self) -> bool:
        return list(self._answers.queue) == [b""]

    def _start(self) -> "subprocess.Popen[bytes]":
        words = self._command.words
        with self._starting:
            if self._is_killed:
                raise TeacherError("it was ended")
            try:
                self._process = process = subprocess.Popen(
                    words,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    # Without the variable, a Python script that forgets to flush would seem to hang.
                    env={**os.environ, "PYTHONUNBUFFERED": "1"},
                    # A group of its own, which the terminal's Ctrl-C does not reach.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except OSError as error:
                raise InputError(f"Cannot start the teacher {words[0]!r}: {error.strerror}.") from error
        threading.Thread(target=_listen, args=(process.stdout, self._answers), daemon=True).start()
        return process


def _kill_tree(process: "subprocess.Popen[bytes]") -> None:
    """Its descendants may have left its group, as under mpirun, and its group may hold orphans."""
    descendants: list[Any] = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    _kill_group(process)
    process.kill()
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            descendant.kill()
    process.wait()


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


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
