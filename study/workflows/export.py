"""Export a saved model as an ONNX graph or a Lightning checkpoint."""

import io
import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from quickstudy.study.errors import InputError
from quickstudy.study.output_files import SIGNATURE, validate_output_path, write_output
from quickstudy.study.predictor import Predictor, SavedModel
lazy from quickstudy.models.classifier import Classifier
lazy from quickstudy.study.workflows.onnx_export import build_onnx_graph, describe_onnx_input


@dataclass(frozen=True)
class ExportResult:
    path: Path
    description: Path | None = None  # the JSON file that describes an ONNX graph's input

    def as_json(self) -> dict[str, Any]:
        return {"path": str(self.path), "description": self.description and str(self.description)}

    def __str__(self) -> str:
        return "\n".join(str(path) for path in (self.path, self.description) if path)


def export_model(model: SavedModel, export_format: str, path: Path) -> ExportResult:
    if export_format == "onnx":
        return _export_onnx(model, path)
    if export_format != "lightning":
        raise InputError(f"--format must be onnx or lightning, not {export_format!r}")
    validate_output_path(path, "checkpoint")
    return ExportResult(write_output(path, _build_checkpoint(model), "checkpoint"))


def _export_onnx(model: SavedModel, path: Path) -> ExportResult:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("ONNX export needs onnx and onnxscript: pip install 'quickstudy[onnx]'")
    validate_output_path(path, "onnx")
    validate_output_path(description_path := Path(f"{path}.json"), "json")
    description = {"generator": SIGNATURE, "classes": model.classes}
    description |= describe_onnx_input(model.preprocessor)
    graph = build_onnx_graph(model, description)
    content = json.dumps(description, indent=2, ensure_ascii=False).encode()
    return ExportResult(
        write_output(path, graph, "onnx"), write_output(description_path, content, "json")
    )


def _build_checkpoint(model: SavedModel) -> bytes:
    """The checkpoint holds only tensors and plain values, so it loads with `weights_only`."""
    if content := getattr(model, "checkpoint", None):
        return content
    assert isinstance(model, Predictor)
    preprocessor = model.preprocessor
    checkpoint = {
        "state_dict": model.network.state_dict(prefix="network."),
        Classifier.CHECKPOINT_HYPER_PARAMS_KEY: {
            "shape": preprocessor.shape,
            "classes": len(model.classes),
            **asdict(model.hyperparameters),
        },
        "pytorch-lightning_version": version("lightning"),
        "epoch": 0,
        "global_step": 0,
        "generator": SIGNATURE,
        "class_names": list(model.classes),
        "preprocessor": preprocessor.model_dump(mode="json"),
    }
    torch.save(checkpoint, file := io.BytesIO())
    return file.getvalue()
