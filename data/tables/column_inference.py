"""Infer each column's type, detect ids, and fit the encoding on the training rows."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from quickstudy.data.tables.categories import match_categories, normalize_category
from quickstudy.data.tables.cell_parsing import (
    factorize_text,
    parse_categories,
    restore_dtype,
    to_arrow_text,
    validate_cells,
)
from quickstudy.data.tables.column_spec import ColumnSpec, DecimalMark
from quickstudy.data.tables.date_parsing import (
    are_dates,
    are_times,
    infer_date_column,
    parse_dates,
    parse_times,
    to_float_array,
)
from quickstudy.data.tables.number_parsing import OPEN_END, parse_numbers
from quickstudy.data.tables.outliers import fit_inlier_range, get_sorted_median
from quickstudy.data.text_format import format_count

MAX_CATEGORIES = 100  # rarer categories are encoded like a missing cell
MAX_LEVELS = 10  # a scale such as 1, 2, 3+ has at most this many distinct values
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uu?id|guid|pid|mrn)\W*$)|[a-z]I[dD]$")
_ROW_NUMBER_NAME = re.compile(r"(?i)(^|[\W_])(idx|index|no|nr|row|row_?names?)\W*$|^unnamed|^#$")
_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|individual|speaker|user|customer|client|student)"
    r"[\W_]?(id|no|nr|nbr|number|code|name|#)?\W*"
)
_NUMBER_WITH_UNIT = r"^[+-]?\d[\d.,]*( ?[^\d\s-][^\d\s]{0,5})$"
_CODE = r"(?i)\d+[a-z][a-z\d]*|[a-z]+-?\d[\w.]*|\d+(\.\d+){2,}"  # 3C, V57, 1.2.10
_OPEN_ENDED = rf"(?i){OPEN_END}|more|less|over|under|above|below"
_ADVICE = ", or name the column in --categorical or --ignore"


@dataclass(frozen=True)
class ParsedColumn:
    column: ColumnSpec
    values: pd.Series  # float64, timestamps, timedeltas or categorical; NaN where missing
    note: str | None = None

    @cached_property
    def missing_count(self) -> int:
        return int(self.values.array.isna().sum())


def parse_column(
    cells: pd.Series, mark: DecimalMark | None, *, detect_codes: bool = True
) -> ParsedColumn:
    """Return a column's type and values. A declared dtype is used as it is.

    A column of mostly numbers, dates or times with other cells among them is an error. `mark` is
    the table's decimal mark. With `detect_codes`, digits with leading zeros are text.
    """
    name, cells = str(cells.name), restore_dtype(cells)
    if isinstance(cells.dtype, pd.CategoricalDtype) or _is_boolean(cells) or _has_no_digit(cells):
        return parse_text_column(cells)
    if cells.dtype.kind in "Mm":
        column = ColumnSpec(name=name, type="date" if cells.dtype.kind == "M" else "time")
        return ParsedColumn(column, parse_values(cells, column))
    numbers, invalid, mark, is_plain = parse_numbers(cells, mark)
    may_be_text = not is_plain and (detect_codes or invalid.any())
    if may_be_text and (parsed := _parse_non_numeric(cells, numbers, invalid)):
        return parsed
    validate_cells(cells, invalid, "numbers", _ADVICE)
    values = pd.Series(numbers + 0.0, cells.index, copy=False)  # -0 becomes 0
    return ParsedColumn(ColumnSpec(name=name, decimal_mark=mark), values)


def parse_text_column(cells: pd.Series, note: str | None = None) -> ParsedColumn:
    return ParsedColumn(
        ColumnSpec(name=str(cells.name), type="text"), parse_categories(cells), note
    )


def parse_values(cells: pd.Series, column: ColumnSpec, advice: str = "") -> pd.Series:
    """Parse the cells of a date or time column, and refuse an invalid one."""
    values, invalid = parse_dates(cells, column) if column.type == "date" else parse_times(cells)
    validate_cells(cells, invalid, f"{column.type}s", advice)
    return values


def _is_boolean(cells: pd.Series) -> bool:
    return cells.dtype.kind in "bO" and pd.api.types.infer_dtype(cells) == "boolean"


def _has_no_digit(cells: pd.Series) -> bool:
    """Return whether the column is plainly text, which saves the tests for numbers and dates."""
    if not isinstance(cells.dtype, pd.StringDtype) or re.search(r"\d", str(cells.array[0])):
        return False
    return not pc.any(pc.match_substring_regex(to_arrow_text(cells), "[0-9０-９]")).as_py()


def _parse_non_numeric(
    cells: pd.Series, numbers: np.ndarray, invalid: np.ndarray
) -> ParsedColumn | None:
    """Parse a column as dates, times or text. Return None if it is a column of numbers."""
    name = str(cells.name)
    codes, distinct = factorize_text(cells)
    if are_dates(distinct):
        column = infer_date_column(name, distinct)
        return ParsedColumn(column, parse_values(cells, column, _ADVICE))
    if are_times(distinct):
        column = ColumnSpec(name=name, type="time")
        return ParsedColumn(column, parse_values(cells, column, _ADVICE))

    words = distinct.iloc[pd.unique(codes[invalid])]
    word_fraction = invalid.sum() / (codes >= 0).sum()
    is_scale = len(distinct) <= MAX_LEVELS and (
        word_fraction >= 0.1 or distinct.str.contains(_OPEN_ENDED).any()
    )
    is_code = not (numbers > np.floor(numbers)).any() and (
        distinct.str.fullmatch(r"0\d+").any()
        or (word_fraction >= 0.1 and words.str.fullmatch(_CODE).mean() > 0.5)
    )
    has_many_words = len(words) >= len(distinct) / 2 or len(words) > max(
        MAX_LEVELS, len(distinct) / 10
    )
    if not (invalid.any() and _ID_NAME.search(name)) and (
        _has_units(distinct) or not (is_scale or is_code or has_many_words)
    ):
        return None
    if 0 < word_fraction < 0.9:
        note = f"Read column {name!r} as text: it mixes numbers with {words.iloc[0]!r}."
        return parse_text_column(cells, note)
    return parse_text_column(cells)


def _has_units(distinct: pd.Series) -> bool:
    """Return whether the texts are measurements such as 12 mm, not codes such as 12A and 12B."""
    if len(distinct) <= MAX_LEVELS or distinct.str.match(_NUMBER_WITH_UNIT).mean() <= 0.9:
        return False
    units = distinct.str.extract(_NUMBER_WITH_UNIT)[0]
    return bool(units.nunique() == 1 or distinct.str.contains(r"[ .,]|\d[a-z]").mean() > 0.5)


def get_drop_reason(parsed: ParsedColumn) -> str | None:
    """Return why a column is not a feature, or None if it is one."""
    column = parsed.column
    values = to_float_array(parsed.values)
    values = values[~np.isnan(values)]
    if not len(values):
        return "empty"
    if values.min() == values.max() and (column.type != "text" or not parsed.missing_count):
        return "constant"
    if column.type in ("date", "time") or (values != np.floor(values)).any():
        return None
    distinct_count = np.count_nonzero(np.diff(np.sort(values))) + 1
    if column.type == "text" and distinct_count > max(MAX_LEVELS, len(values) / 2):
        return "an id or free text"
    if _is_id_name(column, int(distinct_count)):
        return "an id"
    if column.type == "text" or distinct_count < 0.9 * len(values):
        return None
    steps = np.diff(values)
    is_sequence = len(values) >= MAX_LEVELS and (
        np.ptp(values) < 1.25 * distinct_count or (steps == np.median(steps)).mean() > 0.5
    )
    is_named = _ID_NAME.search(column.name) or _ROW_NUMBER_NAME.search(column.name)
    return "a row number or id" if is_sequence or is_named else None


def may_identify_groups(parsed: ParsedColumn) -> bool:
    """Return whether an id column names entities with several rows."""
    values = parsed.values.dropna()
    distinct_count = values.nunique()
    if distinct_count == len(values):
        return False
    if _is_id_name(parsed.column, distinct_count):
        return True
    if parsed.column.type != "text" or parsed.missing_count > len(values) / 10:
        return False
    return bool(values.cat.categories.str.fullmatch(r"\S*\d\S*").mean() > 0.9)  # not free text


def _is_id_name(column: ColumnSpec, distinct_count: int) -> bool:
    """Return whether the name denotes an id. With few values, `type_id` is a feature."""
    if subject := _SUBJECT_NAME.fullmatch(column.name):
        return distinct_count >= 5 if subject[2] else distinct_count > MAX_LEVELS
    return distinct_count > 2 * MAX_LEVELS and bool(_ID_NAME.search(column.name))


def fit_column(parsed: ParsedColumn, training: Any, *, is_scaled: bool) -> ColumnSpec:
    """Return the spec with the categories, or the median and inlier range, of `training`."""
    if parsed.column.type == "text":
        keys = [normalize_category(each) for each in parsed.values.array.categories.tolist()]
        counts = _count_categories(training)
        ranked = sorted((-count, key) for key, count in zip(keys, counts, strict=True) if count)
        categories = tuple(sorted(key for _, key in ranked[:MAX_CATEGORIES]))
        is_unencoded = match_categories(keys, categories) < 0
        unencoded_count = int(_count_categories(parsed.values)[is_unencoded].sum())
        update = {"categories": categories, "unencoded_count": unencoded_count}
        return parsed.column.model_copy(update=update)
    values = to_float_array(training)
    values = np.sort(values[~np.isnan(values)])
    fill = get_sorted_median(values) if len(values) else 0.0
    inlier_range = fit_inlier_range(values) if is_scaled else None
    return parsed.column.model_copy(update={"fill": fill, "inlier_range": inlier_range})


def _count_categories(values: pd.Series) -> np.ndarray:
    return np.bincount(
        values.array.codes + np.int64(1), minlength=len(values.array.categories) + 1
    )[1:]


def describe_column_usage(column: ColumnSpec, missing_count: int) -> str:
    usage: str = column.type
    if column.type == "text":
        usage += f", {column.width} {'category' if column.width == 1 else 'categories'}"
    return usage + (f", {format_count(missing_count, 'missing cell')}" if missing_count else "")
