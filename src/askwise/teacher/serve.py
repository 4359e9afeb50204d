"""Runs a Python function ``teacher(position, row)`` as a program, so that its crash or hang is not askwise's."""

import json
import os
import sys

from askwise.core.errors import InputError
from askwise.core.importing import import_object


def serve(name: str) -> None:
    # Whatever the function prints, even from C, goes to standard error and not among the answers.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        teacher = import_object(name, "teacher")
        for line in sys.stdin:
            row = json.loads(line)
            label = teacher(row.pop("askwise_row") - 1, row)
            print(json.dumps(label, default=lambda array: array.tolist()), file=answers, flush=True)


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except InputError as error:
        sys.exit(str(error))
