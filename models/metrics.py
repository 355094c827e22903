"""Validation and test metrics of a classifier's logits."""

from collections.abc import Callable

import torch
from torch import Tensor
lazy from torchmetrics.functional.classification import multiclass_auroc, multiclass_f1_score

from quickstudy.models.losses import LOSSES, cross_entropy


def _compute_accuracy(log_odds: Tensor, labels: Tensor) -> Tensor:
    return (log_odds.argmax(1) == labels).double().mean()


def _compute_balanced_accuracy(log_odds: Tensor, labels: Tensor) -> Tensor:
    is_correct = (log_odds.argmax(1) == labels).double()
    return (labels.bincount(is_correct) / labels.bincount()).nanmean()


def _compute_log_loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(log_odds, labels).mean()


def _compute_macro_f1(log_odds: Tensor, labels: Tensor) -> Tensor:
    return multiclass_f1_score(log_odds.argmax(1), labels, log_odds.shape[1], validate_args=False)


def _compute_macro_auroc(log_odds: Tensor, labels: Tensor) -> Tensor:
    """Average over the classes in `labels`: torchmetrics would count an absent class as 0."""
    present, labels = labels.unique(return_inverse=True)
    if len(present) < 2:
        return torch.tensor(0.5)
    probabilities = log_odds.softmax(1)[:, present]
    return multiclass_auroc(probabilities, labels, len(present), validate_args=False)


METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "accuracy": _compute_accuracy,
    "balanced": _compute_balanced_accuracy,
    "loss": _compute_log_loss,
    "f1": _compute_macro_f1,
    "auroc": _compute_macro_auroc,
}


def compute_metric(
    metric: str, logits: Tensor, labels: Tensor, loss: str = "cross_entropy"
) -> float:
    """Return `metric` of `logits` (samples, classes), or NaN if a logit is NaN.

    `loss` names the training loss, which decides how logits map to probabilities. The metric
    `loss` is always the cross-entropy of those probabilities, so that trials are comparable.
    """
    if logits.isnan().any():
        return torch.nan
    return float(METRICS[metric](LOSSES[loss].log_odds(logits.double()), labels))
