"""Which hyperparameters apply to a configuration, and whether its network fits in memory."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from quickstudy.models.errors import ModelError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import NETWORKS

_Params = Mapping[str, Any]


def _has_layers(params: _Params) -> bool:
    network = NETWORKS.get(params.get("model", Hyperparameters.model))
    return network is not None and network.has_layers


# Any other hyperparameter applies to every network and optimizer.
APPLICABILITY: dict[str, Callable[[_Params], bool]] = {
    **dict.fromkeys(("width", "depth", "dropout", "activation"), _has_layers),
    "label_smoothing": lambda params: params.get("loss", Hyperparameters.loss) == "cross_entropy",
    "schedule_epochs": lambda params: params.get("schedule", "constant") != "constant",
}


def is_applicable(name: str, params: _Params) -> bool:
    """Return whether the hyperparameter `name` has an effect, given the others in `params`."""
    if name.startswith("model."):
        return params.get("model", Hyperparameters.model) not in NETWORKS
    return name not in APPLICABILITY or APPLICABILITY[name](params)


def estimate_training_bytes(network: torch.nn.Module) -> int:
    """Return the size of the weights, their gradients and two optimizer moments."""
    return 4 * sum(parameter.nbytes for parameter in network.parameters())


def validate_network_size(
    hyperparameters: Hyperparameters,
    shape: tuple[int, ...],
    classes: int,
    device: torch.device,
    process_count: int = 1,
) -> None:
    """Raise ModelError if `process_count` copies of a built-in network cannot train at once."""
    if hyperparameters.model not in NETWORKS:
        return
    with torch.device("meta"):
        network = NETWORKS[hyperparameters.model].build(shape, classes, hyperparameters)
    required = estimate_training_bytes(network) * (process_count if device.type == "cpu" else 1)
    available = _get_memory_bytes(device)
    if required > available:
        weight_count = sum(parameter.numel() for parameter in network.parameters())
        raise ModelError(
            f"the {hyperparameters.model} has {weight_count:,} weights and needs "
            f"{required / 1e9:,.1f} GB to train, but the {device.type} has "
            f"{available / 1e9:,.1f} GB: lower --width or --depth"
        )


def _get_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # no container limit: the file is absent, or says "max"
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return physical
