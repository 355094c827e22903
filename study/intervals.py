"""95% confidence intervals: over seeds for epochs and reach rates, over samples for accuracy."""

import math
from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.special import bdtr, betaincinv, stdtrit

Interval = tuple[float, float]

# A few slow seeds can dominate a mean. Fewer seeds than this often contain none of them.
MIN_SEEDS_FOR_MEAN_INTERVAL = 100
_RESAMPLE_COUNT = 2000
_Z = 1.96


def get_student_interval(values: Sequence[float], confidence: float = 0.95) -> Interval | None:
    """Return Student's interval for the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    mean, error = float(np.mean(values)), float(np.std(values, ddof=1)) / math.sqrt(len(values))
    half_width = float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * error
    return mean - half_width, mean + half_width


def get_mean_interval(values: Sequence[float]) -> Interval | None:
    """Return an interval for the mean of skewed, non-negative values; None for too few.

    It is the union of the bootstrap-t interval, Student's interval and the mean +- 3/n of itself.
    The last term covers identical values: up to 3/n of the population may still differ.
    """
    count = len(values)
    if count < MIN_SEEDS_FOR_MEAN_INTERVAL:
        return None
    mean, deviation = float(np.mean(values)), float(np.std(values, ddof=1))
    ends = [mean * (1 - 3 / count), mean * (1 + 3 / count), *(get_student_interval(values) or ())]
    if deviation > 1e-9 * mean:
        resamples = np.random.default_rng(0).choice(values, (_RESAMPLE_COUNT, count))
        deviations = resamples.std(1, ddof=1).clip(min=deviation / 10)
        pivots = (resamples.mean(1) - mean) / deviations
        ends += (mean - np.quantile(pivots, (0.025, 0.975)) * deviation).tolist()
    return max(min(ends), 0.0), max(ends)


def get_median_interval(values: Sequence[float]) -> Interval | None:
    """Return the distribution-free interval for the median, or None for fewer than six values."""
    count = len(values)
    rank = int((bdtr(np.arange(count), count, 0.5) <= 0.025).sum())
    return (sorted(values)[rank - 1], sorted(values)[-rank]) if rank else None


def get_binomial_interval(successes: int, count: int) -> Interval:
    """Return the Clopper-Pearson interval, which covers at least 95% at every true rate."""
    failures = count - successes
    low = betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = betaincinv(successes + 1, failures, 0.975) if failures else 1
    return float(low), float(high)


def get_proportion_interval(proportion: float, sample_count: float) -> Interval:
    """Return Wilson's interval. `sample_count` may be an effective, fractional count."""
    prior = _Z**2 / sample_count
    half_width = math.sqrt(prior * proportion * (1 - proportion) + prior**2 / 4)
    low, high = ((proportion + prior / 2 + sign * half_width) / (1 + prior) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def get_effective_sample_count(
    compute_accuracy: Callable[[np.ndarray], float], groups: np.ndarray
) -> float:
    """Return how many independent samples give the variance found by resampling whole groups.

    Args:
        compute_accuracy: The accuracy under the given weight for each sample.
        groups: The group of each sample.
    """
    indices: dict[object, int] = {}
    codes = np.array([indices.setdefault(group, len(indices)) for group in groups.tolist()])
    count, rng = len(indices), np.random.default_rng(0)
    if count < 2:
        return 1.0
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(400))
    variance = np.var([compute_accuracy(weights[codes]) for weights in draws])
    variance *= count / (count - 1) * (stdtrit(count - 1, 0.975) / _Z) ** 2
    accuracy = compute_accuracy(np.ones(len(codes)))
    return min(float(accuracy * (1 - accuracy) / variance), len(codes)) if variance else count
