"""Resolve `module:Name` and `file.py:Name`, and name the objects that are passed from Python."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from quickstudy.models.errors import ModelError
from quickstudy.models.user_code.importing import (
    RecordedSourceLoader,
    prepend_import_path,
    record_imports,
)

# Objects that no import can find, such as a class from a notebook cell, by reference.
registered_objects: dict[str, Callable[..., Any]] = {}

ALIAS_PREFIX = "quickstudy_user_"  # of a module whose file name cannot be its name
_REFERENCE = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")


def is_reference(text: str) -> bool:
    """Return whether `text` names Python code rather than a file or a built-in."""
    return text in registered_objects or (
        _REFERENCE.fullmatch(text) is not None and not os.path.exists(text)
    )


def is_importable(value: Any) -> bool:
    """Return whether another process can import the class or function `value` by its name."""
    module = sys.modules.get(getattr(value, "__module__", None) or "__main__")
    if module is None or module.__name__ == "__main__":
        return False
    try:
        return reduce(getattr, value.__qualname__.split("."), module) is value
    except AttributeError:
        return False


def register_object(value: Any) -> str:
    """Return the reference under which `load_reference` finds the class or function `value`."""
    named = value.func if isinstance(value, partial) else value
    if not hasattr(named, "__qualname__"):
        raise ModelError(
            f"--model takes a class or a function, not an instance of {type(value).__name__}: "
            "each seed constructs its own. Give its arguments with --param model.NAME=VALUE"
        )
    if is_importable(value):
        return f"{value.__module__}:{value.__qualname__}"
    reference = f"__main__:{named.__name__}"
    registered_objects[reference] = value
    return reference


def load_reference(reference: str) -> Callable[..., Any]:
    """Return the class or function that `reference` names, or raise `ModelError`."""
    if reference in registered_objects:
        return registered_objects[reference]
    module = import_referenced_module(reference)
    location, _, name = reference.rpartition(":")
    try:
        value = reduce(getattr, name.split("."), module)
    except AttributeError:
        value = None
    if not callable(value):
        defined = [
            key
            for key, each in vars(module).items()
            if callable(each) and getattr(each, "__module__", None) == module.__name__
        ]
        raise ModelError(
            f"{location} has no class or function named {name!r}"
            + (f"; it defines {', '.join(defined)}" if defined else "")
        )
    return value


def import_referenced_module(reference: str) -> ModuleType:
    """Import the module of `reference`, with the working directory on `sys.path`."""
    location = reference.rpartition(":")[0]
    if not location:
        raise ModelError(f"{reference!r} is neither module:Name nor file.py:Name")
    is_file = location.endswith(".py")
    if is_file and not Path(location).expanduser().is_file():
        raise ModelError(f"cannot import {reference}: the file {location} does not exist")
    prepend_import_path(Path.cwd())
    try:
        with record_imports(), redirect_stdout(sys.stderr):  # stdout is reserved for --json
            if is_file:
                return _import_file(Path(os.path.abspath(Path(location).expanduser())))
            return importlib.import_module(location)
    except (Exception, SystemExit) as error:
        raise ModelError(f"cannot import {reference}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    """Import a file under its package's name if it has one, so that relative imports work."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    prepend_import_path(root)
    parts = path.relative_to(root).with_suffix("").parts
    if all(map(str.isidentifier, parts)) and _resolves_to_directory(parts[0], root):
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = f"{ALIAS_PREFIX}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        loader = RecordedSourceLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)  # type: ignore[arg-type]
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _resolves_to_directory(name: str, directory: Path) -> bool:
    """Return whether `import name` finds the module in `directory`, and no other of that name."""
    spec = importlib.util.find_spec(name)
    candidates = (directory / f"{name}.py", directory / name / "__init__.py")
    return spec is not None and spec.origin in [str(path) for path in candidates]
