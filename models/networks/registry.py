"""Look up a network by name and build it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from quickstudy.models.devices import use_cpu_seed
from quickstudy.models.errors import ModelError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.cnn import build_cnn, get_cnn_defaults
from quickstudy.models.networks.layers import LayerConfig
from quickstudy.models.networks.mlp import build_mlp, get_mlp_defaults
from quickstudy.models.networks.perceptron import build_perceptron
from quickstudy.models.user_code.references import is_reference, load_reference


@dataclass(frozen=True)
class NetworkSpec:
    build: Callable[[tuple[int, ...], int, Hyperparameters], nn.Module]
    requires_images: bool = False
    # From a sample's shape to the default width, depth and dropout, if the network has them.
    get_defaults: Callable[[tuple[int, ...]], LayerConfig] | None = None

    @property
    def has_layers(self) -> bool:
        return self.get_defaults is not None


NETWORKS = {
    "cnn": NetworkSpec(build_cnn, requires_images=True, get_defaults=get_cnn_defaults),
    "mlp": NetworkSpec(build_mlp, get_defaults=get_mlp_defaults),
    "perceptron": NetworkSpec(build_perceptron),
}


def get_network_spec(model: str) -> NetworkSpec:
    if model in NETWORKS:
        return NETWORKS[model]
    if not is_reference(model):
        raise ModelError(
            f"unknown model {model!r}: choose from {', '.join(NETWORKS)}, "
            "or give file.py:Name or module:Name"
        )
    return NetworkSpec(partial(_call_custom_builder, load_reference(model)))


def _call_custom_builder(
    function: Callable[..., nn.Module],
    shape: tuple[int, ...],
    classes: int,
    hyperparameters: Hyperparameters,
) -> nn.Module:
    keywords = {
        name.removeprefix("model."): value
        for name, value in hyperparameters.arguments
        if name.startswith("model.")
    }
    return function(shape, classes, **keywords)


def build_network(
    hyperparameters: Hyperparameters, shape: tuple[int, ...], classes: int, seed: int | None = None
) -> nn.Module:
    """Build the network on the CPU, with initial weights that depend only on `seed`."""
    with use_cpu_seed(seed):
        network = get_network_spec(hyperparameters.model).build(shape, classes, hyperparameters)
        if not isinstance(network, nn.Module):
            raise ModelError(
                f"{hyperparameters.model} returned {type(network).__name__}, not an nn.Module"
            )
        if hyperparameters.model not in NETWORKS:
            _validate_output_shape(network, hyperparameters.model, shape, classes)
    return network


@torch.no_grad()
def _validate_output_shape(
    network: nn.Module, model: str, shape: tuple[int, ...], classes: int
) -> None:
    """Raise ModelError for a wrong output shape. The forward pass also initializes lazy layers."""
    output = network.eval()(torch.zeros(2, *shape))
    network.train()
    found = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
    if found != (2, classes):
        raise ModelError(
            f"{model} must return logits of shape (2, {classes}) for 2 samples, got {found}"
        )
