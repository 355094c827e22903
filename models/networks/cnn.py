"""A small convolutional network."""

from typing import Any

from torch import Tensor, nn

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.layers import (
    ACTIVATIONS,
    LayerConfig,
    MaxPool2x2,
    PrecomputedDropout,
    StackableConv2d,
    StackableLinear,
)
lazy from quickstudy.models.lightning_module import ClassifierModule


class ChannelsLastFlatten(nn.Module):
    """Flatten in channels-last order, which matches the memory layout and avoids a copy."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.to_dense() if x.is_mkldnn else x).movedim(-3, -1).flatten(-3)


def get_cnn_defaults(shape: tuple[int, ...]) -> LayerConfig:
    return LayerConfig(16, 2, 0.0)


def build_cnn(shape: tuple[int, ...], classes: int, hyperparameters: Hyperparameters) -> nn.Module:
    """`depth` blocks of 3x3 filters (`width`, doubling) and max pooling, then 64 hidden units."""
    width, depth, dropout = get_cnn_defaults(shape).override(hyperparameters)
    activation = ACTIVATIONS[hyperparameters.activation]
    channels, rows, columns = shape
    layers: list[nn.Module] = []
    for block in range(depth):
        filters = width * 2 ** min(block, 3)
        # Max pooling commutes with a monotonic activation, which then sees 4x fewer values.
        layers += [StackableConv2d(channels, filters, 3), MaxPool2x2(), activation()]
        channels, rows, columns = filters, (rows + 1) // 2, (columns + 1) // 2
    layers += [ChannelsLastFlatten(), StackableLinear(channels * rows * columns, 64), activation()]
    layers += [PrecomputedDropout(dropout, 0)] if dropout else []
    return nn.Sequential(*layers, StackableLinear(64, classes))


def __getattr__(name: str) -> Any:
    """Define the LightningModule on first use, so that `predict` need not import Lightning."""
    global CNNClassifier
    if name != "CNNClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    class CNNClassifier(ClassifierModule):
        """The CNN as a LightningModule: `CNNClassifier((1, 28, 28), 10, lr=0.003)`."""

        def build_network(self, shape: tuple[int, ...], classes: int) -> nn.Module:
            return build_cnn(shape, classes, self.hyperparameters)

    return globals()[name]
