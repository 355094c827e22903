"""Options for loading data. Each field is a flag, a TOML key and a keyword."""

import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _parse_list(value: Any) -> Any:
    """Accept `a,b` or a single integer as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def _parse_paths(value: Any) -> Any:
    """Accept None or a single path, which may contain commas, as a list of paths."""
    paths = [value] if isinstance(value, str | os.PathLike) else value or []
    return [_parse_path(path) for path in paths] if isinstance(paths, list | tuple) else paths


def _parse_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_dimensions(value: Any) -> Any:
    return _parse_list(value.lower().replace("x", ",") if isinstance(value, str) else value)


class DataOptions(BaseModel):
    """The data source and how to read it. Each field is documented by its description.

    Example:
        >>> DataOptions(data="penguins.csv", label="species", ignore="island,year").ignore
        ('island', 'year')
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    data: str = Field(
        "shapes",
        description="shapes, iris, digits, a table, a directory of images or of idx files, a .zip "
        "or an .npz file.",
    )
    label: str | None = Field(
        None,
        description="The column that holds the class or, for images in nested directories, the "
        "number of the level that does.",
    )
    ignore: Annotated[tuple[str, ...], BeforeValidator(_parse_list)] = Field(
        (), description="Columns to leave out: a,b."
    )
    keep: Annotated[tuple[str, ...], BeforeValidator(_parse_list)] = Field(
        (), description="Columns to use although they look like ids: a,b."
    )
    categorical: Annotated[tuple[str, ...], BeforeValidator(_parse_list)] = Field(
        (), description="Columns to read as categories, whatever their cells look like: a,b."
    )
    group: str | None = Field(
        None,
        description="Keep samples of one group in one split: a column, or for images a "
        "regular expression whose first capture finds the group in the file's path.",
    )
    order_by: str | None = Field(
        None, description="Split in the order of this column: earliest rows train, latest test."
    )
    validation_data: Annotated[str | None, BeforeValidator(_parse_path)] = Field(
        None, description="A table or directory of images to use as the validation split."
    )
    test_data: Annotated[str | None, BeforeValidator(_parse_path)] = Field(
        None, description="A table or directory of images to use as the test split."
    )
    extra: Annotated[tuple[str, ...], BeforeValidator(_parse_paths)] = Field(
        (),
        description="A further training source with the same classes; repeatable. --mix is the "
        "fraction of an epoch that comes from these.",
    )
    image_shape: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        BeforeValidator(_parse_dimensions),
        Field(max_length=3),
    ] = Field(
        (),
        description="HxW or HxWxC: the shape of a table's rows of pixels, or the size to which "
        "images are resized.",
    )
    backbone: str | None = Field(
        None,
        description="A pretrained timm model, such as resnet18.a1_in1k, frozen, as the feature "
        "extractor for images.",
    )
    encoding: str = Field("utf-8", description="The table's encoding, such as cp932 or cp1252.")
    scaling: Literal["standard", "none"] = Field(
        "standard", description="standard: mean 0 and variance 1. none: pixels stay in 0..1."
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="Root seed of the splits, weights and sampler."
    )

    eval_mix: float = Field(
        0.5, ge=0, le=1, description="The clipped fraction of the validation and test splits."
    )
    samples: int = Field(4200, ge=20, le=50_000, description="Images in each of the three splits.")
    corners: Annotated[
        tuple[Annotated[int, Field(ge=0, le=8)], ...], BeforeValidator(_parse_list)
    ] = Field((0, 3), description="One class for each count of corners: 0 (circle), 3 to 8.")
    outline: bool = Field(False, description="Draw outlines instead of filled shapes.")
    noise: float = Field(0, ge=0, le=1, description="Standard deviation of added pixel noise.")
    equal_areas: bool = Field(False, description="Give every class the same area.")

    @property
    def external_splits(self) -> tuple[int, ...]:
        """The indices of the splits that do not come from `data`: 1 for validation, 2 for test."""
        paths = {1: self.validation_data, 2: self.test_data}
        return tuple(index for index, path in paths.items() if path is not None)

    @property
    def image_size(self) -> tuple[int, int, int | None]:
        """`image_shape` as (height, width, channels or None). One dimension means a square."""
        height, *rest = self.image_shape
        return height, rest[0] if rest else height, rest[1] if rest[1:] else None


@dataclass(frozen=True)
class InMemorySplits:
    """Splits given from Python, each a DataFrame or an (x, y) pair. None: see the options."""

    train: Any
    validation: Any = None
    test: Any = None


SHAPE_OPTIONS = ("eval_mix", "samples", "corners", "outline", "noise", "equal_areas")
