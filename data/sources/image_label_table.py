"""Label the images in a directory from tables of file names, such as Kaggle's `train.csv`."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from quickstudy.data.errors import DataError
from quickstudy.data.images.directory_layout import DirectoryLayout, describe_skipped_files
from quickstudy.data.images.split_names import get_split_index
from quickstudy.data.options import DataOptions
from quickstudy.data.tables.cell_parsing import SAMPLE_ROWS, to_text
from quickstudy.data.tables.column_names import deduplicate_names, find_column
from quickstudy.data.tables.labels import infer_label_column, parse_labels
from quickstudy.data.tables.reader import read_table
from quickstudy.data.text_format import format_count, format_list

_SPLIT_COLUMNS = {"split", "set", "subset", "partition", "usage", "data set", "dataset"}


class _ImageIndex:
    """Find an image by any trailing part of its path, with or without the file extension."""

    def __init__(self, images: list[str]) -> None:
        self.images: dict[str, list[str]] = defaultdict(list)
        for image in images:
            parts = image.split("/")
            for start in range(len(parts)):
                key = "/".join(parts[start:])
                self.images[key].append(image)
                self.images[os.path.splitext(key)[0]].append(image)

    def find_matches(self, cell: str, split: int) -> list[str]:
        """Prefer a directory of `split`, since `train/1.jpg` and `test/1.jpg` may coexist."""
        parts = cell.replace("\\", "/").split("/")
        keys = ("/".join(parts[start:]) for start in range(len(parts)))
        matches = next((self.images[key] for key in keys if key in self.images), [])
        if len(matches) > 1:
            return [each for each in matches if _get_directory_split(each) == split] or matches
        return matches


def read_label_tables(
    root: Path, images: list[str], tables: list[str], options: DataOptions
) -> DirectoryLayout | None:
    """Return the layout that `tables` give, or None if none of them lists the images."""
    index = _ImageIndex(images)
    parts, notes, errors = [], list[str](), []
    for table in tables:
        try:
            rows = _read_labelled_rows(root, table, index, options, notes)
        except DataError as error:
            errors.append(error if table in str(error) else DataError(f"{root / table}: {error}"))
        else:
            parts += [] if rows is None else [rows]
    if not parts:
        for failure in errors:
            raise failure
        return None
    notes += [f"Read no labels from {error}." for error in errors]

    rows = pd.concat(parts, ignore_index=True)
    # A table of all images must not move a held-out image into the training split.
    rows["split"] = rows.groupby("image")["split"].transform("max")
    rows = rows.drop_duplicates(["image", "label"])
    y, classes, label_notes = parse_labels(rows["label"])
    rows, y = rows[y >= 0], y[y >= 0]
    for image in rows["image"][rows["image"].duplicated()]:
        raise DataError(f"{root}: {format_list(tables)} gives {image} more than one label")
    labelled = set(rows["image"])
    skipped = {"without a label": [image for image in images if image not in labelled]}
    has_groups = bool(rows["group"].notna().all())
    given = rows["split"].to_numpy(np.int64)
    return DirectoryLayout(
        rows["image"].tolist(),
        y,
        classes,
        given if given.any() and not given.all() else None,
        rows["group"].to_numpy(object) if has_groups else None,
        notes + label_notes + describe_skipped_files(skipped),
        has_groups,
    )


def _read_labelled_rows(
    root: Path, table: str, index: _ImageIndex, options: DataOptions, notes: list[str]
) -> pd.DataFrame | None:
    """Return the columns `image`, `label`, `split` and `group`; None for an unrelated table."""
    frame = read_table(root / table, options.encoding)[0]
    is_headerless = list(frame.columns) == list(range(frame.shape[1]))
    if not is_headerless and any(index.find_matches(str(name), 0) for name in frame.columns[:1]):
        # The reader takes a first row that holds only text for the header.
        frame = pd.DataFrame([list(frame.columns), *frame.to_numpy(object).tolist()])
        is_headerless = True
    header = deduplicate_names(range(1, frame.shape[1] + 1) if is_headerless else frame.columns)
    frame = frame.set_axis(header, axis=1).apply(to_text)
    words = Path(table).name.partition(".")[0].replace("-", "_").split("_")
    named_splits = [index for index in map(get_split_index, words) if index is not None]
    table_split = min(named_splits, default=_get_directory_split(table) or 0)

    sample = frame.iloc[:: 1 + len(frame) // SAMPLE_ROWS]
    match_counts = {
        name: len({each for cell in sample[name] for each in index.find_matches(cell, 0)[:1]})
        for name in header
    }
    file_column = max(header, key=lambda name: match_counts[name])
    if match_counts[file_column] <= len(sample) / 2 or len(header) == 1:
        return None
    split_column = next((name for name in header if name.lower() in _SPLIT_COLUMNS), None)
    if split_column and None in map(get_split_index, frame[split_column].unique()):
        split_column = None
    group_column = None
    with suppress(DataError):  # otherwise it is a regular expression
        group_column = options.group and find_column(options.group, header, "--group")
    candidates = [name for name in header if name not in (file_column, split_column, group_column)]
    if options.label is not None:
        label_column = find_column(options.label, header, "--label")
    else:
        label_column = (
            candidates[0] if len(candidates) == 1 else infer_label_column(frame[candidates])[0]
        )

    splits = (
        frame[split_column].map(get_split_index) if split_column else [table_split] * len(frame)
    )
    rows, missing = [], []
    groups = frame[group_column] if group_column else [None] * len(frame)
    for cell, label, split, group in zip(
        frame[file_column], frame[label_column], splits, groups, strict=True
    ):
        match index.find_matches(cell, split):
            case []:
                missing.append(cell)
            case [image]:
                split = split if split_column else split or _get_directory_split(image) or 0
                rows.append((image, label, split, group))
            case matches:
                raise DataError(f"{cell!r} matches several images: {format_list(matches, 3)}")
    notes.append(f"Read the labels from column {label_column!r} of {table}; --label changes it.")
    if missing:
        notes.append(
            f"Found no image for {format_count(len(missing), 'row')} of {table}: "
            f"{format_list(missing, 3)}."
        )
    return pd.DataFrame(rows, columns=["image", "label", "split", "group"])


def _get_directory_split(path: str) -> int | None:
    indices = map(get_split_index, reversed(path.split("/")[:-1]))
    return next((index for index in indices if index is not None), None)
