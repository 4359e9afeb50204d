"""Timing, with NumPy as users have it."""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def require_plain_blas():
    if {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
        raise SystemExit("Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE: they slow NumPy down.")


def fastest(job, repeats=3):
    """Return the least time of a few runs, and the last result."""
    require_plain_blas()
    times = []
    for _ in range(repeats):
        time.sleep(0.3)  # the other side's idle threads spin for a while
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def watched(process):
    """Return the seconds until it ends, and the most memory that it and its children held at once.

    A page that several of them share is counted once.
    """
    import psutil

    require_plain_blas()
    began, peak, root = time.perf_counter(), 0, psutil.Process(process.pid)
    while True:
        try:
            process.wait(0.05)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(own.memory_full_info().pss for own in (root, *root.children(recursive=True))))
        else:
            break
    if process.returncode:
        raise SystemExit(f"{process.args} failed.")
    return time.perf_counter() - began, peak


def in_fresh_process(function, *arguments):
    """Return the function's result, the process's seconds and its peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "job")).write_bytes(pickle.dumps((Path(sys.argv[0]).stem, function.__name__, arguments)))
        seconds, peak = watched(subprocess.Popen([sys.executable, __file__, path]))
        return pickle.loads(path.read_bytes()), seconds, peak


if __name__ == "__main__":
    module, name, arguments = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(pickle.dumps(getattr(importlib.import_module(module), name)(*arguments)))
