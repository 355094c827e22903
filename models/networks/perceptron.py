"""The slides' single perceptron: one weighted sum for each class."""

import math

from torch import nn

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.layers import StackableLinear


def build_perceptron(
    shape: tuple[int, ...], classes: int, hyperparameters: Hyperparameters
) -> nn.Module:
    return nn.Sequential(nn.Flatten(-len(shape)), StackableLinear(math.prod(shape), classes))
