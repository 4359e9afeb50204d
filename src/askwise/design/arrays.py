"""The few array operations that the array API standard leaves to each library."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj, to_device

from askwise.core.errors import InputError
from askwise.core.types import Array, Floats, Positions, Values


def namespace(array: Array) -> Any:
    # NumPy follows the standard itself, and is faster without the wrapper.
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def as_floats(values: object, name: str) -> Array:
    """Return a float32 or float64 array of the library that ``values`` came in, without a copy if possible."""
    try:
        array: Array = values if is_array_api_obj(values) and np.ndim(values) else np.asarray(values)  # type: ignore[arg-type]
        array = array.detach() if hasattr(array, "detach") else array
        xp = namespace(array)
        return array if array.dtype in (xp.float32, xp.float64) else xp.astype(array, xp.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers: {error}") from error


def like(values: object, model: Array, dtype: Any = None) -> Array:
    """Return ``values`` in the library and on the device of ``model``, and by default in its type."""
    if isinstance(values, np.ndarray) and not (isinstance(model, np.ndarray) or values.flags.writeable):
        values = values.copy()  # torch will not share memory that it may not write to
    return namespace(model).asarray(values, dtype=dtype or model.dtype, device=model.device)


def double(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def take(array: Array, rows: Positions) -> Array:
    xp = namespace(array)
    return array[like(rows, array, xp.int64), ...]


def on_host(array: Array) -> Values:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(to_device(array, "cpu"))


def flat(factor: Array) -> Array:
    """View rows x outputs x rank as (rows * outputs) x rank."""
    return namespace(factor).reshape(factor, (factor.shape[0] * factor.shape[1], factor.shape[2]))


def times(factor: Array, matrix: Array) -> Array:
    """Multiply a factor by a matrix in one product, where ``@`` would make one for each row."""
    product = flat(factor) @ like(matrix, factor)
    return namespace(factor).reshape(product, (*factor.shape[:2], matrix.shape[1]))


def diagonal_blocks(diagonals: Array) -> Array:
    """Turn rows x outputs into rows x outputs x outputs."""
    return diagonals[:, :, None] * like(np.eye(diagonals.shape[1]), diagonals)


def softmax(scores: Array) -> Floats:
    """Work in the library of ``scores``."""
    xp = namespace(scores)
    exponentials = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    probabilities: Floats = exponentials / xp.sum(exponentials, axis=-1, keepdims=True)
    return probabilities
