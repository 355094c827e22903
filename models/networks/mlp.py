"""The thesis's multilayer perceptron."""

import math
from typing import Any

from torch import nn

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.layers import (
    ACTIVATIONS,
    LayerConfig,
    PrecomputedDropout,
    StackableLinear,
)
lazy from quickstudy.models.lightning_module import ClassifierModule


def get_mlp_defaults(shape: tuple[int, ...]) -> LayerConfig:
    is_image = len(shape) > 1
    return LayerConfig(640, 3, 0.2) if is_image else LayerConfig(64, 2, 0.0)


def build_mlp(shape: tuple[int, ...], classes: int, hyperparameters: Hyperparameters) -> nn.Module:
    """`depth` hidden layers of `width` units, each followed by its activation and dropout."""
    width, depth, dropout = get_mlp_defaults(shape).override(hyperparameters)
    layers: list[nn.Module] = [nn.Flatten(-len(shape))]
    features = math.prod(shape)
    for layer in range(depth):
        layers += [StackableLinear(features, width), ACTIVATIONS[hyperparameters.activation]()]
        layers += [PrecomputedDropout(dropout, layer)] if dropout else []
        features = width
    return nn.Sequential(*layers, StackableLinear(features, classes))


def __getattr__(name: str) -> Any:
    """Define the LightningModule on first use, so that `predict` need not import Lightning."""
    global MLPClassifier
    if name != "MLPClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    class MLPClassifier(ClassifierModule):
        """The MLP as a LightningModule: `MLPClassifier((30,), 2, width=128, lr=0.003)`."""

        def build_network(self, shape: tuple[int, ...], classes: int) -> nn.Module:
            return build_mlp(shape, classes, self.hyperparameters)

    return globals()[name]
