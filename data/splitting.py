"""Seeded, stratified splits that share no sample and no group."""

import hashlib

import numpy as np

from quickstudy.data.errors import DataError
from quickstudy.data.text_format import format_count

SPLIT_NAMES = ("train", "validation", "test")
SPLIT_FRACTIONS = np.array([0.6, 0.2, 0.2])


def hash_samples(samples: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each sample."""
    digests = (hashlib.blake2b(sample.tobytes(), digest_size=8).digest() for sample in samples)
    return np.frombuffer(b"".join(digests), np.uint64)


def split_indices(
    y: np.ndarray,
    keys: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    given: np.ndarray | None = None,
    external: tuple[int, ...] = (),
) -> tuple[list[np.ndarray], list[str]]:
    """Return the shuffled indices of each split, and notes.

    Samples with equal `keys` are duplicates. `given` holds the user's own splits, as indices
    into `SPLIT_NAMES`; a split that it lacks is drawn from the training samples. The splits in
    `external` come from another source, and stay empty.
    """
    rng = np.random.default_rng(seed)
    assignment = np.zeros(len(y), np.int64) if given is None else given.copy()
    is_drawn = np.array(
        [index == 0 or index not in assignment for index in range(len(SPLIT_NAMES))]
    )
    is_drawn[list(external)] = False
    notes = []
    if (is_replaced := np.isin(assignment, external)).any():
        assignment[is_replaced] = -1
        notes.append(
            f"Left out {format_count(int(is_replaced.sum()), 'held-out sample')} of the data, "
            "which --validation-data or --test-data replaces."
        )
    unassigned = np.flatnonzero(assignment == 0)
    units = keys if groups is None else groups
    assignment[unassigned] = _assign_splits(
        y[unassigned], units[unassigned], SPLIT_FRACTIONS * is_drawn, rng
    )

    if groups is not None and (overlap := _drop_overlap(assignment, groups)):
        notes.append(
            f"Left out of validation and test: {format_count(overlap, 'sample')} of groups that "
            "are also in an earlier split."
        )
    if overlap := _drop_overlap(assignment, keys):
        notes.append(
            f"Left out of validation and test: {format_count(overlap, 'exact duplicate')} of "
            "samples in an earlier split."
        )
    kept = keys[assignment >= 0]
    if repeats := len(kept) - len(np.unique(kept)):
        notes.append(
            f"Found {format_count(repeats, 'exact duplicate')}; each stays with its original."
        )

    splits = [
        rng.permutation(np.flatnonzero(assignment == index)) for index in range(len(SPLIT_NAMES))
    ]
    for index, name in enumerate(SPLIT_NAMES):
        if not len(splits[index]) and index not in external:
            unit_name = "distinct samples" if groups is None else "groups (--group)"
            raise DataError(f"there are too few {unit_name} to fill the {name} split")
    return splits, notes


def split_in_order(times: np.ndarray, external: tuple[int, ...] = ()) -> np.ndarray:
    """Return each sample's split index: the earliest `times` train, and the latest test.

    Samples with equal times stay together. There must be at least three distinct times.
    """
    fractions = SPLIT_FRACTIONS.copy()
    fractions[list(external)] = 0
    _, rank, counts = np.unique(times, return_inverse=True, return_counts=True)
    return _partition_in_order(counts, fractions)[rank]


def _assign_splits(
    y: np.ndarray, units: np.ndarray, fractions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return each sample's split index. Samples with equal `units` stay together."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    unit = np.argsort(np.argsort(first))[unit]  # numbered as they appear, whatever their keys
    weight = np.bincount(unit)
    # A unit of several classes goes with its rarest, the one most easily absent from a split.
    rarity = np.argsort(np.argsort(np.bincount(y), kind="stable"))
    stratum = np.full(len(weight), len(rarity))
    np.minimum.at(stratum, unit, rarity[y])

    order = rng.permutation(len(weight))
    assignment = np.empty(len(weight), np.int64)
    by_stratum = order[np.argsort(stratum[order], kind="stable")]
    for members in np.split(by_stratum, np.flatnonzero(np.diff(stratum[by_stratum])) + 1):
        assignment[members] = _partition_by_weight(weight[members], fractions)
    if len(np.unique(assignment)) < np.count_nonzero(fractions):
        assignment[order] = _partition_by_weight(
            weight[order], fractions
        )  # too few units in each class to stratify
    return assignment[unit]


def _partition_by_weight(weight: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Assign units to splits. A unit larger than a held-out split goes to training."""
    order = np.argsort(weight <= weight.sum() * SPLIT_FRACTIONS[-1], kind="stable")
    assignment = np.empty(len(weight), np.int64)
    assignment[order] = _partition_in_order(weight[order], fractions)
    return assignment


def _partition_in_order(weight: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Assign consecutive units to splits by weight. Each split gets one, training first."""
    splits = np.flatnonzero(fractions)
    bounds = np.cumsum(fractions[splits]) / fractions.sum() * weight.sum()
    midpoints = np.cumsum(weight) - weight / 2
    assignment = np.full(len(weight), splits[-1])
    start = 0
    for index, bound in enumerate(bounds[:-1]):
        latest = len(weight) - (len(splits) - 1 - index)
        end = max(start + 1, min(int(np.searchsorted(midpoints, bound)), latest))
        assignment[start:end] = splits[index]
        start = end
    return assignment


def _drop_overlap(assignment: np.ndarray, keys: np.ndarray) -> int:
    """Assign -1 to samples whose key is also in an earlier split. Return their count."""
    _, key = np.unique(keys, return_inverse=True)
    earliest = np.full(len(keys), len(SPLIT_NAMES))
    np.minimum.at(earliest, key[assignment >= 0], assignment[assignment >= 0])
    overlap = assignment > earliest[key]
    assignment[overlap] = -1
    return int(overlap.sum())
