"""Matching of categories and class names across their spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

_SIGNS = str.maketrans({"−": "-", "≤": "<=", "≥": ">="})
_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


@lru_cache(maxsize=4096)
def normalize_category(text: str) -> str:
    """Return a key that is equal for `Yes` and `yes.`, or `+5` and `5.0`, but not `a` and `A`."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    text = re.sub(r"(?<=\w)\.$", "", text)
    text = re.sub(r"^(?:\+|(-))?(\d+)(?:[.,]0{1,2})?$", r"\1\2", text)
    return text.casefold() if len(text) > 2 or text.casefold() == "no" else text


def match_categories(values: Sequence[str], categories: Sequence[str]) -> np.ndarray:
    """Return the index in `categories` of each value, or -1.

    A value without an exact match takes the one category that denotes the same value: `1` matches
    `01` or `True`.
    """
    indices = np.full(len(values), -1)
    key_functions: list[Callable[[str], str]] = [
        str,
        normalize_category,
        str.casefold,
        _normalize_value,
    ]
    if all(_normalize_boolean(category) in ("0", "1") for category in categories):
        key_functions.append(_normalize_boolean)
    for get_key in key_functions:
        if (indices >= 0).all():
            break
        keys = [get_key(category) for category in categories]
        counts = Counter(keys)
        index_by_key = {key: index for index, key in enumerate(keys) if counts[key] == 1}
        for position in np.flatnonzero(indices < 0).tolist():
            indices[position] = index_by_key.get(get_key(values[position]), -1)
    return indices


def _normalize_value(text: str) -> str:
    """Also ignore case, leading zeros and the decimal mark."""
    text = re.sub(r"^0+(?=\d+$)", "", normalize_category(text).casefold())
    return re.sub(r"^(-?\d+),(\d{1,2})$", r"\1.\2", text)


def _normalize_boolean(text: str) -> str:
    text = _normalize_value(text)
    return _BOOLEANS.get(text, text)
