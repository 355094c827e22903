"""A table as a data source."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quickstudy.data.builder import RawSamples, build_dataset
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_table_size
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.pixel_range import infer_pixel_fields
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.preprocessing.table_encoding import (
    describe_cells,
    is_headerless,
    read_table_with_schema,
)
from quickstudy.data.sources.table_splitting import parse_groups, select_groups, select_time_splits
from quickstudy.data.tables.cell_parsing import WIDE_COLUMN_COUNT, iterate_columns, to_text
from quickstudy.data.tables.column_inference import describe_column_usage, fit_column
from quickstudy.data.tables.column_names import build_name_index, deduplicate_names, look_up_column
from quickstudy.data.tables.column_selection import (
    ColumnRoles,
    parse_features,
    resolve_declared_roles,
)
from quickstudy.data.tables.date_parsing import to_float_array
from quickstudy.data.tables.labels import infer_label_type, parse_labels
from quickstudy.data.tables.leakage import find_determining_columns, has_natural_repeats
from quickstudy.data.tables.outliers import compress_outliers
from quickstudy.data.tables.reader import read_table
from quickstudy.data.text_format import format_count, format_list

TYPED_SUFFIXES = (".parquet", ".pq")


def load_table(options: DataOptions) -> DatasetSplits:
    path = Path(options.data).expanduser()
    frame, notes = read_table(path, options.encoding)
    if is_headerless(frame):
        frame.columns = range(1, frame.shape[1] + 1)
    is_typed = path.suffix.lower() in TYPED_SUFFIXES
    return build_table_dataset(frame, options, notes, is_typed=is_typed)


def build_table_dataset(
    frame: pd.DataFrame,
    options: DataOptions,
    notes: list[str],
    given: np.ndarray | None = None,
    *,
    is_typed: bool = True,
    **overrides: Any,
) -> DatasetSplits:
    """Infer the schema of `frame`, split its rows and preprocess them.

    `given` holds each row's predefined split. `is_typed` says that text cells are declared as
    text. `overrides` are fields of the preprocessor that the source knows.
    """
    check_table_size(len(frame), frame.shape[1], "the table")
    header, notes = deduplicate_names(frame.columns), list(notes)
    frame = frame.set_axis(header, axis=1)
    roles = resolve_declared_roles(frame, options, notes)
    labelled = frame.drop(columns=list(roles.ignored)) if roles.ignored else frame
    samples = _select_labelled_rows(labelled, roles.label, notes)
    if given is not None:
        samples = replace(samples, given=given[frame.index.get_indexer(samples.origin)])
    is_pixels = bool(options.image_shape)
    parse_features(samples.raw, roles, is_pixels=is_pixels)
    label_type = infer_label_type(frame[roles.label], samples.classes, is_typed=is_typed)

    samples = select_groups(samples, roles, options)
    features, keys = _join_features(roles)
    samples = select_time_splits(samples, roles, keys, options)
    if len(roles.features) < features.shape[1]:
        features, keys = _join_features(roles)
    notes = samples.notes + _describe_columns(roles)
    is_discrete = not is_pixels and has_natural_repeats(features, keys)
    if is_discrete:
        notes.append(
            f"The columns allow few distinct rows ({len(pd.unique(keys)):,} occur), so equal rows "
            "are not treated as duplicates."
        )
        keys = np.arange(len(keys))

    def build_preprocessor(training: pd.DataFrame) -> Preprocessor:
        is_scaled = options.scaling != "none" and not is_pixels
        columns = tuple(
            fit_column(parsed, cells, is_scaled=is_scaled)
            for parsed, cells in zip(roles.features, iterate_columns(training), strict=True)
        )
        width = sum(column.width for column in columns)
        fields: dict[str, Any] = {"shape": (width,), "label_type": label_type, "group": roles.group}
        if is_pixels:
            fields |= {"shape": _get_image_shape(options, width)}
            fields |= infer_pixel_fields(training.to_numpy(np.float32))
        return Preprocessor(
            columns=columns, header=tuple(header), label=roles.label, **(fields | overrides)
        )

    samples = replace(samples, raw=features, notes=notes)
    dataset = build_dataset(samples, keys, build_preprocessor, options)
    usage = _describe_usage(roles, dataset.preprocessor)
    findings = [] if is_pixels else _describe_findings(samples, roles, dataset.preprocessor)
    return replace(
        dataset,
        notes=(*dataset.notes, *findings),
        column_usage=tuple((name, usage[name]) for name in header),
        has_natural_repeats=is_discrete,
    )


def load_extra_rows(path: Path, options: DataOptions, preprocessor: Preprocessor) -> RawSamples:
    """Read further labelled rows, with the columns of the training table."""
    if preprocessor.label is None:
        raise DataError(f"expected a directory of images like the training data, not {path}")
    frame, notes = read_table_with_schema(path, options.encoding, preprocessor.table)
    return select_further_rows(frame, options, preprocessor, notes)


def select_further_rows(
    frame: pd.DataFrame, options: DataOptions, preprocessor: Preprocessor, notes: list[str]
) -> RawSamples:
    """Return the labelled rows of `frame`, which has the column names of the training table."""
    index = build_name_index(frame.columns)
    label = look_up_column(preprocessor.label or "", index)
    group = preprocessor.group and look_up_column(preprocessor.group, index)
    if label is None or (options.group and not group):
        name = preprocessor.group if label else preprocessor.label
        raise DataError(f"there is no column {name!r}; the columns are {format_list(frame, 20)}")
    samples = _select_labelled_rows(frame, label, notes)
    if not group:
        return samples
    return replace(
        samples, groups=parse_groups(samples.raw[group], is_declared=bool(options.group))
    )


def _select_labelled_rows(frame: pd.DataFrame, label: str, notes: list[str]) -> RawSamples:
    """Return the rows that have a label and at least one other value."""
    notes, is_empty = list(notes), np.ones(len(frame), bool)
    for name in frame.columns.drop(label):
        if not is_empty.any():
            break
        is_empty[is_empty] = (to_text(frame[name][is_empty]) == "").to_numpy()
    if is_empty.any() and not is_empty.all():
        notes.append(_describe_rows(frame.index[is_empty], "with no value besides the label"))
        frame = frame[~is_empty]
    y, classes, label_notes = parse_labels(frame[label])
    notes += label_notes
    if (y < 0).any():
        notes.append(_describe_rows(frame.index[y < 0], "without a label"))
        frame, y = frame[y >= 0], y[y >= 0]
    return RawSamples(frame, y, classes, frame.index.to_numpy(), notes=notes)


def _join_features(roles: ColumnRoles) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the parsed features as a frame, and a key per row that is equal for equal rows."""
    if not roles.features:
        dropped = "; ".join(_group_dropped_columns(roles))
        detail = f"; left out: {dropped}; --keep uses one anyway" if dropped else ""
        raise DataError(f"the table has no column to learn from{detail}")
    columns = {each.column.name: each.values.array for each in roles.features}
    # A wide frame is faster as one block, and a long one smaller without the copy.
    frame = pd.DataFrame(columns, copy=len(columns) > WIDE_COLUMN_COUNT)
    return frame, pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _describe_rows(rows: pd.Index, reason: str) -> str:
    return f"Left out {format_count(len(rows), 'row')} {reason}: {format_list(rows, 5)}."


def _group_dropped_columns(roles: ColumnRoles) -> list[str]:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in roles.drop_reasons.items():
        names_by_reason.setdefault(reason, []).append(repr(name))
    return [f"{format_list(names)} ({reason})" for reason, names in names_by_reason.items()]


def _describe_columns(roles: ColumnRoles) -> list[str]:
    notes = [each.note for each in roles.features if each.note]
    return notes + [f"Left out column {text}." for text in _group_dropped_columns(roles)]


def _describe_usage(roles: ColumnRoles, preprocessor: Preprocessor) -> dict[str | None, str]:
    usage: dict[str | None, str] = {
        roles.order: "order",
        roles.group: "group",
        roles.label: "label",
    }
    usage |= dict.fromkeys(roles.ignored, "ignored")
    usage |= {name: f"left out: {reason}" for name, reason in roles.drop_reasons.items()}
    for column, parsed in zip(preprocessor.columns, roles.features, strict=True):
        text = describe_column_usage(column, parsed.missing_count)
        usage[column.name] = "pixel" if preprocessor.accepts_images else text
    return usage


def _describe_findings(
    samples: RawSamples, roles: ColumnRoles, preprocessor: Preprocessor
) -> list[str]:
    """Name the extreme cells, and the features that alone determine the label."""
    extreme = []
    for column, parsed in zip(preprocessor.columns, roles.features, strict=True):
        if column.inlier_range:
            _, is_extreme = compress_outliers(to_float_array(parsed.values), column.inlier_range)
            if is_extreme.any():
                extreme.append(describe_cells(parsed.values.rename(column.name), is_extreme))
    notes = []
    if extreme:
        notes.append(
            f"Compressed extreme values, which would distort the scaling: {format_list(extreme)}. "
            "Empty such cells if they stand for a missing value."
        )
    if names := find_determining_columns(samples.raw, samples.y):
        notes.append(
            f"Column {format_list(map(repr, names))} alone determines the label. If it is unknown "
            "at prediction time, leave it out with --ignore."
        )
    return notes


def _get_image_shape(options: DataOptions, pixel_count: int) -> tuple[int, int, int]:
    height, width, channels = options.image_size
    channels = channels or max(1, pixel_count // (height * width))
    if channels * height * width != pixel_count:
        raise DataError(
            f"--image-shape {height}x{width}x{channels} needs {channels * height * width:,} pixel "
            f"columns, but the table has {pixel_count:,}"
        )
    return channels, height, width
