"""Locate the table in a grid of text: below any title, with one, two or no header rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quickstudy.data.tables.cell_parsing import (
    MISSING_VALUES,
    SAMPLE_ROWS,
    WIDE_COLUMN_COUNT,
    get_sample_rows,
)
from quickstudy.data.tables.column_names import build_name_index, deduplicate_names, look_up_column
from quickstudy.data.tables.column_spec import TableSchema
from quickstudy.data.tables.number_parsing import match_numbers
from quickstudy.data.text_format import format_count

TOTALS = {"total", "totals", "grand total", "sum", "summe", "合計", "総計"}


@dataclass(frozen=True)
class TableLayout:
    rows: np.ndarray  # positions of the data rows in the grid
    columns: np.ndarray
    names: list[str] | None  # None without a header
    notes: list[str]

    def select(self, grid: pd.DataFrame) -> pd.DataFrame:
        """Return the table. Without a header, its columns are the integers 0, 1, 2."""
        body = _take_rows(grid, self.rows)
        body = body if len(self.columns) == grid.shape[1] else body.iloc[:, self.columns]
        return body.set_axis(self.names or range(len(self.columns)), axis=1)


def locate_table(grid: pd.DataFrame, schema: TableSchema | None = None) -> TableLayout:
    """Find the data rows and column names. With a `schema`, its names identify the header."""
    is_filled = np.column_stack(
        [pc.binary_length(pa.array(cells.array)).to_numpy() > 0 for _, cells in grid.items()]
    )
    rows = np.flatnonzero(is_filled.any(axis=1))
    if not len(rows):
        return TableLayout(rows, rows, None, [])
    head = get_sample_rows(_take_rows(grid, rows[:SAMPLE_ROWS])).to_numpy(object)
    known_header = _find_known_header(head, schema) if schema else None
    title_count = _count_title_rows(head) if known_header is None else known_header
    notes = []
    if title_count:
        notes.append(f"Skipped {format_count(title_count, 'title row')} above the table.")
    rows, head = rows[title_count:], head[title_count:]
    if len(head) > 1 and _is_separator_row(head[1]):
        notes.append(f"Skipped the separator in row {grid.index[rows[1]]}.")
        rows, head = np.delete(rows, 1), np.delete(head, 1, axis=0)
    if len(rows) > 2 and _is_totals_row(
        grid, int(rows[-1]), int(is_filled[rows[-1]].argmax()), schema
    ):
        notes.append(f"Skipped the totals in row {grid.index[rows[-1]]}.")
        rows = rows[:-1]
    columns = np.flatnonzero(is_filled[rows].any(axis=0))
    head = head[: len(rows), columns]
    body = TableLayout(rows, columns, None, []).select(grid)

    is_number, is_word = _classify_cells(head)
    if known_header is None and not _starts_with_header(body, head, is_number, is_word, schema):
        notes.append("The table has no header, so its columns are numbered from 1.")
        # Columns are known only by position, so empty ones must stay.
        is_full_width = schema and grid.shape[1] in _get_widths(schema)
        columns = (
            np.arange(grid.shape[1]) if is_full_width else np.arange(*columns[[0, -1]] + [0, 1])
        )
        return TableLayout(rows, columns, None, notes)
    names, header_count = head[0], 1
    if _has_second_header(head, is_number, is_word):
        notes.append(f"Read row {grid.index[rows[1]]} as a second header row.")
        names, header_count = _merge_header_rows(head[0], head[1]), 2
    repeats = np.flatnonzero(body.iloc[:, -1] == head[0, -1])
    repeats = repeats[repeats >= header_count]
    if len(repeats) and len(repeats := repeats[(body.iloc[repeats] == head[0]).all(axis=1)]):
        notes.append(f"Skipped {format_count(len(repeats), 'repeat')} of the header.")
    return TableLayout(
        np.delete(rows, repeats)[header_count:], columns, deduplicate_names(names), notes
    )


def _take_rows(grid: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    is_contiguous = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return grid.iloc[rows[0] : rows[-1] + 1] if is_contiguous else grid.iloc[rows]  # no copy


def _classify_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which cells are numbers, and which are words. A missing cell is neither."""
    text = pd.Series(cells.ravel(), dtype="str")
    is_number = match_numbers(text)
    is_word = ~text.isin(MISSING_VALUES).to_numpy() & ~is_number
    return is_number.reshape(cells.shape), is_word.reshape(cells.shape)


def _get_widths(schema: TableSchema) -> tuple[int, ...]:
    return len(schema.header), len(schema.header) - 1, len(schema.columns)


def _find_known_header(head: np.ndarray, schema: TableSchema) -> int | None:
    """Return the position of the first row that names most of the model's columns."""
    names = [column.name for column in schema.columns]
    if all(name.isdecimal() for name in names):  # a row of data could equal some of these
        is_header = len(names) > 2 and [cell for cell in head[0] if cell in names] == names
        return 0 if is_header else None
    for position, row in enumerate(head[:20]):
        index = build_name_index(row)
        found = sum(
            any(look_up_column(name, index) for name in (column.name, *column.aliases))
            for column in schema.columns
        )
        if found > len(names) / 2:
            return position
    return None


def _count_title_rows(head: np.ndarray) -> int:
    """Count the leading rows that start with a word and fill at most half of the columns."""
    counts = (head != "").sum(axis=1)
    for position, row in enumerate(head):
        if counts[position] > counts.max() / 2 or _classify_cells(row[row != ""][:1])[0][0]:
            return position
    return 0


def _is_separator_row(cells: np.ndarray) -> bool:
    """Return whether the row underlines a header. A single `-` is a missing value."""
    text = "".join(cells)
    return ("--" in text or "==" in text) and not text.strip("-=+:| ")


def _is_totals_row(grid: pd.DataFrame, row: int, column: int, schema: TableSchema | None) -> bool:
    """Return whether the row starts with a word such as Total that no other row has there."""
    word = grid.iat[row, column]
    key = word.casefold().rstrip(":")
    if schema and any(key in each.categories for each in schema.columns):
        return False
    return key in TOTALS and (grid.iloc[:, column] == word).sum() == 1


def _starts_with_header(
    body: pd.DataFrame,
    head: np.ndarray,
    is_number: np.ndarray,
    is_word: np.ndarray,
    schema: TableSchema | None,
) -> bool:
    is_numeric_column = is_number[1:].sum(axis=0) > is_word[1:].sum(axis=0)
    if is_number[0].mean() > 0.5 and _starts_with_data(head[:, is_number[0]]):
        return False
    if (is_word[0] & is_numeric_column).any():
        return True
    # pandas writes 0, 1, 2, 3 for unnamed columns. A row of data that counts up is far less likely.
    numbers = head[0, is_number[0]].tolist()
    if len(numbers) > 3 and numbers == [str(position) for position in range(len(numbers))]:
        return True
    if schema and len(head[0]) in _get_widths(schema):
        return False  # the rules below need many rows, which input for prediction may lack
    text_columns = [
        body.iloc[:, position] for position in np.flatnonzero(is_word[0])[:WIDE_COLUMN_COUNT]
    ]
    recurring = sum((cells == cells.iloc[0]).sum() > 1 for cells in text_columns)
    if not is_number[0].any():
        return recurring <= len(text_columns) / 2
    # Columns may be named by numbers, such as years. A categorical column then decides.
    return not recurring and any(cells.nunique() <= len(cells) / 5 for cells in text_columns)


def _starts_with_data(head: np.ndarray) -> bool:
    """Return whether the first row's numbers resemble those below. Years as names would rise."""
    cells = pd.Series(head.ravel(), dtype="str").str.replace(",", ".")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    first, rest = np.split(values.reshape(head.shape), [1])
    is_within = (rest <= first).any(axis=0) & (rest >= first).any(axis=0)
    return bool(is_within.mean() > 0.5 and (np.diff(first) <= 0).any())


def _has_second_header(head: np.ndarray, is_number: np.ndarray, is_word: np.ndarray) -> bool:
    """Return whether the second row has words above most numeric columns, and no value of data."""
    if len(head) < 3 or is_number[1].any() or (is_word[1] & (head[2:] == head[1])).any():
        return False
    is_numeric_column = is_number[2:].sum(axis=0) > is_word[2:].sum(axis=0)
    return bool(is_word[1, is_numeric_column].sum() > max(1, is_numeric_column.sum() / 2))


def _merge_header_rows(first: np.ndarray, second: np.ndarray) -> list[str]:
    """Return the longer of the rows that name every column uniquely, or else both joined."""
    if complete := [list(row) for row in (second, first) if len(set(row) - {""}) == len(row)]:
        return max(complete, key=lambda row: len("".join(row)))
    return [" ".join(dict.fromkeys(pair)) for pair in zip(first, second, strict=True)]
