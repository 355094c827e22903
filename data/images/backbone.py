"""A frozen, pretrained timm model as the feature extractor for images."""

import hashlib
import itertools
import json
import logging
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict
lazy import timm
lazy import torch
lazy from safetensors.torch import load

from quickstudy.data.errors import DataError

BATCH_SIZE = 16


class BackboneSpec(BaseModel):
    """What rebuilds a backbone without network access, apart from its weights."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # as given to --backbone
    architecture: str
    model_args: dict[str, Any]
    data_config: dict[str, Any]  # the arguments of `timm.data.create_transform`
    weights_digest: str


class Backbone:
    def __init__(self, spec: BackboneSpec, network: torch.nn.Module) -> None:
        self.spec, self.network = spec, network

    def extract_features(self, images: Iterable[Image.Image]) -> np.ndarray:
        """Return float32 (samples, features), after the model's own resizing and normalization."""
        transform = timm.data.create_transform(**self.spec.data_config)
        mode = "L" if self.spec.data_config["input_size"][0] == 1 else "RGB"
        tensors = (transform(image.convert(mode)) for image in images)
        features = []
        with torch.no_grad():
            for batch in itertools.batched(tensors, BATCH_SIZE, strict=False):
                x = torch.stack(batch).contiguous(memory_format=torch.channels_last)
                features.append(self.network(x).numpy())
        return np.concatenate(features)


_loaded_backbones: dict[str, Backbone] = {}  # by weights digest


def load_pretrained_backbone(name: str) -> Backbone:
    """Load a timm model name, `hf-hub:owner/name` or `local-dir:path`. The first use downloads."""
    _require_timm()
    hub_logger = logging.getLogger("huggingface_hub")
    level = hub_logger.level
    hub_logger.setLevel(logging.ERROR)  # each retry would print a warning
    try:
        return _create_pretrained_backbone(name)
    except DataError:
        raise
    except Exception as error:  # the hub client, safetensors and timm share no base class
        raise DataError(
            f"--backbone: the weights of {name} cannot be loaded ({str(error)[:200]}); connect to "
            "huggingface.co once to download them, or give a directory with the model's "
            "config.json and model.safetensors as local-dir:PATH"
        ) from None
    finally:
        hub_logger.setLevel(level)


def restore_backbone(spec: BackboneSpec, weights_path: Path) -> None:
    """Rebuild a saved model's backbone offline, so that `get_backbone` finds it."""
    if spec.weights_digest not in _loaded_backbones:
        _require_timm()
        network = _create_network(spec.architecture, pretrained=False, **spec.model_args)
        network.load_state_dict(load(weights_path.read_bytes()))
        _loaded_backbones[spec.weights_digest] = Backbone(spec, network)


def get_backbone(spec: BackboneSpec) -> Backbone:
    """Return the backbone with exactly the weights of `spec`, loading it by name if necessary."""
    if spec.weights_digest not in _loaded_backbones:
        load_pretrained_backbone(spec.name)
    if spec.weights_digest not in _loaded_backbones:
        raise DataError(f"the weights of the backbone {spec.name} have changed since training")
    return Backbone(spec, _loaded_backbones[spec.weights_digest].network)


def _require_timm() -> None:
    if find_spec("timm") is None:
        raise DataError("a backbone needs timm: pip install 'quickstudy[pretrained]'")


def _create_pretrained_backbone(name: str) -> Backbone:
    timm_name = name.removeprefix("timm/")
    source, identifier = timm.models.parse_model_name(timm_name)
    model_args: dict[str, Any] = {}
    if source == "hf-hub":
        _, architecture, model_args = timm.models.load_model_config_from_hf(identifier)
    elif source == "local-dir":
        config = json.loads(Path(identifier, "config.json").read_bytes())
        architecture, model_args = config["architecture"], config.get("model_args", {})
    elif timm.models.is_model_pretrained(architecture := identifier):
        architecture = timm.models.get_arch_name(identifier)
    else:
        raise DataError(
            f"--backbone: timm has no pretrained model {name!r}; try resnet18.a1_in1k, or see "
            "timm.list_pretrained()"
        )
    network = _create_network(timm_name, pretrained=True)
    digest = hashlib.sha256(architecture.encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    spec = BackboneSpec(
        name=name,
        architecture=architecture,
        model_args=model_args,
        data_config=timm.data.resolve_model_data_config(network),
        weights_digest=digest.hexdigest()[:32],
    )
    _loaded_backbones[spec.weights_digest] = Backbone(spec, network)
    return _loaded_backbones[spec.weights_digest]


def _create_network(name: str, **arguments: Any) -> torch.nn.Module:
    arguments["num_classes"] = 0
    with torch.random.fork_rng(devices=[]):  # initialization must not consume the caller's stream
        network = timm.create_model(name, **arguments)
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)
