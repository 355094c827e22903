"""Statistics that detect where a random split of rows would overstate or understate accuracy."""

import numpy as np
import pandas as pd

from quickstudy.data.tables.cell_parsing import iterate_columns
from quickstudy.data.tables.date_parsing import to_float_array

MIN_CHANCE_REPEATS = 0.5  # expected equal rows per row, above which repeats are natural
MAX_DISCRETE_VALUES = 20
MIN_TIME_KAPPA = 0.1
MAX_LABEL_CHANGE_RATIO = 0.02
MAX_TESTED_ROWS = 5_000


def has_natural_repeats(features: pd.DataFrame, keys: np.ndarray) -> bool:
    """Return whether the columns allow so few distinct rows that equal rows arise by chance.

    The probability is estimated from the distinct rows, so copying rows does not raise it.
    """
    is_first = ~pd.Index(keys).duplicated()
    if is_first.all():
        return False
    expected_repeats = float(len(keys))
    for column in iterate_columns(features):
        values = to_float_array(column)[is_first]
        _, counts = np.unique(values, return_counts=True)
        is_continuous = len(counts) > max(MAX_DISCRETE_VALUES, len(values) / 2)
        expected_repeats *= _get_collision_probability(counts)
        if expected_repeats < MIN_CHANCE_REPEATS or (is_continuous and (values % 1 > 0).any()):
            return False
    return True


def measure_group_leakage(ids: np.ndarray, y: np.ndarray) -> float:
    """Return how many more rows than by chance have the label of another row with their id."""
    first, second = _pair_neighbors(ids)
    is_same = ids[first] == ids[second]
    agreement = y[first[is_same]] == y[second[is_same]]
    return float((agreement - _get_collision_probability(np.bincount(y))).sum())


def is_label_time_dependent(times: np.ndarray, y: np.ndarray, units: np.ndarray) -> bool:
    """Return whether rows that are adjacent in time share their label well above chance.

    Pairs with equal `units` stay in one split anyway, so they do not count.
    """
    known = np.flatnonzero(~np.isnan(times))
    first, second = (known[each] for each in _pair_neighbors(times[known]))
    agreement = (y[first] == y[second])[units[first] != units[second]]
    chance = _get_collision_probability(np.bincount(y[known])) if len(known) else 1
    if not len(agreement) or chance == 1:
        return False
    kappa = (agreement.mean() - chance) / (1 - chance)
    return bool(kappa > max(MIN_TIME_KAPPA, 4 / np.sqrt(len(agreement))))  # 4 standard errors


def find_determining_columns(features: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Return the columns that alone determine the label, by a lookup or by thresholds."""
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_TESTED_ROWS]
    y = y[rows]
    counts = np.bincount(y)
    change_rate = 1 - _get_collision_probability(counts)
    if change_rate * len(y) < 10:
        return []
    names = []
    for name, column in zip(features.columns, iterate_columns(features), strict=True):
        values = np.fmin(to_float_array(column)[rows], np.inf)  # missing cells are one value
        order = np.argsort(values)  # ties are in random order
        values, labels = values[order], y[order]
        changes, is_tie = labels[1:] != labels[:-1], values[1:] == values[:-1]
        if is_tie.sum() > len(y) / 2:  # a lookup: the label may change only between values
            tie_rate = 1 - _get_collision_probability(np.bincount(labels[1:][is_tie]))
            error_count, chance_count = changes[is_tie].sum(), tie_rate * is_tie.sum()
        else:  # thresholds: the label may change once per class
            error_count = changes.sum() - (np.count_nonzero(counts) - 1)
            chance_count = change_rate * len(y) - (np.count_nonzero(counts) - 1)
        if error_count <= MAX_LABEL_CHANGE_RATIO * chance_count and chance_count >= 10:
            names.append(str(name))
    return names


def _pair_neighbors(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of consecutive rows in sorted order, with ties in a fixed random order."""
    order = np.random.default_rng(0).permutation(len(values))
    order = order[np.argsort(values[order], kind="stable")]
    return order[:-1], order[1:]


def _get_collision_probability(counts: np.ndarray) -> float:
    return float(np.square(counts / counts.sum()).sum())
