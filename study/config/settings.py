"""Validated user settings, merged from flags, a TOML file and Python keywords."""

import math
import os
import re
import sys
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from quickstudy.data.options import DataOptions
from quickstudy.study.config.dotted_params import EXTRA_WEIGHT_PREFIX, parse_dotted_params
from quickstudy.study.config.param_domain import (
    BOOLEAN_VALIDATOR,
    NAME_VALIDATOR,
    ParamDomain,
    build_number_validator,
    format_value,
)
from quickstudy.study.errors import InputError, redact_credentials, redact_url

MAX_SEEDS = 1000
MAX_TRIALS = 100_000
SEEDS_PER_ROOT = 10_000  # each --seed has its own range of numbered seeds
DEFAULT_TRIALS = 30
DEFAULT_TARGET = 0.9
BUILT_IN_METRICS = ("accuracy", "balanced", "loss", "f1", "auroc")
# The names that Optuna uses, and the flag of `params`.
ALIASES = {"n_trials": "trials", "study_name": "name", "param": "params"}


def _build_int_validator(maximum: int) -> Any:
    return build_number_validator(
        int, lambda n: 1 <= n <= maximum, f"an integer from 1 to {maximum:,}"
    )


_LEARNING_RATE = build_number_validator(float, lambda x: 0 < x <= 1e6, "above 0, and at most 1e6")
_FRACTION = build_number_validator(float, lambda x: 0 <= x <= 1, "between 0 and 1")
_FRACTION_BELOW_ONE = build_number_validator(float, lambda x: 0 <= x < 1, "at least 0 and below 1")
_EPOCHS = build_number_validator(float, lambda x: 0 <= x <= 1e5, "between 0 and 100,000")
_POSITIVE_EPOCHS = build_number_validator(
    float, lambda x: 0 < x <= 1e5, "above 0, and at most 100,000"
)
_POSITIVE_FRACTION = build_number_validator(float, lambda x: 0 < x <= 1, "above 0, and at most 1")


def _build_alias_validator(aliases: dict[str, str]) -> BeforeValidator:
    return BeforeValidator(lambda value: aliases.get(str(value), value))


# Lightning's spellings.
_ACCELERATOR_ALIASES = _build_alias_validator(
    {"gpu": "mps" if sys.platform == "darwin" else "cuda"}
)
_PRECISION_ALIASES = _build_alias_validator(
    {"bf16-mixed": "bf16", "32": "float32", "32-true": "float32"}
)


def _parse_target(value: Any) -> float | str | None:
    if value in (None, "auto"):
        return value
    try:
        if math.isfinite(target := float(str(value))):
            return target
    except ValueError:
        raise ValueError(
            "must be auto or the metric's value to reach; to name the class column, pass --label"
        ) from None
    raise ValueError("must be finite")


def _validate_sampler(sampler: Any) -> Any:
    is_instance = hasattr(sampler, "sample_relative") and not isinstance(sampler, type)
    if not is_instance and sampler not in ("tpe", "gp", "random"):
        raise ValueError("must be tpe, gp, random or, in Python, an instance of an Optuna sampler")
    return sampler


def is_accuracy_name(metric: str) -> bool:
    """Return whether a logged metric's name denotes an accuracy, as `val_acc` does."""
    return "acc" in metric.lower().replace("jaccard", "")


class Settings(DataOptions):
    model: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None,
        description="cnn, mlp, perceptron, or module:Name or file.py:Name of a LightningModule, "
        "or of a function that returns one or an nn.Module.",
    )
    optimizer: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None, description="adam, adamw, rmsprop, sgd, nesterov, muon."
    )
    lr: Annotated[ParamDomain | None, _LEARNING_RATE] = Field(
        None, description="The learning rate. Each optimizer has its own default and range."
    )
    mix: Annotated[ParamDomain | None, _FRACTION] = Field(
        None, description="The fraction of an epoch drawn from --extra, or from clipped shapes."
    )
    batch_size: Annotated[ParamDomain | None, _build_int_validator(2**20)] = Field(
        None, description="Samples per step. Default: 64."
    )
    width: Annotated[ParamDomain | None, _build_int_validator(8192)] = Field(
        None, description="Units per MLP layer, or filters in the CNN's first block."
    )
    depth: Annotated[ParamDomain | None, _build_int_validator(32)] = Field(
        None, description="The MLP's hidden layers, or the CNN's blocks."
    )
    dropout: Annotated[ParamDomain | None, _FRACTION_BELOW_ONE] = Field(
        None, description="The dropout probability of hidden units."
    )
    activation: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None, description="relu, sigmoid, tanh."
    )
    loss: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None, description="cross_entropy, squared, hinge."
    )
    weight_decay: Annotated[ParamDomain | None, _FRACTION] = Field(
        None, description="Default: 0, or 0.01 for adamw."
    )
    momentum: Annotated[ParamDomain | None, _FRACTION_BELOW_ONE] = Field(
        None, description="Also Adam's first beta. Default: 0 for sgd and rmsprop, else 0.9."
    )
    ema: Annotated[ParamDomain | None, BOOLEAN_VALIDATOR] = Field(
        None, description="true or false: validate and save a moving average of the weights."
    )
    schedule: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None, description="The learning rate schedule: constant, cosine, linear."
    )
    schedule_epochs: Annotated[ParamDomain | None, _POSITIVE_EPOCHS] = Field(
        None, description="The length of a cosine or linear schedule. Default: --max-epochs."
    )
    warmup: Annotated[ParamDomain | None, _EPOCHS] = Field(
        None, description="Epochs over which the learning rate rises linearly. Default: 0."
    )
    label_smoothing: Annotated[ParamDomain | None, _FRACTION_BELOW_ONE] = Field(
        None, description="The probability spread evenly over all classes. Default: 0."
    )
    augment: Annotated[ParamDomain | None, NAME_VALIDATOR] = Field(
        None, description="Image augmentation: none, flip, shift, flip_shift."
    )
    train_fraction: Annotated[ParamDomain | None, _POSITIVE_FRACTION] = Field(
        None, description="The fraction of the training split to use. Fixed in a search."
    )
    params: Annotated[dict[str, ParamDomain], BeforeValidator(parse_dotted_params)] = Field(
        {},
        description="An argument of your code: model.NAME, data.NAME or trainer.NAME.",
    )

    target: Annotated[float | Literal["auto"] | None, BeforeValidator(_parse_target)] = Field(
        None,
        description="The metric's value to reach, or auto to derive it from a pilot search. "
        f"Default: {DEFAULT_TARGET} for an accuracy, f1 or auroc, otherwise auto.",
    )
    metric: str = Field(
        "accuracy",
        min_length=1,
        description="accuracy, balanced (the mean per-class accuracy), loss, f1, auroc, or a name "
        "that your LightningModule logs in validation.",
    )
    mode: Literal["max", "min"] | None = Field(
        None, description="max or min. Default: min if the metric's name contains loss, else max."
    )
    objective: Literal["epochs", "seconds", "score"] = Field(
        "epochs",
        description="epochs or seconds: the least training to reach the target. score: the best "
        "metric within --max-epochs.",
    )
    seeds: int = Field(10, ge=1, le=MAX_SEEDS, description="Training runs per configuration.")
    max_epochs: int | None = Field(
        None, ge=1, le=100_000, description="The epoch budget. Default: about 2,000 steps."
    )
    trial_timeout: float | None = Field(
        None, gt=0, description="Fail a trial that trains for longer than this many seconds."
    )
    first_seed: int = Field(
        0, ge=0, le=4 * MAX_SEEDS, description="The index of the first seed to train."
    )
    accelerator: Annotated[Literal["auto", "cpu", "cuda", "mps"], _ACCELERATOR_ALIASES] = Field(
        "auto", description="auto, cpu, gpu, cuda or mps."
    )
    precision: Annotated[Literal["auto", "float32", "bf16"], _PRECISION_ALIASES] = Field(
        "auto", description="auto, float32 (or 32-true), bf16 (or bf16-mixed)."
    )

    trials: int | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description=f"The study's total trial count. Default: {DEFAULT_TRIALS}, without --timeout.",
    )
    timeout: float | None = Field(None, gt=0, description="Start no trial after this many seconds.")
    workers: int = Field(1, ge=1, le=256, description="Worker processes that run trials.")
    sampler: Annotated[Any, BeforeValidator(_validate_sampler)] = Field(
        "tpe", description="tpe, gp or random."
    )
    final_seeds: int | None = Field(
        None,
        ge=1,
        le=MAX_SEEDS,
        description="Fresh seeds for the final evaluation. Default: chosen from cost and spread.",
    )
    final_epochs: int | None = Field(
        None, ge=0, le=100_000, description="The saved model's epoch budget; 0 saves no model."
    )
    name: str | None = Field(
        None,
        pattern=r"^[^\x00-\x1f]{1,200}$",
        description="The study name. Default: the name of the data.",
    )
    storage: str | None = Field(
        None, description="Optuna's database URL. Default: $OPTUNA_STORAGE, or ./optuna.db."
    )
    tracking_uri: str | None = Field(
        None, description="MLflow's tracking URI. Default: $MLFLOW_TRACKING_URI, or ./mlflow.db."
    )
    upload_images: bool = Field(
        False, description="Also log sample images and file names to a remote tracking server."
    )

    @property
    def study_name(self) -> str:
        path = Path(os.path.abspath(Path(self.data).expanduser()))
        if (match := re.fullmatch(r".+:([^\W\d]\w*)", self.data)) and not path.exists():
            return self.name or match[1]  # `module:Name`
        return self.name or (
            path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
        )

    @property
    def total_trials(self) -> int:
        return self.trials or (MAX_TRIALS if self.timeout else DEFAULT_TRIALS)

    def get_mode(self) -> Literal["max", "min"]:
        return self.mode or ("min" if "loss" in self.metric.lower() else "max")

    def get_target(self) -> float | Literal["auto"] | None:
        """Return the target with its default applied. The objective `score` has none."""
        if self.objective == "score" or self.target is not None:
            return self.target
        is_fraction = self.metric in BUILT_IN_METRICS or is_accuracy_name(self.metric)
        return DEFAULT_TARGET if is_fraction and self.get_mode() == "max" else "auto"

    def get_domains(self) -> dict[str, ParamDomain]:
        """Return the domains that the user set, those of --param included."""
        return {
            name: domain for name in SEARCHABLE if (domain := getattr(self, name))
        } | self.params

    def get_extra_weight_names(self) -> list[str]:
        """Return `extra.1`, `extra.2`, ... if there are several --extra sources."""
        source_count = len(self.extra) if len(self.extra) > 1 else 0
        return [f"{EXTRA_WEIGHT_PREFIX}{index + 1}" for index in range(source_count)]

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the non-default settings as JSON-serializable flag values, without credentials.

        A sampler object is left out: it has no flag value, and may differ on resume.
        """
        return {
            name: _to_flag_value(name, value)
            for name, field in Settings.model_fields.items()
            if (value := getattr(self, name)) != field.default
            and (name != "sampler" or isinstance(value, str))
        }


SEARCHABLE = tuple(
    name for name, field in Settings.model_fields.items() if field.annotation == ParamDomain | None
)
SEARCH_ONLY = (
    "trials",
    "timeout",
    "workers",
    "sampler",
    "final_seeds",
    "final_epochs",
    "upload_images",
)
TRAIN_ONLY = ("first_seed",)
STORAGE_SETTINGS = ("name", "storage", "tracking_uri", "upload_images")


def format_flag(name: str) -> str:
    if "." in name:
        return f"--param {name}"
    return "--param" if name == "params" else "--" + name.replace("_", "-")


def format_flags(values: Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments for explicit settings and for a trial's params.

    A setting of None is left out. A dotted name overrides the same name in `values["params"]`.
    """
    arguments: list[str] = []
    dotted = dict(values.get("params") or {})
    for name, value in values.items():
        if "." in name:
            dotted[name] = format_value(value)
        elif name in SEARCHABLE and isinstance(value, bool):
            arguments += [format_flag(name), format_value(value)]
        elif value is True:
            arguments.append(format_flag(name))
        elif name != "params" and value is not None and value is not False:
            for item in value if isinstance(value, list) else [value]:
                arguments += [format_flag(name), str(item)]
    return arguments + [word for name in dotted for word in ("--param", f"{name}={dotted[name]}")]


def _to_flag_value(name: str, value: Any) -> Any:
    if name in ("storage", "tracking_uri"):
        return redact_url(value)
    if isinstance(value, dict):
        return {dotted_name: str(domain) for dotted_name, domain in value.items()}
    if isinstance(value, tuple):
        items = [redact_credentials(str(item)) for item in value]
        return items if name == "extra" else ",".join(items)  # a path may contain a comma
    return redact_credentials(str(value)) if isinstance(value, str | ParamDomain) else value


def read_settings(config: str | Path | None = None, **values: Any) -> Settings:
    """Validate `values` on top of the TOML file `config`. A setting of None is ignored."""
    values = _normalize_values(values)
    file_values = _normalize_values(_read_toml(Path(config))) if config else {}
    params = file_values.pop("params", {}) | values.pop("params", {})
    try:
        settings = Settings(**file_values | values | ({"params": params} if params else {}))
    except ValidationError as invalid:
        raise InputError(_describe_error(invalid.errors()[0], values, config)) from None
    if settings.objective == "score" and settings.target is not None:
        raise InputError("--objective score trains for the whole budget, and takes no --target")
    return settings


def _normalize_values(values: dict[str, Any]) -> dict[str, Any]:
    """Resolve aliases and paths, and move dotted names, as in `**best.params`, to `params`."""
    normalized: dict[str, Any] = {}
    for key, value in values.items():
        name = ALIASES.get(key, key)
        if value is None or "." in name:
            continue
        if name in normalized:
            raise InputError(f"{format_flag(name)} is set twice, under two names")
        normalized[name] = _convert_paths(value)
    params = parse_dotted_params(normalized.get("params", {}))
    params |= parse_dotted_params({name: value for name, value in values.items() if "." in name})
    return normalized | {"params": params}


def _convert_paths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_convert_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _describe_error(error: Any, values: dict[str, Any], config: str | Path | None) -> str:
    name = str(error["loc"][0])
    source = name if name in values else f"{name} in {config}"
    if error["type"] == "extra_forbidden":
        suggestions = get_close_matches(name, Settings.model_fields, 1)
        return f"unknown setting {source}" + "".join(f": did you mean {s}?" for s in suggestions)
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "string_pattern_mismatch":
        reason = "must be 1 to 200 printable characters"
    return f"{format_flag(name) if name in values else source} {error['input']!r}: {reason}"


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return {
        key if "." in key else key.lower().replace("-", "_"): value for key, value in table.items()
    }
