"""Estimates over seeds with 95% confidence intervals; censored values give one-sided ones."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from quickstudy.study.intervals import get_student_interval


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its confidence interval. An unbounded endpoint is infinite."""

    value: float = math.nan
    low: float = -math.inf
    high: float = math.inf

    def map(self, transform: Callable[[float], float]) -> Estimate:
        def map_endpoint(x: float) -> float:
            return transform(x) if math.isfinite(x) else x

        return Estimate(map_endpoint(self.value), map_endpoint(self.low), map_endpoint(self.high))


UNKNOWN = Estimate()


def to_estimate(value: float) -> Estimate:
    """Return a zero-width estimate, for a count or an extreme observed in this run."""
    return Estimate(value, value, value)


@dataclass(frozen=True)
class SeedValues:
    values: Sequence[float]
    is_censored: bool = False  # some seeds stopped at max_epochs, so values are lower bounds

    @property
    def mean(self) -> Estimate:
        return _estimate_mean(np.asarray(self.values), False, self.is_censored)

    def __sub__(self, other: SeedValues) -> Estimate:
        """Return the mean difference, paired by seed."""
        differences = np.subtract(self.values, other.values)
        return _estimate_mean(differences, other.is_censored, self.is_censored)

    def __truediv__(self, other: SeedValues) -> Estimate:
        """Return the geometric mean ratio, paired by seed."""
        log_ratios = np.log(self.values) - np.log(other.values)
        return _estimate_mean(log_ratios, other.is_censored, self.is_censored).map(math.exp)


def get_maximum(estimates: Iterable[Estimate]) -> Estimate:
    return _reduce_endpoints(max, estimates)


def get_minimum(estimates: Iterable[Estimate]) -> Estimate:
    return _reduce_endpoints(min, estimates)


def _reduce_endpoints(
    reduce: Callable[[Sequence[float]], float], estimates: Iterable[Estimate]
) -> Estimate:
    endpoints = [(each.value, each.low, each.high) for each in estimates]
    if not endpoints or np.isnan(endpoints).any():
        return UNKNOWN
    return Estimate(*map(reduce, zip(*endpoints, strict=True)))


def _estimate_mean(values: np.ndarray, open_low: bool, open_high: bool) -> Estimate:
    if not len(values) or np.isnan(values).any():
        return UNKNOWN
    low, high = get_student_interval(values.tolist()) or (-math.inf, math.inf)
    mean = float(values.mean())
    return Estimate(mean, -math.inf if open_low else low, math.inf if open_high else high)
