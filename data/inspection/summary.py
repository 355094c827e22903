"""Summarize a loaded dataset as JSON-serializable values."""

import math

import numpy as np

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.dataset_summary import ColumnUsage, DatasetSummary
from quickstudy.data.splitting import SPLIT_NAMES
from quickstudy.data.text_format import format_count

# Below this, the 95% interval of an accuracy near 90% is wider than 4 points either way.
SMALL_VALIDATION = 200


def describe_dataset(dataset: DatasetSplits) -> DatasetSummary:
    """Return the summary of `dataset`. Its counts include the samples of `--extra`."""
    counts = np.array(
        [np.bincount(split.y, minlength=len(dataset.classes)) for split in dataset.splits]
    )  # (splits, classes)
    sizes = dict(zip(SPLIT_NAMES, counts.sum(axis=1).tolist(), strict=True))
    validation_size = sizes["validation"]
    notes = list(dataset.notes)
    if dataset.mixable:
        size, extra = dataset.epoch_size, sizes["train"] - dataset.epoch_size
        main_name, extra_name = dataset.subset_names or ("main", "extra")
        notes.append(
            f"An epoch is {size:,} samples, drawn by --mix from {size:,} {main_name} and "
            f"{extra:,} {extra_name} ones."
        )
    if validation_size < SMALL_VALIDATION:
        margin = 100 * 1.96 * math.sqrt(0.9 * 0.1 / validation_size)
        notes.append(
            f"The validation split has only {format_count(validation_size, 'sample')}, too few to "
            "rank similar configurations: an accuracy near 90% is uncertain by about "
            f"{margin:.0f} points."
        )
    return DatasetSummary(
        samples=int(counts.sum()),
        classes=dict(zip(dataset.classes, counts.sum(axis=0).tolist(), strict=True)),
        shape=list(dataset.shape),
        splits=sizes,
        epoch_size=dataset.epoch_size,
        baseline=float(counts[1].max() / validation_size),
        small_validation=validation_size < SMALL_VALIDATION,
        columns=[ColumnUsage(name=name, fate=usage) for name, usage in dataset.column_usage],
        notes=notes,
    )
