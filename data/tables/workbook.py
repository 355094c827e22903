"""Read an .xlsx workbook as a grid of typed cells."""

import warnings
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse

import numpy as np
import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit, check_table_size
from quickstudy.data.tables.cell_parsing import to_text
from quickstudy.data.tables.column_spec import TableSchema
from quickstudy.data.tables.header import locate_table


def read_workbook(path: Path, schema: TableSchema | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the table on the visible sheet with the most cells, and notes."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(file, read_only=True, data_only=True)
        check_limit("unpacked bytes", sum(each.file_size for each in reader.archive.filelist), path)
        reader.read()
        title, grid, notes = _read_largest_sheet(reader.wb, path)
        member = next(rel.target for each, rel in reader.parser.find_sheets() if each.name == title)
        with reader.archive.open(member) as xml:
            merged_ranges, uncalculated_cells = _scan_sheet(xml)
    _fill_merged_cells(grid, merged_ranges)
    layout = locate_table(grid.apply(to_text), schema)
    frame = layout.select(grid)
    for row, column in uncalculated_cells:
        if row in frame.index:
            raise DataError(
                f"{path}, cell {get_column_letter(column)}{row}: the formula has no stored value; "
                "open the workbook in a spreadsheet program and save it again"
            )
    return frame, notes + layout.notes


def _read_largest_sheet(book: Any, path: Path) -> tuple[str, pd.DataFrame, list[str]]:
    sheets: dict[str, dict[int, tuple[Any, ...]]] = {}
    sizes: Counter[str] = Counter()
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # the declared size is often wrong
        rows, width = sheets.setdefault(sheet.title, {}), 0
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if filled := [column for column, cell in enumerate(row, 1) if cell is not None]:
                rows[number] = row[: filled[-1]]
                sizes[sheet.title] += len(filled)
                width = max(width, filled[-1])
                check_table_size(len(rows), width, path)
    if not sizes:
        raise DataError(f"{path} holds no rows on a visible sheet")
    title = sizes.most_common(1)[0][0]
    columns = zip_longest(*sheets[title].values())
    grid = pd.DataFrame(dict(enumerate(columns)), list(sheets[title]), dtype=object)
    notes = [f"Read the largest of {len(sizes)} sheets, {title!r}."] if len(sizes) > 1 else []
    return title, grid, notes


def _scan_sheet(xml: IO[bytes]) -> tuple[list[str], list[tuple[int, int]]]:
    """Return the merged ranges and the formulas without a value, which openpyxl's stream omits."""
    merged_ranges, uncalculated_cells = [], []
    for _, element in iterparse(xml):
        if element.tag.endswith("}mergeCell"):
            merged_ranges.append(element.attrib["ref"])
        elif element.tag.endswith("}row"):
            uncalculated_cells += [
                coordinate_to_tuple(cell.attrib["r"])
                for cell in element
                if len(cell) and cell[0].tag.endswith("}f") and "r" in cell.attrib
                if not cell.findtext("{*}v") and cell.get("t") != "str"  # "str": the value is ""
            ]
            element.clear()
    return merged_ranges, uncalculated_cells


def _fill_merged_cells(grid: pd.DataFrame, merged_ranges: list[str]) -> None:
    """Copy each merged range's value to all its cells, unless it is a title alone in its row."""
    is_title = (grid.notna().sum(axis=1) == 1).to_numpy()
    for reference in merged_ranges:
        left, top, right, bottom = range_boundaries(reference)
        start, stop = np.searchsorted(grid.index, [top, bottom + 1])
        if top in grid.index and left <= grid.shape[1] and not (is_title[start] and right > left):
            grid.iloc[start:stop, left - 1 : right] = grid.iat[start, left - 1]
