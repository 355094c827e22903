"""Assign each column of a table its role: label, group, order, feature, or none."""

from dataclasses import dataclass, field

import pandas as pd

from quickstudy.data.errors import DataError
from quickstudy.data.options import DataOptions
from quickstudy.data.tables.column_inference import (
    ParsedColumn,
    get_drop_reason,
    may_identify_groups,
    parse_column,
    parse_text_column,
)
from quickstudy.data.tables.column_names import find_column, find_columns
from quickstudy.data.tables.labels import infer_label_column
from quickstudy.data.tables.number_parsing import infer_decimal_mark


@dataclass
class ColumnRoles:
    """The roles of a table's columns. Inference adds to those that the options declare."""

    label: str
    group: str | None
    order: str | None
    ignored: set[str]
    kept: set[str]  # features, whatever inference finds
    categorical: set[str]
    features: list[ParsedColumn] = field(default_factory=list)
    repeating_ids: list[ParsedColumn] = field(default_factory=list)
    drop_reasons: dict[str, str] = field(default_factory=dict)


def resolve_declared_roles(
    frame: pd.DataFrame, options: DataOptions, notes: list[str]
) -> ColumnRoles:
    """Look up the columns that `options` names, and infer the label if it names none."""
    header = list(frame.columns)
    ignored = set(find_columns(options.ignore, header, "--ignore"))
    categorical = set(find_columns(options.categorical, header, "--categorical"))
    kept = set(find_columns(options.keep, header, "--keep")) | categorical
    group = find_column(options.group, header, "--group") if options.group else None
    order = find_column(options.order_by, header, "--order-by") if options.order_by else None
    excluded = ignored | {name for name in (group, order) if name}
    if options.label is None:
        candidates = frame.drop(columns=list(excluded)) if excluded else frame
        label, note = infer_label_column(candidates, is_pixels=bool(options.image_shape))
        notes.append(note)
    else:
        label = find_column(options.label, header, "--label")
    if label in excluded:
        raise DataError(
            f"the label column {label!r} cannot also be in --ignore, --group or --order-by"
        )
    return ColumnRoles(label, group, order, ignored - {group, order}, kept, categorical)


def parse_features(frame: pd.DataFrame, roles: ColumnRoles, *, is_pixels: bool) -> None:
    """Parse the columns without a declared role into `roles.features`, or record why not."""
    mark = infer_decimal_mark(frame)
    for name, cells in frame.items():
        if name in (roles.label, roles.group) or (name == roles.order and name not in roles.kept):
            continue
        if name in roles.categorical:
            parsed = parse_text_column(cells)
        else:
            parsed = parse_column(cells, mark, detect_codes=not is_pixels)
        reason = None if name in roles.kept else get_drop_reason(parsed)
        is_number = parsed.column.type == "number"
        if reason is None or (is_pixels and is_number and reason == "constant"):  # background
            if is_pixels and not is_number:
                raise DataError(f"column {name!r} holds no pixels; leave it out with --ignore")
            roles.features.append(parsed)
            continue
        roles.drop_reasons[str(name)] = reason
        if reason not in ("empty", "constant") and may_identify_groups(parsed):
            roles.repeating_ids.append(parsed)
