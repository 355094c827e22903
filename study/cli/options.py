"""Generate a command's flags from the fields of `Settings`, and group them in --help."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

from quickstudy.data.options import SHAPE_OPTIONS, DataOptions
from quickstudy.study.config.settings import (
    ALIASES,
    SEARCH_ONLY,
    SEARCHABLE,
    STORAGE_SETTINGS,
    Settings,
    format_flag,
    read_settings,
)
from quickstudy.study.errors import InputError

_CONFIG_OPTION = typer.Option(
    "--config", metavar="FILE", help="A TOML file with these flags as keys. Flags override it."
)
# In display order. A flag appears under the last topic that lists it.
_HELP_TOPICS: dict[str, Iterable[str]] = {
    "Evaluation": Settings.model_fields,
    "Hyperparameters": (*SEARCHABLE, "params"),
    "Search": SEARCH_ONLY,
    "Data": DataOptions.model_fields,
    "Storage and tracking": STORAGE_SETTINGS,
    "The built-in shapes": SHAPE_OPTIONS,
}


class GroupedHelpCommand(TyperCommand):
    """Print one --help section per topic. Typer's own panels need a slow import of rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics = {name: topic for topic, names in _HELP_TOPICS.items() for name in names}
        sections: dict[str, list] = {title: [] for title in ("Arguments", "Options", *_HELP_TOPICS)}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                is_argument = param.param_type_name == "argument"
                title = "Arguments" if is_argument else topics.get(str(param.name), "Options")
                sections[title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _build_setting_parameter(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    default = field.default
    default = ",".join(map(str, default)) if isinstance(default, tuple) else default
    text = f"{field.description}" + (f" Default: {default}." if default else "")
    if name == "data":
        info = typer.Argument(help=text, metavar="DATA")
        return _build_parameter(name, Annotated[str | None, info])
    aliases = [format_flag(alias) for alias in ALIASES if ALIASES[alias] == name]
    flags = dict.fromkeys([format_flag(name), *aliases])
    if field.annotation is bool:
        return _build_parameter(name, Annotated[bool | None, typer.Option(*flags, help=text)])
    info = typer.Option(*flags, help=text, metavar="NAME=VALUES" if name == "params" else "VALUE")
    return _build_parameter(name, Annotated[list[str] | None, info])


def _merge_repeated_values(name: str, values: Any) -> Any:
    """Add up the values of a repeated flag that takes a list."""
    if not isinstance(values, list):
        return values
    if name in ("params", "extra"):  # their values may contain commas
        return values or None
    is_tuple = get_origin(Settings.model_fields[name].annotation) is tuple
    if len(set(values)) > 1 and name not in SEARCHABLE and (not is_tuple or name == "image_shape"):
        raise InputError(f"{format_flag(name)} takes one value, but got {' and '.join(values)}")
    return ",".join(dict.fromkeys(values)) if values else None


def _build_parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_settings(names: Iterable[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `settings` parameter by one flag for each of `names`, and --config."""
    names = list(names)

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        def command(config: Path | None, **arguments: Any) -> None:
            values = {name: _merge_repeated_values(name, arguments.pop(name)) for name in names}
            function(settings=read_settings(config, **values), **arguments)

        parameters = [
            *(p for p in inspect.signature(function).parameters.values() if p.name != "settings"),
            *map(_build_setting_parameter, names),
            _build_parameter("config", Annotated[Path | None, _CONFIG_OPTION]),
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        return command

    return decorate
