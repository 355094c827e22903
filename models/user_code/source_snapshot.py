"""The source files and in-memory objects that a user's class or function depends on."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from quickstudy.models.errors import ModelError
from quickstudy.models.user_code.importing import (
    install_finder,
    is_user_file,
    read_source,
    recorded_sources,
)
from quickstudy.models.user_code.references import (
    ALIAS_PREFIX,
    import_referenced_module,
    load_reference,
    registered_objects,
)
lazy from quickstudy.models.user_code.object_digest import ObjectDigest


@dataclass(frozen=True)
class SourceFile:
    module_name: str
    path: str
    content: bytes

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"

    @property
    def relative_path(self) -> str:
        """The path below the directory on `sys.path`, which does not change if a project moves."""
        if self.module_name.startswith(ALIAS_PREFIX):  # another module has the file's own name
            return os.path.relpath(self.path)
        depth = self.module_name.count(".") + 1 + self.is_package
        return "/".join(Path(self.path).parts[-depth:])


@dataclass
class SourceSnapshot:
    files: dict[str, SourceFile] = field(default_factory=dict)  # by module name
    object_digests: dict[str, str] = field(default_factory=dict)  # by reference
    library_names: set[str] = field(default_factory=set)  # top-level names of other imports

    def add_reference(self, reference: str) -> None:
        """Import `reference`, and add every user file that its import statements lead to."""
        value = load_reference(reference)
        if reference.startswith("__main__:"):
            self.object_digests[reference] = self.add_object(value)
        elif reference not in registered_objects:
            self.add_modules([import_referenced_module(reference).__name__])

    def add_object(self, value: Any) -> str:
        """Add the modules that an in-memory object refers to, and return its digest."""
        digest = ObjectDigest(value)
        self.add_modules(digest.module_names)
        return digest.hexdigest

    def add_modules(self, module_names: Iterable[str]) -> None:
        pending, visited = list(module_names), set(self.files)
        while pending:
            name = pending.pop()
            if not name or name in visited:
                continue
            visited.add(name)
            pending.append(name.rpartition(".")[0])
            path = _find_module_file(name)
            if path and is_user_file(name, path):
                self.files[name] = file = SourceFile(name, path, read_source(path))
                _validate_loaded_module(file)
                pending.extend(_get_imported_names(file))
            elif "." not in name:
                self.library_names.add(name)

    def get_hashes(self) -> dict[str, str]:
        """Return a digest for each file's relative path and each in-memory object's reference."""
        hashes = {
            file.relative_path: hashlib.sha256(file.content).hexdigest()[:16]
            for file in self.files.values()
        }
        return dict(sorted((hashes | self.object_digests).items()))

    def pin_sources(self) -> None:
        """Make this worker process import the snapshot's sources, whatever is on disk by now."""
        recorded_sources.update({file.path: file.content for file in self.files.values()})
        install_finder()


def _find_module_file(name: str) -> str | None:
    """Return the file of module `name` without importing it or its parent packages."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    top_level, *parts = name.split(".")
    try:
        spec = find_spec(top_level)
    except ValueError:  # loaded without a spec, as `__main__` may be
        return None
    for part in parts:
        if not spec or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec.origin if spec else None


def _get_imported_names(file: SourceFile) -> Iterator[str]:
    """Yield what the file's import statements name, also those inside functions."""
    package = file.module_name if file.is_package else file.module_name.rpartition(".")[0]
    with suppress(SyntaxError):  # reported if the file is ever imported
        for node in ast.walk(ast.parse(file.content)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a relative import outside a package
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def _validate_loaded_module(file: SourceFile) -> None:
    """Refuse a module that the caller imported before its file was edited."""
    module = sys.modules.get(file.module_name)
    if type(getattr(module, "__loader__", None)) is not SourceFileLoader:
        return
    compiled = _get_bytecodes(compile(file.content, file.path, "exec", dont_inherit=True))
    values = list(vars(module).values())
    values += [member for cls in values if isinstance(cls, type) for member in vars(cls).values()]
    if any(
        not _get_bytecodes(value.__code__) <= compiled
        for value in values
        if isinstance(value, FunctionType) and value.__code__.co_filename == file.path
    ):
        raise ModelError(
            f"{file.path} was edited after this process imported it: reload {file.module_name} "
            "or restart the process, so that the study records the code that it trains"
        )


def _get_bytecodes(code: CodeType) -> set[tuple[Any, ...]]:
    nested = [each for each in code.co_consts if isinstance(each, CodeType)]
    constants = tuple(each for each in code.co_consts if not isinstance(each, CodeType))
    return {(code.co_code, code.co_names, constants)}.union(*map(_get_bytecodes, nested))
