"""Load a dataset from a directory of image files, labelled by subdirectory or by a table."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from quickstudy.data.builder import RawSamples, build_dataset
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.images.decoding import decode_images, get_upright_size
from quickstudy.data.images.directory_layout import (
    EXPECTED_LAYOUT,
    DirectoryLayout,
    describe_skipped_files,
    is_subject_name,
    read_layout,
)
from quickstudy.data.images.discovery import ImageOrigin, is_table_file, list_files
from quickstudy.data.images.split_names import describe_splits, get_split_index
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.pixel_range import infer_pixel_fields
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.splitting import hash_samples
from quickstudy.data.text_format import format_list, sort_naturally
lazy from quickstudy.data.sources.image_label_table import read_label_tables

DEFAULT_MAX_SIDE = 32  # without --image-shape; a search's time grows with the number of pixels
SIZE_SAMPLE_COUNT = 25  # images sampled to estimate the median size
MAX_LABEL_TABLES = 10  # more than this are per-image annotations


def load_image_directory(options: DataOptions) -> DatasetSplits:
    if options.backbone and options.image_shape:
        raise DataError("--image-shape does not apply with --backbone, which resizes the images")
    root = Path(options.data).expanduser()
    layout = _read_labels(root, options)
    if layout.groups is not None and None in layout.groups:
        name = layout.names[layout.groups.tolist().index(None)]
        raise DataError(f"--group: {options.group} does not match the path {name}")
    paths = [os.path.join(root, name) for name in layout.names]
    notes = list(layout.notes)
    if layout.given is not None:
        unseen = np.setdiff1d(layout.y, layout.y[layout.given == 0])
        if names := [layout.classes[index] for index in unseen]:
            raise DataError(f"{root}: the training split lacks the class {format_list(names)}")
        notes.append(describe_splits(layout.given))
    if options.image_shape:
        height, width, channels = options.image_size
    else:
        median_size = _get_median_size(paths)
        scale = min(1, DEFAULT_MAX_SIDE / max(median_size))
        height, width = (max(1, round(side * scale)) for side in median_size)
        channels = None
        if scale < 1 and not options.backbone:
            notes.append(
                f"Reduced the images from about {median_size[0]}x{median_size[1]} to "
                f"{height}x{width}; --image-shape changes it."
            )
    images = decode_images(paths, channels, height, width)
    origin = ImageOrigin.create_array(layout.names, paths)
    dataset = build_dataset(
        RawSamples(images, layout.y, layout.classes, origin, layout.groups, layout.given, notes),
        hash_samples(images.pixels),
        lambda training: Preprocessor(
            shape=images.pixels.shape[1:], **infer_pixel_fields(training)
        ),
        options,
    )
    if not images.high_depth_mask.any() or not (pixel_range := dataset.preprocessor.pixel_range):
        return dataset
    note = (
        f"Kept the full depth of the 16-bit or float images; the training pixels lie in "
        f"{pixel_range.minimum:g}..{pixel_range.maximum:g}."
    )
    return replace(dataset, notes=(*dataset.notes, note))


def read_labelled_images(
    root: Path, options: DataOptions, preprocessor: Preprocessor
) -> RawSamples:
    """Read a further source for `preprocessor`. A path that `--group` misses has no group."""
    if not preprocessor.accepts_image_files:
        raise DataError(f"{root} must be a table with the same columns, since the data is a table")
    if preprocessor.columns:  # --label and --group name columns of the main table
        options = options.model_copy(update={"label": None, "group": None})
    layout = _read_labels(root, options, is_main_source=False)
    paths = [os.path.join(root, name) for name in layout.names]
    origin = ImageOrigin.create_array([f"{root.name}/{name}" for name in layout.names], paths)
    return RawSamples(
        paths, layout.y, layout.classes, origin, layout.groups, layout.given, layout.notes
    )


def _read_labels(root: Path, options: DataOptions, is_main_source: bool = True) -> DirectoryLayout:
    """Class directories take precedence over a table, unless `--label` names a column."""
    images, others = (list(sort_naturally(names)) for names in list_files(root))
    tables = [name for name in others if is_table_file(name) and "submission" not in name.lower()]
    if not images:
        if tables:
            raise DataError(f"{root} holds no images; give one table: {format_list(tables, 3)}")
        found = f" (found {format_list(others, 3)})" if others else ""
        raise DataError(f"{root} holds no images{found}; {EXPECTED_LAYOUT}")
    tables = tables if len(tables) <= MAX_LABEL_TABLES else []
    class_level = int(str(options.label)) if re.fullmatch("[1-9]", options.label or "") else None
    names_column = options.label is not None and class_level is None

    layout, failure = None, None
    try:
        layout = read_layout(root, images, class_level)
    except DataError as error:
        failure = error
    if layout is None and not is_main_source and class_level:
        with suppress(DataError):  # a further source need not have the main source's levels
            layout = read_layout(root, images)
    needs_table = names_column or layout is None or not _has_class_names(layout)
    if tables and needs_table and (listed := read_label_tables(root, images, tables, options)):
        layout, names_column = listed, False
        others = [name for name in others if name not in tables]
    if names_column and is_main_source:
        raise DataError(
            f"--label {options.label}: {root} holds no table that lists its images; for class "
            "directories, --label is the number of their level"
        )
    if layout is None:
        assert failure
        raise failure
    notes = describe_skipped_files({"of a type that is not read as an image": others})
    groups = layout.groups
    if options.group is not None and not layout.has_group_column:
        groups = _extract_groups(layout.names, options.group)
    return replace(layout, groups=groups, notes=layout.notes + notes)


def _has_class_names(layout: DirectoryLayout) -> bool:
    """Return False for directories that only store files, such as `train` or `images_part_1`."""
    return len(layout.classes) > 1 and not all(
        get_split_index(name) is not None or is_subject_name(name) or "image" in name.lower()
        for name in layout.classes
    )


def _extract_groups(names: list[str], pattern: str) -> np.ndarray:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise DataError(f"--group: {pattern} is not a regular expression: {error}") from None
    matches = map(regex.search, names)
    return np.array([match[min(1, regex.groups)] if match else None for match in matches], object)


def _get_median_size(paths: list[str]) -> tuple[int, int]:
    sizes = []
    for index in np.unique(np.linspace(0, len(paths) - 1, SIZE_SAMPLE_COUNT).astype(int)):
        with suppress(DataError):  # decoding reports all broken files together
            sizes.append(get_upright_size(paths[index]))
    height, width = np.median(sizes or [(1, 1)], axis=0)
    return round(height), round(width)
