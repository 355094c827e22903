"""Parse --param: the domains of arguments of user code, under names such as `model.lr`."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from quickstudy.study.config.param_domain import ParamDomain, ParamValue, parse_domain
from quickstudy.study.errors import InputError, redact_credentials

EXTRA_WEIGHT_PREFIX = "extra."  # `extra.2` is the weight of the second --extra source
_DOTTED_NAME = re.compile(r"(model|data|trainer)\.[^\W\d]\w*|extra\.[1-9]\d*")


def parse_dotted_params(raw_params: Any) -> dict[str, ParamDomain]:
    """Parse a mapping, or `NAME=VALUES` strings. The choices of a repeated name add up."""
    domains: dict[str, ParamDomain] = {}
    for name, raw_value in _iterate_items(raw_params):
        if not _DOTTED_NAME.fullmatch(name):
            hint = f"; did you mean model.{name}?" if name.isidentifier() else ""
            raise InputError(
                f"--param {name!r}: the name must be model.NAME, data.NAME or trainer.NAME{hint}"
            )
        try:
            domain = parse_domain(raw_value, _convert_argument)
            if name in domains:
                domain = parse_domain(f"{domains[name]},{domain}", _convert_argument)
        except ValueError as error:
            raise InputError(f"--param {name}: {error}") from None
        domains[name] = domain
    return domains


def _iterate_items(raw_params: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(raw_params, Mapping):
        for name, value in raw_params.items():
            if isinstance(value, Mapping):  # TOML nests dotted keys
                yield from _iterate_items(value, f"{prefix}{name}.")
            else:
                yield f"{prefix}{name}", value
        return
    for item in raw_params if isinstance(raw_params, list | tuple) else [raw_params]:
        name, separator, text = str(item).partition("=")
        if not separator:
            raise InputError(f"--param {item!r}: expected NAME=VALUES, such as model.lr=1e-4:1e-1")
        yield name.strip(), text


def _convert_argument(value: Any) -> ParamValue:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, ParamValue):
        raise ValueError(
            f"a value must be a number, a string, a boolean or None, not {type(value).__name__}; "
            "to pass other objects, wrap the class in a function that builds them"
        )
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not finite")
    if isinstance(value, str) and redact_credentials(value) != value:
        raise ValueError("values are stored and reported, so they must not contain a password")
    return value
