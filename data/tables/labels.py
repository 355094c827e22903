"""Infer a table's label column, and parse its classes."""

import re
import unicodedata
from itertools import islice

import numpy as np
import pandas as pd

from quickstudy.data.errors import DataError
from quickstudy.data.limits import LIMITS, check_limit
from quickstudy.data.tables.categories import normalize_category
from quickstudy.data.tables.cell_parsing import MISSING_VALUES, SAMPLE_ROWS, factorize_text, to_text
from quickstudy.data.tables.column_names import normalize_name
from quickstudy.data.tables.column_spec import LabelType
from quickstudy.data.tables.number_parsing import match_numbers, parse_numbers
from quickstudy.data.text_format import format_list, sort_naturally

LABEL_NAMES = {"label", "class", "target", "y", "species", "outcome", "diagnosis", "ラベル"}
MAX_NUMERIC_CLASSES = 20  # more distinct numbers suggest a measurement
MAX_CANDIDATES = 20
_LABEL_PATTERNS: dict[LabelType, str] = {
    "bool": r"(?i)true|false",
    "int": r"[+-]?(0|[1-9][0-9]{0,17})",
    "float": r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?",
}


def infer_label_column(frame: pd.DataFrame, *, is_pixels: bool = False) -> tuple[str, str]:
    """Return the one column that is clearly the label, and a note that gives the reason.

    In rows of pixels (`is_pixels`), a label with an unknown name is the first or last column.
    """
    named = [name for name in frame if normalize_name(name) in LABEL_NAMES]
    named = [name for name in named if normalize_name(name) != "y" or _may_be_label(frame[name])]
    if len(named) == 1:
        return named[0], f"Took column {named[0]!r} as the label, by its name; --label changes it."
    ends = dict.fromkeys([*frame.columns[:1], *frame.columns[-1:]])
    candidates = named or _find_candidates(frame[list(ends)] if is_pixels else frame)
    if len(candidates) == 1 and candidates[0] in ends:
        return candidates[0], (
            f"Took column {candidates[0]!r} as the label, the only "
            f"{'outer ' * is_pixels}one with a few distinct values; --label changes it."
        )
    choices = "candidates" if candidates else "the columns"
    choices += " include" * (len(candidates) == MAX_CANDIDATES)
    raise DataError(
        "say with --label which column holds the class; "
        f"{choices}: {format_list(candidates or frame.columns, 20)}"
    )


def parse_labels(cells: pd.Series) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
    """Return each row's class index (-1 for none), the class names, and notes.

    Among words, `NA` is a class. Among numbers, it is a missing label.
    """
    codes, distinct = pd.factorize(to_text(cells))
    values = pd.Series(distinct, dtype="str", name=cells.name)
    counts = np.bincount(codes, minlength=len(values))
    is_blank = values.isin(MISSING_VALUES).to_numpy()
    if not is_blank.all() and match_numbers(values[~is_blank]).all():
        _validate_discrete(values[~is_blank], counts[~is_blank])
    else:
        is_blank = (values == "").to_numpy()
    source = f"the label column {cells.name!r}"
    if is_blank.all():
        raise DataError(f"{source} is empty")
    check_limit("classes", len(values) // 10, source)  # before the loop over spellings

    spellings: dict[str, list[int]] = {}  # the most frequent first, then the shortest
    for position in np.lexsort([values.str.endswith(".").to_numpy(), -counts]).tolist():
        if not is_blank[position]:
            spellings.setdefault(normalize_category(values[position]), []).append(position)
    check_limit("classes", len(spellings), source)
    if len(spellings) > max(MAX_NUMERIC_CLASSES, len(cells) / 2):
        raise DataError(f"{source} has a different value in most rows, so it holds no classes")
    members = {_format_class_name(values[each[0]]): each for each in spellings.values()}
    classes = sort_naturally(members)
    class_indices = np.full(len(values), -1)
    for index, name in enumerate(classes):
        class_indices[members[name]] = index

    merged = [" = ".join(values[each]) for each in members.values() if len(each) > 1]
    notes = [f"Read as spellings of one class: {format_list(merged)}."] if merged else []
    if kept := [name for name in classes if name in MISSING_VALUES]:
        notes.append(f"Kept {format_list(kept)} as a class; only an empty label counts as missing.")
    return class_indices[codes], classes, notes


def infer_label_type(cells: pd.Series, classes: tuple[str, ...], *, is_typed: bool) -> LabelType:
    """Return the type in which predictions compare equal to `cells`.

    Unless `is_typed`, the cells come from a text file, and get the type that pandas would give.
    """
    if is_typed and pd.api.types.infer_dtype(np.asarray(cells.dropna().head())) == "string":
        return "str"
    for label_type, pattern in _LABEL_PATTERNS.items():
        if all(re.fullmatch(pattern, name) for name in classes):
            return "float" if cells.dtype.kind == "f" else label_type
    return "str"


def _format_class_name(spelling: str) -> str:
    if re.fullmatch(r"[+-]?\d+[.,]\d*", spelling):
        return normalize_category(spelling).replace(",", ".")
    return unicodedata.normalize("NFC", " ".join(spelling.split()))


def _find_candidates(frame: pd.DataFrame) -> list[str]:
    """Return up to MAX_CANDIDATES columns with few distinct values. The last is always tested."""
    head = frame.head(5).to_numpy(object)
    is_fraction = pd.Series(head.ravel(), dtype="str").str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*")
    names = frame.columns[~is_fraction.to_numpy(bool).reshape(head.shape).all(axis=0)]
    found = (name for name in np.roll(names, 1) if _may_be_label(frame[name]))
    return sorted(islice(found, MAX_CANDIDATES), key=frame.columns.get_loc)


def _may_be_label(cells: pd.Series) -> bool:
    if len(factorize_text(cells.iloc[: SAMPLE_ROWS * 10])[1]) > min(
        LIMITS["classes"], len(cells) / 2
    ):
        return False
    _, values = factorize_text(cells)
    if len(values) < 2 or len(values) > len(cells) / 2:
        return False
    if match_numbers(values).mean() < 0.5:
        return len(values) <= LIMITS["classes"]
    return len(values) <= MAX_NUMERIC_CLASSES and not values.str.contains(r"[.,]\d*[1-9]").any()


def _validate_discrete(values: pd.Series, counts: np.ndarray) -> None:
    numbers, invalid, *_ = parse_numbers(values.str.replace(",", "."), ".")
    if invalid.any():
        return  # codes such as 1.2.3
    if (numbers % 1).any():
        is_continuous = len(values) > min(MAX_NUMERIC_CLASSES, max(2, counts.sum() / 3))
    else:
        is_enumeration = numbers.min() in (0, 1) and numbers.max() <= len(values)
        is_continuous = (
            len(values) > MAX_NUMERIC_CLASSES
            and not is_enumeration
            and np.quantile(counts, 0.1) < 3
        )
    if is_continuous:
        raise DataError(
            f"the label column {values.name!r} is a continuous number ({len(values):,} different "
            "values), not a class; group it into classes, or choose another with --label"
        )
