"""Add `--validation-data`, `--test-data` and `--extra` to a dataset built from its main source."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from quickstudy.data.builder import RawSamples, describe_absent_classes
from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit
from quickstudy.data.options import DataOptions, InMemorySplits
from quickstudy.data.splitting import SPLIT_NAMES, hash_samples
from quickstudy.data.tables.categories import match_categories
from quickstudy.data.text_format import format_count, format_list


def attach_secondary_sources(
    dataset: DatasetSplits,
    options: DataOptions,
    read_source: Callable[[Any], RawSamples],
    in_memory_splits: InMemorySplits,
) -> DatasetSplits:
    """Fill the splits that the user supplies, then append the extra sources to training.

    `read_source` reads a path, or one of `in_memory_splits`.
    """
    for name in SPLIT_NAMES[1:]:
        if (path := getattr(options, f"{name}_data")) is not None:
            with _prefix_errors(f"--{name}-data"):
                data = getattr(in_memory_splits, name)
                samples = read_source(path if data is None else data)
                dataset = _fill_held_out_split(dataset, name, samples, options)
    for path in options.extra:
        flag = f"--extra {path}" if options.extra[1:] else "--extra"
        with _prefix_errors(flag):
            dataset = _append_extra(dataset, read_source(path), flag)
    return dataset


def match_classes(names: tuple[str, ...], classes: tuple[str, ...]) -> np.ndarray:
    """Return the index in `classes` of each of `names`, whatever its spelling."""
    indices = match_categories(names, classes)
    if unknown := [name for name, index in zip(names, indices, strict=True) if index < 0]:
        raise DataError(
            f"expected the same classes as the training data ({format_list(classes)}), "
            f"but found {format_list(unknown)}"
        )
    return indices


@contextmanager
def _prefix_errors(flag: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise error if str(error).startswith("--") else DataError(f"{flag}: {error}") from None


def _preprocess(dataset: DatasetSplits, samples: RawSamples, flag: str) -> tuple[Split, list[str]]:
    y = match_classes(samples.classes, dataset.classes)[samples.y]
    sample_count = len(y) + sum(len(split.y) for split in dataset.splits)
    check_limit("prepared values", sample_count * math.prod(dataset.shape), "the combined data")
    notes = list(samples.notes)
    x = dataset.preprocessor.transform(samples.raw, notes)
    split = Split(x, y, samples.origin, groups=samples.groups)
    return split, [f"{flag}: {note}" for note in notes]


def _fill_held_out_split(
    dataset: DatasetSplits, name: str, samples: RawSamples, options: DataOptions
) -> DatasetSplits:
    """Use all of `samples` as the split `name`, and remove what would leak from the others."""
    flag = f"--{name}-data"
    selected = np.arange(len(samples.y))
    if samples.given is not None and (samples.given == SPLIT_NAMES.index(name)).any():
        selected = selected[samples.given == SPLIT_NAMES.index(name)]
    held_out, notes = _preprocess(dataset, samples, flag)
    held_out = held_out.select(np.random.default_rng(options.seed).permutation(selected))
    splits = {name: held_out}
    for other in SPLIT_NAMES:
        split = getattr(dataset, other)
        if other == name or not len(split.y):
            continue
        leaks = _find_duplicates(dataset, split, [held_out])
        shared = _find_shared_groups(split, [held_out])
        if options.group:
            leaks |= shared
        elif shared.any():
            notes.append(
                f"{flag} shares values of column {dataset.preprocessor.group!r} with "
                f"{format_count(int(shared.sum()), 'row')} of the {other} split; "
                "--group drops those rows."
            )
        if leaks.all():
            raise DataError(f"it contains every sample or group of the {other} split")
        if leaks.any():
            splits[other] = split.select(~leaks)
            notes.append(
                f"Left out of the {other} split: {format_count(int(leaks.sum()), 'sample')} with "
                f"a duplicate{' or a group' * bool(options.group)} in {flag}."
            )
    if name == "validation":
        notes += describe_absent_classes(name, held_out.y, dataset.classes)
    train, validation, test = (splits.get(each, getattr(dataset, each)) for each in SPLIT_NAMES)
    return replace(
        dataset,
        train=train,
        validation=validation,
        test=test,
        epoch_size=len(train.y),
        notes=(*dataset.notes, *notes),
    )


def _append_extra(dataset: DatasetSplits, samples: RawSamples, flag: str) -> DatasetSplits:
    """Append a source to the training split. The held-out splits and the scaling do not change."""
    extra, notes = _preprocess(dataset, samples, flag)
    if len(np.unique(extra.y)) < len(dataset.classes):
        raise DataError(
            f"expected the same classes as the training data ({format_list(dataset.classes)}), "
            f"but found only {format_list(samples.classes)}"
        )
    held_out = [dataset.validation, dataset.test]
    leaks = {
        "that validation or test also holds": _find_duplicates(dataset, extra, held_out),
        "of held-out groups": _find_shared_groups(extra, held_out),
    }
    if samples.given is not None:
        leaks["in its own validation and test splits"] = samples.given > 0
    extra = extra.select(~np.any(list(leaks.values()), axis=0))
    if not len(extra.y):
        raise DataError("every sample belongs to the validation or test split")
    notes += [
        f"Left out of {flag}: {format_count(int(leak.sum()), 'sample')} {reason}."
        for reason, leak in leaks.items()
        if leak.any()
    ]
    main = dataset.train
    assert main.origin is not None and extra.origin is not None
    train = Split(
        np.concatenate([main.x, extra.x]),
        np.concatenate([main.y, extra.y]),
        np.concatenate([main.origin.astype(object), extra.origin.astype(object)]),
    )
    extra_sizes = (*dataset.extra_sizes, len(extra.y))
    return replace(dataset, train=train, extra_sizes=extra_sizes, notes=(*dataset.notes, *notes))


def _find_duplicates(dataset: DatasetSplits, split: Split, others: list[Split]) -> np.ndarray:
    if dataset.has_natural_repeats:
        return np.zeros(len(split.y), bool)
    return np.isin(hash_samples(split.x), np.concatenate([hash_samples(each.x) for each in others]))


def _find_shared_groups(split: Split, others: list[Split]) -> np.ndarray:
    groups = {group for each in others if each.groups is not None for group in each.groups}
    if split.groups is None:
        return np.zeros(len(split.y), bool)
    return np.array([group is not None and group in groups for group in split.groups], bool)
