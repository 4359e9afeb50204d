"""The covariance of a model's predictions, held as a thin factor."""

from typing import Self

import numpy as np

from askwise.core.errors import InputError, TooLargeError
from askwise.core.executor import chunks, map_threads
from askwise.core.types import Array, Positions
from askwise.design.arrays import as_floats, double, flat, like, namespace, take, times

MAX_DENSE_SIZE = 10_000
MAX_RANK = 8_192
_CHUNK_VALUES = 2**18


class Covariance:
    """``V = factor @ factor.T + diag(residual)``, and the noise variance that a new label would have.

    ``factor`` is rows x rank, or rows x outputs x rank. ``noise`` and ``residual`` are each one number,
    one per row, or rows x outputs (1 x outputs serves every row). Arrays of any library that follows the
    array API standard stay in that library, and are never written to.

    >>> Covariance([[3.0, 4.0], [1.0, 0.0]], residual=0.5).variance()
    array([25.5,  1.5])
    """

    def __init__(self, factor: Array, noise: Array = 1.0, residual: Array = 0.0) -> None:
        factor = as_floats(factor, "factor")
        if factor.ndim not in (2, 3) or 0 in factor.shape[1:]:
            raise InputError(f"The factor must be rows x rank or rows x outputs x rank, not {tuple(factor.shape)}.")
        if factor.shape[-1] > MAX_RANK:
            raise TooLargeError(
                f"The factor has rank {factor.shape[-1]:,} and the limit is {MAX_RANK:,}. "
                "Multiply it by a random matrix with fewer columns."
            )
        self.factor = factor
        self.blocks = factor if factor.ndim == 3 else factor[:, None, :]
        self.noise = self._per_output(noise, "noise")
        self.residual = self._per_output(residual, "residual")

    @classmethod
    def from_dense(cls, matrix: Array, noise: Array = 1.0) -> Self:
        """Factor a symmetric, positive semi-definite rows x rows matrix."""
        matrix = as_floats(matrix, "matrix")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"A dense covariance must be square, not {tuple(matrix.shape)}.")
        require_dense_size(matrix.shape[0], "Pass a thin factor to Covariance instead", MAX_RANK)
        xp = namespace(matrix)
        tolerance = xp.finfo(matrix.dtype).eps ** 0.5 * float(xp.max(xp.abs(matrix)))
        if not float(xp.max(xp.abs(matrix - matrix.mT))) <= tolerance:
            raise InputError("A dense covariance must be finite and symmetric.")
        values, vectors = xp.linalg.eigh(double(matrix))
        if float(values[0]) < -tolerance * matrix.shape[0]:
            raise InputError(f"A covariance cannot have a negative eigenvalue ({float(values[0]):.3g}).")
        return cls(vectors * xp.sqrt(xp.clip(values, 0, None)), noise)

    def __len__(self) -> int:
        return int(self.blocks.shape[0])

    def __repr__(self) -> str:
        return f"Covariance(rows={len(self)}, outputs={self.outputs}, rank={self.rank})"

    @property
    def outputs(self) -> int:
        return int(self.blocks.shape[1])

    @property
    def rank(self) -> int:
        return int(self.blocks.shape[2])

    def variance(self) -> Array:
        """Return each row's variance, summed over its outputs."""
        xp = namespace(self.blocks)
        return xp.sum(xp.linalg.vecdot(self.blocks, self.blocks) + self.residual, axis=1)

    def dense(self) -> Array:
        """Return V itself, with the outputs of a row next to each other."""
        require_dense_size(len(self) * self.outputs, "Use variance() and select(), which work on the factor")
        xp, factor = namespace(self.blocks), double(flat(self.blocks))
        identity = xp.eye(factor.shape[0], dtype=xp.float64, device=factor.device)
        return factor @ factor.mT + identity * xp.reshape(self.residual, (-1,))

    def take(self, rows: Positions) -> "Covariance":
        """Return the covariance of these rows alone."""
        return Covariance(*(take(part, rows) for part in (self.factor, self.noise, self.residual)))

    def after(self, H: Array) -> "Covariance":
        """Return the covariance that remains once the batch that gave ``H`` is labelled.

        That batch may come from another pool, if its factor came from the same source.
        """
        H = as_floats(H, "matrix H")
        if tuple(H.shape) != (self.rank, self.rank):
            raise InputError(f"H is {tuple(H.shape)}, but this factor has rank {self.rank}.")
        factor = namespace(self.blocks).reshape(times(self.blocks, H), self.factor.shape)
        return Covariance(factor, self.noise, self.residual)

    def row_chunks(self) -> list[slice]:
        """Cut the rows into parts that fit a core's cache."""
        size = max(_CHUNK_VALUES // (self.outputs * self.rank), 8 * self.rank)
        return chunks(len(self), size)

    def gram(self, weights: Array | None = None) -> Array:
        """Return ``factor.T @ diag(weights) @ factor`` in float64."""
        xp = namespace(self.blocks)

        def of_chunk(rows: slice) -> Array:
            part = self.blocks[rows]
            if weights is not None:
                part = part * like(xp.sqrt(weights[rows]), part)[:, None, None]
            with np.errstate(all="ignore"):
                return double(flat(part).mT @ flat(part))

        gram: Array = sum(map_threads(of_chunk, self.row_chunks()))
        if not xp.all(xp.isfinite(gram)):
            raise InputError("The factor holds NaN, infinity or numbers too large to square.")
        return gram

    def _per_output(self, values: Array, name: str) -> Array:
        xp, shape = namespace(self.blocks), tuple(self.blocks.shape[:2])
        array = like(as_floats(values, name), self.blocks, xp.float64)
        array = xp.reshape(array, (-1, 1)) if array.ndim < 2 else array
        if array.ndim > 2 or any(got not in (1, want) for got, want in zip(array.shape, shape, strict=True)):
            raise InputError(f"The {name} must be one number, one per row, or rows x outputs {shape}.")
        if not xp.all(xp.isfinite(array) & (array >= 0)):
            raise InputError(f"The {name} is a variance, so it must be finite and not negative.")
        return xp.broadcast_to(array, shape)


def stack(first: Covariance, second: Covariance) -> Covariance:
    """Join the rows of two covariances that came from one source."""
    if (first.outputs, first.rank) != (second.outputs, second.rank):
        raise InputError(f"{first} and {second} differ in outputs or rank. Take both from one source.")
    xp = namespace(first.blocks)
    pairs = (first.blocks, second.blocks), (first.noise, second.noise), (first.residual, second.residual)
    return Covariance(*(xp.concat(pair) for pair in pairs))


def require_dense_size(size: int, remedy: str, limit: int = MAX_DENSE_SIZE) -> None:
    if size > limit:
        raise TooLargeError(
            f"This needs a dense {size:,} x {size:,} matrix ({8 * size**2 / 1e9:,.2f} GB), "
            f"and the limit is {limit:,} rows. {remedy}."
        )
