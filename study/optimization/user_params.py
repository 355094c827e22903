"""Validate `--param` against the user's signatures, and build the search space of a module."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.user_code.signatures import (
    get_parameters,
    get_scalar_type,
    validate_arguments,
)
from quickstudy.study.config.param_domain import ParamDomain, Params, is_number
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import Settings, format_flag
from quickstudy.study.errors import InputError

_RESERVED_TRAINER_ARGUMENTS = {
    "accelerator": "use --accelerator",
    "barebones": "it disables the logging of --metric",
    "fast_dev_run": "it would end every seed after one batch",
    "default_root_dir": "each seed has a temporary directory of its own",
} | dict.fromkeys(("devices", "num_nodes", "strategy"), "each seed trains on one device")
_DATA_SETTINGS = ("batch_size", "mix", "train_fraction")  # they apply to Quickstudy's data sources


@dataclass(frozen=True)
class ParamTarget:
    """A constructor that receives the `--param` values with one prefix."""

    prefix: str
    title: str
    factory: Callable[..., Any]
    supplied: Collection[str] = ()  # arguments that Quickstudy passes itself


def batch_samples(batch_size: int = Hyperparameters.batch_size) -> None:
    """The signature of the `data.*` arguments where Quickstudy forms the batches."""


def build_inapplicable_error(name: str, prefix: str) -> InputError:
    """Return the error for a setting that the user's code would ignore."""
    owner = "LightningModule" if prefix == "model" else "DataModule or loaders"
    return InputError(
        f"{format_flag(name)} does not apply to your own {owner}: pass a constructor argument as "
        f"--param {prefix}.NAME=VALUES"
    )


def get_argument_names(settings: Settings, prefix: str) -> list[str]:
    return [n.removeprefix(f"{prefix}.") for n in settings.params if n.startswith(f"{prefix}.")]


def get_trainer_target(settings: Settings) -> ParamTarget:
    for name in get_argument_names(settings, "trainer"):
        if reason := _RESERVED_TRAINER_ARGUMENTS.get(name):
            raise InputError(f"--param trainer.{name} cannot be set: {reason}")
    return ParamTarget("trainer", "Trainer", Trainer, tuple(_RESERVED_TRAINER_ARGUMENTS))


def resolve_params(
    settings: Settings, targets: Collection[ParamTarget]
) -> tuple[dict[str, ParamDomain], Params]:
    """Return the validated domains of the dotted names, and their defaults in the signatures."""
    domains: dict[str, ParamDomain] = {}
    defaults: Params = {}
    for target in targets:
        names = get_argument_names(settings, target.prefix)
        validate_arguments(target.factory, target.title, target.prefix, names, target.supplied)
        parameters = get_parameters(target.factory)
        for name in names:
            key = f"{target.prefix}.{name}"
            domains[key] = settings.params[key]
            if parameter := parameters.get(name):
                domains[key] = _convert_domain(key, domains[key], get_scalar_type(parameter))
                if isinstance(parameter.default, int | float | str | None):
                    defaults[key] = parameter.default
    for name in settings.params.keys() - domains.keys():
        if reason := _UNUSED_PREFIXES.get(name.partition(".")[0]):
            raise InputError(f"{format_flag(name)} {reason}")
    return domains, defaults


_UNUSED_PREFIXES = {
    "model": "requires --model to name your own class or function; use --lr, --width and so on",
    "data": "requires DATA to name a LightningDataModule class or a function, not an instance",
    "trainer": "requires a LightningModule or a LightningDataModule of your own",
}


def _convert_domain(name: str, domain: ParamDomain, expected: type | None) -> ParamDomain:
    """Refuse values of another type, and make `1:10` continuous for a float argument."""
    values = [each for each in domain.choices or (domain.low, domain.high) if each is not None]
    validators: dict[type, Callable[[Any], bool]] = {
        bool: lambda value: value in (True, False),
        int: lambda value: is_number(value) and value == int(value),
        float: is_number,
    }
    is_valid = validators.get(expected or str)
    if is_valid is None or expected is None:
        return domain
    if not all(map(is_valid, values)):
        wording = {bool: "true or false", int: "an integer", float: "a number"}[expected]
        raise InputError(f"{format_flag(name)}={domain}: the signature requires {wording}")
    if domain.choices:
        choices = (each if each is None else expected(each) for each in domain.choices)
        return domain.model_copy(update={"choices": tuple(choices)})
    # An int range with a step, or one from an Optuna distribution, stays as it was given.
    if domain.step is not None or domain.log is not None:
        return domain
    return domain.model_copy(update={"low": expected(domain.low), "high": expected(domain.high)})


def build_module_space(settings: Settings, has_dataset: bool, is_mixable: bool) -> SearchSpace:
    """Return the space of a user's LightningModule: only what the user lists is searched."""
    domains = settings.get_domains()
    for name in domains:
        if "." in name or name == "model" or (has_dataset and name in _DATA_SETTINGS):
            continue
        owner = "data" if name in _DATA_SETTINGS else "model"
        raise build_inapplicable_error(name, owner)
    if "mix" in domains and not is_mixable:
        raise InputError("--mix requires a second data source: pass --extra")
    if "batch_size" in domains and "data.batch_size" in domains:
        raise InputError("give either --batch-size or --param data.batch_size, not both")
    mix = {"mix": ParamDomain(low=0.0, high=1.0)} if is_mixable else {}
    return SearchSpace(domains=mix | domains)
