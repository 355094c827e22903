"""The quantities shown for a trial, each marked as a measurement, an estimate or a bound."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_count,
    format_metric,
    format_number,
    format_score,
)
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec

# "estimate": pruned after few seeds. "extrapolated": likewise, and a seed was still below target.
ValueKind = Literal["measured", "estimate", "extrapolated", "bound", "diverged"]
_PREFIXES = {"measured": "", "estimate": "≈ ", "bound": "≥ "}


@dataclass(frozen=True)
class Quantity:
    """Epochs to target, training seconds to target, or the best validation score."""

    name: Literal["epochs", "seconds", "score"]
    spec: StudySpec

    @property
    def is_cost(self) -> bool:
        return self.name != "score"

    @property
    def is_maximized(self) -> bool:
        return not self.is_cost and self.spec.evaluation.mode == "max"

    @property
    def unit(self) -> str:
        return self.name if self.is_cost else format_metric(self.spec)

    @property
    def title(self) -> str:
        if self.is_cost:
            return f"{self.name.capitalize()} to target"
        return f"Best validation {format_bare_metric(self.spec)}"

    def get_seed_value(self, run: SeedResult) -> float:
        """Return a seed's value. The cost of a miss is a lower bound, without the penalty."""
        if self.name == "seconds":
            return run.train_seconds * run.min_epochs / run.stop_epoch
        return run.min_epochs if self.is_cost else run.score

    def is_failed_seed(self, run: SeedResult) -> bool:
        return run.epochs is None if self.is_cost else run.outcome == "diverged"

    def get_kind(self, result: TrialResult) -> ValueKind:
        if not self.is_cost:
            if result.diverged_count == result.seeds:
                return "diverged"
            return "measured" if result.complete else "estimate"
        if result.reached == result.seeds:
            return "estimate" if result.is_estimate else "measured"
        if result.diverged_count and not result.reached:
            return "diverged"
        return "extrapolated" if result.is_estimate else "bound"

    def get_value(self, result: TrialResult) -> float:
        """Return the mean over the seeds. `get_kind` says what it means."""
        if not self.is_cost:
            return result.score
        if self.name != self.spec.evaluation.objective:  # format 1 has no seconds per seed
            return result.seconds_per_seed if self.name == "seconds" else result.lower_bound
        if self.get_kind(result) == "extrapolated":
            return self.spec.evaluation.get_cost(result)
        return fmean(map(self.get_seed_value, result.runs))

    def format_value(self, value: float) -> str:
        return format_number(value) if self.is_cost else format_score(value, self.spec)

    def format_result(self, result: TrialResult) -> str:
        """Format the mean with its kind's prefix. An extrapolation is too rough to print."""
        kind = self.get_kind(result)
        if kind not in _PREFIXES:
            return "diverged" if kind == "diverged" else "pruned"
        return _PREFIXES[kind] + self.format_value(self.get_value(result))

    def format_with_unit(self, result: TrialResult) -> str:
        text = self.format_result(result)
        return f"{text} {self.unit}" if self.is_cost else f"{self.unit} {text}"


def get_objective_quantity(spec: StudySpec) -> Quantity:
    """Return what the study optimizes; the score while `--target auto` has no target yet."""
    return Quantity("score" if spec.evaluation.target is None else spec.evaluation.objective, spec)


def get_main_quantity(snapshot: StudySnapshot) -> Quantity:
    """Return the objective, or the score if most seeds of every complete trial missed."""
    results = [snapshot.results[number] for number in snapshot.ranking] or snapshot.results.values()
    if any(not result.median_is_bound for result in results):
        return get_objective_quantity(snapshot.spec)
    return Quantity("score", snapshot.spec)


def format_miss_scope(snapshot: StudySnapshot) -> str:
    """Return what qualifies "no trial reached the target" if a screened seed did."""
    has_estimate_reached = any(r.is_estimate and r.reached for r in snapshot.results.values())
    return " on the whole validation split" * has_estimate_reached


def format_trial_status(result: TrialResult, spec: StudySpec, is_finished: bool = True) -> str:
    """Describe a trial in a few words. No miss penalty appears in the text."""
    if not result.runs:
        return f"failed: {result.error}"
    quantity, seeds = get_objective_quantity(spec), format_count(result.seeds, "seed")
    kind, score = quantity.get_kind(result), Quantity("score", spec).format_with_unit(result)
    prefix = "pruned, " if is_finished and not result.complete else ""
    if result.diverged_count:
        return f"{prefix}{result.diverged_count} of {seeds} diverged"
    if kind == "measured":
        return quantity.format_with_unit(result)
    if kind == "estimate":
        return f"{prefix}{quantity.format_with_unit(result)} (estimate from {seeds})"
    if kind == "extrapolated":
        if result.reached:
            return (
                f"{prefix}{result.reached} of {seeds} reached the target before they were stopped"
            )
        return f"{prefix}{score} at epoch {result.lower_bound:.3g} (estimate from {seeds})"
    if result.complete:
        return f"{result.seeds - result.reached} of {seeds} missed, mean best {score}"
    return f"pruned, {quantity.format_with_unit(result)}"
