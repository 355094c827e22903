"""The registry of data sources, and `load`, which dispatches to one of them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickstudy.data.builder import RawSamples
from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.images.archives import is_archive, unpack_archive
from quickstudy.data.images.array_formats import is_array_source
from quickstudy.data.options import SHAPE_OPTIONS, DataOptions, InMemorySplits
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.secondary_sources import attach_secondary_sources
lazy from quickstudy.data.sources.array_files import load_array_files, read_array_samples
lazy from quickstudy.data.sources.backbone_features import replace_images_by_features
lazy from quickstudy.data.sources.image_directory import load_image_directory, read_labelled_images
lazy from quickstudy.data.sources.in_memory import (
    load_array_pair,
    load_dataframe,
    read_in_memory_samples,
)
lazy from quickstudy.data.sources.shapes import generate_shapes
lazy from quickstudy.data.sources.sklearn_datasets import load_digits, load_iris
lazy from quickstudy.data.sources.table import load_extra_rows, load_table


@dataclass(frozen=True)
class SourceSpec:
    get_loader: Callable[[], Callable[..., DatasetSplits]]  # defers the lazy import
    title: str
    options: tuple[str, ...]  # the applicable options besides COMMON_OPTIONS


COMMON_OPTIONS = ("data", "scaling", "seed")
PATH_OPTIONS = ("data", "validation_data", "test_data", "extra")
SECONDARY_OPTIONS = ("validation_data", "test_data", "extra", "encoding")
TABLE_OPTIONS = (
    *("ignore", "keep", "categorical", "group", "order_by", "image_shape"),
    *SECONDARY_OPTIONS,
)

BUILT_IN_SOURCES = {
    "shapes": SourceSpec(lambda: generate_shapes, "shapes", SHAPE_OPTIONS),
    "iris": SourceSpec(lambda: load_iris, "iris", ("ignore", *SECONDARY_OPTIONS)),
    "digits": SourceSpec(lambda: load_digits, "digits", SECONDARY_OPTIONS),
}
IMAGE_DIRECTORY = SourceSpec(
    lambda: load_image_directory,
    "a directory of images",
    ("label", "group", "image_shape", "backbone", *SECONDARY_OPTIONS),
)
ARRAY_FILES = SourceSpec(
    lambda: load_array_files, "idx and .npz files", (*TABLE_OPTIONS, "backbone")
)
TABLE = SourceSpec(lambda: load_table, "a table", ("label", *TABLE_OPTIONS))
FRAME = SourceSpec(lambda: load_dataframe, "a DataFrame", ("label", *TABLE_OPTIONS))
PAIR = SourceSpec(lambda: load_array_pair, "an (x, y) pair", (*TABLE_OPTIONS, "backbone"))


def load(options: DataOptions, in_memory_data: Any = None) -> DatasetSplits:
    """Read, split and preprocess a dataset.

    Args:
        options: The data source and how to read it.
        in_memory_data: A DataFrame or an (x, y) pair, used instead of `options.data`; or
            `InMemorySplits`, to supply the validation and test splits too.

    Example:
        >>> load(DataOptions(data="iris")).shape
        (4,)
    """
    splits = (
        in_memory_data
        if isinstance(in_memory_data, InMemorySplits)
        else InMemorySplits(in_memory_data)
    )
    in_memory = dict(
        zip(PATH_OPTIONS, (splits.train, splits.validation, splits.test), strict=False)
    )
    with ExitStack() as stack:
        unpacked = {
            name: _unpack_paths(getattr(options, name), options.encoding, stack)
            if in_memory.get(name) is None
            else name
            for name in PATH_OPTIONS
        }
        options = options.model_copy(update=unpacked)
        if options.backbone is None:
            return _load_unpacked(options, splits)
        dataset = _load_unpacked(options.model_copy(update={"scaling": "none"}), splits)
        return replace_images_by_features(dataset, options.backbone, options.scaling)


def _load_unpacked(options: DataOptions, splits: InMemorySplits) -> DatasetSplits:
    in_memory_data = splits.train
    source = (
        _select_path_source(options.data)
        if in_memory_data is None
        else _select_in_memory_source(in_memory_data)
    )
    for name, field in DataOptions.model_fields.items():
        if name not in COMMON_OPTIONS + source.options and getattr(options, name) != field.default:
            raise DataError(f"--{name.replace('_', '-')} does not apply to {source.title}")
    loader = source.get_loader()
    dataset = loader(options) if in_memory_data is None else loader(options, in_memory_data)

    def read_secondary_source(data: Any) -> RawSamples:
        if not isinstance(data, str):
            _select_in_memory_source(data)
            return read_in_memory_samples(data, options, dataset.preprocessor)
        if not data or not Path(data).expanduser().exists():
            raise DataError(f"no such file or directory: {data!r}")
        return read_source(Path(data).expanduser(), options, dataset.preprocessor)

    return attach_secondary_sources(dataset, options, read_secondary_source, splits)


def read_source(path: Path, options: DataOptions, preprocessor: Preprocessor) -> RawSamples:
    """Read a further labelled source, of any unpacked format, for `preprocessor` to transform."""
    if is_array_source(path):
        return read_array_samples(path)
    loader = read_labelled_images if path.is_dir() else load_extra_rows
    return loader(path, options, preprocessor)


def _unpack_paths(value: Any, encoding: str, stack: ExitStack) -> Any:
    """Replace the path of each zip archive in an option's value by that of its content."""
    if isinstance(value, tuple):
        return tuple(_unpack_paths(each, encoding, stack) for each in value)
    if not isinstance(value, str) or not is_archive(path := Path(value).expanduser()):
        return value
    return str(stack.enter_context(unpack_archive(path, encoding)))


def _select_path_source(data: str) -> SourceSpec:
    if data in BUILT_IN_SOURCES:
        return BUILT_IN_SOURCES[data]
    path = Path(data).expanduser()
    if not data or not path.exists():
        raise DataError(
            f"no such file or directory: {data!r} (built in: {', '.join(BUILT_IN_SOURCES)})"
        )
    if is_array_source(path):
        return ARRAY_FILES
    return IMAGE_DIRECTORY if path.is_dir() else TABLE


def _select_in_memory_source(in_memory_data: Any) -> SourceSpec:
    if hasattr(in_memory_data, "iloc") and hasattr(in_memory_data, "columns"):
        return FRAME
    if isinstance(in_memory_data, tuple | list) and len(in_memory_data) == 2:
        return PAIR
    raise DataError(
        f"data must be a DataFrame or an (x, y) pair, not {type(in_memory_data).__name__}"
    )
