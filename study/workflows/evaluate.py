"""Measure a saved model on new labelled data."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quickstudy.data.builder import RawSamples
from quickstudy.data.images.archives import unpack_archive
from quickstudy.data.limits import check_limit
from quickstudy.data.options import DataOptions
from quickstudy.data.secondary_sources import match_classes
from quickstudy.data.sources import read_source
from quickstudy.data.sources.in_memory import read_in_memory_samples
from quickstudy.data.splitting import SPLIT_NAMES
from quickstudy.study.errors import InputError
from quickstudy.study.intervals import get_effective_sample_count, get_proportion_interval
from quickstudy.study.predictor import SavedModel, compute_probabilities
from quickstudy.study.workflows.inference import print_notes

MAX_PRINTED_CLASSES = 20


@dataclass(frozen=True)
class ModelEvaluation:
    """The field names are JSON keys."""

    samples: int
    accuracy: float
    interval: tuple[float, float]  # 95%
    classes: tuple[str, ...]
    confusion: list[list[int]]  # [true class][predicted class], in the order of `classes`

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        low, high = self.interval
        headline = (
            f"Accuracy {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}) on "
            f"{self.samples:,} samples."
        )
        if len(self.classes) > MAX_PRINTED_CLASSES:
            return f"{headline}\n--json includes the confusion matrix."
        rows = [["", *self.classes]]
        rows += [
            [name, *map(str, row)] for name, row in zip(self.classes, self.confusion, strict=True)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths, strict=True)) for row in rows)
        return "\n".join([headline, "Rows: true class. Columns: predicted class.", *lines])


def evaluate_model(
    model: SavedModel, data: Any, label: str | None = None, encoding: str = "utf-8"
) -> ModelEvaluation:
    """`data` is a path, a DataFrame or an (x, y) pair. Of predefined splits, the last is used."""
    options, preprocessor = DataOptions(label=label, encoding=encoding), model.preprocessor
    if label is not None and preprocessor.columns:
        header = tuple(
            label if name == preprocessor.label else name for name in preprocessor.header
        )
        preprocessor = preprocessor.model_copy(update={"label": label, "header": header})
    if isinstance(data, str | os.PathLike):
        if not os.path.exists(path := Path(data).expanduser()):
            raise InputError(f"no such file or directory: {str(data)!r}")
        with unpack_archive(path, encoding) as unpacked:
            return _score_samples(model, read_source(unpacked, options, preprocessor))
    if not hasattr(data, "columns") and not (isinstance(data, tuple | list) and len(data) == 2):
        raise InputError(
            f"data must be a path, a DataFrame or an (x, y) pair, not {type(data).__name__}"
        )
    return _score_samples(model, read_in_memory_samples(data, options, preprocessor))


def _score_samples(model: SavedModel, samples: RawSamples) -> ModelEvaluation:
    notes, indices, raw = list(samples.notes), np.arange(len(samples.y)), samples.raw
    if samples.given is not None:
        indices = np.flatnonzero(samples.given == samples.given.max())
        raw = (
            [raw[index] for index in indices]
            if isinstance(raw, list)
            else raw.take(indices, axis=0)
        )
        notes.append(f"Used only the predefined {SPLIT_NAMES[samples.given.max()]} split.")
    y = match_classes(samples.classes, model.classes)[samples.y[indices]]
    check_limit("prepared values", len(y) * int(np.prod(model.preprocessor.shape)), "the input")
    x = model.preprocessor.transform(raw, notes)
    print_notes(notes)
    predictions = compute_probabilities(model, x, samples.origin[indices].tolist()).argmax(1)
    confusion = np.zeros((len(model.classes),) * 2, int)
    np.add.at(confusion, (y, predictions), 1)
    correct, sample_count = predictions == y, float(len(y))
    if samples.groups is not None:
        sample_count = get_effective_sample_count(
            lambda weights: float(np.average(correct, weights=weights)), samples.groups[indices]
        )
    accuracy = float(correct.mean())
    interval = get_proportion_interval(accuracy, sample_count)
    return ModelEvaluation(len(y), accuracy, interval, model.classes, confusion.tolist())
