"""The headline statistics of a result, shared by the terminal summary and the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from quickstudy.study.intervals import get_mean_interval, get_median_interval
from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_budget,
    format_count,
    format_interval,
    format_number,
    format_percent,
    format_score,
)
from quickstudy.study.reporting.trial_values import Quantity, get_objective_quantity
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySpec


@dataclass(frozen=True)
class Statistic:
    label: str
    value: str
    detail: str = ""


def build_headline(result: TrialResult, spec: StudySpec) -> Iterator[Statistic]:
    """Yield the median, the reach rate, the mean, the time and the test score of `result`."""
    quantity, seeds = get_objective_quantity(spec), format_count(result.seeds, "seed")
    yield build_median_statistic(result, quantity)
    if quantity.is_cost:
        low, high = map(format_percent, result.reach_interval)
        detail = f"{format_budget(spec)}; 95% interval {low} to {high}"
        yield Statistic("Seeds reached", f"{result.reached} of {result.seeds}", detail)
        yield _build_mean_statistic(result, quantity)
    else:
        diverged = f", without {result.diverged_count} diverged" if result.diverged_count else ""
        yield Statistic(f"Mean {quantity.unit}", quantity.format_result(result), seeds + diverged)
    if quantity.name == "seconds":
        yield build_median_statistic(result, Quantity("epochs", spec))
    else:
        detail = f"training steps per seed, on {result.device} in {result.precision}"
        yield Statistic("Seconds", format_number(result.seconds_per_seed), detail)
    if result.test_accuracy is not None:
        detail = format_subsets(result.test_by_subset) or "mean over the seeds"
        score = format_score(result.test_accuracy, spec)
        yield Statistic(f"Test {format_bare_metric(spec)}", score, detail)


def build_median_statistic(result: TrialResult, quantity: Quantity) -> Statistic:
    """Return the median with its distribution-free interval. A failed seed counts as the worst."""
    label = f"Median {quantity.unit}"
    values = [quantity.get_seed_value(run) for run in result.runs]
    failure, worst = "a miss" if quantity.is_cost else "diverged", math.inf
    if quantity.is_maximized:
        worst = -worst
    censored = [
        worst if quantity.is_failed_seed(run) else value
        for run, value in zip(result.runs, values, strict=True)
    ]
    if math.isinf(median(censored)):
        if not quantity.is_cost:
            return Statistic(label, "diverged", "at least half of the seeds diverged")
        bound = f"≥ {quantity.format_value(median(values))}"
        return Statistic(label, bound, "a lower bound: at least half of the seeds missed")
    detail = f"{format_count(result.seeds, 'seed')}, too few for an interval"
    if interval := get_median_interval(censored):
        low, high = (failure if math.isinf(end) else quantity.format_value(end) for end in interval)
        detail = f"95% interval {low} to {high}"
    return Statistic(label, quantity.format_value(median(censored)), detail)


def _build_mean_statistic(result: TrialResult, quantity: Quantity) -> Statistic:
    label, evaluation = f"Mean {quantity.unit}", quantity.spec.evaluation
    interval = get_mean_interval([evaluation.get_seed_value(run) for run in result.runs])
    interval_text = f"95% interval {format_interval(interval)}" if interval else ""
    if result.reached == result.seeds:
        detail = interval_text or f"{format_count(result.seeds, 'seed')}, too few for an interval"
        return Statistic(label, quantity.format_result(result), detail)
    objective = format_number(evaluation.get_value(result))
    detail = f"a lower bound; the objective with miss penalties is {objective}"
    bound = f"≥ {quantity.format_value(quantity.get_value(result))}"
    return Statistic(label, bound, f"{detail}, {interval_text}" if interval else detail)


def format_subsets(accuracies: dict[str, float]) -> str:
    return ", ".join(f"{subset} {format_percent(value)}" for subset, value in accuracies.items())
