"""Export a dataset's images as PNG files in class directories."""

import re
from pathlib import Path

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.images.decoding import MODES, to_pil_image
from quickstudy.data.images.discovery import is_ignored_name, list_entries
from quickstudy.data.splitting import SPLIT_NAMES

_UNSAFE_PATTERN = r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$'
_RESERVED_PATTERN = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"  # Windows device names
MAX_NAME_LENGTH = 60


def export_images(dataset: DatasetSplits, directory: str | Path) -> int:
    """Write every sample as `<class>/<split>-<index>.png`, and return the file count."""
    root = Path(directory).expanduser()
    pixels = dataset.preprocessor.restore_pixels
    channels = pixels(dataset.train.x[:1]).shape[-1]
    if channels not in MODES:
        raise DataError(f"--export writes grayscale or RGB images, not {channels} channels")
    if root.exists() and list_entries(root):
        raise DataError(f"--export: {root} is not empty; name a new directory")
    directories = [root / name for name in _get_directory_names(dataset.classes)]
    try:
        for class_directory in directories:
            class_directory.mkdir(parents=True)
        for name, split in zip(SPLIT_NAMES, dataset.splits, strict=True):
            for index, label in enumerate(split.y):
                suffix = (
                    "" if split.subset is None else f"-{dataset.subset_names[split.subset[index]]}"
                )
                image = to_pil_image(pixels(split.x[index : index + 1])[0])
                image.save(directories[label] / f"{name}-{index:05d}{suffix}.png")
    except OSError as error:
        raise DataError(f"--export: cannot write to {root}: {error.strerror}") from None
    return sum(len(split.y) for split in dataset.splits)


def _get_directory_names(classes: tuple[str, ...]) -> list[str]:
    """Return portable directory names that are unique on case-insensitive file systems."""
    taken: dict[str, str] = {}
    for each in classes:
        name = re.sub(_UNSAFE_PATTERN, "_", each[:MAX_NAME_LENGTH])
        if is_ignored_name(name) or re.fullmatch(_RESERVED_PATTERN, name):
            name = f"_{name}"
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())
