"""Parsing of dates, times of day and durations."""

import re
import warnings

import numpy as np
import pandas as pd

from quickstudy.data.errors import DataError
from quickstudy.data.tables.cell_parsing import factorize_text
from quickstudy.data.tables.column_spec import ColumnSpec

_YEAR_FIRST = r"^(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?"
_YEAR_LAST = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DAY_AND_MONTH_NAME = rf"(?:[a-z]+,? )?(?:{_DAY}[-. ]+{_MONTH}|{_MONTH} {_DAY})[-, ]+"
_SHORT_YEAR = rf"(?i)^(\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?|{_DAY_AND_MONTH_NAME})(\d{{2}})($|[ ,])"
# Digits in the layout of a date, with a field above 31, a field of 0, or a fourth field.
_IMPOSSIBLE_DATE = r"(\d+[-/.])?(3[2-9]|[4-9]\d|00?)[-/.]|\d+(\.\d+){3}"
_TIME = r"(?i)^(?:(\d+) days?,? )?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$"
# Hours from UTC of the zones of RFC 822, and of a few more that have one meaning.
_UTC_OFFSETS = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9},
}
_ZONE = r"(:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?) ([A-Z]{3,5})($| )"
_EPOCH = pd.Timestamp(0, tz="UTC", unit="s")


def are_dates(distinct: pd.Series) -> bool:
    """Return whether most of a column's distinct texts are dates, not versions such as 3.1.20."""
    dotted = distinct[distinct.str.fullmatch(r"\d{1,2}\.\d{1,2}\.\d{1,2}")]
    if (dotted.str.len() < 8).any() and not dotted.str.match(r"(0\d|2[89]|3[01]|\d+\.0\d)\.").any():
        return False
    return bool((_match_dates(distinct) & ~distinct.str.match(_IMPOSSIBLE_DATE)).mean() > 0.5)


def are_times(distinct: pd.Series) -> bool:
    """Return whether most of a column's distinct texts are times of day or durations."""
    return bool(distinct.str.contains(re.sub(r"\((?!\?)", "(?:", _TIME)).mean() > 0.5)


def infer_date_column(name: str, distinct: pd.Series) -> ColumnSpec:
    """Return the spec of a date column, with the day order and century that its texts show."""
    column = ColumnSpec(name=name, type="date", day_first=_detect_day_first(distinct))
    short = distinct[distinct.str.match(_SHORT_YEAR)]
    if short.empty:
        return column
    # The century is cut in the middle of the longest gap, and the last year is before 2050.
    years = np.unique(short.str.extract(_SHORT_YEAR)[1].astype(int))
    gaps = np.diff(years, append=years[0] + 100)
    last_year = 1950 + (years[gaps.argmax()] + 50) % 100
    return column.model_copy(update={"first_year": int(last_year + (gaps.max() + 1) // 2 - 99)})


def parse_dates(cells: pd.Series, column: ColumnSpec) -> tuple[pd.Series, np.ndarray]:
    """Return timestamps in UTC, and which cells hold something other than a date.

    `column.day_first` applies unless a cell such as 25/12/2024 contradicts it.
    """
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True), np.zeros(len(cells), bool)
    codes, text = factorize_text(cells)
    text = text.where(_match_dates(text))
    day_first = _detect_day_first(text, column.day_first)
    if day_first is None:
        _validate_unambiguous(text)
    day, month = (r"\1", r"\3") if day_first else (r"\3", r"\1")
    iso = _replace_zones(_expand_years(text, column.first_year))
    iso = iso.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    iso = iso.str.replace(_YEAR_LAST, rf"\4-{month}-{day}", regex=True)
    dates = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    rest = dates.isna() & iso.notna()  # month names, am and pm: parsed one by one, so slower
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(iso[rest], format="mixed", utc=True, errors="coerce")
    dates[rest] = parsed.dt.as_unit("us")
    timestamps = pd.Series(dates.array.take(codes, allow_fill=True), cells.index)
    return timestamps, (codes >= 0) & timestamps.isna().to_numpy()


def parse_times(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return H:MM[:SS] as timedeltas, and which cells hold something else."""
    if cells.dtype.kind == "m":
        return cells, np.zeros(len(cells), bool)
    codes, text = factorize_text(cells)
    parts = text.str.extract(_TIME)
    days, hours, minutes, seconds = (parts[index].astype(float) for index in range(4))
    is_short = hours.notna() & seconds.isna()
    if seconds.notna().any() and (hours[is_short] > 24).any():
        raise DataError(
            f"column {cells.name!r}: {text[hours[is_short].idxmax()]!r} may start with hours or "
            "minutes; write every time as H:MM:SS"
        )
    hours = hours.mask(parts[4].notna(), hours % 12 + 12 * (parts[4].str.lower() == "p"))
    total = ((days.fillna(0) * 24 + hours) * 60 + minutes) * 60 + seconds.fillna(0)
    values = np.append(total.to_numpy(), np.nan)[codes]
    return pd.Series(pd.to_timedelta(values, "s"), cells.index), (codes >= 0) & np.isnan(values)


def to_float_array(values: pd.Series | np.ndarray) -> np.ndarray:
    """Convert parsed values to float64: days since 1970, seconds, or category codes."""
    if isinstance(values, np.ndarray):
        return values
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.where(values.array.codes < 0, np.nan, values.array.codes)
    if values.dtype.kind == "M":
        values = (values - _EPOCH) / pd.Timedelta(days=1)
    elif values.dtype.kind == "m":
        values = values / pd.Timedelta(seconds=1)
    return values.to_numpy(np.float64)


def _match_dates(text: pd.Series) -> np.ndarray:
    pattern = rf"{_YEAR_FIRST}|{_YEAR_LAST}|^{_DAY_AND_MONTH_NAME}\d{{2}}"
    return text.str.match(pattern, case=False).to_numpy(bool)


def _expand_years(text: pd.Series, first_year: int) -> pd.Series:
    def expand(match: re.Match[str]) -> str:
        return f"{match[1]}{first_year + (int(match[2]) - first_year) % 100}{match[3]}"

    is_short = text.str.match(_SHORT_YEAR)
    return text.mask(is_short, text[is_short].str.replace(_SHORT_YEAR, expand, regex=True))


def _replace_zones(text: pd.Series) -> pd.Series:
    def to_offset(match: re.Match[str]) -> str:
        if match[2] not in _UTC_OFFSETS:
            raise DataError(
                f"column {text.name!r}: the time zone abbreviation {match[2]} in {match.string!r} "
                "is unknown or ambiguous; write it as an offset such as +01:00"
            )
        return f"{match[1]} {_UTC_OFFSETS[match[2]]:+03}00{match[3]}"

    has_zone = text.str.match(".*" + _ZONE)
    return text.mask(has_zone, text[has_zone].str.replace(_ZONE, to_offset, regex=True))


def _detect_day_first(text: pd.Series, default: bool | None = None) -> bool | None:
    """Return whether dates such as 25/12/2024 start with the day, or `default` if none shows it."""
    first, separator, second = _extract_day_and_month(text)
    if (second > 12).any():
        return False
    return True if (first > 12).any() or (default is None and (separator == ".").any()) else default


def _extract_day_and_month(text: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    parts = text[text.str.match(_YEAR_LAST)].str.extract(_YEAR_LAST)
    return parts[0].astype(int), parts[1], parts[2].astype(int)


def _validate_unambiguous(text: pd.Series) -> None:
    first, _, second = _extract_day_and_month(text)
    if (first != second).any():
        raise DataError(
            f"column {text.name!r}: {text[(first != second).idxmax()]!r} may start with the day or "
            "the month; write the dates as YYYY-MM-DD"
        )
