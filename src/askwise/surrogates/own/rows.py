"""Rows in the containers of a user's framework, as askwise takes them."""

import sys
from typing import Any

from askwise.core.errors import InputError
from askwise.core.types import Rows
from askwise.surrogates.deep.estimator import Deep


def plain_rows(rows: Rows, model: Any = None) -> Rows:
    """Read a torch ``Dataset`` or ``DataLoader`` as ``model`` takes it, and leave other rows as they are."""
    if any(kind.__name__ in ("DatasetV2", "PyDataset") for kind in type(rows).__mro__):
        raise InputError("The batches of a tf.data or Keras dataset have no positions. Pass its rows as arrays.")
    if "torch" not in sys.modules:
        return rows
    from askwise.surrogates.own.torch_rows import plain

    return plain(rows, model.network if isinstance(model, Deep) else model)
