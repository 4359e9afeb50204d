"""The BLAS shortcuts. Of a large symmetric NumPy matrix, only the lower triangle is kept up to date."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import get_blas_funcs

from askwise.core.executor import every_thread
from askwise.core.types import Array

MOST_WAITING = 128
_LEAST_SIZE = 512
_FEW_VECTORS = 6
_SHARED_SIZE = 4_096


def _is_halved(stack: Array) -> bool:
    return isinstance(stack, np.ndarray) and stack.shape[-1] >= _LEAST_SIZE


def _threads_for(size: int) -> AbstractContextManager[None]:
    return every_thread() if size > _SHARED_SIZE else nullcontext()


def subtract_projection(product: Array, vectors: Array, U: Array) -> None:
    """``product -= vectors U'U``, group by group."""
    # A short U belongs beside a square matrix, and waking NumPy's threads would stall those of SciPy.
    with _threads_for(U.shape[2] * (U.shape[1] > MOST_WAITING)):
        product -= (vectors @ U.mT) @ U


def symmetric_product(vectors: Array, stack: Array) -> Array:
    """Multiply groups x vectors x size by groups x size x size."""
    if not _is_halved(stack):
        return vectors * stack if stack.shape[-1] == 1 else vectors @ stack
    by_vector, by_matrix = get_blas_funcs(("symv", "symm"), (stack,))
    product = np.zeros_like(vectors)
    with _threads_for(stack.shape[-1]):
        for rows, matrix, result in zip(vectors, stack, product, strict=True):
            used = np.flatnonzero(rows.any(axis=1))
            if len(used) > _FEW_VECTORS:
                result[used] = by_matrix(1.0, matrix.T, rows[used].T).T
            else:
                for place in used:
                    result[place] = by_vector(1.0, matrix.T, rows[place])
    return product


def subtract_gram(stack: Array, vectors: Array, factor: float) -> None:
    """Set each matrix to ``factor * (matrix - vectors' vectors)``, in place."""
    if _is_halved(stack):
        update = get_blas_funcs("syrk", (stack,))
        with _threads_for(stack.shape[-1]):
            for rows, matrix in zip(vectors, stack, strict=True):
                update(-factor, rows.T, beta=factor, c=matrix.T, overwrite_c=True)
    else:
        stack -= (vectors * vectors).sum(1)[..., None] if stack.shape[-1] == 1 else vectors.mT @ vectors
        stack *= factor


def whole(stack: Array) -> Array:
    """Return the matrices with both triangles filled in."""
    return np.tril(stack) + np.tril(stack, -1).mT if _is_halved(stack) else (stack + stack.mT) / 2
