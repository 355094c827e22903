"""Encode a table's rows as features by a stored schema, in training and prediction alike."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quickstudy.data.errors import DataError
from quickstudy.data.preprocessing.arrays import to_array
from quickstudy.data.tables.categories import match_categories
from quickstudy.data.tables.cell_parsing import (
    SAMPLE_ROWS,
    factorize_cells,
    factorize_text,
    iterate_columns,
    restore_dtype,
    validate_cells,
)
from quickstudy.data.tables.column_inference import parse_values
from quickstudy.data.tables.column_names import build_name_index, deduplicate_names, look_up_column
from quickstudy.data.tables.column_spec import ColumnSpec, DecimalMark, TableSchema
from quickstudy.data.tables.date_parsing import to_float_array
from quickstudy.data.tables.number_parsing import infer_decimal_mark, parse_numbers
from quickstudy.data.tables.outliers import compress_outliers
from quickstudy.data.text_format import format_count, format_list
lazy from quickstudy.data.tables.reader import read_table


def read_table_with_schema(
    path: Path, encoding: str, schema: TableSchema
) -> tuple[pd.DataFrame, list[str]]:
    """Read further rows of a training table. Return them with named columns, and notes."""
    frame, notes = read_table(path, encoding, schema)
    return assign_column_names(frame, schema), notes


def is_headerless(frame: pd.DataFrame) -> bool:
    return list(frame.columns) == list(range(frame.shape[1]))


def encode_features(
    raw: Any, schema: TableSchema, notes: list[str] | None = None
) -> Iterator[np.ndarray]:
    """Yield each feature's float64 values, before scaling.

    Imputed, unknown and extreme cells are counted in `notes`.
    """
    frame = _select_model_columns(assign_column_names(raw, schema), schema)
    mark = infer_decimal_mark(frame)
    is_mark_contradicted = _is_mark_contradicted(frame, schema, mark)
    missing, extreme = [], []
    unknown: list[str] = []
    for position, (column, cells) in enumerate(
        zip(schema.columns, iterate_columns(frame), strict=True)
    ):
        if isinstance(cells, np.ndarray) and (column.type != "number" or np.isinf(cells).any()):
            cells = frame.iloc[:, position]
        if column.type == "text":
            codes, is_missing = _encode_categories(cells, column, unknown)
            yield from ((codes == code).astype(np.float64) for code in range(column.width))
        else:
            values = _parse_cells(cells, column, mark, is_mark_contradicted)
            is_missing = np.isnan(values)
            values = np.where(is_missing, column.fill, values)
            if column.inlier_range:
                values, is_extreme = compress_outliers(values, column.inlier_range)
                if is_extreme.any():
                    extreme.append(describe_cells(frame.iloc[:, position], is_extreme))
            yield values
        if is_missing.any():
            missing.append(f"{is_missing.sum():,} in {column.name!r}")
    if notes is not None:
        findings = {
            "Imputed missing cells": missing,
            "Treated unknown categories as missing": unknown,
            "Compressed extreme values": extreme,
        }
        notes += [f"{text}: {format_list(found)}." for text, found in findings.items() if found]


def describe_cells(cells: pd.Series, mask: np.ndarray) -> str:
    """Count the cells in `mask`, and name the first few."""
    examples = "; ".join(
        f"row {row}: {f'{cell:.10g}' if isinstance(cell, float) else str(cell)[:40]}"
        for row, cell in cells[mask].head(3).items()
    )
    return f"{format_count(int(mask.sum()), 'cell')} in {cells.name!r} ({examples})"


def assign_column_names(raw: Any, schema: TableSchema) -> pd.DataFrame:
    """Return a DataFrame. Unnamed columns are the training table's, with or without the label."""
    if not isinstance(raw, pd.DataFrame):
        # Lists keep each cell's type, where NumPy would convert numbers beside text to text.
        is_nested_list = isinstance(raw, list) and isinstance(raw[0], list | tuple)
        rows = to_array(raw)
        if rows.ndim != 2:
            raise DataError(f"expected rows of a table, got an array of shape {rows.shape}")
        raw = pd.DataFrame(raw if is_nested_list else rows)
    if not is_headerless(raw):
        return raw.set_axis(deduplicate_names(raw.columns), axis=1)
    unlabelled = [name for name in schema.header if name != schema.label]
    for names in (schema.header, unlabelled, [column.name for column in schema.columns]):
        if len(names) == raw.shape[1]:
            return raw.set_axis(list(names), axis=1)
    raise DataError(
        f"the rows have {raw.shape[1]} unnamed columns, but the model was trained on "
        f"{len(unlabelled)}: {format_list(unlabelled)}"
    )


def _select_model_columns(frame: pd.DataFrame, schema: TableSchema) -> pd.DataFrame:
    if list(frame.columns) == [column.name for column in schema.columns]:
        return frame
    index = build_name_index(frame.columns)
    header = set(schema.header)
    found = {}
    for column in schema.columns:
        matches = (look_up_column(name, index) for name in (column.name, *column.aliases))
        # An inexact match must not take another column of the training table.
        found[column.name] = next(
            (each for each in matches if each and (each == column.name or each not in header)), None
        )
    if missing := [repr(name) for name, match in found.items() if match is None]:
        raise DataError(
            f"the table lacks the column{'s' * (len(missing) > 1)} {format_list(missing)}"
        )
    return frame[list(found.values())]


def _is_mark_contradicted(
    frame: pd.DataFrame, schema: TableSchema, mark: DecimalMark | None
) -> bool:
    """Return whether the rows show the decimal `mark`, and are invalid with the stored one."""
    return mark is not None and any(
        parse_numbers(
            frame.iloc[:SAMPLE_ROWS, position], column.decimal_mark, is_mark_known=True
        ).invalid.any()
        for position, column in enumerate(schema.columns)
        if column.decimal_mark not in (None, mark)
    )


def _parse_cells(
    cells: pd.Series | np.ndarray,
    column: ColumnSpec,
    mark: DecimalMark | None,
    is_mark_contradicted: bool,
) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return cells
    cells = restore_dtype(cells)
    if column.type != "number":
        return to_float_array(parse_values(cells, column))
    if column.decimal_mark is None or is_mark_contradicted:
        values, invalid, *_ = parse_numbers(cells, mark)
    else:
        values, invalid, *_ = parse_numbers(cells, column.decimal_mark, is_mark_known=True)
    if invalid.any():  # True and False stand for 1 and 0
        codes, text = factorize_text(cells)
        if text.str.lower().isin(["true", "false"]).all():
            return np.append(text.str.lower() == "true", np.nan)[codes]
    validate_cells(cells, invalid, "numbers")
    return values


def _encode_categories(
    cells: pd.Series, column: ColumnSpec, unknown: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's category index or -1, and which cells are missing. Extends `unknown`."""
    text_codes, text = factorize_cells(cells)
    codes = np.append(match_categories(text, column.categories), -1)[text_codes]
    is_unknown = (codes < 0) & (text_codes >= 0)
    # Rows of the training table can hold up to `unencoded_count` values that are not encoded.
    if (codes < 0).all() and is_unknown.sum() > (
        len(cells) if column.unencoded_count is None else column.unencoded_count
    ):
        raise DataError(
            f"column {cells.name!r} has none of the categories seen in training "
            f"({format_list(column.categories)}), but {format_list(text)}"
        )
    if is_unknown.any():
        unknown.append(describe_cells(cells, is_unknown))
    return codes, text_codes < 0
