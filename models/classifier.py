"""A LightningModule for any network that `--model` can name."""

from torch import nn

from quickstudy.models.lightning_module import ClassifierModule
from quickstudy.models.networks.registry import build_network


class Classifier(ClassifierModule):
    """Example: `Classifier((1, 28, 28), 2, model="cnn", lr=0.003)`."""

    def build_network(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return build_network(self.hyperparameters, shape, classes)
