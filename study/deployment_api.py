"""The Python API of a study's saved model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

from quickstudy.study.config.keywords import name_keywords_in_errors
lazy from quickstudy.study.storage.urls import resolve_storage_urls
lazy from quickstudy.study.workflows.evaluate import ModelEvaluation, evaluate_model
lazy from quickstudy.study.workflows.export import export_model
lazy from quickstudy.study.workflows.inference import predict_files, predict_in_memory
lazy from quickstudy.study.workflows.predict import load_predictor


@name_keywords_in_errors()
def predict(
    study: str,
    inputs: Any,
    *,
    probabilities: bool = False,
    encoding: str = "utf-8",
    storage: str | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """Predict with a study's saved model. Imputed and unknown cells are counted on stderr.

    Args:
        study: The study name.
        inputs: Paths of images, directories, archives or tables; a DataFrame; or an array.
        probabilities: Whether to add the column `probabilities`: class name to probability.
        encoding: The text encoding of table files.
        storage: Optuna's database URL. Default: `$OPTUNA_STORAGE`, or `./optuna.db`.
        tracking_uri: MLflow's tracking URI. Default: `$MLFLOW_TRACKING_URI`, or `./mlflow.db`.

    Returns:
        One row per sample, with `label` (of the training labels' type) and `probability`, and
        `input` for paths.

    Example:
        >>> print(predict("birds", "new.csv").label)
    """
    model = load_predictor(resolve_storage_urls(storage, tracking_uri), study)
    paths = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return pd.DataFrame(predict_files(model, paths, encoding, probabilities))
    return predict_in_memory(model, inputs, probabilities)


@name_keywords_in_errors()
def evaluate(
    study: str,
    data: Any,
    *,
    label: str | None = None,
    encoding: str = "utf-8",
    storage: str | None = None,
    tracking_uri: str | None = None,
) -> ModelEvaluation:
    """Measure a study's saved model on new labelled data.

    Args:
        study: The study name.
        data: A path in any format that `search` reads, a DataFrame or an `(x, y)` pair.
        label: The label column, if its name differs from that in training.
        encoding: As in `predict`.
        storage: As in `predict`.
        tracking_uri: As in `predict`.

    Example:
        >>> print(evaluate("birds", "labelled.csv").accuracy)
    """
    model = load_predictor(resolve_storage_urls(storage, tracking_uri), study)
    return evaluate_model(model, data, label, encoding)


@name_keywords_in_errors()
def export(
    study: str,
    *,
    format: Literal["onnx", "lightning"],
    out: str | Path,
    storage: str | None = None,
    tracking_uri: str | None = None,
) -> Path:
    """Export a study's saved model, and return the file's path.

    Args:
        study: The study name.
        format: `onnx`, which needs the extra `onnx`, or `lightning` for a checkpoint.
        out: The output file. Only a file that Quickstudy wrote is replaced.
        storage: As in `predict`.
        tracking_uri: As in `predict`.

    Example:
        >>> path = export("birds", format="onnx", out="birds.onnx")
    """
    model = load_predictor(resolve_storage_urls(storage, tracking_uri), study)
    return export_model(model, format, Path(out)).path
