"""Infer each image's class, predefined split and subject from its directory path."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quickstudy.data.errors import DataError
from quickstudy.data.images.directory_cleanup import SkippedFiles, find_image_levels
from quickstudy.data.images.discovery import contains_image, list_entries
from quickstudy.data.images.split_names import get_split_index, is_unlabelled_name
from quickstudy.data.limits import check_limit
from quickstudy.data.text_format import format_count, format_list, sort_naturally

EXPECTED_LAYOUT = (
    "expected one directory for each class, such as cats/1.png and dogs/1.png, or a table of "
    "file names and labels"
)
_SUBJECT_PATTERN = re.compile(
    r"(?:s|p|id|sub(?:j(?:ect)?)?|patient|person|user|participant|writer|signer|speaker|case"
    r"|fold|session|batch|part|site|video|scan)[_ -]?\d+",
    re.IGNORECASE,
)

type _Levels = dict[str, tuple[str, ...]]  # each image's directory names, outermost first


@dataclass(frozen=True)
class DirectoryLayout:
    names: list[str]  # each image's path below the root
    y: np.ndarray
    classes: tuple[str, ...]
    given: np.ndarray | None  # each image's index into SPLIT_NAMES, if predefined
    groups: np.ndarray | None  # each image's subject, if the layout names one
    notes: list[str]
    has_group_column: bool = False  # whether `groups` comes from the column that --group names


def read_layout(root: Path, images: list[str], class_level: int | None = None) -> DirectoryLayout:
    """Label `images` by directory. `class_level` counts from 1, without splits and wrappers."""
    skipped: SkippedFiles = defaultdict(list)
    levels = _strip_wrappers(find_image_levels(root, images, skipped))
    if class_level is None:
        levels = _strip_wrappers(_skip_unlabelled_directories(levels, skipped))
    levels, splits = _separate_splits(root, levels, skipped)
    levels = _strip_wrappers(levels)
    levels = _keep_deeper_than(0, levels, skipped)
    depth = _infer_class_depth(root, levels) if class_level is None else class_level - 1
    levels = _keep_deeper_than(depth, levels, skipped)
    if not levels:
        level = f" at level {class_level} (--label)" if class_level else ""
        raise DataError(
            f"the images in {root} are not in class directories{level}; {EXPECTED_LAYOUT}"
        )

    labels = [normalize_file_name(each[depth]) for each in levels.values()]
    classes = sort_naturally(set(labels))
    check_limit("classes", len(classes), root)
    class_indices = {name: index for index, name in enumerate(classes)}
    y = np.array([class_indices[label] for label in labels])
    notes = describe_skipped_files(skipped) + _describe_classes(root, levels, depth, classes)
    groups = None
    if depth and len(subjects := sort_naturally({each[0] for each in levels.values()})) > 2:
        groups = np.array([each[0] for each in levels.values()], object)
        notes.append(
            f"Read {format_list(map(normalize_file_name, subjects), 3)} as subjects, not classes: "
            "each stays in one split."
        )
    given = np.array([splits[name] for name in levels]) if splits else None
    return DirectoryLayout(list(levels), y, classes, given, groups, notes)


def normalize_file_name(name: str) -> str:
    """Normalize to NFC (macOS stores NFD) and escape undecodable bytes."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def describe_skipped_files(skipped: dict[str, list[str]]) -> list[str]:
    return [
        f"Skipped {format_count(len(names), 'file')} {normalize_file_name(reason)}: "
        f"{format_list(map(normalize_file_name, names), 3)}."
        for reason, names in skipped.items()
        if names
    ]


def is_subject_name(name: str) -> bool:
    return bool(_SUBJECT_PATTERN.fullmatch(name))


def _strip_wrappers(levels: _Levels) -> _Levels:
    """Drop the leading directories that all classes share, as in an extracted archive."""
    while len({each[0] for each in levels.values() if each}) == 1 and any(
        each[1:] for each in levels.values()
    ):
        levels = {name: each[1:] for name, each in levels.items()}
    return levels


def _keep_deeper_than(depth: int, levels: _Levels, skipped: SkippedFiles) -> _Levels:
    skipped["outside any class directory"] += [
        name for name, each in levels.items() if len(each) <= depth
    ]
    return {name: each for name, each in levels.items() if len(each) > depth}


def _get_subdirectories(levels: _Levels) -> dict[str, set[str]]:
    """Map each outermost directory to the names of its subdirectories."""
    subdirectories: dict[str, set[str]] = {}
    for each in dict.fromkeys(levels.values()):
        if each:
            subdirectories.setdefault(each[0], set()).update(each[1:2])
    return subdirectories


def _skip_unlabelled_directories(levels: _Levels, skipped: SkippedFiles) -> _Levels:
    """Skip a `test` or `pred` directory that holds no class directories."""
    subdirectories = _get_subdirectories(levels)
    candidates = set(filter(is_unlabelled_name, subdirectories))
    others = {name: each for name, each in subdirectories.items() if name not in candidates}
    class_names = set(others).union(*others.values())
    unlabelled = {
        name
        for name in candidates
        if len(subdirectories[name]) < 2 and not subdirectories[name] & class_names
    }
    if len(class_names) < 2:
        return levels
    for name, each in levels.items():
        if each and each[0] in unlabelled:
            skipped[f"in {each[0]}, which has no labels"].append(name)
    return {name: each for name, each in levels.items() if not each or each[0] not in unlabelled}


def _separate_splits(
    root: Path, levels: _Levels, skipped: SkippedFiles
) -> tuple[_Levels, dict[str, int]]:
    """Return the levels without the split directories, and each image's split index."""
    subdirectories = _get_subdirectories(levels)
    outer = _get_split_indices(subdirectories)
    training = set().union(*(subdirectories[name] for name in outer if outer[name] == 0))
    others = subdirectories.keys() - outer.keys()
    inner_names = set().union(*subdirectories.values())
    inner = _get_split_indices(inner_names)
    # Splits with class directories, beside the training classes themselves.
    held_out = {name for name in outer if outer[name] and subdirectories[name] & others}

    if len(others) > 1 and 0 in inner.values() and len(inner) == len(inner_names):
        depth, indices = 1, inner
    elif len(training) > 1:
        if len(outer) == 1 and others:
            raise DataError(
                f"{root}: {format_list(outer)} may be the training split or a class; give that "
                "directory itself as the data, or rename it"
            )
        depth, indices = 0, outer
    elif held_out:
        moved = {name: each for name, each in levels.items() if each and each[0] in held_out}
        return (
            levels | {name: each[1:] for name, each in moved.items()},
            dict.fromkeys(levels, 0) | {name: outer[each[0]] for name, each in moved.items()},
        )
    elif not others and len(set(outer.values())) > 1:
        raise DataError(
            f"{root} has the directories {format_list(sort_naturally(outer))}, but no training "
            f"directory with two or more class directories in it; {EXPECTED_LAYOUT}"
        )
    else:
        return levels, {}

    remaining, splits = {}, {}
    for name, each in levels.items():
        if len(each) > depth and each[depth] in indices:
            remaining[name], splits[name] = each[:depth] + each[depth + 1 :], indices[each[depth]]
        else:
            skipped["beside the train, val and test directories"].append(name)
    return remaining, splits


def _get_split_indices(names: Iterable[str]) -> dict[str, int]:
    return {name: index for name in names if (index := get_split_index(name)) is not None}


def _infer_class_depth(root: Path, levels: _Levels) -> int:
    """Return 1 for `<subject>/<class>`, and 0 for `<class>` with any subdirectories."""
    subdirectories = _get_subdirectories(levels)
    counts = Counter(name for names in subdirectories.values() for name in names)
    if len(counts) < 2 or len(subdirectories) < 2 or all(map(is_subject_name, counts)):
        return 0
    if all(map(is_subject_name, subdirectories)):
        return 1
    shared_count = sum(count for count in counts.values() if count > 1)
    if all(subdirectories.values()) and shared_count > counts.total() / 2:
        outer, inner = (
            format_list(map(normalize_file_name, sort_naturally(names)), 3)
            for names in (subdirectories, counts)
        )
        raise DataError(
            f"{root}: the directories {outer} have the same subdirectories ({inner}), so either "
            f"level may be the class; give --label 1 for {outer}, or --label 2 for {inner}"
        )
    return 0


def _describe_classes(
    root: Path, levels: _Levels, depth: int, classes: tuple[str, ...]
) -> list[str]:
    notes = []
    if names := [name for name in classes if get_split_index(name) is not None]:
        notes.append(f"Read {format_list(names)} as a class, although it names a split.")
    if all(map(is_subject_name, classes)):
        notes.append(f"Read {format_list(classes, 3)} as classes, although they name subjects.")
    if nested := next((name for name, each in levels.items() if each[depth + 1 :]), None):
        directory, label = map(
            normalize_file_name, (os.path.dirname(nested), levels[nested][depth])
        )
        notes.append(f"Subdirectories count as the class above them: {directory} is class {label}.")

    # Each class directory's path, to find its siblings that hold no image.
    directories = {os.path.dirname(name): each[depth] for name, each in levels.items()}
    parents = {f"/{path}/".rpartition(f"/{name}/")[0][1:] for path, name in directories.items()}
    empty = sort_naturally(
        normalize_file_name(os.path.join(parent, entry.name))
        for parent in parents
        for entry in list_entries(root / parent)
        if os.path.isdir(entry) and not contains_image(Path(entry))
    )
    return notes + ([f"Found no images in {format_list(empty)}."] if empty else [])
