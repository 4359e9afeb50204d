"""The BLAS shortcuts.

Of a symmetric NumPy matrix of middling size, only the lower triangle is kept up to date. One too large for any cache is
kept whole, so that a product with a sparse vector need read only some of its rows.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import get_blas_funcs

from askwise.core.executor import every_thread
from askwise.core.types import Array

MOST_WAITING = 128
_LEAST_SIZE = 512
_FEW_VECTORS = 6
_SHARED_SIZE = 4_096
_SPARSE_SHARE, _MOST_RUNS = 0.4, 200


def _is_halved(stack: Array) -> bool:
    return isinstance(stack, np.ndarray) and stack.shape[-1] >= _LEAST_SIZE


def _is_huge(stack: Array) -> bool:
    return isinstance(stack, np.ndarray) and stack.shape[-1] > _SHARED_SIZE


def _threads_for(size: int) -> AbstractContextManager[None]:
    return every_thread() if size > _SHARED_SIZE else nullcontext()


def subtract_projection(product: Array, vectors: Array, U: Array) -> None:
    """``product -= vectors U'U``, group by group."""
    # A short U belongs beside a square matrix, and waking NumPy's threads would stall those of SciPy.
    with _threads_for(U.shape[2] * (U.shape[1] > MOST_WAITING)):
        if (
            _is_huge(U)
            and vectors.shape[:2] == (1, 1)
            and U.shape[1] > _LEAST_SIZE
            and (runs := _filled_runs(vectors[0, 0]))
        ):
            product -= sum(U[0, :, start:stop] @ vectors[0, 0, start:stop] for start, stop in runs) @ U[0]
        else:
            product -= (vectors @ U.mT) @ U


def symmetric_product(vectors: Array, stack: Array) -> Array:
    """Multiply groups x vectors x size by groups x size x size."""
    if not _is_halved(stack):
        return vectors * stack if stack.shape[-1] == 1 else vectors @ stack
    by_vector, by_matrix, by_rows = get_blas_funcs(("symv", "symm", "gemv"), (stack,))
    product = np.zeros_like(vectors)
    with _threads_for(stack.shape[-1]):
        for rows, matrix, result in zip(vectors, stack, product, strict=True):
            used = np.flatnonzero(rows.any(axis=1))
            if len(used) > _FEW_VECTORS:
                result[used] = by_matrix(1.0, matrix.T, rows[used].T).T
                continue
            for place in used:
                runs = _filled_runs(rows[place]) if _is_huge(stack) else []
                for start, stop in runs:
                    result[place] += by_rows(1.0, matrix[start:stop].T, rows[place, start:stop])
                if not runs:
                    result[place] = by_vector(1.0, matrix.T, rows[place])
    return product


def _filled_runs(vector: Array) -> list[list[int]]:
    """Return where each run of entries other than zero starts and stops, or nothing if the vector is too full."""
    edges = np.flatnonzero(np.diff(filled := vector != 0, prepend=False, append=False)).reshape(-1, 2)
    return edges.tolist() if len(edges) <= _MOST_RUNS and filled.mean() < _SPARSE_SHARE else []


def subtract_gram(stack: Array, vectors: Array, factor: float) -> None:
    """Set each matrix to ``factor * (matrix - vectors' vectors)``, in place."""
    if _is_halved(stack):
        by_half, by_whole = get_blas_funcs(("syrk", "gemm"), (stack,))
        with _threads_for(stack.shape[-1]):
            for rows, matrix in zip(vectors, stack, strict=True):
                if _is_huge(stack):
                    by_whole(-factor, rows.T, rows.T, factor, matrix.T, trans_b=True, overwrite_c=True)
                else:
                    by_half(-factor, rows.T, beta=factor, c=matrix.T, overwrite_c=True)
    else:
        stack -= (vectors * vectors).sum(1)[..., None] if stack.shape[-1] == 1 else vectors.mT @ vectors
        stack *= factor


def complete(stack: Array) -> None:
    """Make sure that huge matrices are whole, since a stored one may have only its lower triangle."""
    for matrix in stack if _is_huge(stack) else ():
        for start in range(0, len(matrix), _LEAST_SIZE):
            stop = start + _LEAST_SIZE
            matrix[start:stop, stop:] = matrix[stop:, start:stop].T
            matrix[start:stop, start:stop] = np.tril(corner := matrix[start:stop, start:stop]) + np.tril(corner, -1).T


def whole(stack: Array) -> Array:
    """Return the matrices with both triangles filled in."""
    return np.tril(stack) + np.tril(stack, -1).mT if _is_halved(stack) else (stack + stack.mT) / 2
