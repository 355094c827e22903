"""The points in an epoch at which validation runs."""

import math
from typing import NamedTuple

import numpy as np


class ValidationInterval(NamedTuple):
    """The minibatches between two validations."""

    epoch: int
    edges: tuple[int, ...]  # minibatch i is the epoch's samples edges[i] to edges[i + 1]
    epochs: float  # trained at its end


def _get_validation_fractions(epoch: int) -> list[float]:
    """Return the fractions of `epoch` at which to validate: four per doubling of the samples."""
    if epoch == 0:
        return [step / 2**power for power in range(26, 2, -1) for step in (5, 6, 7, 8)]
    parts = max(4 // 2 ** int(math.log2(epoch)), 1)
    return [(part + 1) / parts for part in range(parts)]


def get_batch_edges(size: int, batch_size: int) -> list[int]:
    """Return the offsets at which an epoch's minibatches start, followed by `size`."""
    edges = [*range(0, size, batch_size), size]
    if len(edges) > 2 and batch_size > 1 and size % batch_size == 1:
        del edges[-2]  # BatchNorm rejects a batch of one sample
    return edges


def split_epoch_into_intervals(
    epoch: int, size: int, batch_size: int, validate_within_epoch: bool
) -> list[ValidationInterval]:
    """Split an epoch at its validation points, each rounded up to the end of a minibatch."""
    edges = get_batch_edges(size, batch_size)
    points = np.array(_get_validation_fractions(epoch) if validate_within_epoch else [1.0])
    ends = np.unique(np.searchsorted(edges, points * size)).tolist()
    return [
        ValidationInterval(epoch, tuple(edges[start : end + 1]), epoch + edges[end] / size)
        for start, end in zip([0, *ends], ends, strict=False)
    ]
