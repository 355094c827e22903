"""Read the inputs of `predict` (images, directories or tables) and preprocess them."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from quickstudy.data.errors import DataError
from quickstudy.data.images.archives import unpack_archive
from quickstudy.data.images.discovery import is_image_file, list_files
from quickstudy.data.limits import check_limit
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.text_format import sort_naturally
lazy from quickstudy.data.preprocessing.table_encoding import read_table_with_schema


def read_inputs(
    paths: Sequence[str | Path],
    preprocessor: Preprocessor,
    encoding: str = "utf-8",
    notes: list[str] | None = None,
) -> tuple[list[str], np.ndarray]:
    """Return the sample names and the preprocessed samples. A row is named like `file.csv:3`.

    What the reader skipped, imputed or did not recognize is appended to `notes`.
    """
    if not paths:
        raise DataError("give at least one image, directory or table")
    names: list[str] = []
    parts = []
    with ExitStack() as stack:
        batches: list[tuple[Path | None, Any]] = []  # adjacent image files form one, without path
        for path in (Path(each).expanduser() for each in paths):
            if not os.path.exists(path):
                raise DataError(f"no such file or directory: {str(path)!r}")
            unpacked = stack.enter_context(unpack_archive(path, encoding))
            if unpacked.is_dir() or is_image_file(unpacked.name):
                files = _list_images(unpacked, preprocessor)
                names += [str(path) + file.removeprefix(str(unpacked)) for file in files]
                if not batches or batches[-1][0]:
                    batches.append((None, []))
                batches[-1][1].extend(files)
            elif preprocessor.columns:
                frame, reader_notes = read_table_with_schema(unpacked, encoding, preprocessor.table)
                names += [f"{path}:{row}" for row in frame.index]
                batches.append((path, frame))
                if notes is not None:
                    notes += [f"{path}: {note}" for note in reader_notes]
            else:
                raise DataError(f"{path}: this model takes images, such as .png or .jpg files")
            check_limit("prepared values", len(names) * math.prod(preprocessor.shape), "the input")
        for table_path, raw in batches:
            try:
                parts.append(preprocessor.transform(raw, notes))
            except DataError as error:
                raise DataError(f"{table_path}: {error}") if table_path else error from None
    return names, np.concatenate(parts) if parts[1:] else parts[0]


def _list_images(path: Path, preprocessor: Preprocessor) -> list[str]:
    if not preprocessor.accepts_image_files:
        raise DataError(f"{path}: this model takes a table's rows, not images or directories")
    if not path.is_dir():
        return [str(path)]
    images, _ = list_files(path)
    if not images:
        raise DataError(f"{path} holds no images")
    return [os.path.join(path, name) for name in sort_naturally(images)]
