"""A Lightning checkpoint, saved with a copy of the user's code that defines its module."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.user_code.references import load_reference
from quickstudy.models.user_code.saved_code import isolate_imports, load_code, save_code
from quickstudy.study.errors import InputError
from quickstudy.study.predictor import (
    MODEL_FORMAT_VERSION,
    Predictor,
    load_backbone,
    read_model_config,
    save_backbone,
)
lazy from quickstudy.models.classifier import Classifier
lazy from quickstudy.models.user_code.backend import ARGUMENTS_KEY

CHECKPOINT_FILE = "model.ckpt"
_BATCH_SIZE = 256


def save_checkpoint(
    directory: Path, checkpoint: bytes, model: str, is_module: bool, dataset: DatasetSplits | None
) -> None:
    """Write a new directory. `is_module` says whether `model` gives the LightningModule itself."""
    directory.mkdir()
    (directory / CHECKPOINT_FILE).write_bytes(checkpoint)
    if model not in NETWORKS:
        save_code(model, directory / "code")
    if dataset:
        save_backbone(dataset.preprocessor, directory)
    config = {
        "format_version": MODEL_FORMAT_VERSION,
        "model": model,
        "is_module": is_module,
        "classes": dataset.classes if dataset else (),
        "preprocessor": dataset.preprocessor.model_dump(mode="json") if dataset else None,
    }
    (directory / "model.json").write_text(json.dumps(config))


class CheckpointModel:
    """A `SavedModel` if Quickstudy read the data. In any case, `predict` calls `forward`."""

    def __init__(self, directory: Path) -> None:
        config = read_model_config(directory)
        self.checkpoint = (directory / CHECKPOINT_FILE).read_bytes()
        self.classes = tuple(config["classes"])
        self._preprocessor = config["preprocessor"] and Preprocessor(**config["preprocessor"])
        if self._preprocessor:
            load_backbone(self._preprocessor, directory)
        self.network = _load_module(self.checkpoint, directory / "code", config["is_module"]).eval()

    @property
    def preprocessor(self) -> Preprocessor:
        if not self._preprocessor:
            raise InputError(
                "the study's data came from your own DataModule or loaders, so only your code can "
                "prepare new inputs: run `quickstudy export STUDY --format lightning --out "
                "model.ckpt`, and load that with your class's load_from_checkpoint"
            )
        return self._preprocessor

    def convert_to_probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        """Take the outputs as logits, unless each row is a probability distribution already."""
        if outputs.shape[1:] != (len(self.classes),):
            raise InputError(
                f"predictions need one score for each of {len(self.classes)} classes, but the "
                f"module's forward returns shape {tuple(outputs.shape)}"
            )
        is_normalized = (outputs.amin(1) >= 0) & ((outputs.sum(1) - 1).abs() < 1e-6)
        return torch.where(is_normalized[:, None], outputs, outputs.softmax(1))

    @torch.no_grad()
    def predict(self, model_input: Any, params: Any = None) -> np.ndarray:
        """Implement MLflow's pyfunc interface for inputs that the user's own code prepared."""
        x = np.asarray(model_input)
        tensor = torch.tensor(x, dtype=torch.float32 if x.dtype.kind == "f" else None)
        return torch.cat([self.network(batch) for batch in tensor.split(_BATCH_SIZE)]).numpy()


def load_saved_model(directory: Path) -> CheckpointModel | Predictor:
    """Load the `data/winner` directory of an MLflow model, of either kind."""
    is_checkpoint = (directory / CHECKPOINT_FILE).exists()
    return CheckpointModel(directory) if is_checkpoint else Predictor.load(directory)


def _load_module(content: bytes, code_directory: Path, is_module: bool) -> Any:
    def read_checkpoint() -> dict[str, Any]:
        # Hyperparameters may hold any object, and loading this model runs its code anyway.
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)

    if not code_directory.is_dir():
        checkpoint = read_checkpoint()
        module = Classifier(**checkpoint[ARGUMENTS_KEY])
    else:
        with isolate_imports(code_directory, {}):
            checkpoint = read_checkpoint()
        reference, arguments = load_code(code_directory), checkpoint[ARGUMENTS_KEY]
        if is_module:
            module = load_reference(reference)(**arguments)
        else:
            module = Classifier(**arguments | {"model": reference})
    module.configure_model()
    module.on_load_checkpoint(checkpoint)
    module.load_state_dict(checkpoint["state_dict"], strict=module.strict_loading)
    return module
