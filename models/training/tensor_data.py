"""Dataset splits as tensors that stay on the training device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# Returns one epoch's training indices, drawn from a seed's generator.
EpochIndexSampler = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class TensorSplit:
    x: Tensor  # (samples, *shape)
    y: Tensor  # (samples,)

    def to(self, device: torch.device) -> TensorSplit:
        return TensorSplit(self.x.to(device), self.y.to(device))


@dataclass(frozen=True)
class TensorSplits:
    train: TensorSplit
    validation: TensorSplit
    test: TensorSplit
    classes: int
    epoch_size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.x.shape[1:])

    @property
    def device(self) -> torch.device:
        return self.train.x.device

    def to(self, device: torch.device) -> TensorSplits:
        moved = (self.train.to(device), self.validation.to(device), self.test.to(device))
        return TensorSplits(*moved, self.classes, self.epoch_size)
