"""Compare groups that were trained on the same seeds, with simultaneous 95% intervals.

The estimate is the Hodges-Lehmann shift of the paired differences, and the interval inverts
Wilcoxon's signed-rank test. Both use ranks, so a seed that missed the target needs no value: it
ranks as slower than every seed that reached it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from quickstudy.study.intervals import Interval, get_student_interval

FAMILYWISE_ERROR_RATE = 0.05

Verdict = Literal["best", "tied", "slower", "missed"]


@dataclass(frozen=True)
class PairedComparison:
    """One group against the best group. An unbounded estimate or endpoint is infinite."""

    verdict: Verdict
    estimate: float | None = None  # None if the verdict is `missed`
    interval: Interval | None = None

    def transform(self, function: Callable[[float], float]) -> PairedComparison:
        """Apply an increasing function to the estimate and the endpoints."""
        if self.estimate is None or self.interval is None:
            return self
        low, high = map(function, self.interval)
        return PairedComparison(self.verdict, function(self.estimate), (low, high))


def compare_ratios(costs: Sequence[Sequence[float]]) -> list[PairedComparison]:
    """Return each group's ratio to the fastest. Arguments are as in `compare_differences`."""
    comparisons = compare_differences([np.log(group).tolist() for group in costs])
    return [comparison.transform(math.exp) for comparison in comparisons]


def compare_differences(costs: Sequence[Sequence[float]]) -> list[PairedComparison]:
    """Return each group's difference from the best.

    Args:
        costs: For each group, one cost per seed, in a common seed order. Lower is better, and a
            miss is infinite. A group in which at least half of the seeds missed, or that has no
            seeds, gets the verdict `missed`.
    """
    groups = {
        index: np.asarray(group)
        for index, group in enumerate(costs)
        if 2 * np.isfinite(group).sum() > len(group)
    }
    # The best group is selected on these same seeds, so Bonferroni's correction counts all pairs.
    error_rate = FAMILYWISE_ERROR_RATE / max(math.comb(len(groups), 2), 1)
    shifts = {
        (index, other): estimate_shift(groups[index], groups[other], error_rate)
        for index in groups
        for other in groups
    }

    def get_rank_key(index: int) -> tuple[float, float]:
        """Shifts need not be transitive, so the best group minimizes its largest shift."""
        return max(shifts[index, other][0] for other in groups), groups[index].mean()

    best = min(groups, key=get_rank_key, default=-1)
    comparisons = [PairedComparison("missed")] * len(costs)
    for index in groups:
        estimate, interval = (0.0, (0.0, 0.0)) if index == best else shifts[index, best]
        verdict: Verdict = "best" if index == best else "slower" if interval[0] > 0 else "tied"
        comparisons[index] = PairedComparison(verdict, estimate, interval)
    return comparisons


def estimate_shift(a: np.ndarray, b: np.ndarray, error_rate: float) -> tuple[float, Interval]:
    """Return the shift of `a` against `b`, and its interval at confidence 1 - error_rate."""
    differences = _subtract(a, b)
    count = len(differences)
    rows, columns = np.triu_indices(count)
    walsh_averages = np.sort(_subtract(differences[rows], -differences[columns]) / 2)
    deviation = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
    quantile = NormalDist().inv_cdf(1 - error_rate / 2)
    rank = math.floor(len(walsh_averages) / 2 - quantile * deviation + 0.5)
    if rank >= 1:
        interval = float(walsh_averages[rank - 1]), float(walsh_averages[-rank])
        return float(np.median(walsh_averages)), interval
    # Too few seeds for any rank test at this level.
    unbounded = (-math.inf, math.inf)
    if not np.isfinite(differences).all():
        return float(np.median(walsh_averages)), unbounded
    student_interval = get_student_interval(differences.tolist(), 1 - error_rate)
    has_spread = student_interval and student_interval[0] < student_interval[1]
    return float(
        differences.mean()
    ), student_interval if student_interval and has_spread else unbounded


def _subtract(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a - b, where two equal infinities tie at 0."""
    return np.subtract(a, b, out=np.zeros(len(a)), where=a != b)
