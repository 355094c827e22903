from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from quickstudy.data.options import DataOptions
from quickstudy.data.sources import load


@pytest.fixture(scope="session")
def load_dataset():
    """`load_dataset(path or name or DataFrame or pair, **options)`."""

    def dataset(data, /, **options):
        if isinstance(data, str | Path):
            return load(DataOptions(data=str(data), **options))
        return load(DataOptions(**options), data)

    return dataset


@pytest.fixture
def write_images(tmp_path):
    """`write_images("cat", "val/dog")` fills those directories with noise; returns their root."""
    rng = np.random.default_rng(0)

    def write(*directories, count=5, shape=(8, 8), root="images", name="{}.png"):
        for directory in directories:
            (tmp_path / root / directory).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                noise = Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8))
                noise.save(tmp_path / root / directory / name.format(index))
        return tmp_path / root

    return write


@pytest.fixture
def birds():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "wing": rng.uniform(5, 30, 40).round(2),
            "mass": rng.integers(-900, 4000, 40),
            "site": rng.choice(["Zürich", "New York", "Köln"], 40),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=40), "D"),
            "species": ["finch", "robin"] * 20,
        }
    )


@pytest.fixture
def write_table(tmp_path):
    """Write a DataFrame as CSV, or text as it is, and return the path."""

    def write(content, name="table.csv", encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
