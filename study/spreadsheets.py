"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re
from typing import Any

_FORMULA = re.compile(r"[\s=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def escape_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if it starts like a formula and is not a number."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
