"""Timing, with NumPy as users have it."""

import os
import time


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
