"""Conversion of array-like input to NumPy arrays."""

from typing import Any

import numpy as np

from quickstudy.data.errors import DataError


def to_array(values: Any) -> np.ndarray:
    """Convert an array, nested lists or a tensor on any device to a NumPy array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (
            values.float() if values.dtype.itemsize < 4 and values.is_floating_point() else values
        )
    try:
        return np.asarray(values)
    except TypeError, ValueError:
        raise DataError("the samples do not form one array: they must share one shape") from None
