"""The outputs of training one seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from torch import Tensor


class StopReason(StrEnum):
    REACHED = "reached"
    OUT_OF_EPOCHS = "out_of_epochs"
    EARLY_STOPPED = "out_of_patience"
    DIVERGED = "diverged"
    PRUNED = "capped"


class ValidationPoint(NamedTuple):
    epochs: float
    loss: float  # mean training loss since the previous validation
    score: float  # validation metric; estimated from the leading samples unless `exact`
    exact: bool  # on the whole validation set, or when screening, on the whole screening subset


class Snapshot(NamedTuple):
    """What a seed keeps from the validation that decides its outcome, or from its best one."""

    validation_correct: np.ndarray | None = None  # (samples,)
    test_scores: np.ndarray | None = None  # (samples, classes) logits
    weights: dict[str, Tensor] | None = None
    test_score: float | None = None  # the stopping metric on the test set
    checkpoint: bytes | None = None  # a Lightning checkpoint of a user's module


@dataclass(frozen=True)
class SeedTrainingOutput:
    """The fields from `validation_correct` to `checkpoint` are those of `Snapshot`."""

    seed: int
    outcome: StopReason
    stop_epoch: float  # epochs trained when the outcome was decided
    objective_value: float  # the seed's term in the mean; a lower bound if pruned
    epochs_trained: float  # exceeds `stop_epoch` if it trained on to a whole epoch
    curve: tuple[ValidationPoint, ...]
    whole_epochs: int | None = None  # the thesis's count: the first whole epoch on target
    validation_correct: np.ndarray | None = None
    test_scores: np.ndarray | None = None
    weights: dict[str, Tensor] | None = None
    test_score: float | None = None
    checkpoint: bytes | None = None
    train_seconds: float = 0.0  # in training steps up to `stop_epoch`; if stacked, its share
    mode: str = "max"  # the direction in which scores improve

    @property
    def epochs(self) -> float | None:
        return self.stop_epoch if self.outcome is StopReason.REACHED else None

    @property
    def score(self) -> float:
        """The best validation score, or NaN if the seed diverged before its first validation."""
        return get_best_score(self.curve, self.mode) if self.curve else math.nan


def get_best_score(curve: Sequence[ValidationPoint], mode: str) -> float:
    """Return the best exact score, or else the last estimate."""
    select_best = max if mode == "max" else min
    return select_best((p.score for p in curve if p.exact), default=curve[-1].score)
