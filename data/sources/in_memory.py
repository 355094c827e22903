"""Data given from Python: a DataFrame, or an (x, y) pair."""

from typing import Any

import numpy as np
import pandas as pd

from quickstudy.data.builder import RawSamples
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_table_size
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.arrays import to_array
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.preprocessing.table_encoding import assign_column_names
from quickstudy.data.sources.image_arrays import build_image_array_dataset, label_array
from quickstudy.data.sources.table import build_table_dataset, select_further_rows
from quickstudy.data.tables.column_names import deduplicate_names


def load_dataframe(options: DataOptions, frame: pd.DataFrame) -> DatasetSplits:
    if frame.empty:
        raise DataError("the DataFrame holds no rows")
    return build_table_dataset(frame.reset_index(drop=True), options, [])


def load_array_pair(
    options: DataOptions, pair: tuple[Any, Any], given: np.ndarray | None = None
) -> DatasetSplits:
    """Load (x, y), matched by position. `given` holds predefined split indices."""
    x, labels = _unpack_pair(pair)
    if x.ndim > 2:
        return build_image_array_dataset(x, labels, options, given)
    check_table_size(len(x), x.shape[1], "x")
    if not isinstance(x, pd.DataFrame):  # an array's columns were chosen, so all of them are used
        x = pd.DataFrame(x.astype(np.uint8) if x.dtype == bool else x)
        options = options.model_copy(update={"keep": tuple(map(str, x.columns))})
    *header, label = deduplicate_names([*x.columns, labels.name])
    frame = pd.concat(
        [x.set_axis(header, axis=1).reset_index(drop=True), labels.rename(label)], axis=1
    )
    return build_table_dataset(frame, options.model_copy(update={"label": label}), [], given)


def read_in_memory_samples(
    data: Any, options: DataOptions, preprocessor: Preprocessor
) -> RawSamples:
    """Read a DataFrame or an (x, y) pair that has the form of the training data."""
    if isinstance(data, pd.DataFrame):
        if preprocessor.label is None:
            raise DataError("expected an (x, y) pair of images and labels, not a DataFrame")
        frame = assign_column_names(data, preprocessor.table).reset_index(drop=True)
    else:
        x, labels = _unpack_pair(data)
        if x.ndim > 2 or preprocessor.label is None:
            return label_array(x, labels, None)
        frame = assign_column_names(x, preprocessor.table).reset_index(drop=True)
        frame = frame.assign(**{preprocessor.label: labels})
    return select_further_rows(frame, options, preprocessor, [])


def _unpack_pair(pair: tuple[Any, Any]) -> tuple[Any, pd.Series]:
    x = pair[0].to_frame() if isinstance(pair[0], pd.Series) else pair[0]
    x = x if isinstance(x, pd.DataFrame) else to_array(x)
    labels = _to_label_series(pair[1])
    if x.ndim not in (2, 3, 4) or not x.size:
        raise DataError(f"x must hold rows or images, but has shape {x.shape}")
    if len(x) != len(labels):
        raise DataError(f"x has {len(x):,} samples, but y has {len(labels):,}")
    return x, labels


def _to_label_series(y: Any) -> pd.Series:
    name = y.name if isinstance(y, pd.Series) and y.name is not None else "label"
    values = to_array(y)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise DataError(f"y must hold one class for each sample, but has shape {values.shape}")
    return pd.Series(values.ravel(), name=name)
