"""Load a dataset from idx or `.npz` files."""

from pathlib import Path

import pandas as pd

from quickstudy.data.builder import RawSamples
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.images.array_formats import read_labelled_arrays
from quickstudy.data.options import DataOptions
from quickstudy.data.sources.image_arrays import label_array
from quickstudy.data.sources.in_memory import load_array_pair


def load_array_files(options: DataOptions) -> DatasetSplits:
    arrays = read_labelled_arrays(Path(options.data).expanduser())
    return load_array_pair(options, (arrays.x, arrays.labels), arrays.given)


def read_array_samples(path: Path) -> RawSamples:
    """Read a further source, whose samples the main source's preprocessor transforms."""
    arrays = read_labelled_arrays(path)
    return label_array(arrays.x, pd.Series(arrays.labels, name="label"), arrays.given)
