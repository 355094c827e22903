"""A comparison: one search study for each value of a hyperparameter, and their verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from quickstudy.study.config.param_domain import ParamValue
from quickstudy.study.intervals import Interval
from quickstudy.study.paired_comparison import (
    PairedComparison,
    Verdict,
    compare_differences,
    compare_ratios,
)
from quickstudy.study.schema.results import StoredModel, TrialResult
from quickstudy.study.schema.study import StudySnapshot


class ComparisonSpec(StoredModel):
    """Stored with the study that holds the curves. `epoch_sizes` is in the order of `values`."""

    by: str
    values: tuple[ParamValue, ...]
    studies: dict[str, str]  # each group's study by its value's flag text, and any pilot studies
    epoch_sizes: tuple[int, ...] = ()  # samples per epoch; only for `train_fraction`


@dataclass(frozen=True)
class ComparisonGroup:
    """One value's search, and its comparison with the best group on the common fresh seeds."""

    value: ParamValue
    snapshot: StudySnapshot
    comparison: PairedComparison  # a ratio or, under `--objective score`, a difference
    curve: dict[float, TrialResult]  # the best trial at several learning rates, ascending
    epoch_size: int | None = None
    samples_comparison: PairedComparison | None = None  # the ratio of samples seen

    @property
    def best(self) -> TrialResult | None:
        return self.snapshot.best

    @property
    def verdict(self) -> Verdict:
        return self.comparison.verdict

    @property
    def has_target(self) -> bool:
        return self.snapshot.spec.evaluation.target is not None

    @property
    def ratio(self) -> float | None:
        """None without a target, or if misses leave the ratio unbounded."""
        return _to_finite(self.comparison.estimate) if self.has_target else None

    @property
    def ratio_interval(self) -> Interval | None:
        """The upper end is infinite if misses or too few seeds leave it unbounded."""
        return self.comparison.interval if self.has_target else None

    @property
    def samples_seen(self) -> float | None:
        """The median number of samples trained on up to the target; None if that is a miss."""
        if not (self.epoch_size and self.best) or self.best.median_is_bound:
            return None
        return self.best.median * self.epoch_size

    def as_json(self) -> dict[str, Any]:
        group = {
            "value": self.value,
            "study": self.snapshot.name,
            "trials": len(self.snapshot.results),
            "best": self.best and self.snapshot.dump_best(),
            "verdict": self.verdict,
            "ratio": None,
            "ratio_interval": None,
            **_serialize_comparison("ratio" if self.has_target else "difference", self.comparison),
            "curve": [_serialize_curve_point(lr, result) for lr, result in self.curve.items()],
        }
        if self.samples_comparison:
            group |= {"epoch_size": self.epoch_size, "samples_seen": self.samples_seen}
            group |= _serialize_comparison("samples_ratio", self.samples_comparison)
            group["samples_verdict"] = self.samples_comparison.verdict
        return group


def _to_finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _serialize_comparison(key: str, comparison: PairedComparison) -> dict[str, Any]:
    interval = comparison.interval and [_to_finite(end) for end in comparison.interval]
    return {key: _to_finite(comparison.estimate), f"{key}_interval": interval}


def _serialize_curve_point(lr: float, result: TrialResult) -> dict[str, Any]:
    keys = ("median", "median_is_bound", "reached", "seeds", "score")
    values = result.as_json()
    return {"lr": lr} | {key: values[key] for key in keys}


def get_seed_costs(snapshot: StudySnapshot) -> list[float]:
    """Return the cost of each seed of the final evaluation. A failed seed's is infinite."""
    evaluation, runs = snapshot.spec.evaluation, snapshot.best.runs if snapshot.best else []
    sign = -1 if evaluation.is_maximized else 1
    return [
        math.inf
        if (run.outcome == "diverged" if evaluation.target is None else run.epochs is None)
        else sign * evaluation.get_seed_value(run)
        for run in sorted(runs, key=lambda run: run.seed)
    ]


def build_groups(
    spec: ComparisonSpec,
    snapshots: Sequence[StudySnapshot],
    curves: Sequence[dict[float, TrialResult]],
) -> list[ComparisonGroup]:
    """Compare the final evaluations of `snapshots`, which must have used the same seeds."""
    evaluation, costs = snapshots[0].spec.evaluation, list(map(get_seed_costs, snapshots))
    comparisons = compare_differences(costs) if evaluation.target is None else compare_ratios(costs)
    columns: list[Sequence[Any]] = [spec.values, snapshots, comparisons, curves]
    if spec.epoch_sizes and evaluation.objective == "epochs":
        samples = [
            [size * epochs for epochs in group]
            for size, group in zip(spec.epoch_sizes, costs, strict=True)
        ]
        columns += [spec.epoch_sizes, compare_ratios(samples)]
    return [ComparisonGroup(*fields) for fields in zip(*columns, strict=True)]
