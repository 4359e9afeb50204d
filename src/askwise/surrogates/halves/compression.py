"""From contrasts to the factor of a covariance with few outputs."""

from askwise.core.types import Array
from askwise.design.arrays import namespace

MAX_CLASS_OUTPUTS = 4


def compressed(factor: Array, classify: bool) -> tuple[Array, Array]:
    """Return rows x outputs x rank, and a residual for each row and output.

    Two classes are one output. Of many, each row keeps the four that vary most, and the rest go into its residual.
    """
    xp, width = namespace(factor), factor.shape[1]
    if not classify or width <= MAX_CLASS_OUTPUTS:
        factor = factor[:, 1:] if classify and width == 2 else factor
        return factor, xp.zeros_like(factor[:, :, 0])
    variance = xp.linalg.vecdot(factor, factor)
    order = xp.argsort(-variance, axis=1, stable=True)
    rows = xp.arange(len(factor), device=factor.device)[:, None]
    dropped = xp.sum(variance[rows, order[:, MAX_CLASS_OUTPUTS:]], axis=1, keepdims=True)
    kept = factor[rows, order[:, :MAX_CLASS_OUTPUTS]]
    return kept, xp.zeros_like(kept[:, :, 0]) + dropped / MAX_CLASS_OUTPUTS
