"""The engine's input and output, and the interface of a second training back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import EarlyStoppingTracker, StoppingConfig
from quickstudy.models.training.execution_plan import ExecutionPlan
from quickstudy.models.training.results import SeedTrainingOutput
from quickstudy.models.training.tensor_data import EpochIndexSampler, TensorSplits


@dataclass(frozen=True)
class TrainingRequest:
    """One configuration, to be trained on each of `seeds`."""

    hyperparameters: Hyperparameters
    epoch_sampler: EpochIndexSampler | None  # None only if the data is a user's DataModule
    seeds: Sequence[int]
    stopping: StoppingConfig
    timeout: float | None = None  # seconds during which any of its seeds is running


@dataclass(frozen=True)
class TrainingOutput:
    runs: list[SeedTrainingOutput]  # in the order of the request's seeds
    seconds: float  # the request's share of its batch's wall time
    train_step_seconds: float  # the part of `seconds` in training steps
    plan: ExecutionPlan


class SeedBackend(Protocol):
    """Trains one seed at a time in a pool process, instead of the stacked engine. Must pickle."""

    def handles(self, hyperparameters: Hyperparameters) -> bool: ...

    def fit_seed(
        self,
        request: TrainingRequest,
        tracker: EarlyStoppingTracker,
        should_stop: Callable[[], bool],
        splits: TensorSplits | None,
        device: torch.device,
        precision: str,
    ) -> None:
        """Train `tracker.seed`. After each validation, update `tracker` and call `should_stop`."""
