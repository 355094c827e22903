"""A trained network with its preprocessor, stored as safetensors and JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from safetensors.torch import load, save

from quickstudy.data.images.backbone import get_backbone, restore_backbone
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.losses import LOSSES
from quickstudy.models.networks.registry import NETWORKS, build_network
from quickstudy.study.errors import InputError
from quickstudy.study.storage.migration import migrate_model_config
lazy from quickstudy.models.user_code.saved_code import load_code, save_code

MODEL_FORMAT_VERSION = 2
_BACKBONE_FILE = "backbone.safetensors"


class SavedModel(Protocol):
    """What prediction, evaluation and export need of a saved model."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def preprocessor(self) -> Preprocessor: ...
    @property
    def network(self) -> torch.nn.Module: ...
    def convert_to_probabilities(self, outputs: torch.Tensor) -> torch.Tensor: ...


class Predictor:
    """A built-in or custom `nn.Module`, rebuilt from its hyperparameters and weights."""

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        classes: tuple[str, ...],
        preprocessor: Preprocessor,
        weights: dict[str, torch.Tensor],
        saved_reference: str | None = None,
    ) -> None:
        """`saved_reference` names the saved copy of a custom network's code."""
        self.hyperparameters, self.classes = hyperparameters, classes
        self.preprocessor, self.weights = preprocessor, weights
        resolved = replace(hyperparameters, model=saved_reference or hyperparameters.model)
        self.network = build_network(resolved, preprocessor.shape, len(classes), 0).eval()
        for name, tensor in (*self.network.named_parameters(), *self.network.named_buffers()):
            tensor.data = weights[name]

    def convert_to_probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return LOSSES[self.hyperparameters.loss].log_odds(outputs).softmax(1)

    def predict_probabilities(self, x: np.ndarray) -> np.ndarray:
        """Return (samples, classes) for preprocessed samples."""
        return _run_network(self, x)

    def save(self, directory: Path) -> None:
        directory.mkdir()
        # `save_file` would give the file mode 0600 instead of following the umask.
        (directory / "weights.safetensors").write_bytes(save(self.weights))
        save_backbone(self.preprocessor, directory)
        if self.hyperparameters.model not in NETWORKS:
            save_code(self.hyperparameters.model, directory / "code")
        config = {
            "format_version": MODEL_FORMAT_VERSION,
            "hyperparameters": asdict(self.hyperparameters),
            "classes": self.classes,
            "preprocessor": self.preprocessor.model_dump(mode="json"),
        }
        (directory / "model.json").write_text(json.dumps(config))

    @classmethod
    def load(cls, directory: Path) -> Self:
        config = migrate_model_config(read_model_config(directory))
        hyperparameters, reference = Hyperparameters(**config["hyperparameters"]), None
        if (directory / "code").is_dir():
            reference = load_code(directory / "code")
        elif hyperparameters.model not in NETWORKS:  # format 1 copied one file
            reference = f"{directory / 'network.py'}:{hyperparameters.model.rpartition(':')[2]}"
        preprocessor = Preprocessor(**config["preprocessor"])
        load_backbone(preprocessor, directory)
        weights = load((directory / "weights.safetensors").read_bytes())
        return cls(hyperparameters, tuple(config["classes"]), preprocessor, weights, reference)


def read_model_config(directory: Path) -> dict[str, Any]:
    """Raises InputError for a model in a newer format."""
    config: dict[str, Any] = json.loads((directory / "model.json").read_text())
    if (version := config.get("format_version", 2)) > MODEL_FORMAT_VERSION:
        raise InputError(
            f"the model has format {version}, and this Quickstudy knows formats up to "
            f"{MODEL_FORMAT_VERSION}: upgrade Quickstudy"
        )
    return config


def save_backbone(preprocessor: Preprocessor, directory: Path) -> None:
    """Write the weights of the preprocessor's backbone, if it has one."""
    if preprocessor.backbone:
        weights = get_backbone(preprocessor.backbone.spec).network.state_dict()
        content = save({name: tensor.contiguous().clone() for name, tensor in weights.items()})
        (directory / _BACKBONE_FILE).write_bytes(content)


def load_backbone(preprocessor: Preprocessor, directory: Path) -> None:
    """Make what `save_backbone` wrote available to the preprocessor, without network access."""
    if preprocessor.backbone:
        restore_backbone(preprocessor.backbone.spec, directory / _BACKBONE_FILE)


def compute_probabilities(
    model: SavedModel, x: np.ndarray, names: Sequence[object] | None = None
) -> np.ndarray:
    """Return (samples, classes). A sample without finite probabilities is named in an error."""
    probabilities = _run_network(model, x)
    for index in np.flatnonzero(~np.isfinite(probabilities).all(1))[:1]:
        raise InputError(
            f"row {index if names is None else names[int(index)]}: "
            "the model's probabilities are NaN; "
            "the row may hold a value far outside the training range"
        )
    return probabilities


@torch.no_grad()
def _run_network(model: SavedModel, x: np.ndarray) -> np.ndarray:
    if not len(x):
        return np.empty((0, len(model.classes)), np.float32)
    batches = torch.from_numpy(x).split(256 if x.ndim > 2 else 8192)
    return model.convert_to_probabilities(torch.cat([model.network(b) for b in batches])).numpy()
