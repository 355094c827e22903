"""Conversion of raw input to network input. Fitted on the training split, stored as JSON."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from quickstudy.data.errors import DataError
from quickstudy.data.preprocessing.backbone_encoding import BackboneEncoding
from quickstudy.data.preprocessing.image_encoding import (
    decode_pixels,
    encode_channels,
    is_image_list,
    stack_pixel_columns,
    to_sample_batch,
)
from quickstudy.data.preprocessing.pixel_range import PixelRange
from quickstudy.data.tables.column_spec import ColumnSpec, LabelType, TableSchema
lazy from quickstudy.data.preprocessing.table_encoding import encode_features

_LABEL_CONVERTERS: dict[LabelType, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": lambda name: name.lower() == "true",
}


class Preprocessor(BaseModel):
    """The encoding and scaling of a dataset, shared by training and prediction."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    shape: tuple[int, ...]  # (features,) or (channels, height, width)
    columns: tuple[ColumnSpec, ...] = ()
    header: tuple[str, ...] = ()  # of the training table; names the columns of headerless input
    label: str | None = None  # name of the label column
    label_type: LabelType = "str"
    group: str | None = None  # name of the group column
    max_pixel_value: float | None = None  # in arrays and rows; None: 255 for integers, else 1
    dark_background: bool = False  # invert image files that have a light background
    pixel_range: PixelRange | None = None  # of the training images; None in format 1
    backbone: BackboneEncoding | None = None  # if set, `shape` is that of its features
    mean: tuple[float, ...] = ()  # per channel or feature; empty without scaling
    std: tuple[float, ...] = ()

    @property
    def accepts_images(self) -> bool:
        return len(self.shape) == 3

    @property
    def accepts_image_files(self) -> bool:
        return self.accepts_images or self.backbone is not None

    @property
    def table(self) -> TableSchema:
        return TableSchema(self.columns, self.header, self.label)

    def convert_labels(self, class_names: Iterable[str]) -> list[Any]:
        """Convert class names to the type that the training labels had."""
        return list(map(_LABEL_CONVERTERS[self.label_type], class_names))

    def scale_features(self, features: np.ndarray) -> np.ndarray:
        """Standardize a backbone's float32 (samples, features)."""
        return ((features - self.mean) / self.std).astype(np.float32) if self.mean else features

    def fit(self, raw: Any, scaling: str) -> Self:
        """Return a copy with the mean and standard deviation of the training samples `raw`."""
        if scaling == "none":
            return self
        moments = [_compute_moments(values) for values in self._encode(raw)]
        _validate_finite(moments)
        mean, std = zip(*moments, strict=True)
        return self.model_copy(update={"mean": mean, "std": std})

    def transform(self, raw: Any, notes: list[str] | None = None) -> np.ndarray:
        """Convert a DataFrame, an array, or paths, bytes or images to float32 (samples, *shape).

        Imputed, unknown and extreme cells of a table are counted in `notes`.
        """
        raw = to_sample_batch(raw)
        x = np.empty((len(raw), *self.shape), np.float32)
        if not len(raw):
            return x
        if self.backbone:
            return self.scale_features(self.backbone.extract_features(raw))
        with np.errstate(over="ignore", invalid="ignore"):
            for index, values in enumerate(self._encode(raw, notes)):
                if self.mean:
                    values -= self.mean[index]
                    values /= self.std[index]
                x[:, index] = values
        _validate_finite([x.min(), x.max()])
        return x

    def restore_pixels(self, x: np.ndarray) -> np.ndarray:
        """Convert preprocessed images back to uint8 (samples, height, width, channels)."""
        if not self.accepts_images:
            raise DataError("the data is a plain table; give --image-shape if its rows are pixels")
        return decode_pixels(x, self.mean, self.std)

    def _encode(self, raw: Any, notes: list[str] | None = None) -> Iterator[np.ndarray]:
        """Yield each unscaled feature or channel as a new array, one at a time to save memory."""
        if not self.accepts_images:
            if is_image_list(raw):
                raise DataError("this model takes rows of a table, not images")
            return encode_features(raw, self.table, notes)
        if hasattr(raw, "columns"):
            if not self.columns:
                raise DataError("this model takes images, not a table")
            features = encode_features(raw, self.table, notes)
            raw = stack_pixel_columns(features)
        return encode_channels(
            raw, self.shape, self.max_pixel_value, self.pixel_range, self.dark_background
        )


def _validate_finite(values: list[Any]) -> None:
    if not np.isfinite(values).all():
        raise DataError("the data holds a value that is NaN, infinite or too large for float32")


def _compute_moments(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation (1 for a constant). Overwrites `values`."""
    if values.min() == values.max():
        return float(values.flat[0]), 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(values.mean(dtype=np.float64))
        values -= mean
        return mean, float(np.sqrt(np.square(values, out=values).mean(dtype=np.float64))) or 1.0
