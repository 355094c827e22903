"""Read labelled arrays from idx files (as MNIST is distributed) and from `.npz` files."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quickstudy.data.errors import DataError
from quickstudy.data.images.discovery import list_entries
from quickstudy.data.images.split_names import get_split_index
from quickstudy.data.limits import check_limit
from quickstudy.data.text_format import format_list

_IDX_NAME = re.compile(r"(.*?)[-_.]?(images|labels)[-_.]idx\d[-_.]\w+(\.gz)?", re.IGNORECASE)
_IDX_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NPZ_ROLES = {
    **dict.fromkeys(("x", "data", "image", "images", "imgs", "features", "inputs", "arr_0"), 0),
    **dict.fromkeys(("y", "label", "labels", "target", "targets", "arr_1"), 1),
}
_READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile)

type _Pairs = dict[int | None, tuple[np.ndarray, np.ndarray]]  # (x, y) by split index


@dataclass(frozen=True)
class LabelledArrays:
    x: np.ndarray
    labels: np.ndarray
    given: np.ndarray | None  # indices into SPLIT_NAMES, if the files define splits


def is_array_source(path: Path) -> bool:
    """Return whether `path` is an `.npz` file, an idx file or a directory of idx files."""
    if path.is_dir():
        return bool(_find_idx_files(path))
    return path.suffix.lower() == ".npz" or bool(_IDX_NAME.fullmatch(path.name))


def read_labelled_arrays(path: Path) -> LabelledArrays:
    pairs = _read_npz(path) if path.suffix.lower() == ".npz" else _read_idx_pairs(path)
    for x, labels in pairs.values():
        if x.ndim not in (2, 3, 4) or not x.size or labels.shape not in (x.shape[:1], (len(x), 1)):
            raise DataError(
                f"{path}: expected rows or images with one label each, but the samples have "
                f"shape {x.shape} and the labels {labels.shape}"
            )
    if len(shapes := {x.shape[1:] for x, _ in pairs.values()}) > 1:
        raise DataError(f"{path}: the splits' samples differ in shape: {format_list(shapes)}")
    if len(pairs) > 1 and (None in pairs or 0 not in pairs):
        raise DataError(f"{path} holds several splits, but none that is named as training data")
    splits = sorted(pairs, key=lambda split: split or 0)
    xs, ys = zip(*(pairs[split] for split in splits), strict=True)
    given = np.repeat(np.array(splits), [len(each) for each in xs]) if len(pairs) > 1 else None
    return LabelledArrays(np.concatenate(xs), np.concatenate(ys, axis=None), given)


def _find_idx_files(directory: Path, depth: int = 3) -> list[Path]:
    """Descend through directories that hold nothing else, such as torchvision's `MNIST/raw`."""
    entries = list_entries(directory)
    files = [Path(each) for each in entries if _IDX_NAME.fullmatch(each.name) and each.is_file()]
    directories = [Path(each) for each in entries if each.is_dir()]
    if not files and len(directories) == 1 and depth:
        return _find_idx_files(directories[0], depth - 1)
    return sorted(files)


def _read_idx_pairs(path: Path) -> _Pairs:
    """Read every split in a directory, or the split to which one file belongs."""
    files: dict[str, dict[str, Path]] = {}
    for file in _find_idx_files(path if path.is_dir() else path.parent):
        prefix, role = _split_idx_name(file)
        if path.is_dir() or prefix == _split_idx_name(path)[0]:
            files.setdefault(prefix, {}).setdefault(role, file)  # a .gz copy sorts last
    splits = {prefix: 2 if prefix.endswith("t10k") else get_split_index(prefix) for prefix in files}
    if len(set(splits.values())) < len(files):
        raise DataError(
            f"{path} holds several idx datasets ({format_list(files)}); give one images file as "
            "the data, and another as --test-data"
        )
    for roles in files.values():
        for role in {"images", "labels"} - roles.keys():
            raise DataError(f"{next(iter(roles.values()))} has no idx file of {role} beside it")
    return {
        splits[prefix]: (_read_idx(roles["images"]), _read_idx(roles["labels"]))
        for prefix, roles in files.items()
    }


def _split_idx_name(file: Path) -> tuple[str, str]:
    match = _IDX_NAME.fullmatch(file.name.lower())
    assert match
    return match[1], match[2]


def _read_idx(path: Path) -> np.ndarray:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            zero, dtype_code, dimension_count = struct.unpack(">HBB", file.read(4))
            if zero or dtype_code not in _IDX_DTYPES:
                raise ValueError("its magic number is wrong")
            shape = struct.unpack(f">{dimension_count}I", file.read(4 * dimension_count))
            check_limit("prepared values", math.prod(shape), path)
            dtype = np.dtype(_IDX_DTYPES[dtype_code])
            byte_count = math.prod(shape) * dtype.itemsize
            content = file.read(byte_count + 1)
        if len(content) != byte_count:
            raise ValueError(f"its length does not match the shape {shape} in its header")
    except DataError:
        raise
    except (*_READ_ERRORS, struct.error) as error:
        raise DataError(f"{path} cannot be read as an idx file: {error}") from None
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read_npz(path: Path) -> _Pairs:
    """Pair arrays by name: `x` and `y`, `x_train` and `y_train`, `val_images` and `val_labels`."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_limit("unpacked bytes", sum(each.file_size for each in archive.filelist), path)
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            members: dict[int | None, tuple[list[str], list[str]]] = {}
            for name in names:
                if parsed := _parse_npz_name(name):
                    members.setdefault(parsed[0], ([], []))[parsed[1]].append(name)
            # Samples without labels, such as a competition's x_test, cannot be scored.
            members = {split: roles for split, roles in members.items() if roles[1]}
            if not members or any(len(x) != 1 or len(y) != 1 for x, y in members.values()):
                raise DataError(
                    f"{path} holds the arrays {format_list(names)}; expected x and y, or one such "
                    "pair for each split, as in x_train, y_train, x_test and y_test"
                )
            return {
                split: (_read_npy(archive, x[0]), _read_npy(archive, y[0]))
                for split, (x, y) in members.items()
            }
    except DataError:
        raise
    except (*_READ_ERRORS, KeyError) as error:
        raise DataError(f"{path} cannot be read as an .npz file: {error}") from None


def _parse_npz_name(name: str) -> tuple[int | None, int] | None:
    """Return an array's split index and role (0: samples, 1: labels), or None for other arrays."""
    name = name.lower()
    if name in _NPZ_ROLES:
        return None, _NPZ_ROLES[name]
    for word, role in _NPZ_ROLES.items():
        for rest in (name.removeprefix(word), name.removesuffix(word)):
            if rest != name and (split := get_split_index(rest.strip("_- "))) is not None:
                return split, role
    return None


def _read_npy(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Check the header's shape before memory is allocated. Object arrays are never unpickled."""
    with archive.open(f"{name}.npy") as file:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0(file)
            if is_version_1
            else np.lib.format.read_array_header_2_0(file)
        )
        check_limit("prepared values", math.prod(shape), archive.filename)
        check_limit("unpacked bytes", math.prod(shape) * dtype.itemsize, archive.filename)
        if dtype.hasobject:
            raise ValueError(f"{name} holds pickled objects; save numbers or strings")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
