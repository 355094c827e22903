"""The domain of a hyperparameter: one value, `a,b` for choices, or `low:high` for a range."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, TypeIs

from pydantic import BaseModel, BeforeValidator, ConfigDict

ParamValue = bool | int | float | str | None
Params = dict[str, ParamValue]

_LITERALS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*:\s*({_NUMBER})\s*(?::(?:(log|linear)|({_NUMBER})))?\s*")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LIST_ITEM = re.compile(rf"(?:^|,)(\s*{_QUOTED}\s*(?=,|$)|[^,]*)")


def is_number(value: object) -> TypeIs[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


class ParamDomain(BaseModel):
    model_config = ConfigDict(frozen=True)

    choices: tuple[ParamValue, ...] = ()  # empty for a range
    low: int | float = 0
    high: int | float = 0
    log: bool | None = None  # None selects the default of `is_log_scale`
    step: int | float | None = None

    @property
    def is_fixed(self) -> bool:
        return len(self.choices) == 1

    @property
    def is_numeric(self) -> bool:
        return all(map(is_number, self.choices))

    def covers(self, other: ParamDomain) -> bool:
        """Return whether this has the choices of `other`, or a range that contains its range."""
        if self.choices or other.choices:
            return set(self.choices) == set(other.choices)
        return self.low <= other.low and other.high <= self.high

    def get_nearest(self, value: ParamValue) -> ParamValue:
        """Return the member closest to `value`, or the first member if none is comparable."""
        if self.choices:
            numbers = list(filter(is_number, self.choices))
            if numbers and is_number(value):
                distances = [abs(number - value) for number in numbers]
                return numbers[distances.index(min(distances))]
            return self.choices[self.choices.index(value) if value in self.choices else 0]
        if not is_number(value):
            return self.low
        value = min(max(value, self.low), self.high)
        if self.step:
            last_index = math.floor((self.high - self.low) / self.step + 1e-9)
            offset = self.step * min(round((value - self.low) / self.step), last_index)
            value = float(f"{self.low + offset:.15g}")  # drops the binary rounding error
        return round(value) if isinstance(self.low, int) else float(value)

    def __str__(self) -> str:
        """Return the flag value that parses to this domain."""
        suffix = self.step or {True: "log", False: "linear", None: ""}[self.log]
        range_text = f"{self.low}:{self.high}:{suffix}".removesuffix(":")
        return ",".join(map(format_value, self.choices)) or range_text


def parse_literal(text: str) -> ParamValue:
    """Parse a boolean, `null`, a number or a double-quoted string. Other text is a string."""
    if text in _LITERALS:
        return _LITERALS[text]
    if re.fullmatch(_NUMBER, text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if text.startswith(("[", "{", "(")):
        raise ValueError("lists are not supported; write choices as a,b, or quote a string")
    return json.loads(text) if re.fullmatch(_QUOTED, text) else text


def format_value(value: ParamValue) -> str:
    """Invert `parse_literal`. A string is quoted only if it would parse as something else."""
    is_plain = (
        isinstance(value, str)
        and value not in _LITERALS
        and re.fullmatch(r'[^\s,"\[{(](?:[^,]*[^\s,])?', value)
        and not (re.fullmatch(_NUMBER, value) or _RANGE.fullmatch(value))
    )
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def parse_domain(raw_value: Any, convert: Callable[[Any], ParamValue]) -> ParamDomain:
    """Parse flag syntax, a scalar, a list of choices or an Optuna distribution.

    `convert` validates each choice and each bound, and raises ValueError.
    """
    if isinstance(raw_value, ParamDomain):
        return raw_value
    if isinstance(raw_value, str) and (match := _RANGE.fullmatch(raw_value)):
        low, high, scale, step = (text and parse_literal(text) for text in match.groups())
        if (low, high) == (0, 1) and not step:
            low = 0.0  # a fraction; the two integers are written 0,1
        return _build_range(convert(low), convert(high), scale == "log" if scale else None, step)
    if hasattr(raw_value, "low"):  # Optuna's FloatDistribution or IntDistribution
        low, high, step = convert(raw_value.low), convert(raw_value.high), raw_value.step
        is_unit_step = step == 1 and isinstance(low, int)
        if is_unit_step and (low, high) == (0, 1):
            return ParamDomain(choices=(0, 1))  # the text 0:1 would parse as floats
        return _build_range(low, high, raw_value.log, None if is_unit_step else step)
    if isinstance(raw_value, str):
        items = [item.strip() for item in _LIST_ITEM.findall(raw_value)]
        if "" in items or raw_value.startswith(","):
            raise ValueError("a value is missing")
        if any(map(_RANGE.fullmatch, items)):
            raise ValueError("a range cannot be combined with other values")
        raw_value = list(map(parse_literal, items))
    values = getattr(raw_value, "choices", raw_value)  # Optuna's CategoricalDistribution
    values = values.tolist() if hasattr(values, "tolist") else values
    values = values if isinstance(values, list | tuple | range) else [values]
    if not values:
        raise ValueError("a value is missing")
    return ParamDomain(choices=tuple(dict.fromkeys(map(convert, values))))


def _build_range(low: Any, high: Any, log: bool | None, step: Any) -> ParamDomain:
    if not (is_number(low) and is_number(high)):
        raise ValueError("takes choices, not a range")
    if low > high:
        raise ValueError(f"the range is reversed; write {high}:{low}")
    if log and low <= 0:
        raise ValueError("a log scale requires a lower bound above 0")
    if step is not None and not 0 < step < math.inf:
        raise ValueError("the step must be above 0")
    if any(isinstance(number, float) for number in (low, high, step)):
        low, high = float(low), float(high)
    if low == high:
        return ParamDomain(choices=(low,))
    return ParamDomain(low=low, high=high, log=None if step else log, step=step)


def build_domain_validator(convert: Callable[[Any], ParamValue]) -> BeforeValidator:
    return BeforeValidator(lambda raw: None if raw is None else parse_domain(raw, convert))


def _convert_name(value: Any) -> str:
    return str(value) if ":" in str(value) else str(value).lower()  # `module:Name` keeps its case


def _convert_boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


NAME_VALIDATOR = build_domain_validator(_convert_name)
BOOLEAN_VALIDATOR = build_domain_validator(_convert_boolean)


def build_number_validator(
    number_type: type, is_allowed: Callable[[float], bool], constraint: str
) -> BeforeValidator:
    """Build a validator of int or float domains; `constraint` describes `is_allowed`."""

    def convert_number(raw_value: Any) -> int | float:
        try:
            value = float(str(raw_value))
        except ValueError:
            raise ValueError(f"{raw_value!r} is not a number") from None
        if not math.isfinite(value) or number_type(value) != value or not is_allowed(value):
            raise ValueError(f"must be {constraint}")
        return number_type(value)

    return build_domain_validator(convert_number)
