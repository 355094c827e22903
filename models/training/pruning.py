"""Prune a trial that cannot win, at an epoch that is independent of process timing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from lightning.pytorch import Callback, Trainer

from quickstudy.models.training.early_stopping import EarlyStoppingTracker
from quickstudy.models.training.results import SeedTrainingOutput, StopReason

PROGRESS_ROW_COUNT = 4


class SharedSeedProgress:
    """The progress of each of a trial's seeds, in memory shared between processes."""

    def __init__(self, buffer: np.ndarray) -> None:
        """`buffer` has the shape (PROGRESS_ROW_COUNT, seeds)."""
        self.epochs_elapsed, self.stop_epoch, self.objective_value, self._threshold = buffer

    def reset(self, prune_threshold: float | None = None) -> None:
        self.epochs_elapsed[:], self.stop_epoch[:] = 0, np.inf
        self._threshold[0] = np.inf if prune_threshold is None else prune_threshold

    @property
    def prune_threshold(self) -> float:
        return float(self._threshold[0])

    def lower_prune_threshold(self, prune_threshold: float) -> None:
        self._threshold[0] = min(prune_threshold, self.prune_threshold)

    def record_stop(self, seed_index: int, stop_epoch: float, objective_value: float) -> None:
        # Written first, so that a concurrent reader never sees a stop without its value.
        self.objective_value[seed_index] = objective_value
        self.stop_epoch[seed_index] = stop_epoch

    def get_mean_lower_bound(self, epochs: float) -> float:
        """Return a lower bound of the mean objective, from the seeds' progress up to `epochs`."""
        elapsed = self.epochs_elapsed.clip(max=epochs)
        return float(np.where(self.stop_epoch <= epochs, self.objective_value, elapsed).mean())


@dataclass(eq=False)
class StopCallback(Callback):
    """End `Trainer.fit` when all of its seeds have stopped, or the trial is pruned."""

    trackers: dict[int, EarlyStoppingTracker]  # by the seed's index in `progress`
    progress: SharedSeedProgress
    on_progress: Callable[[], None] | None = None
    is_pruned: bool = False

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        trainer.should_stop = self.should_stop()

    def should_stop(self) -> bool:
        """Publish the trackers' state to the other processes, and decide."""
        for seed_index, tracker in self.trackers.items():
            if tracker.outcome:
                self.progress.record_stop(seed_index, tracker.stop_epoch, tracker.objective_value)
            self.progress.epochs_elapsed[seed_index] = tracker.stop_epoch
        if self.on_progress:
            self.on_progress()
        epochs = max(tracker.epochs_trained for tracker in self.trackers.values())
        self.is_pruned |= self.progress.get_mean_lower_bound(epochs) > self.progress.prune_threshold
        return self.is_pruned or not any(tracker.is_active for tracker in self.trackers.values())


def truncate_at_prune_step(
    runs: Sequence[SeedTrainingOutput], prune_threshold: float
) -> list[SeedTrainingOutput]:
    """Truncate `runs` to the first validation at which the bound exceeded `prune_threshold`.

    Processes do not synchronize, so a seed may have trained past that validation.
    """
    if prune_threshold == np.inf:
        return list(runs)
    progress = SharedSeedProgress(np.zeros((PROGRESS_ROW_COUNT, len(runs))))
    progress.reset()
    for seed_index, run in enumerate(runs):
        progress.epochs_elapsed[seed_index] = run.stop_epoch
        if run.outcome is not StopReason.PRUNED:
            progress.record_stop(seed_index, run.stop_epoch, run.objective_value)
    for epochs in sorted(
        {run.stop_epoch for run in runs} | {p.epochs for r in runs for p in r.curve}
    ):
        if progress.get_mean_lower_bound(epochs) > prune_threshold:
            return [_truncate_run(run, epochs) if run.stop_epoch > epochs else run for run in runs]
    return list(runs)


def _truncate_run(run: SeedTrainingOutput, epochs: float) -> SeedTrainingOutput:
    return SeedTrainingOutput(
        seed=run.seed,
        outcome=StopReason.PRUNED,
        stop_epoch=epochs,
        objective_value=epochs,
        epochs_trained=epochs,
        curve=tuple(point for point in run.curve if point.epochs <= epochs),
        train_seconds=run.train_seconds * epochs / run.stop_epoch,
        mode=run.mode,
    )
