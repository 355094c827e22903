"""The stored result of training one configuration on several seeds."""

import time
from statistics import fmean, median
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from quickstudy.study.config.param_domain import Params
from quickstudy.study.errors import redact_credentials
from quickstudy.study.intervals import (
    Interval,
    get_binomial_interval,
    get_mean_interval,
    get_median_interval,
)

Curve = list[tuple[float, float, float]]  # epochs, training loss, validation score


class StoredModel(BaseModel):
    """Defaults are omitted when stored, so changing a default changes the format."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class SeedResult(StoredModel):
    seed: int
    # Documented CSV values: "capped" means pruned, and "out_of_patience" early-stopped.
    outcome: Literal["reached", "out_of_epochs", "out_of_patience", "diverged", "capped"]
    objective_value: float  # epochs to target; a penalty for a miss; a lower bound if pruned
    stop_epoch: float  # when the outcome was known
    epochs_trained: float
    score: float  # the best validation score; an estimate if pruned
    train_seconds: float = 0.0  # in training steps, up to `stop_epoch`
    validation_by_subset: dict[str, float] = {}  # accuracy; empty if pruned
    # Only final evaluations and `train` fill the remaining fields.
    whole_epochs: int | None = None  # the first whole epoch on target, as the thesis counts
    test_accuracy: float | None = None  # the study's metric on the test set; None if diverged
    test_by_subset: dict[str, float] = {}
    curve: Curve = []

    @property
    def min_epochs(self) -> float:
        """A lower bound of the epochs to target. A diverged seed needs the whole budget."""
        return self.objective_value / 2 if self.outcome == "diverged" else self.stop_epoch

    @property
    def epochs(self) -> float | None:
        return self.stop_epoch if self.outcome == "reached" else None


class TrialResult(StoredModel):
    """`epochs`, `median` and their intervals are always in epochs, whatever the objective.

    `EvaluationConfig.get_value` gives the value under a study's `--objective`.
    """

    params: Params
    runs: list[SeedResult] = []  # empty if training failed
    error: str | None = None
    curve: Curve = []  # the mean over the seeds that were still training
    started: float = 0.0  # Unix time
    seconds: float = 0.0  # wall time for all seeds, including validation
    train_step_seconds: float = 0.0  # the part of `seconds` spent in training steps
    device: str = ""
    precision: str = ""
    # From a few seeds and a validation subset: neither a measurement nor a bound.
    is_estimate: bool = False

    @property
    def outcome(self) -> Literal["reached", "missed", "capped", "failed"]:
        """`missed` if any seed missed; `capped` if the trial was pruned, in a race too."""
        if not self.runs:
            return "failed"
        if self.is_estimate or any(run.outcome == "capped" for run in self.runs):
            return "capped"
        return "reached" if self.reached == self.seeds else "missed"

    @property
    def complete(self) -> bool:
        return self.outcome in ("reached", "missed")

    @property
    def epochs(self) -> float:
        """The mean over the seeds, with miss penalties. A measurement only if all reached."""
        return fmean(run.objective_value for run in self.runs)

    @property
    def lower_bound(self) -> float:
        """A lower bound of the mean epochs to target."""
        return fmean(run.min_epochs for run in self.runs)

    @property
    def median(self) -> float:
        """The median epochs to target; a lower bound if `median_is_bound`."""
        return median(run.min_epochs for run in self.runs)

    @property
    def median_is_bound(self) -> bool:
        return 2 * self.reached <= self.seeds

    @property
    def median_interval(self) -> Interval | None:
        """An end that falls on a miss is at least `max_epochs`. None below six seeds."""
        lower = get_median_interval([run.min_epochs for run in self.runs])
        upper = get_median_interval([run.objective_value for run in self.runs])
        return (lower[0], upper[1]) if lower and upper and self.complete else None

    @property
    def reach_interval(self) -> Interval:
        return get_binomial_interval(self.reached, self.seeds)

    @property
    def diverged_count(self) -> int:
        return sum(run.outcome == "diverged" for run in self.runs)

    @property
    def interval(self) -> Interval | None:
        """The interval of `epochs`; None where too few seeds support one."""
        values = [run.objective_value for run in self.runs]
        return get_mean_interval(values) if self.complete else None

    @property
    def per_seed(self) -> list[float | None]:
        return [run.epochs for run in self.runs]

    @property
    def seeds(self) -> int:
        return len(self.runs)

    @property
    def reached(self) -> int:
        return sum(run.outcome == "reached" for run in self.runs)

    @property
    def epochs_trained(self) -> float:
        return sum(run.epochs_trained for run in self.runs)

    @property
    def seconds_per_seed(self) -> float:
        """One seed's part of the time in training steps, up to its outcome."""
        stop_epoch = fmean(run.stop_epoch for run in self.runs)
        return self.train_step_seconds * stop_epoch / self.epochs_trained

    @property
    def score(self) -> float:
        """The mean best validation score of the seeds that did not diverge, or else of all."""
        scores = [run.score for run in self.runs if run.outcome != "diverged"]
        return fmean(scores or [run.score for run in self.runs])

    @property
    def test_accuracy(self) -> float | None:
        scores = [run.test_accuracy for run in self.runs if run.test_accuracy is not None]
        return fmean(scores) if scores else None

    @property
    def test_by_subset(self) -> dict[str, float]:
        return _average_by_subset([run.test_by_subset for run in self.runs])

    @property
    def validation_by_subset(self) -> dict[str, float]:
        return (
            _average_by_subset([run.validation_by_subset for run in self.runs])
            if self.complete
            else {}
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "params": self.params,
            "outcome": self.outcome,
            "epochs": self.epochs,
            "interval": self.interval,
            "median": self.median,
            "median_is_bound": self.median_is_bound,
            "median_interval": self.median_interval,
            "reach_interval": self.reach_interval,
            "score": self.score,
            "per_seed": self.per_seed,
            "reached": self.reached,
            "seeds": self.seeds,
            "test_accuracy": self.test_accuracy,
            "seconds": self.seconds,
            "seconds_per_seed": self.seconds_per_seed,
            "epochs_trained": self.epochs_trained,
            "device": self.device,
            "precision": self.precision,
            "whole_epochs": [run.whole_epochs for run in self.runs],
            "validation_accuracy": self.score,
            "test_accuracy_by_kind": self.test_by_subset,
        }


def merge_results(first: TrialResult, second: TrialResult) -> TrialResult:
    """Return one result with the seeds of both, which share their params. A failure wins."""
    if first.error or second.error:
        return first if first.error else second
    update = {
        "runs": first.runs + second.runs,
        "seconds": first.seconds + second.seconds,
        "train_step_seconds": first.train_step_seconds + second.train_step_seconds,
    }
    return first.model_copy(update=update)


def _average_by_subset(accuracies: list[dict[str, float]]) -> dict[str, float]:
    nonempty = [each for each in accuracies if each]
    return {
        name: fmean(each[name] for each in nonempty) for name in (nonempty[0] if nonempty else ())
    }


def build_failed_result(params: Params, reason: str, started: float) -> TrialResult:
    reason = redact_credentials(" ".join(reason.split()))[:1000]
    return TrialResult(params=params, error=reason, started=started, seconds=time.time() - started)
