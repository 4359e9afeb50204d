"""Runs a Python function ``teacher(position, row)`` as a program, so that its crash or hang is not askwise's."""

import json
import os
import sys
import traceback

from askwise.core.errors import InputError
from askwise.core.importing import import_object

CANNOT_LOAD = 127  # as a shell says of a command that it cannot find
ERROR_KEY = "askwise_error"


def describe(error: BaseException) -> str:
    """Return one line, since a solver may fail on many rows."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return f"{cause[:300]} ({place.filename}, line {place.lineno})"


def serve(name: str) -> None:
    # Whatever the function prints, even from C, goes to standard error and not among the answers.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        try:
            teacher = import_object(name, "teacher")
        except InputError as error:
            print(error, file=sys.stderr)
            sys.exit(CANNOT_LOAD)
        for line in sys.stdin:
            row = json.loads(line)
            try:
                answer = json.dumps(teacher(row.pop("askwise_row") - 1, row), default=lambda array: array.tolist())
            except Exception as error:
                answer = json.dumps({ERROR_KEY: describe(error)})
            print(answer, file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
