"""Hash objects that have no source file: classes from a notebook cell, and in-memory data."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from quickstudy.models.user_code.importing import is_user_file
from quickstudy.models.user_code.references import is_importable

_MAX_HASHED_BYTES = 2**28  # of one array; a larger one is hashed on evenly spaced rows
# Instances from these packages are hashed by their attributes; other libraries' by type alone.
_TRAVERSED_PACKAGES = ("torch", "torchvision", "argparse", "types", "__main__")
_IGNORED_ATTRIBUTES = ("__firstlineno__", "__doc__", "__slotnames__", "__annotations_cache__")


class ObjectDigest:
    """A hash of `value`'s bytecode, constants and arrays, and of the globals that it uses.

    It is equal across processes, and does not depend on line numbers or on the rest of the script.
    `module_names` lists the importable modules that `value` refers to.
    """

    def __init__(self, value: Any) -> None:
        self.module_names: set[str] = set()
        self._hash = hashlib.sha256()
        self._visited: dict[int, Any] = {}  # holds each object, so that its id is not reused
        stack = [value]
        while stack:
            stack.extend(self._visit(stack.pop()))
        self.hexdigest = self._hash.hexdigest()[:16]
        self._visited.clear()

    def _visit(self, value: Any) -> Iterator[Any]:
        """Hash a leaf, or yield the parts of a composite value."""
        if value is None or isinstance(value, str | bytes | int | float | PurePath | np.generic):
            self._hash.update(f"{value!r},".encode())
        elif isinstance(value, tuple):
            yield from (*value, len(value))
        elif id(value) not in self._visited:
            self._visited[id(value)] = value
            yield from self._get_parts(value)

    def _get_parts(self, value: Any) -> Iterator[Any]:
        match value:
            case list():
                yield tuple(value)
            case dict():
                yield from value.items()
            case set() | frozenset():
                yield from sorted(ObjectDigest(item).hexdigest for item in value)
            case torch.Tensor() if value.layout is torch.strided and not value.is_meta:
                tensor = value.detach().cpu()
                yield (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy()
            case np.ndarray():
                rows = np.atleast_1d(value)[:: value.nbytes // _MAX_HASHED_BYTES + 1]
                content = rows.tolist() if rows.dtype.hasobject else rows.tobytes()
                yield value.shape
                yield hashlib.sha256(content).digest() if isinstance(content, bytes) else content
            case ModuleType():
                self.module_names.add(value.__name__)
                yield value.__name__
            case type() | FunctionType() if is_importable(value):
                self.module_names.add(value.__module__)
                yield value.__module__, value.__qualname__
            case type():
                yield value.__name__, value.__bases__
                yield from (
                    each for each in vars(value).items() if each[0] not in _IGNORED_ATTRIBUTES
                )
            case FunctionType():
                yield value.__code__, value.__defaults__, value.__kwdefaults__
                for cell in value.__closure__ or ():
                    with suppress(ValueError):  # an unassigned variable
                        yield cell.cell_contents
                yield from (
                    value.__globals__.get(name) for name in _get_global_names(value.__code__)
                )
            case CodeType():
                yield value.co_code, value.co_names, value.co_consts
            case partial():
                yield value.func, value.args, value.keywords
            case staticmethod() | classmethod():
                yield value.__func__
            case property():
                yield value.fget
            case _ if hasattr(type(value), "to_numpy"):  # a DataFrame or a Series
                yield value.to_numpy()
            case _ if _should_traverse(type(value)):
                yield type(value), getattr(value, "__dict__", None)
            case _:
                self.module_names.add(type(value).__module__)
                yield type(value).__qualname__


def _get_global_names(code: CodeType) -> Iterator[str]:
    instructions = dis.get_instructions(code)
    yield from (each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _get_global_names(constant)


def _should_traverse(cls: type) -> bool:
    path = getattr(sys.modules.get(cls.__module__), "__file__", None)
    package = cls.__module__.partition(".")[0]
    is_datamodule = cls.__name__ == "LightningDataModule"  # from `from_datasets`
    return is_datamodule or package in _TRAVERSED_PACKAGES or is_user_file(cls.__module__, path)
