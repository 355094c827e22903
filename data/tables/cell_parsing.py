"""Conversion of cells to text and categories, and detection of missing values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quickstudy.data.errors import DataError
from quickstudy.data.tables.categories import normalize_category

_MISSING_WORDS = "na n/a n.a. nan nat null none nil missing <na> #n/a \\n ? - -- . – —"
MISSING_VALUES = frozenset(
    {"", "NaN", "NaT"}
    | {case(word) for word in _MISSING_WORDS.split() for case in (str.lower, str.upper, str.title)}
)
_MISSING_LOOKUP = pc.SetLookupOptions(pa.array(list(MISSING_VALUES), pa.large_string()))
_NULL = pa.scalar(None, pa.large_string())
TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
SAMPLE_ROWS = 200  # leading rows from which a table's format is inferred
SAMPLE_CELLS = 20_000
WIDE_COLUMN_COUNT = 100
_DTYPE_BY_INFERRED_TYPE = {
    "integer": "float64",
    "floating": "float64",
    "mixed-integer-float": "float64",
    "decimal": "float64",
    "timedelta": "timedelta64[us]",
}


def get_sample_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the leading rows from which a table's format is inferred: fewer if it is wide."""
    return frame.head(min(SAMPLE_ROWS, max(10, SAMPLE_CELLS // max(1, frame.shape[1]))))


def restore_dtype(cells: pd.Series) -> pd.Series:
    """Convert an object column that holds only numbers, dates or durations to that dtype."""
    if cells.dtype != object:
        return cells
    inferred = pd.api.types.infer_dtype(cells)
    if inferred in ("date", "datetime"):
        return pd.to_datetime(cells, utc=True)
    if inferred in _DTYPE_BY_INFERRED_TYPE:
        return cells.where(cells.notna(), None).astype(_DTYPE_BY_INFERRED_TYPE[inferred])
    return cells


def to_text(cells: pd.Series) -> pd.Series:
    """Return the cells as trimmed text, with "" for an empty cell."""
    return _cast_to_text(cells).fillna("").str.strip()


def to_arrow_text(cells: pd.Series) -> pa.ChunkedArray:
    return _cast_to_text(cells).array.__arrow_array__()


def mask_missing_values(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim `text`, and replace every spelling of a missing value by null."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, options=_MISSING_LOOKUP), _NULL, text)


def factorize_cells(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's index into the distinct texts (-1 if it is missing), and those texts."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, texts = cells.array.codes, cells.dtype.categories.tolist()
    else:
        encoded = to_arrow_text(cells).dictionary_encode().combine_chunks()
        indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        codes, texts = indices.to_numpy(), encoded.dictionary.to_pylist()
    distinct: dict[str, int] = {}
    mapping = [
        -1 if text in MISSING_VALUES else distinct.setdefault(text, len(distinct))
        for text in map(str.strip, map(str, texts))
    ]
    return np.array([*mapping, -1])[codes], list(distinct)


def factorize_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Like `factorize_cells`, but vectorized for many distinct texts, which form a Series."""
    codes, distinct = pd.array(mask_missing_values(to_arrow_text(cells)), TEXT_DTYPE).factorize()
    return codes, pd.Series(distinct, name=cells.name, copy=False)


def parse_categories(cells: pd.Series) -> pd.Series:
    """Return a categorical that has one spelling of each category, and NaN for missing cells."""
    codes, texts = factorize_cells(cells)
    spellings: dict[str, tuple[int, str]] = {}
    merged = [
        spellings.setdefault(normalize_category(text), (len(spellings), text))[0] for text in texts
    ]
    dtype = pd.CategoricalDtype(pd.Index([text for _, text in spellings.values()], object))
    values = pd.Categorical.from_codes(np.array([*merged, -1])[codes], dtype=dtype, validate=False)
    return pd.Series(values, cells.index, copy=False)


def iterate_columns(frame: pd.DataFrame) -> Iterator[pd.Series | np.ndarray]:
    """Yield each column; a wide frame's float64 columns as arrays, which cost less than Series."""
    is_array = (frame.dtypes == np.float64).to_numpy() & (frame.shape[1] > WIDE_COLUMN_COUNT)
    arrays = iter(frame.loc[:, is_array].to_numpy().T)
    others = (cells for _, cells in frame.loc[:, ~is_array].items())
    return (next(arrays if each else others) for each in is_array)


def validate_cells(cells: pd.Series, invalid: np.ndarray, expected: str, advice: str = "") -> None:
    """Raise a DataError that names the first `invalid` cell, if there is one."""
    if invalid.any():
        position = int(invalid.argmax())
        raise DataError(
            f"column {cells.name!r} holds {expected}, but row {cells.index[position]} has "
            f"{str(cells.iloc[position])[:40]!r}; correct or empty that cell{advice}"
        )


def _cast_to_text(cells: pd.Series) -> pd.Series:
    try:
        return cells if cells.dtype == TEXT_DTYPE else cells.astype(TEXT_DTYPE)
    except UnicodeError:
        raise DataError(
            f"column {cells.name!r} holds binary data; leave it out with --ignore"
        ) from None
