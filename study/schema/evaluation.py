"""How a study measures and ranks its trials."""

from statistics import fmean
from typing import Literal

from quickstudy.study.schema.results import SeedResult, StoredModel, TrialResult

OBJECTIVE_NAMES = {"epochs": "epochs_to_target", "seconds": "seconds_to_target", "score": "score"}


class EvaluationConfig(StoredModel):
    """The fields are named after their flags.

    A *value* is what Optuna stores: epochs, seconds or a score. A *cost* is the value with the
    sign that makes lower better.
    """

    target: float | None  # None under `--objective score`, and during the pilot of `--target auto`
    metric: str = "accuracy"
    mode: Literal["max", "min"] = "max"
    objective: Literal["epochs", "seconds", "score"] = "epochs"
    seeds: int
    seed: int
    precision: str
    max_epochs: int = 0  # 0 in a grid study, whose trials carry their own budgets
    early_stopping_epochs: int | None = None  # grid studies only
    test_size: int | None = None  # grid studies only

    @property
    def objective_name(self) -> str:
        return OBJECTIVE_NAMES[self.objective]

    @property
    def is_maximized(self) -> bool:
        return self.target is None and self.mode == "max"

    @property
    def is_target_pending(self) -> bool:
        return self.target is None and self.objective != "score"

    def get_seed_value(self, run: SeedResult) -> float:
        """Return a seed's value. Seconds are scaled by the same miss penalty as epochs."""
        if self.target is None:
            return run.score
        if self.objective == "seconds":
            return run.train_seconds * run.objective_value / run.stop_epoch
        return run.objective_value

    def get_value(self, result: TrialResult) -> float:
        """Return the mean value over all seeds of `result`."""
        return fmean(map(self.get_seed_value, result.runs))

    def get_cost(self, result: TrialResult) -> float:
        """Return the cost of `result`. With pruned seeds it is imputed, and only ranks trials."""
        cost = fmean(self.get_seed_value(run) * self._get_shortfall(run) for run in result.runs)
        return -cost if self.is_maximized else cost

    def is_successful(self, result: TrialResult) -> bool:
        """Whether any seed reached the target or, without a target, did not diverge."""
        return result.diverged_count < result.seeds if self.target is None else result.reached > 0

    def _get_shortfall(self, run: SeedResult) -> float:
        """Return a factor that grows with the distance of a pruned seed from the target."""
        if run.outcome != "capped" or self.target is None:
            return 1.0
        is_rate = self.mode == "max" and 0 < self.target <= 1
        scale = max(1 - self.target, 0.01) if is_rate else abs(self.target) or 1.0
        gap = self.target - run.score if self.mode == "max" else run.score - self.target
        return max(1 + gap / scale, 1.1)
