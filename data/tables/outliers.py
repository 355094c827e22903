"""Robust scaling: a few extreme cells must not determine a column's standard deviation."""

import numpy as np

from quickstudy.data.tables.column_spec import InlierRange

FENCE_DEVIATIONS = 50  # in median absolute deviations; 34 standard deviations of a normal column
MAX_STD_INFLATION = 3  # outliers that inflate the standard deviation less are left unchanged
REPORTED_DISTANCE = 5  # outliers this many `scale` outside the range are named


def get_sorted_median(values: np.ndarray) -> float:
    return (float(values[(len(values) - 1) // 2]) + float(values[len(values) // 2])) / 2


def fit_inlier_range(values: np.ndarray) -> InlierRange | None:
    """Return the range of ordinary values, given the sorted, non-missing training values.

    The fences come from the distinct values, so they hold in a column that is mostly zeros, and
    when a placeholder such as -999 is frequent.
    """
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] > values[:-1]
    distinct: np.ndarray = values[is_first]
    if len(distinct) < 2:
        return None
    median = get_sorted_median(distinct)
    deviations = np.partition(np.abs(distinct - median), len(distinct) // 2)
    reach = FENCE_DEVIATIONS * deviations[len(distinct) // 2]
    low, high = median - reach, median + reach
    with np.errstate(over="ignore", invalid="ignore"):
        scale = values.std()
        inliers = values[values.searchsorted(low) : values.searchsorted(high, "right")]
        if len(inliers) < len(values) and scale > MAX_STD_INFLATION * inliers.std() > 0:
            low = inliers[0] if distinct[0] < low else low
            high = inliers[-1] if distinct[-1] > high else high
            return InlierRange(low=low, high=high, scale=inliers.std())
    if not 0 < scale < np.inf:
        return None
    return InlierRange(low=min(low, distinct[0]), high=max(high, distinct[-1]), scale=scale)


def compress_outliers(values: np.ndarray, inliers: InlierRange) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with those outside the range compressed, and which were far outside.

    A distance d from the range becomes log(1 + log(1 + d)): order is kept, and 10**6 becomes 2.7.
    """
    if not ((values < inliers.low) | (values > inliers.high)).any():
        return values, np.zeros(len(values), bool)
    clipped = values.clip(inliers.low, inliers.high)
    distance = (values - clipped) / inliers.scale
    clipped += np.sign(distance) * np.log1p(np.log1p(np.abs(distance))) * inliers.scale
    return clipped, np.abs(distance) > REPORTED_DISTANCE
