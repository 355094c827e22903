"""Split the labelled samples of any source, and preprocess them into `DatasetSplits`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.splitting import split_indices
from quickstudy.data.text_format import format_list


@dataclass(frozen=True)
class RawSamples:
    """Labelled samples as a source read them, before splitting and preprocessing."""

    raw: Any  # an array or a DataFrame that `Preprocessor.transform` accepts
    y: np.ndarray  # indices into `classes`
    classes: tuple[str, ...]
    origin: np.ndarray  # file names or row numbers
    groups: np.ndarray | None = None  # group ids
    given: np.ndarray | None = None  # the user's own split, as indices into `SPLIT_NAMES`
    notes: list[str] = field(default_factory=list)


def build_dataset(
    samples: RawSamples,
    keys: np.ndarray,
    build_preprocessor: Callable[[Any], Preprocessor],
    options: DataOptions,
) -> DatasetSplits:
    """Split `samples`, of which those with equal `keys` are duplicates, and preprocess each split.

    `build_preprocessor` receives only the training samples, and returns an unscaled preprocessor.
    The splits of `--validation-data` and `--test-data` stay empty.
    """
    if len(samples.classes) < 2:
        raise DataError(
            f"two or more classes are needed; found only {format_list(samples.classes)}"
        )
    split_members, notes = split_indices(
        samples.y, keys, options.seed, samples.groups, samples.given, options.external_splits
    )
    training = samples.raw.take(split_members[0], axis=0)
    preprocessor = build_preprocessor(training)
    check_limit("prepared values", len(samples.y) * math.prod(preprocessor.shape), "the data")
    preprocessor = preprocessor.fit(training, options.scaling)
    del training
    train, validation, test = (
        Split(
            preprocessor.transform(samples.raw.take(indices, axis=0)),
            samples.y[indices],
            samples.origin[indices],
            groups=None if samples.groups is None else samples.groups[indices],
        )
        for indices in split_members
    )
    for name, split in (("training", train), ("validation", validation)):
        notes += describe_absent_classes(name, split.y, samples.classes)
    return DatasetSplits(
        samples.classes,
        train,
        validation,
        test,
        epoch_size=len(train.y),
        preprocessor=preprocessor,
        notes=(*samples.notes, *notes),
    )


def describe_absent_classes(split_name: str, y: np.ndarray, classes: tuple[str, ...]) -> list[str]:
    """Return a note if `y` lacks some of `classes`."""
    present = set(np.unique(y).tolist())
    absent = [name for index, name in enumerate(classes) if index not in present]
    if not present or not absent:
        return []
    return [f"The {split_name} split has no sample of class {format_list(absent)}."]
