"""Per-sample losses of logits (..., classes) against labels (...)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from quickstudy.models.hyperparameters import Hyperparameters


def compute_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the true class's logit minus the highest other logit."""
    label_indices = labels.unsqueeze(-1)
    return logits.gather(-1, label_indices).squeeze(-1) - logits.scatter(
        -1, label_indices, -torch.inf
    ).amax(-1)


def cross_entropy(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> Tensor:
    log_probabilities = logits.log_softmax(-1)
    losses = -log_probabilities.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
    return losses.lerp(-log_probabilities.mean(-1), label_smoothing) if label_smoothing else losses


def squared(logits: Tensor, labels: Tensor) -> Tensor:
    """Half the squared error of logistic outputs, as in the slides."""
    one_hot = torch.zeros_like(logits).scatter(-1, labels.unsqueeze(-1), 1.0)
    return (logits.sigmoid() - one_hot).square().sum(-1) / 2


def hinge(logits: Tensor, labels: Tensor) -> Tensor:
    """Multiclass hinge loss. The margin of 1 keeps all-zero logits from being optimal."""
    return (1 - compute_margin(logits, labels)).relu()


@dataclass(frozen=True)
class LossSpec:
    of: Callable[[Tensor, Tensor], Tensor]
    log_odds: Callable[[Tensor], Tensor] = lambda logits: logits  # its softmax is probabilities


LOSSES = {
    "cross_entropy": LossSpec(cross_entropy),
    "squared": LossSpec(squared, torch.nn.functional.logsigmoid),
    "hinge": LossSpec(hinge),
}


def get_training_loss(hyperparameters: Hyperparameters) -> Callable[[Tensor, Tensor], Tensor]:
    if hyperparameters.loss == "cross_entropy":
        return partial(cross_entropy, label_smoothing=hyperparameters.label_smoothing)
    return LOSSES[hyperparameters.loss].of
