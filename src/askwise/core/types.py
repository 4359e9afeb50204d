"""Names for the kinds of value that pass between the parts."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Positions: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = NDArray[Any]

# An array of any library that follows the array API standard.
Array: TypeAlias = Any
# Dataset as the user has them: an array, a sparse matrix, a data frame or a list.
Rows: TypeAlias = Any

Task: TypeAlias = Literal["regression", "classification"]

# What a model is given: askwise's features, the rows as they came, or those rows with no roles found for their columns.
Reads: TypeAlias = Literal["features", "rows", "tensors"]
