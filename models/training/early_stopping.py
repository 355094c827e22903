"""Per-seed stopping criteria, evaluated after every validation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from quickstudy.models.training.results import (
    SeedTrainingOutput,
    Snapshot,
    StopReason,
    ValidationPoint,
    get_best_score,
)

SCORE_TOLERANCE = 1e-9  # a score within rounding error of the target is on target


@dataclass(frozen=True, kw_only=True)
class StoppingConfig:
    """How a seed is validated, when it stops, and what it returns."""

    target: float | None = 0.9  # None trains to max_epochs, and keeps the best validation
    metric: str = "accuracy"  # a key of metrics.METRICS, or a name that a user's module logs
    mode: str = "max"  # or "min"
    max_epochs: int = 30
    prune_threshold: float | None = None  # stop once the seeds' mean is certain to exceed this
    prune_seconds: float | None = None  # stop a seed whose train_seconds exceeds this
    early_stopping_epochs: int | None = None  # epochs without improvement before stopping
    measure_seconds: bool = False  # do not stack, so that train_seconds is one network's time
    screening: bool = False  # validate on a subset and interpolate; only to rank trials
    validate_within_epoch: bool = True  # also validate within the early epochs
    always_validate_fully: bool = False  # never end a validation early, for exact curves
    evaluate_test_set: bool = False
    count_whole_epochs: bool = False  # after a hit, train on to the first whole epoch on target
    keep_weights: bool = False

    @property
    def keeps_best(self) -> bool:
        """Whether a seed's snapshot is that of its best validation, rather than its last."""
        return self.target is None or self.early_stopping_epochs is not None

    def is_better(self, score: float, other: float) -> bool:
        return score > other if self.mode == "max" else score < other

    def is_on_target(self, score: float) -> bool:
        if self.target is None:
            return False
        return self.is_better(score, self.target) or abs(score - self.target) <= SCORE_TOLERANCE

    def is_too_slow(self, epochs: float, score: float) -> bool:
        """Whether a screened seed would pass `prune_threshold` even on a steep learning curve.

        On that curve 1 - score falls with the square of the epochs, and the target is reached
        within twice `epochs`. Only scores that are rates have such a curve.
        """
        if not self.screening or self.prune_threshold is None or self.target is None:
            return False
        if self.mode != "max" or not 0 <= score < self.target < 1:
            return False
        factor = min(math.sqrt((1 - score) / (1 - self.target)), 2)
        return epochs * factor > self.prune_threshold

    def get_miss_penalty(self, best_score: float) -> float:
        """Return the objective of a seed that missed: max_epochs * (2 - closeness).

        Closeness is the ratio of the smaller to the larger magnitude of `best_score` and `target`,
        or 0 if their signs differ. For accuracy it is best_score / target.
        """
        if self.target is None or self.is_on_target(best_score):
            return self.max_epochs
        smaller, larger = sorted((abs(best_score), abs(self.target)))
        return self.max_epochs * (2 - (smaller / larger if best_score * self.target > 0 else 0))


@dataclass
class EarlyStoppingTracker:
    """One seed's validation curve and outcome. Both training back ends update it."""

    seed: int
    stopping: StoppingConfig
    curve: list[ValidationPoint] = field(default_factory=list)
    outcome: StopReason | None = None
    train_seconds: float = 0.0  # cumulative; the caller sets it before `update_state`
    stop_epoch: float = 0.0
    stop_seconds: float = 0.0
    epochs_trained: float = 0.0
    whole_epochs: int | None = None
    best: ValidationPoint | None = None
    snapshot: Snapshot = field(default_factory=Snapshot)
    is_active: bool = True  # whether the seed needs further training

    def update_state(self, point: ValidationPoint, take_snapshot: Callable[[], Snapshot]) -> None:
        """Record a validation. `take_snapshot` is called at a new best, or at the outcome."""
        stopping = self.stopping
        is_diverged = not (math.isfinite(point.loss) and math.isfinite(point.score))
        is_on_target = point.exact and stopping.is_on_target(point.score)
        self.epochs_trained = point.epochs
        if self.outcome is None:
            self.stop_epoch, self.stop_seconds = point.epochs, self.train_seconds
            if is_diverged:
                self.outcome = StopReason.DIVERGED
            else:
                self.curve.append(point)
                if stopping.keeps_best and (
                    self.best is None or stopping.is_better(point.score, self.best.score)
                ):
                    self.best, self.snapshot = point, take_snapshot()
                self.outcome = StopReason.REACHED if is_on_target else self._get_miss_reason()
            if self.outcome and self.best is None:
                self.snapshot = take_snapshot()
        if is_on_target and point.epochs.is_integer():
            self.whole_epochs = int(point.epochs)
        # Scores are not monotonic, so the first whole epoch on target must be observed.
        self.is_active = self.outcome is None or (
            stopping.count_whole_epochs
            and self.outcome is StopReason.REACHED
            and not (self.whole_epochs or is_diverged or point.epochs >= stopping.max_epochs)
        )

    def _get_miss_reason(self) -> StopReason | None:
        stopping, stall_epochs = self.stopping, self.stopping.early_stopping_epochs
        if stall_epochs and self.best and self.stop_epoch - self.best.epochs >= stall_epochs:
            return StopReason.EARLY_STOPPED
        if self.stop_epoch >= stopping.max_epochs:
            return StopReason.OUT_OF_EPOCHS
        if stopping.prune_seconds is not None and self.train_seconds > stopping.prune_seconds:
            return StopReason.PRUNED
        point = self.curve[-1]
        if point.exact and stopping.is_too_slow(point.epochs, point.score):
            return StopReason.PRUNED
        return None

    @property
    def objective_value(self) -> float:
        stopping = self.stopping
        if self.outcome is StopReason.REACHED and stopping.screening and len(self.curve) > 1:
            return self._interpolate_crossing()
        if self.outcome in (None, StopReason.REACHED, StopReason.PRUNED):
            return self.stop_epoch
        if self.outcome is StopReason.DIVERGED or not self.curve:
            return 2 * stopping.max_epochs
        return stopping.get_miss_penalty(get_best_score(self.curve, stopping.mode))

    def _interpolate_crossing(self) -> float:
        """Return the epoch at which the line between the last two scores meets the target."""
        before, after = self.curve[-2:]
        assert self.stopping.target is not None
        if self.stopping.is_on_target(before.score):  # an estimate that the full subset refuted
            return (before.epochs + after.epochs) / 2
        fraction = min((self.stopping.target - before.score) / (after.score - before.score), 1)
        return before.epochs + fraction * (after.epochs - before.epochs)

    def get_output(self) -> SeedTrainingOutput:
        return SeedTrainingOutput(
            seed=self.seed,
            outcome=self.outcome or StopReason.PRUNED,
            stop_epoch=self.stop_epoch,
            objective_value=self.objective_value,
            epochs_trained=self.epochs_trained,
            curve=tuple(self.curve),
            whole_epochs=self.whole_epochs,
            train_seconds=self.stop_seconds,
            mode=self.stopping.mode,
            **self.snapshot._asdict(),
        )
