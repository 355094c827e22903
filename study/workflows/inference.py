"""Run a saved model on files or in-memory data. Imports no store, so a served model needs none."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quickstudy.data.prediction_inputs import read_inputs
from quickstudy.study.predictor import SavedModel, compute_probabilities


def predict_in_memory(
    model: SavedModel, inputs: Any, with_probabilities: bool = False
) -> pd.DataFrame:
    """Predict on a DataFrame, an array or a list of images. Labels have their training type."""
    notes: list[str] = []
    x = model.preprocessor.transform(inputs, notes)
    print_notes(notes)
    index = inputs.index if isinstance(inputs, pd.DataFrame) else None
    probabilities = compute_probabilities(model, x, index)
    return pd.DataFrame(_build_columns(model, probabilities, with_probabilities), index)


def predict_files(
    model: SavedModel,
    paths: Sequence[str | Path],
    encoding: str,
    with_probabilities: bool = False,
    as_text: bool = False,
) -> dict[str, list[Any]]:
    """Return the columns `input`, `label`, `probability` and, if requested, `probabilities`."""
    notes: list[str] = []
    names, x = read_inputs(paths, model.preprocessor, encoding, notes)
    print_notes(notes)
    probabilities = compute_probabilities(model, x, names)
    return {"input": names} | _build_columns(model, probabilities, with_probabilities, as_text)


def print_notes(notes: list[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _build_columns(
    model: SavedModel, probabilities: np.ndarray, with_probabilities: bool, as_text: bool = False
) -> dict[str, list[Any]]:
    labels = model.classes if as_text else model.preprocessor.convert_labels(model.classes)
    columns = {
        "label": [labels[index] for index in probabilities.argmax(1).tolist()],
        "probability": probabilities.max(1).tolist(),
    }
    if with_probabilities:
        columns["probabilities"] = [
            dict(zip(model.classes, row, strict=True)) for row in probabilities.tolist()
        ]
    return columns
