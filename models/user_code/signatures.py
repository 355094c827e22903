"""Check `--param` names against the signature of a constructor or function."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import partial
from inspect import Parameter
from typing import Any

from quickstudy.models.errors import ModelError
from quickstudy.models.user_code.datamodules import get_lightning_package

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_SCALAR_TYPES = {cls.__name__: cls for cls in (bool, int, float, str)}


def _get_all_parameters(factory: Callable[..., Any]) -> list[Parameter]:
    is_class = isinstance(factory, type) and factory.__init__ is not object.__init__  # type: ignore[misc]
    target = factory.__init__ if is_class else factory
    parameters = inspect.signature(target, annotation_format=Format.STRING).parameters
    return list(parameters.values())[is_class:]


def get_parameters(factory: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the named parameters of `factory`, with annotations as strings."""
    return {each.name: each for each in _get_all_parameters(factory) if each.kind not in _VARIADIC}


def get_scalar_type(parameter: Parameter) -> type | None:
    """Return bool, int, float or str if the annotation, or else the default, says so."""
    if parameter.annotation is not Parameter.empty:
        return _SCALAR_TYPES.get(parameter.annotation.removesuffix(" | None"))
    # An unannotated `weight_decay=0` may well take a float, so an int default proves nothing.
    return type(parameter.default) if isinstance(parameter.default, bool | float) else None


def validate_arguments(
    factory: Callable[..., Any],
    title: str,
    prefix: str,
    names: Collection[str],
    supplied: Collection[str] = (),
) -> None:
    """Raise `ModelError` for a name that `factory` lacks, or a required one that is not given.

    Args:
        factory: The class or function that will be called.
        title: Its name in error messages.
        prefix: `model`, `data` or `trainer`.
        names: The arguments that `--param` gives, without the prefix.
        supplied: The arguments that Quickstudy passes itself.
    """
    parameters = {
        name: each for name, each in get_parameters(factory).items() if name not in supplied
    }
    # Lightning's own constructors declare **kwargs only to reject them.
    owner = getattr(factory.__init__ if isinstance(factory, type) else factory, "__module__", "")  # type: ignore[misc]
    accepts_any = not owner.startswith(("lightning.", "pytorch_lightning.", "torch.")) and any(
        each.kind is Parameter.VAR_KEYWORD for each in _get_all_parameters(factory)
    )
    for name in names:
        if name in supplied or (name not in parameters and not accepts_any):
            matches = get_close_matches(name, parameters, 1)
            raise ModelError(
                f"--param {prefix}.{name}: {title} has no argument {name!r} that can be set"
                + (f" (did you mean {prefix}.{matches[0]}?)" if matches else "")
                + f"; it takes {', '.join(parameters) or 'none'}"
            )
    for name, parameter in parameters.items():
        if parameter.default is Parameter.empty and name not in names:
            raise ModelError(
                f"{title} requires the argument {name!r}: give --param {prefix}.{name}=VALUE"
            )


def get_layout_parameter_names(factory: Callable[..., Any], given: Collection[str]) -> list[str]:
    """Return the parameters that receive the data's shape and class count, in that order.

    They are the first two, unless `--param` gives one of them. A LightningModule must name them
    `shape` and `classes`. A function may name them freely if both are required.
    """
    leading = [
        each for each in list(get_parameters(factory).values())[:2] if each.name not in given
    ]
    names = [each.name for each in leading]
    if is_module_class(factory):
        is_match = names == ["shape", "classes"]
    else:
        is_match = names[:1] == ["shape"] or all(each.default is each.empty for each in leading)
    return names if len(names) == 2 and is_match else []


def is_module_class(factory: Callable[..., Any]) -> bool:
    """Return whether `factory` is a LightningModule class, or a `partial` of one."""
    cls = factory.func if isinstance(factory, partial) else factory
    return isinstance(cls, type) and get_lightning_package(cls, "LightningModule") is not None
