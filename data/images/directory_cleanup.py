"""Remove what says nothing about classes from a tree of images: masks, copies and wrappers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from quickstudy.data.errors import DataError
from quickstudy.data.images.split_names import get_split_index

_IMAGES_DIRECTORY = re.compile(r"(?:jpeg)?(?:images?|imgs?)", re.I)
_MASKS_DIRECTORY = re.compile(
    r"(?:.*[_ -])?(?:masks?|segmentations?|annotations?|labels?|gt|ground[_ -]?truths?)", re.I
)
_MASK_SUFFIX = re.compile(r"[_ .-](?:mask|seg|segmentation|gt)(?:[_ -]?\d+)?$", re.I)

type SkippedFiles = defaultdict[str, list[str]]  # file names by the reason for skipping them


@dataclass
class _Directory:
    path: str  # relative to the root, ending in a slash; empty for the root
    files: list[str] = field(default_factory=list)
    children: dict[str, _Directory] = field(default_factory=dict)

    def walk(self, levels: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield from ((self.path + name, levels) for name in self.files)
        for name, child in self.children.items():
            yield from child.walk((*levels, name))


def find_image_levels(
    root: Path, names: list[str], skipped: SkippedFiles
) -> dict[str, tuple[str, ...]]:
    """Map each image to its meaningful directory names, and add the other images to `skipped`."""
    tree = _Directory("")
    for name in names:
        *parents, file_name = name.split("/")
        directory = tree
        for parent in parents:
            if parent not in directory.children:
                directory.children[parent] = _Directory(f"{directory.path}{parent}/")
            directory = directory.children[parent]
        directory.files.append(file_name)
    _simplify_tree(root, tree, root.name, skipped)
    levels = dict(tree.walk())
    return {name: levels[name] for name in names if name in levels}


def _simplify_tree(root: Path, directory: _Directory, name: str, skipped: SkippedFiles) -> None:
    _remove_masks(directory, skipped)
    _remove_nested_copies(root, directory, name, skipped)
    if len(directory.children) == 1 and not directory.files:
        ((child_name, child),) = directory.children.items()
        split = get_split_index(name)
        is_repeated = child_name == name or (
            split is not None and split == get_split_index(child_name)
        )
        if directory.path and (is_repeated or _IMAGES_DIRECTORY.fullmatch(child_name)):
            directory.path, directory.files = child.path, child.files
            directory.children = child.children
            return _simplify_tree(root, directory, name, skipped)
    for child_name, child in directory.children.items():
        _simplify_tree(root, child, child_name, skipped)


def _remove_masks(directory: _Directory, skipped: SkippedFiles) -> None:
    """A mask needs its image beside it, so classes named `mask` and `no_mask` are kept."""
    masks = skipped["holding segmentation masks"]
    stems = {_get_stem(name) for name in directory.files}
    has_images_directory = any(map(_IMAGES_DIRECTORY.fullmatch, directory.children))
    for name, child in list(directory.children.items()):
        if _MASKS_DIRECTORY.fullmatch(name):
            match_count = sum(
                _MASK_SUFFIX.sub("", _get_stem(each)) in stems for each in child.files
            )
            if has_images_directory or match_count > len(child.files) / 2:
                masks += [path for path, _ in directory.children.pop(name).walk()]
    images = []
    for name in directory.files:
        image_stem, suffix_count = _MASK_SUFFIX.subn("", _get_stem(name))
        if suffix_count and image_stem in stems:
            masks.append(directory.path + name)
        else:
            images.append(name)
    directory.files = images


def _remove_nested_copies(
    root: Path, directory: _Directory, name: str, skipped: SkippedFiles
) -> None:
    """Remove a subdirectory that repeats its siblings, as in `flowers/flowers/rose`."""
    for child_name, child in list(directory.children.items()):
        siblings = directory.children.keys() - {child_name} if child.children else set()
        if len(child.children) < 2 or not child.children.keys() <= siblings:
            continue
        if child_name != name and get_split_index(child_name) is not None:
            continue  # a labelled split beside the training classes
        copies = [path for path, _ in child.walk()]
        for copy in copies:
            original = directory.path + copy.removeprefix(child.path)
            if _get_file_size(root / original) != _get_file_size(root / copy):
                raise DataError(
                    f"{root / child.path} repeats the directories beside it, but with other files, "
                    f"such as {copy}; move it away, or give it as the data"
                )
        skipped[f"in {child.path[:-1]}, a copy of the directories beside it"] += copies
        del directory.children[child_name]


def _get_stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _get_file_size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None
