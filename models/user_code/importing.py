"""Import a user's modules from recorded source bytes, so that a hash names the code that runs."""

import importlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

# The source of each user file as this process first read it, by absolute path.
recorded_sources: dict[str, bytes] = {}
# Each entry that was added to `sys.path`, and the working directory at that time.
_added_paths: dict[str, Path] = {}


def read_source(path: str) -> bytes:
    """Return the recorded source of `path`, reading and recording it on the first call."""
    if path not in recorded_sources:
        recorded_sources[path] = Path(path).read_bytes()
    return recorded_sources[path]


@cache
def _get_library_directories() -> tuple[Path, ...]:
    directories = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return tuple(map(Path, [*directories, *site.getsitepackages(), site.getusersitepackages()]))


def is_user_file(module_name: str, path: str | None) -> bool:
    """Return whether `path` is Python source outside Quickstudy and the installed libraries."""
    return (
        path is not None
        and path.endswith(".py")
        and module_name.partition(".")[0] not in ("quickstudy", "__main__")
        and not any(map(Path(path).is_relative_to, _get_library_directories()))
    )


class RecordedSourceLoader(SourceFileLoader):
    """Bypasses `__pycache__`, which misses an edit of equal size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(read_source(self.path), self.path, "exec", dont_inherit=True)


class RecordedSourceFinder(PathFinder):
    """Finds modules as `PathFinder` does, and loads user files with `RecordedSourceLoader`."""

    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        if spec and spec.origin and is_user_file(fullname, spec.origin):
            spec.loader = RecordedSourceLoader(fullname, spec.origin)
        return spec


def install_finder() -> None:
    _get_library_directories()  # its first call imports a module, which would re-enter the finder
    if RecordedSourceFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), RecordedSourceFinder)


@contextmanager
def record_imports() -> Iterator[None]:
    """Install the finder temporarily: left in a notebook, it would defeat `importlib.reload`."""
    was_installed = RecordedSourceFinder in sys.meta_path
    install_finder()
    try:
        yield
    finally:
        if not was_installed:
            sys.meta_path.remove(RecordedSourceFinder)


def prepend_import_path(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))
        _added_paths[str(directory)] = Path.cwd()


def unload_stale_modules() -> None:
    """Undo Quickstudy's imports if a file or the working directory has changed since then."""
    importlib.invalidate_caches()
    is_current = all(cwd == Path.cwd() for cwd in _added_paths.values()) and all(
        Path(path).is_file() and Path(path).read_bytes() == content
        for path, content in recorded_sources.items()
    )
    if is_current:
        return
    for name, module in list(sys.modules.items()):
        if isinstance(getattr(module, "__dict__", {}).get("__loader__"), RecordedSourceLoader):
            del sys.modules[name]
    sys.path[:] = [path for path in sys.path if path not in _added_paths]
    recorded_sources.clear()
    _added_paths.clear()
