"""Build a dataset from an array of images."""

import numpy as np
import pandas as pd

from quickstudy.data.builder import RawSamples, build_dataset
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.images.split_names import describe_splits
from quickstudy.data.limits import check_limit
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.image_encoding import infer_image_shape
from quickstudy.data.preprocessing.pixel_range import infer_pixel_fields
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.splitting import hash_samples
from quickstudy.data.tables.labels import infer_label_type, parse_labels


def build_image_array_dataset(
    x: np.ndarray, labels: pd.Series, options: DataOptions, given: np.ndarray | None = None
) -> DatasetSplits:
    """`x` has its channels first, last or not at all. `given` holds predefined split indices."""
    if names := [
        name
        for name in ("ignore", "keep", "categorical", "group", "order_by")
        if getattr(options, name)
    ]:
        raise DataError(f"--{names[0].replace('_', '-')} names columns, and images have none")
    if x.dtype.kind not in "biuf":
        raise DataError(f"pixels must be numbers, not {x.dtype}")
    check_limit("prepared values", x.size, "x")
    shape = infer_image_shape(x.shape[1:], options.image_size if options.image_shape else None)
    samples = label_array(x, labels, given)
    samples.notes.extend([] if given is None else [describe_splits(given)])
    label_type = infer_label_type(labels, samples.classes, is_typed=True)
    return build_dataset(
        samples,
        hash_samples(x),
        lambda training: Preprocessor(
            shape=shape, label_type=label_type, **infer_pixel_fields(training)
        ),
        options,
    )


def label_array(x: np.ndarray, labels: pd.Series, given: np.ndarray | None) -> RawSamples:
    y, classes, notes = parse_labels(labels)
    if (y < 0).any():
        raise DataError(f"y has no class for sample {int(y.argmin())}")
    return RawSamples(x, y, classes, np.arange(len(y)), given=given, notes=notes)
