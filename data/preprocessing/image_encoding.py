"""Conversion of images (files, bytes, PIL images, arrays) to pixel values in 0..1, and back."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from quickstudy.data.errors import DataError
from quickstudy.data.images.decoding import DecodedImages, decode_images
from quickstudy.data.preprocessing.arrays import to_array
from quickstudy.data.preprocessing.pixel_range import (
    PixelRange,
    select_array_divisor,
    select_file_divisors,
)

MAX_INFERRED_CHANNELS = 4


def is_image(value: Any) -> bool:
    """Return whether `value` is a path, encoded bytes or a PIL image."""
    return isinstance(value, str | bytes | os.PathLike | Image.Image)


def is_image_list(raw: Any) -> bool:
    return isinstance(raw, list | tuple) and is_image(raw[0])


def to_sample_batch(raw: Any) -> Any:
    """Convert one image, or a 1-D array or Series of images, to a list. Return others as is."""
    raw = [raw] if is_image(raw) else raw
    if getattr(raw, "ndim", None) == 1 and is_image(next(iter(raw), None)):
        return list(raw)
    return raw


def encode_channels(
    raw: Any,
    shape: tuple[int, ...],
    max_pixel_value: float | None,
    pixel_range: PixelRange | None,
    dark_background: bool = False,
) -> Iterator[np.ndarray]:
    """Yield each channel as a new float32 array (samples, height, width), before scaling."""
    if is_image_list(raw):
        keep_bit_depth = pixel_range is not None and not dark_background
        raw = decode_images(
            raw, *shape, keep_bit_depth=keep_bit_depth, dark_background=dark_background
        )
    divisor: float | np.ndarray
    if isinstance(raw, DecodedImages):
        images = raw.pixels
        divisor = select_file_divisors(raw, max_pixel_value, pixel_range)[:, None, None]
    else:
        images = _to_channels_first(to_array(raw), shape)
        divisor = select_array_divisor(images, max_pixel_value, pixel_range)
    for channel in range(shape[0]):
        yield np.divide(images[:, channel], divisor, dtype=np.float32)


def stack_pixel_columns(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return a table's pixels as (samples, pixels): int32 if all are integers, else float32."""
    rows = np.stack([column.astype(np.float32) for column in columns], axis=1)
    integers = rows.astype(np.int32)
    return integers if np.array_equal(integers, rows) else rows


def decode_pixels(x: np.ndarray, mean: tuple[float, ...], std: tuple[float, ...]) -> np.ndarray:
    """Convert preprocessed images back to uint8 (samples, height, width, channels)."""
    images = np.moveaxis(np.asarray(x), 1, -1)
    if mean:
        images = images * np.array(std, np.float32) + np.array(mean, np.float32)
    return (images * 255).round().clip(0, 255).astype(np.uint8)


def infer_image_shape(
    sample_shape: tuple[int, ...], size: tuple[int, int, int | None] | None = None
) -> tuple[int, ...]:
    """Return (channels, height, width) of arrays whose channels come first, last or not at all."""
    if len(sample_shape) not in (2, 3):
        raise DataError(f"expected images, but each sample has shape {sample_shape}")
    shapes = [sample_shape, (sample_shape[-1], *sample_shape[:-1])]
    shapes = [(1, *sample_shape)] if len(sample_shape) == 2 else shapes
    if size:
        height, width, channels = size
        shapes = [each for each in shapes if each == (channels or each[0], height, width)]
    else:
        shapes = [each for each in shapes if each[0] <= MAX_INFERRED_CHANNELS]
    if not shapes:
        raise DataError(f"give --image-shape as the HxWxC of x's images, which are {sample_shape}")
    return shapes[0]


def _to_channels_first(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    channels, height, width = shape
    if array.dtype.kind not in "biuf":
        raise DataError(f"pixels must be numbers, not {array.dtype}")
    if array.shape[1:] == shape:
        return array
    forms = [(height, width, channels), (math.prod(shape),)] + [(height, width)] * (channels == 1)
    if array.shape[1:] not in forms:
        raise DataError(
            f"expected images of {height}x{width}x{channels}, got an array of shape {array.shape}"
        )
    return np.moveaxis(array.reshape(-1, height, width, channels), -1, 1)
