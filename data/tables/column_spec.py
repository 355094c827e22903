"""The stored schema of a table: everything needed to read new rows as training did."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

type DecimalMark = Literal[".", ","]
type LabelType = Literal["str", "int", "float", "bool"]


class InlierRange(BaseModel):
    """The values that are used unchanged. Those outside are compressed, in units of `scale`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: float
    high: float
    scale: float


class ColumnSpec(BaseModel):
    """A feature column. Text yields one feature per category, and every other type one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    type: Literal["number", "text", "date", "time"] = "number"
    aliases: tuple[str, ...] = ()
    fill: float = 0.0  # replaces a missing value; dates are in days since 1970, times in seconds
    inlier_range: InlierRange | None = None
    decimal_mark: DecimalMark | None = None  # None: the training data did not show one
    categories: tuple[str, ...] = ()  # a missing or unknown value sets none of their features
    unencoded_count: int | None = None  # cells of the training table outside `categories`
    day_first: bool | None = None  # order of dates such as 01/02/2024; None: not shown
    first_year: int = 1977  # two-digit years denote the century that starts with this year

    @property
    def width(self) -> int:
        return len(self.categories) if self.type == "text" else 1


class TableSchema(NamedTuple):
    columns: tuple[ColumnSpec, ...]
    header: tuple[str, ...]  # all columns of the training table, in order
    label: str | None
