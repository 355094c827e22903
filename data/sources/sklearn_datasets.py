"""scikit-learn's copies of iris and digits. They are loaded like any other table."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.options import DataOptions
from quickstudy.data.sources.table import build_table_dataset

IRIS_FEATURES = ("sepal length", "sepal width", "petal length", "petal width")
IRIS_SPECIES = ("setosa", "versicolor", "virginica")


def load_iris(options: DataOptions) -> DatasetSplits:
    names = [f"{measure} (cm)" for measure in IRIS_FEATURES]  # as `load_iris` names them
    frame = _read_bundled_csv("iris.csv", [*names, "species"], skip=1)
    frame["species"] = [IRIS_SPECIES[index] for index in frame["species"]]
    dataset = build_table_dataset(frame, options.model_copy(update={"label": "species"}), [])
    columns = tuple(
        column.model_copy(update={"aliases": (column.name.removesuffix(" (cm)"),)})
        for column in dataset.preprocessor.columns
    )
    return replace(
        dataset, preprocessor=dataset.preprocessor.model_copy(update={"columns": columns})
    )


def load_digits(options: DataOptions) -> DatasetSplits:
    names = [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]
    frame = _read_bundled_csv("digits.csv.gz", [*names, "digit"])
    options = options.model_copy(update={"label": "digit", "image_shape": (8, 8)})
    return build_table_dataset(frame, options, [], max_pixel_value=16, dark_background=True)


def _read_bundled_csv(file: str, names: list[str], skip: int = 0) -> pd.DataFrame:
    """Read from the package's directory, since importing scikit-learn takes a second."""
    spec = find_spec("sklearn")
    assert spec is not None and spec.origin is not None
    path = Path(spec.origin).parent / "datasets" / "data" / file
    frame = pd.read_csv(path, names=names, skiprows=skip)
    return frame.set_axis(frame.index + 1)
