"""The settings as Python keywords: their types for editors, and their names in error messages."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, Literal, TypedDict

lazy from optuna.distributions import BaseDistribution
lazy from optuna.samplers import BaseSampler

from quickstudy.data.errors import DataError
from quickstudy.models.errors import ModelError
from quickstudy.study.config.settings import ALIASES
from quickstudy.study.errors import InputError, StudyError

# One value fixes a hyperparameter, a list or "a,b" gives choices, and "low:high" gives a range.
type Domain[T] = T | Sequence[T] | str | BaseDistribution
type Sampler = Literal["tpe", "gp", "random"] | BaseSampler  # an alias defers the import
type FilePath = str | PathLike[str]


class CommonKeywords(TypedDict, total=False):
    config: FilePath

    label: str
    ignore: Sequence[str]
    keep: Sequence[str]
    group: str
    categorical: Sequence[str]
    order_by: str
    validation_data: Any  # a path, or an object as for `data`
    test_data: Any
    extra: FilePath | Sequence[FilePath]
    image_shape: int | Sequence[int] | str
    backbone: str
    encoding: str
    scaling: Literal["standard", "none"]
    seed: int

    model: Domain[str | Callable[..., Any]]
    optimizer: Domain[str]
    lr: Domain[float]
    mix: Domain[float]
    batch_size: Domain[int]
    width: Domain[int]
    depth: Domain[int]
    dropout: Domain[float]
    activation: Domain[str]
    loss: Domain[str]
    weight_decay: Domain[float]
    momentum: Domain[float]
    ema: Domain[bool]
    schedule: Domain[str]
    schedule_epochs: Domain[float]
    warmup: Domain[float]
    label_smoothing: Domain[float]
    augment: Domain[str]
    train_fraction: Domain[float]
    params: Mapping[str, Domain[bool | float | str | None]]

    target: float | Literal["auto"]
    metric: str
    mode: Literal["max", "min"]
    objective: Literal["epochs", "seconds", "score"]
    seeds: int
    max_epochs: int
    trial_timeout: float
    accelerator: str
    precision: str
    name: str
    study_name: str
    storage: str
    tracking_uri: str

    eval_mix: float
    samples: int
    corners: Sequence[int] | str
    outline: bool
    noise: float
    equal_areas: bool


class SearchKeywords(CommonKeywords, total=False):
    trials: int
    n_trials: int
    timeout: float
    workers: int
    sampler: Sampler
    final_seeds: int
    final_epochs: int
    upload_images: bool


class TrainKeywords(CommonKeywords, total=False):
    first_seed: int


_FLAG_PATTERN = re.compile(
    r"""
    \b(?:quickstudy|mlflow|optuna|pip)\ [^`\n]*  # a shell command stays as it is,
    | (?<!\w)'[^']*'                              # and so does a quoted value
    | --param\ (?P<dotted_name>\w+\.\w+)
    | (?<![\w/`-])--(?P<flag>[a-z][a-z-]*)
    """,
    re.VERBOSE,
)


def _replace_flag(match: re.Match[str]) -> str:
    if match["dotted_name"]:
        return f'params["{match["dotted_name"]}"]'
    if match["flag"]:
        name = match["flag"].replace("-", "_")
        return f"`{ALIASES.get(name, name)}`"
    return match[0]


@contextmanager
def name_keywords_in_errors() -> Iterator[None]:
    """Rewrite `--max-epochs` as `max_epochs` in our errors' messages, for Python callers."""
    try:
        yield
    except (InputError, DataError, ModelError, StudyError) as error:
        error.args = (_FLAG_PATTERN.sub(_replace_flag, str(error)),)
        raise
