"""Formatting and ordering of names in messages."""

import re
from collections.abc import Iterable
from typing import Any


def format_list(names: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` names, and count the rest."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + more


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sort_naturally(names: Iterable[str]) -> tuple[str, ...]:
    """Sort case-insensitively, with digits by numeric value: 1, 2, 10."""

    def get_key(name: str) -> tuple[list[Any], str]:
        parts = re.split(r"(\d{1,30})", name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    return tuple(sorted(names, key=get_key))
