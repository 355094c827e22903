"""The loader module that every stored MLmodel file names, and MLflow's pyfunc interface."""

import base64
import inspect
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from mlflow.exceptions import MlflowException

from quickstudy.data.errors import DataError
from quickstudy.data.preprocessing.image_encoding import to_sample_batch
from quickstudy.study.checkpoint_model import load_saved_model
from quickstudy.study.errors import InputError
from quickstudy.study.predictor import SavedModel
from quickstudy.study.workflows.inference import predict_in_memory

# Set by MLflow's scoring server and by Databricks Model Serving.
_SERVING_VARIABLES = (
    "_MLFLOW_IS_IN_SERVING_ENVIRONMENT",
    "IS_IN_DB_MODEL_SERVING_ENV",
    "IS_IN_DATABRICKS_MODEL_SERVING_ENV",
)
_CLASSIFIER_EVALUATOR = "mlflow.models.evaluation.evaluators.classifier"


class PyfuncModel:
    def __init__(self, model: SavedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame | np.ndarray:
        """Return the columns `label` and `probability`; to `mlflow.models.evaluate`, the labels."""
        try:
            predictions = predict_in_memory(self.model, self._convert_input(model_input))
        except (DataError, InputError) as error:
            if _is_serving():  # the server tells its client the cause only of MLflow's own errors
                raise MlflowException.invalid_parameter_value(str(error)) from None
            raise
        predictions = predictions.reset_index(drop=True)
        return predictions["label"].to_numpy() if _is_evaluating() else predictions

    def _convert_input(self, model_input: Any) -> Any:
        """Take images out of a single column. A server's client sends base64, never a path."""
        if isinstance(model_input, dict):
            model_input = pd.DataFrame(
                {name: np.atleast_1d(values).tolist() for name, values in model_input.items()}
            )
        if not self.model.preprocessor.accepts_image_files:
            return model_input
        if isinstance(model_input, pd.DataFrame) and model_input.shape[1] == 1:
            model_input = model_input.iloc[:, 0]
        if isinstance(model_input, pd.Series) or getattr(model_input, "ndim", None) == 0:
            model_input = model_input.tolist()
        if isinstance(model_input, pd.DataFrame) and not self.model.preprocessor.columns:
            model_input = model_input.to_numpy()  # flattened pixels
        images = to_sample_batch(model_input)
        if _is_serving() and isinstance(images, list | tuple):
            return [_decode_base64(image, index) for index, image in enumerate(images)]
        return images


def _is_serving() -> bool:
    is_flagged = any(os.getenv(name, "").lower() in ("true", "1") for name in _SERVING_VARIABLES)
    return is_flagged or "mlserver" in sys.modules


def _is_evaluating() -> bool:
    """MLflow's classifier evaluator accepts only one output column, and sets no flag."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != _CLASSIFIER_EVALUATOR:
        frame = frame.f_back
    return frame is not None


def _decode_base64(image: Any, index: int) -> Any:
    if not isinstance(image, str):
        return image
    try:
        return base64.b64decode("".join(image.split()), validate=True)
    except ValueError:
        raise DataError(
            f"image {index + 1} is not base64; a served model takes each file's content, not a path"
        ) from None


def _load_pyfunc(path: str) -> Any:
    """A model trained on a user's own DataModule has no classes, and predicts with `forward`."""
    model = load_saved_model(Path(path))
    return PyfuncModel(model) if model.classes else model
