"""Parsing of numbers with decimal commas, thousands separators, currency signs or open ends."""

import re
from contextlib import suppress
from numbers import Number
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quickstudy.data.errors import DataError
from quickstudy.data.tables.cell_parsing import (
    WIDE_COLUMN_COUNT,
    factorize_text,
    get_sample_rows,
    mask_missing_values,
    to_arrow_text,
    to_text,
)
from quickstudy.data.tables.column_spec import DecimalMark

OPEN_END = r"^[<>≤≥]=? ?|\+$"  # >20, 3+
SHORT_COLUMN_LENGTH = 10_000
_FIRST_DIGIT = re.compile(r"-?\d")
_NUMBER = r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?"
_SPACE = "[ \u00a0\u202f]"
_SYMBOL = f"{_SPACE}*[$€£¥￥%]{_SPACE}*"
_SPACED_THOUSANDS = f"(?:{_SPACE}|['’])([0-9]{{3}})"  # 1 234 and 1'234, but not 5'11
_ACCOUNTING_NEGATIVE = r"^(?:\(([\d.,]+)\)|([\d.,]+)-|- ([\d.,]+))$"  # (548), 548- and - 548
_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}


class ParsedNumbers(NamedTuple):
    values: np.ndarray  # float64; NaN for a missing or invalid cell
    invalid: np.ndarray  # True for a cell that holds something other than a finite number
    decimal_mark: DecimalMark | None
    is_plain: bool = True  # False if a cell has formatting, an open end or a leading zero


def match_numbers(text: pd.Series) -> np.ndarray:
    """Return which cells look like a number, with either decimal mark."""
    return _strip_formatting(text).str.fullmatch(_NUMBER).to_numpy(bool)


def infer_decimal_mark(frame: pd.DataFrame) -> DecimalMark | None:
    """Return the decimal mark of a table's leading rows, or None if they do not show it."""
    is_text = [each.kind in "OU" and each.name != "category" for each in frame.dtypes]
    if not any(is_text):
        return None
    sample = get_sample_rows(frame.iloc[:, np.flatnonzero(is_text)[:WIDE_COLUMN_COUNT]])
    cells = [cell for cell in sample.to_numpy(object).flat if isinstance(cell, str)]
    return _detect_decimal_mark(_strip_formatting(pd.Series(cells, dtype="str").str.strip()))


def parse_numbers(
    cells: pd.Series, mark: DecimalMark | None, *, is_mark_known: bool = False
) -> ParsedNumbers:
    """Parse a column. Cells that are numbers already are never converted to text.

    Unless `is_mark_known`, `mark` applies only where the column does not show its own.
    """
    if cells.dtype.kind in "iufb":
        values = cells.to_numpy(np.float64, na_value=np.nan)
        return ParsedNumbers(values, np.isinf(values), None)
    if cells.dtype == object:
        is_number = np.array([isinstance(cell, Number) for cell in cells], bool)
        if is_number.any():
            parsed = parse_numbers(
                to_text(cells.mask(is_number)), mark, is_mark_known=is_mark_known
            )
            values = parsed.values.copy()
            values[is_number] = cells[is_number].astype(np.float64)
            return parsed._replace(values=values, invalid=parsed.invalid | np.isinf(values))
    arrow_text = to_arrow_text(cells)
    if (values := _parse_plain_numbers(arrow_text, mark)) is not None:
        is_plain = (values > np.floor(values)).any() or (
            pc.sum(pc.starts_with(arrow_text, "0")).as_py() or 0
        ) <= np.count_nonzero(values == 0)
        return ParsedNumbers(values, np.isinf(values), mark, bool(is_plain))

    codes, text = factorize_text(cells)
    bare = _strip_formatting(text.str.replace(OPEN_END, "", regex=True))
    if not is_mark_known or mark is None:
        mark = _detect_decimal_mark(bare) or mark or _get_default_mark(bare, cells, codes)
    point, other = re.escape(mark), re.escape(_OTHER_MARK[mark])
    integer = rf"(\d+|[1-9]\d{{0,2}}({other}\d{{2,3}})*{other}\d{{3}})"
    valid = bare.str.fullmatch(rf"[+-]?({integer}({point}\d*)?|{point}\d+)([eE][+-]?\d+)?")
    bare = bare.where(valid).str.replace(_OTHER_MARK[mark], "").str.replace(mark, ".")
    is_percent = text.str.endswith("%")
    if is_percent.any():  # an exponent gives exactly the float that 0.123 would
        bare = bare.mask(is_percent & ~bare.str.contains("[eE]"), bare + "e-2")
    values = np.append(_cast_to_float(pa.array(bare)), np.nan)[codes]
    return ParsedNumbers(values, (codes >= 0) & ~np.isfinite(values), mark, is_plain=False)


def _cast_to_float(text: pa.ChunkedArray) -> np.ndarray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _parse_plain_numbers(text: pa.ChunkedArray, mark: DecimalMark | None) -> np.ndarray | None:
    """The fast path, for a column of unformatted numbers that can be read in one way only."""
    if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    if len(text) <= SHORT_COLUMN_LENGTH and _FIRST_DIGIT.match(text[0].as_py() or ""):
        with suppress(pa.ArrowInvalid):  # saves the search for missing values, in a wide table
            return _cast_to_float(text)
    text = mask_missing_values(text)
    with suppress(pa.ArrowInvalid):
        _cast_to_float(text[:10])  # a failing cast is slow, so let it fail on a few cells
        return _cast_to_float(text)
    return None


def _strip_formatting(text: pd.Series) -> pd.Series:
    is_wide = text.str.contains("[０-９]")
    bare = text.mask(is_wide, text[is_wide].str.normalize("NFKC")) if is_wide.any() else text
    bare = bare.str.replace(_SYMBOL, "", regex=True).str.replace("−", "-")
    bare = bare.str.replace(_SPACED_THOUSANDS, r"\1", regex=True)
    return bare.str.replace(_ACCOUNTING_NEGATIVE, r"-\1\2\3", regex=True)


def _detect_decimal_mark(bare: pd.Series) -> DecimalMark | None:
    """Return the mark for which more cells are unambiguous evidence."""
    votes = {}
    for mark, other_mark in _OTHER_MARK.items():
        point, other = re.escape(mark), re.escape(other_mark)
        forms = [
            rf"[\d{other}]*{point}(\d{{1,2}}|\d{{4,}})",  # 1.5: not a group of thousands
            rf"(0?|[\d{other}]{{4,}}){point}\d+",  # 0.125, 1,234.125
            rf"\d*{point}\d+[eE][+-]?\d+",
            rf"\d{{1,3}}({other}\d{{3}}){{2,}}",  # 1,234,567
        ]
        votes[mark] = int(bare.str.fullmatch(f"[+-]?({'|'.join(forms)})").sum())
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def _get_default_mark(bare: pd.Series, cells: pd.Series, codes: np.ndarray) -> DecimalMark:
    """Return the point, unless a cell such as 1,234 is ambiguous by a factor of 1,000."""
    is_ambiguous = bare.str.fullmatch(r"[+-]?\d+,\d+")
    if bare.str.fullmatch(r"[+-]?\d{3}").any():
        is_ambiguous |= bare.str.fullmatch(r"[+-]?\d+\.\d{3}")
    if is_ambiguous.any():
        position = int((codes == is_ambiguous.idxmax()).argmax())
        raise DataError(
            f"column {cells.name!r}, row {cells.index[position]}: {cells.iloc[position]!r} may "
            "have decimals or thousands; save the numbers with a decimal point and no thousands "
            "separator"
        )
    return "."
