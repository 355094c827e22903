"""Decide whether a table's rows are split by group or in time order, instead of at random."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from quickstudy.data.builder import RawSamples
from quickstudy.data.errors import DataError
from quickstudy.data.options import DataOptions
from quickstudy.data.splitting import SPLIT_NAMES, split_in_order
from quickstudy.data.tables.categories import normalize_category
from quickstudy.data.tables.cell_parsing import factorize_text, to_text
from quickstudy.data.tables.column_inference import ParsedColumn, may_identify_groups, parse_column
from quickstudy.data.tables.column_selection import ColumnRoles
from quickstudy.data.tables.date_parsing import to_float_array
from quickstudy.data.tables.leakage import (
    MAX_DISCRETE_VALUES,
    find_determining_columns,
    is_label_time_dependent,
    measure_group_leakage,
)
from quickstudy.data.tables.number_parsing import infer_decimal_mark
from quickstudy.data.text_format import format_count, sort_naturally

MIN_DISTINCT_TIMES = 5  # fewer dates are batches, which have no useful order
_TIMESTAMP_NAME = re.compile(r"(?i)time|date|(^|_)(ts|at|epoch)$")


def parse_groups(cells: pd.Series, *, is_declared: bool) -> np.ndarray:
    """Return each row's group id. An empty cell is None, or an error with --group."""
    if not is_declared:
        codes, names = factorize_text(cells)
    else:
        codes, names = pd.factorize(to_text(cells))
        if "" in names:
            row = cells.index[(codes == names.get_loc("")).argmax()]
            raise DataError(f"--group: column {cells.name!r} is empty in row {row}")
    return np.array([*map(normalize_category, names), None], object)[codes]


def select_groups(samples: RawSamples, roles: ColumnRoles, options: DataOptions) -> RawSamples:
    """Set the groups from --group, or else from the repeating id that leaks the most labels."""
    if roles.group:
        return replace(samples, groups=parse_groups(samples.raw[roles.group], is_declared=True))
    candidates = roles.repeating_ids + _find_unnamed_ids(roles, samples.y)
    if not candidates or samples.given is not None:
        return samples
    name = max(
        candidates,
        key=lambda each: measure_group_leakage(to_float_array(each.values), samples.y),
    ).column.name
    if options.order_by:
        note = (
            f"Column {name!r} is an id whose values repeat. With --order-by, later splits may "
            "share its values with training; --group drops those rows."
        )
        return replace(samples, notes=[*samples.notes, note])
    roles.group = name
    roles.drop_reasons.pop(name, None)
    roles.features = [each for each in roles.features if each.column.name != name]
    groups = parse_groups(samples.raw[name], is_declared=False)
    is_missing = pd.isna(groups)
    groups[is_missing] = [f"(row {row})" for row in samples.origin[is_missing]]
    note = (
        f"Took column {name!r} as the group, since it is an id whose values repeat: each of its "
        f"{format_count(len(pd.unique(groups)), 'value')} stays in one split. --group names "
        "another column, and --ignore or --keep splits by row."
    )
    return replace(samples, groups=groups, notes=[*samples.notes, note])


def _find_unnamed_ids(roles: ColumnRoles, y: np.ndarray) -> list[ParsedColumn]:
    """Return the features with many codes such as S017 that each have a single label."""
    return [
        each
        for each in roles.features
        if each.column.type == "text" and each.column.name not in roles.kept
        if len(each.values.dtype.categories) > MAX_DISCRETE_VALUES and len(roles.features) > 1
        if may_identify_groups(each) and find_determining_columns(each.values.to_frame(), y)
    ]


def select_time_splits(
    samples: RawSamples, roles: ColumnRoles, keys: np.ndarray, options: DataOptions
) -> RawSamples:
    """Split by --order-by, or else by a date column that predicts the label."""
    if roles.order:
        times = _parse_order(samples.raw, roles.order)
        given = split_in_order(times, options.external_splits)
        note = f"Split the rows in the order of column {roles.order!r}: the last ones test."
        return replace(samples, given=given, notes=[*samples.notes, note])
    if samples.given is not None or len(options.external_splits) == 2:
        return samples
    for parsed in roles.features:
        name = parsed.column.name
        if name in roles.kept or not _is_timestamp(parsed):
            continue
        times = to_float_array(parsed.values)
        units = keys if samples.groups is None else pd.factorize(samples.groups)[0]
        if len(np.unique(times)) < MIN_DISTINCT_TIMES or not is_label_time_dependent(
            times, samples.y, units
        ):
            continue
        given = split_in_order(np.nan_to_num(times, nan=-np.inf), options.external_splits)
        _validate_time_splits(samples, given, name, len(roles.features))
        roles.order = name
        roles.features = [each for each in roles.features if each is not parsed]
        note = (
            f"Column {name!r} predicts the label, so a shuffled split would overstate the accuracy "
            f"on later rows. Split the rows in its order instead, as --order-by does; "
            f"--keep {name} shuffles them and uses it as a feature."
        )
        return replace(samples, given=given, notes=[*samples.notes, note])
    return samples


def _is_timestamp(parsed: ParsedColumn) -> bool:
    """Return whether a column holds dates, Unix times or numbers such as 20240131."""
    if parsed.column.type == "number" and _TIMESTAMP_NAME.search(parsed.column.name):
        return bool(parsed.values.min() > 10**7)
    return parsed.column.type == "date"


def _parse_order(frame: pd.DataFrame, name: str) -> np.ndarray:
    parsed = parse_column(frame[name], infer_decimal_mark(frame))
    values = parsed.values
    if parsed.missing_count:
        raise DataError(f"--order-by: column {name!r} is empty in row {values.isna().idxmax()}")
    if parsed.column.type == "text":
        categories = values.cat.categories
        if not categories.str.match(r"\d{4}|\d+$").all():  # 2024-Q1 and 007 sort as text
            raise DataError(
                f"--order-by: column {name!r} must hold dates, times or numbers, but has text "
                f"such as {categories[-1]!r}"
            )
        values = values.cat.reorder_categories(list(sort_naturally(categories)))
    if values.nunique() < len(SPLIT_NAMES):
        raise DataError(f"--order-by: column {name!r} needs at least 3 distinct values")
    return to_float_array(values)


def _validate_time_splits(
    samples: RawSamples, given: np.ndarray, name: str, feature_count: int
) -> None:
    """Refuse an inferred time order that leaves a split with one class or no groups of its own."""
    for index in np.unique(given):
        is_usable = given == index
        if samples.groups is not None:
            is_usable &= ~pd.Index(samples.groups).isin(samples.groups[given < index])
        if len(np.unique(samples.y[is_usable])) < 2 or feature_count < 2:
            raise DataError(
                f"column {name!r} predicts the label, so a shuffled split would overstate the "
                f"accuracy on later rows; pass --order-by {name} to test on the latest rows, "
                f"--ignore {name} if it only records when the data was collected, or --keep {name} "
                "to use it as a feature"
            )
