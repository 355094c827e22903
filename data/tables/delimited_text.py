"""Read a CSV or similar file as a grid of text. Types are inferred later, by column."""

import csv
import gzip
import io
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit, check_table_size
from quickstudy.data.tables.cell_parsing import TEXT_DTYPE
from quickstudy.data.tables.column_spec import TableSchema
from quickstudy.data.tables.number_parsing import match_numbers
from quickstudy.data.text_format import format_count

SEPARATORS = "\t;|, "  # a tie goes to the earlier one: 1,5;2,5 is two numbers
CHUNK_CHARACTERS = 1_000_000
HEAD_LINES = 1_000


def open_text(path: Path, encoding: str) -> TextIO:
    codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        file: TextIO = opener(path, "rt", encoding=codec, newline="")
    except LookupError:
        raise DataError(f"--encoding: {encoding!r} is not a known encoding") from None
    return file


def read_delimited_text(
    path: Path, encoding: str, schema: TableSchema | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return every cell as trimmed text, indexed by row number, and notes."""
    check_limit("bytes of text", path.stat().st_size, path)
    with open_text(path, encoding) as file:
        head = file.read(CHUNK_CHARACTERS)
        if "\0" in head:
            raise UnicodeError
        if not head.strip("\r\n\t ,;|"):
            raise DataError(f"{path} holds no rows")
        # A model's only column may come without any separator, and 8,25 is then one number.
        is_comma_decimal = schema and [each.decimal_mark for each in schema.columns] == [","]
        separator, width = _detect_separator(
            head, SEPARATORS.replace(",", "" if is_comma_decimal else ",")
        )
        grid, ragged = _parse_rows(_read_as_utf8(head, file, width, path), separator, width, path)
    grid, notes = _merge_ragged_rows(grid, ragged, separator, path)
    if f'{separator} "' in head:  # Arrow removes quotes only directly after the separator
        grid = grid.apply(lambda cells: cells.str.replace(r'^"(.*)"$', r"\1", regex=True))
    if any("\n" in cell and cell.count(separator) >= width - 1 for cell in grid.iloc[-1]):
        raise DataError(f"{path}, row {grid.index[-1]}: a quotation mark is never closed")
    return grid, notes


def _split_cells(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _detect_separator(head: str, separators: str) -> tuple[str, int]:
    """Return the separator that splits the most rows into equally many cells, and that count."""
    best = (0.0, separators[0], 1)
    lines = "".join(islice(io.StringIO(head, newline=""), HEAD_LINES))
    for separator in separators:
        if separator not in lines or (separator == " " and best[0]):
            continue
        rows = [row for row in _split_cells(lines, separator) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        count, width = max((count, width) for width, count in widths.items())
        fraction = count / len(rows)
        if fraction > best[0] and (separator != " " or count >= max(2, 0.9 * (len(rows) - 1))):
            best = (fraction, separator, width)
    return best[1:]


def _read_as_utf8(chunk: str, file: TextIO, width: int, path: Path) -> pa.Buffer:
    """Copy `chunk` and the rest of `file` into Arrow's memory.

    Arrow reads ahead in a thread. Given a Python file, that thread can deadlock at exit.
    """
    buffer = pa.BufferOutputStream()
    line_count, has_quotes = 0, False
    while chunk:
        buffer.write(chunk.encode())
        check_limit("bytes of text", buffer.tell(), path)
        has_quotes = has_quotes or '"' in chunk  # a quoted cell may span lines
        line_count += 0 if has_quotes else chunk.count("\n")
        check_table_size(line_count, width, path)
        chunk = file.read(CHUNK_CHARACTERS)
    buffer.write(b"\n")
    return buffer.getvalue()


def _parse_rows(
    text: pa.Buffer, separator: str, width: int, path: Path
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """Return the rows of `width` cells, and the other rows by row number."""
    ragged: dict[int, str] = {}

    def collect_ragged_row(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    block_size = max(4 << 20, width << 14)  # each block adds a chunk to every column
    reader = pyarrow.csv.open_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    chunks: list[list[pa.Array]] = [[] for _ in names]
    row_count = 0
    for batch in reader:
        row_count += batch.num_rows
        check_table_size(row_count + len(ragged) - 1, width, path)  # less the appended line break
        for column, chunk in zip(chunks, batch.columns, strict=True):
            column.append(pc.utf8_trim_whitespace(chunk))
    index = np.delete(np.arange(1, row_count + len(ragged) + 1), [number - 1 for number in ragged])
    columns = (
        pd.arrays.ArrowStringArray(pa.chunked_array(column, pa.large_string()), dtype=TEXT_DTYPE)
        for column in chunks
    )
    return pd.DataFrame(dict(enumerate(columns)), index, copy=False), {
        number: [cell.strip() for cell in next(_split_cells(line, separator), [])]
        for number, line in ragged.items()
    }


def _merge_ragged_rows(
    grid: pd.DataFrame, ragged: dict[int, list[str]], separator: str, path: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Insert the rows that have too few or too many cells."""
    width = grid.shape[1]
    ragged = {number: row for number, row in ragged.items() if any(row) and row[0][:1] != "#"}
    if not ragged:
        return grid, []
    start = next((number for number, *row in grid.itertuples() if any(row)), 0)
    rows, short = {}, []
    for number, row in ragged.items():
        if separator == "\t" and sum(map(bool, row)) == width:
            row = [cell for cell in row if cell]  # aligned with repeated tabs
        if number > start and any(row[width:]):
            raise DataError(
                f"{path}, row {number}: {len(row)} cells where the other rows have {width}; "
                "put a cell that holds the separator in quotation marks"
            )
        if number > start and len(row) < width:
            short.append(number)
        elif any(row[width:]):
            row = [" ".join(row)]  # a title
        elif number == start - 1 and len(row) == width - 1 > 1 and _has_row_names(row, grid):
            row = ["", *row]
        rows[number] = (row + [""] * width)[:width]
    grid = pd.concat([grid, pd.DataFrame(list(rows.values()), list(rows), dtype="str")])
    note = (
        f"Found {format_count(len(short), 'short row')}, first row {short[:1] and short[0]}; the "
        "cells lacking at the end count as missing."
    )
    return grid.sort_index(), [note] if short else []


def _has_row_names(header: list[str], grid: pd.DataFrame) -> bool:
    """Return whether `header` is one cell short because, as in R, row names have no heading."""
    names = grid[0][grid[0] != ""]
    return bool(
        names.is_unique
        and not names.str.fullmatch(r"-?\d*[.,]\d+").all()
        and (grid.iloc[:, -1] != "").any()
        and not match_numbers(pd.Series(header, dtype="str")).any()
    )
