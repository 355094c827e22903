"""List the image files under a directory, ignoring hidden and file manager entries."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from quickstudy.data.errors import DataError
from quickstudy.data.limits import check_limit

_SUPPORTED_SUFFIXES = (
    ".png .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .avif .pbm .pgm .ppm .pnm"
)
# Listed as images, so that decoding reports them as errors instead of skipping them.
_UNSUPPORTED_SUFFIXES = ".heic .heif .jxl"
IMAGE_SUFFIXES = frozenset(f"{_SUPPORTED_SUFFIXES} {_UNSUPPORTED_SUFFIXES}".split())
IGNORED_NAMES = {
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "icon\r",
    "__macosx",
    "@eadir",
    "__pycache__",
}
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")


class ImageOrigin(str):
    """An image's display name, which also carries the `path` from which it was read."""

    path: str

    @classmethod
    def create_array(cls, names: Sequence[str], paths: Sequence[str]) -> np.ndarray:
        origins = np.empty(len(names), object)
        for index, (name, path) in enumerate(zip(names, paths, strict=True)):
            origins[index] = cls(name)
            origins[index].path = path
        return origins


def is_ignored_name(name: str) -> bool:
    return name.startswith(".") or name.casefold() in IGNORED_NAMES


def is_image_file(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def is_table_file(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)


def contains_image(directory: Path) -> bool:
    return any(map(is_image_file, _walk_directory(directory, "", ())))


def list_files(root: Path) -> tuple[list[str], list[str]]:
    """Return the image files and the other files at any depth, relative to `root`."""
    images: list[str] = []
    others: list[str] = []
    for name in _walk_directory(root, "", ()):
        (images if is_image_file(name) else others).append(name)
        check_limit("images", len(images), root)
    return images, others


def list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return [entry for entry in entries if not is_ignored_name(entry.name)]
    except OSError as error:
        raise DataError(f"{directory} cannot be read: {error.strerror}") from None


def _walk_directory(directory: Path, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """Follow symbolic links, except those that resolve to one of `ancestors`."""
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    for entry in list_entries(directory):
        if os.path.isdir(entry):
            yield from _walk_directory(
                Path(entry), f"{prefix}{entry.name}/", (*ancestors, real_path)
            )
        else:
            yield prefix + entry.name
