"""Lookup of a table's columns by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from quickstudy.data.errors import DataError
from quickstudy.data.text_format import format_list


def normalize_name(name: str) -> str:
    """Return a key that is equal for `Bill Length`, `bill_length` and `bill.length`."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", name).casefold())


def deduplicate_names(names: Iterable[object]) -> list[str]:
    """Return unique, non-empty column names with normalized whitespace."""
    seen: Counter[str] = Counter()
    result = []
    for position, cell in enumerate(names):
        name = " ".join(str(cell).split()) or f"Unnamed: {position}"
        while seen[name]:
            seen[name] += 1
            name = f"{name} ({seen[name]})"
        seen[name] = 1
        result.append(name)
    return result


def build_name_index(header: Iterable[str]) -> dict[str, str]:
    """Map each exact name, and each normalized name that is unique, to its column."""
    keys = {name: normalize_name(name) for name in header}
    counts = Counter(keys.values())
    normalized = {key: name for name, key in keys.items() if counts[key] == 1}
    return normalized | {name: name for name in keys}


def look_up_column(name: str, index: dict[str, str]) -> str | None:
    return index.get(name) or index.get(normalize_name(name))


def find_column(name: str, header: list[str], flag: str) -> str:
    """Return the column that `flag` specifies, by name or by its number from 1."""
    return find_columns([name], header, flag)[0]


def find_columns(names: Iterable[str], header: list[str], flag: str) -> list[str]:
    index = {str(number): name for number, name in enumerate(header, 1)} | build_name_index(header)
    columns = []
    for name in names:
        if not (column := look_up_column(name, index)):
            raise DataError(
                f"{flag}: there is no column {name!r}; the columns are {format_list(header, 20)}"
            )
        columns.append(column)
    return columns
