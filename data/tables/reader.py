"""Read a table file as a DataFrame, indexed by the row numbers that a spreadsheet would show."""

import csv
import html
import io
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile
lazy from scipy.io import arff

from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit, check_table_size
from quickstudy.data.tables.column_names import deduplicate_names
from quickstudy.data.tables.column_spec import TableSchema
from quickstudy.data.tables.delimited_text import CHUNK_CHARACTERS, open_text, read_delimited_text
from quickstudy.data.tables.header import locate_table
lazy from quickstudy.data.tables.workbook import read_workbook

UNSUPPORTED = {".xls", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".npy", ".npz", ".pkl"}
_CORRUPT_FILE_ERRORS = (
    *(OSError, EOFError, ValueError, KeyError),
    *(csv.Error, zlib.error, zipfile.BadZipFile, ParseError, pa.ArrowException),
)


def read_table(
    path: Path, encoding: str = "utf-8", schema: TableSchema | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table, and notes on how it was read.

    A table without a header has the integer columns 0, 1, 2. `schema` is that of the training
    table, if the file holds further rows of it.
    """
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise DataError(f"{path}: {suffix} files are not read; save it as CSV, .xlsx or Parquet")
    notes: list[str] = []
    try:
        if suffix in (".parquet", ".pq"):
            frame = _read_parquet(path)
        elif suffix in (".xlsx", ".xlsm"):
            frame, notes = read_workbook(path, schema)
        elif path.name.lower().endswith((".arff", ".arff.gz")):
            frame = _read_arff(path, encoding)
        else:
            grid, notes = read_delimited_text(path, encoding, schema)
            layout = locate_table(grid, schema)
            frame, notes = layout.select(grid), notes + layout.notes
    except DataError:
        raise
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding} text; give its --encoding, such as cp932 (Shift-JIS), "
            "cp1252 (Windows-1252) or utf-16"
        ) from None
    except _CORRUPT_FILE_ERRORS as error:
        raise DataError(f"{path} cannot be read as a table: {str(error)[:200]}") from None
    if frame.empty:
        raise DataError(f"{path} holds no rows")
    return frame, notes


def _read_parquet(path: Path) -> pd.DataFrame:
    with ParquetFile(path) as file:
        check_table_size(file.metadata.num_rows, file.metadata.num_columns, path)
        table = file.read()
    frame = table.to_pandas()
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")  # also of integers
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return _number_rows(frame.reset_index(named) if named else frame)


def _read_arff(path: Path, encoding: str) -> pd.DataFrame:
    text, line_count = io.StringIO(), 0
    with open_text(path, encoding) as file:
        while chunk := file.read(CHUNK_CHARACTERS):
            # SciPy's reader handles only ASCII, so other characters pass through it as escapes.
            text.write(chunk.encode("ascii", "xmlcharrefreplace").decode())
            line_count += chunk.count("\n")
            check_limit("bytes of text", text.tell(), path)
            check_limit("rows", line_count, path)
    text.seek(0)
    try:
        rows, attributes = arff.loadarff(text)
    except (OSError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
        raise DataError(
            f"{path}: only dense ARFF files with numeric, nominal and date attributes are read "
            f"({str(error)[:100] or 'no data found'}); save it as CSV"
        ) from None
    check_table_size(len(rows), len(attributes.names()), path)
    frame = pd.DataFrame({html.unescape(name): rows[name] for name in attributes.names()})
    for name, kind in zip(frame.columns, attributes.types(), strict=True):
        if kind == "nominal":
            values = frame[name].astype("category")
            frame[name] = values.cat.rename_categories(lambda each: html.unescape(each.decode()))
    return _number_rows(frame.mask(frame.eq("?")))


def _number_rows(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.set_axis(deduplicate_names(frame.columns), axis=1)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).dropna(how="all")
