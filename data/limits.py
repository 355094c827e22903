"""Limits on input size. Each is checked before the memory is allocated."""

from quickstudy.data.errors import DataError

LIMITS = {
    "rows": 5_000_000,
    "columns": 10_000,
    "cells": 100_000_000,
    "bytes of text": 2_000_000_000,
    "unpacked bytes": 8_000_000_000,  # in an archive
    "classes": 1_000,
    "images": 500_000,
    "archive members": 1_500_000,
    "pixels": 150_000_000,  # in one image file
    "prepared values": 500_000_000,  # samples times features, or times pixels and channels
}


def check_limit(quantity: str, count: int, source: object) -> None:
    if count > LIMITS[quantity]:
        raise DataError(
            f"{source} has more than {LIMITS[quantity]:,} {quantity}, which is the limit"
        )


def check_table_size(rows: int, columns: int, source: object) -> None:
    check_limit("rows", rows, source)
    check_limit("columns", columns, source)
    check_limit("cells", rows * columns, source)
