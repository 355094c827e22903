"""Copy a user's code into a saved model, and load that copy whatever the project holds by then."""

import importlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

lazy import cloudpickle

from quickstudy.models.user_code.references import (
    import_referenced_module,
    load_reference,
    registered_objects,
)
from quickstudy.models.user_code.source_snapshot import SourceSnapshot

_MANIFEST = "reference.json"
_PICKLE = "object.pkl"  # only for a class or function that has no source file


def _take_snapshot(reference: str) -> SourceSnapshot:
    snapshot = SourceSnapshot()
    snapshot.add_reference(reference)
    return snapshot


def save_code(reference: str, directory: Path) -> None:
    """Write the sources of `reference`, as this process first read them, into a new directory."""
    directory.mkdir(parents=True)
    files = _take_snapshot(reference).files.values()
    for file in files:
        parts = file.module_name.split(".") + ["__init__"] * file.is_package
        path = directory.joinpath(*parts).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
    if reference.startswith("__main__:"):
        (directory / _PICKLE).write_bytes(cloudpickle.dumps(load_reference(reference)))
        module_name = None
    else:
        module_name = import_referenced_module(reference).__name__
    manifest = {
        "module": module_name,
        "name": reference.rpartition(":")[2],
        "packages": sorted({file.module_name.partition(".")[0] for file in files}),
    }
    (directory / _MANIFEST).write_text(json.dumps(manifest))


def load_code(directory: Path) -> str:
    """Import what `save_code` wrote, and return a reference to a function that calls it.

    Call that function while `directory` exists: a constructor may import further modules.
    """
    modules: dict[str, ModuleType] = {}
    with isolate_imports(directory, modules) as manifest:
        factory: Any
        if manifest["module"]:
            module = importlib.import_module(manifest["module"])
            factory = reduce(getattr, manifest["name"].split("."), module)
        else:
            factory = cloudpickle.loads((directory / _PICKLE).read_bytes())

    def call_factory(*args: Any, **kwargs: Any) -> Any:
        with isolate_imports(directory, modules):
            return factory(*args, **kwargs)

    reference = f"__main__:{manifest['name']}_{uuid4().hex}"
    registered_objects[reference] = call_factory
    return reference


@contextmanager
def isolate_imports(directory: Path, modules: dict[str, ModuleType]) -> Iterator[dict[str, Any]]:
    """Import from the saved code in `directory`, hiding loaded modules of the same names.

    `modules` holds the saved code's modules between uses. Yields the manifest.
    """
    manifest = json.loads((directory / _MANIFEST).read_text())

    def pop_modules() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in manifest["packages"]]
        return {name: sys.modules.pop(name) for name in names}

    hidden = pop_modules()
    sys.modules.update(modules)
    sys.path.insert(0, str(directory))
    was_disabled, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield manifest
    finally:
        sys.dont_write_bytecode = was_disabled
        sys.path.remove(str(directory))
        modules.update(pop_modules())
        sys.modules.update(hidden)


def get_requirements(reference: str) -> list[str]:
    """Return `name==version` for each installed distribution that the code imports."""
    snapshot = _take_snapshot(reference)
    names = snapshot.library_names - sys.stdlib_module_names - {"quickstudy"}
    if snapshot.object_digests:
        names.add("cloudpickle")
    providers = packages_distributions()
    distributions = {each for name in names for each in providers.get(name, ())}
    return sorted(f"{name}=={version(name).partition('+')[0]}" for name in distributions)
