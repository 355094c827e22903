"""Decode image files to pixel arrays, identically in training and in prediction."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from quickstudy.data.errors import DataError
from quickstudy.data.limits import LIMITS, check_limit

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
MODES = {1: "L", 3: "RGB"}  # by the number of channels
REDUCING_GAP = 4  # a large image is first reduced coarsely, to this multiple of the target size
EXIF_TRANSPOSES = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODING_ERRORS = (OSError, EOFError, SyntaxError, ValueError, TypeError, RuntimeError)
MAX_LISTED_FAILURES = 1000


@dataclass(frozen=True)
class DecodedImages:
    """Image files as arrays. A 16-bit or float file keeps its raw values."""

    pixels: np.ndarray  # (samples, channels, height, width): uint8 if every file has 8 bits
    ranges: np.ndarray  # (samples, 3): minimum, maximum and is_float; NaN for an 8-bit file

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, indices: np.ndarray, axis: int = 0) -> DecodedImages:
        return DecodedImages(self.pixels[indices], self.ranges[indices])

    @property
    def high_depth_mask(self) -> np.ndarray:
        return ~np.isnan(self.ranges[:, 0])


def decode_images(
    sources: Sequence[Any],
    channels: int | None,
    height: int,
    width: int,
    *,
    keep_bit_depth: bool = True,
    dark_background: bool = False,
) -> DecodedImages:
    """Decode paths, encoded bytes or PIL images. One `DataError` names all broken files.

    If `channels` is None, it is 1 unless an image has color. Without `keep_bit_depth`, 16-bit and
    float files are scaled to 8 bits from the full range of their type. `dark_background` inverts
    each 8-bit image that has a light border.
    """
    if channels not in (None, *MODES):
        raise DataError(f"image files have 1 channel (grayscale) or 3 (RGB), not {channels}")
    pixels = _allocate_pixels(len(sources), height, width, channels or 1, np.dtype(np.uint8))
    ranges, failures = np.full((len(sources), 3), np.nan), []
    for index, source in enumerate(sources):
        try:
            image, value_range = load_image(source, index, max(height, width), keep_bit_depth)
        except DataError as error:
            failures.append(str(error))
            continue
        image = _resize_and_pad(image, width, height)
        if value_range:
            ranges[index] = value_range
        else:
            image = image.convert(MODES[channels]) if channels else image
            if dark_background and np.mean(_get_border_color(image)) > 127:
                image = ImageOps.invert(image)
        values = np.atleast_3d(np.asarray(image))
        if values.shape[-1] > pixels.shape[-1] and (values == values[..., :1]).all():
            values = values[..., :1]
        if values.shape[-1] > pixels.shape[-1] or values.itemsize > pixels.itemsize:
            channel_count = max(values.shape[-1], pixels.shape[-1])
            dtype = np.result_type(values, pixels)
            previous, pixels = (
                pixels,
                _allocate_pixels(len(sources), height, width, channel_count, dtype),
            )
            pixels[:index] = previous[:index]
        pixels[index] = values
    if len(failures) > 1:
        unlisted = " and more" if failures[MAX_LISTED_FAILURES:] else ""
        listed = "; ".join(failures[:MAX_LISTED_FAILURES])
        raise DataError(f"{len(failures):,} images cannot be read: {listed}{unlisted}")
    if failures:
        raise DataError(failures[0])
    return DecodedImages(np.moveaxis(pixels, -1, 1), ranges)


def load_image(
    source: Any, index: int, target_side: int, keep_bit_depth: bool
) -> tuple[Image.Image, tuple[float, float, bool] | None]:
    """Return an upright, opaque image and, if it kept its bit depth, its `DecodedImages.ranges`."""
    with _open_image(source, index) as image:
        if image is not source:  # a JPEG decodes several times faster at a fraction of its size
            image.draft(None, (REDUCING_GAP * target_side,) * 2)
        image = _apply_exif_orientation(image)
        if not keep_bit_depth or image.mode[0] not in "IF" or "transparency" in image.info:
            return _remove_transparency(image), None
        values = np.asarray(image, np.float32)
        if not np.isfinite(values).all():
            raise ValueError("it holds a value that is NaN or infinite")
        return Image.fromarray(values), (
            float(values.min()),
            float(values.max()),
            image.mode == "F",
        )


def _allocate_pixels(
    count: int, height: int, width: int, channels: int, dtype: np.dtype
) -> np.ndarray:
    subject = f"the data, with images of {height}x{width}x{channels} (--image-shape),"
    check_limit("prepared values", count * height * width * channels, subject)
    return np.zeros((count, height, width, channels), dtype)


def get_upright_size(source: Any) -> tuple[int, int]:
    """Return (height, width) after the EXIF orientation is applied."""
    with _open_image(source, 0) as image:
        short, long = sorted(image.size)
        image.draft(None, (64, 64))
        oriented = _apply_exif_orientation(image)
        return (long, short) if oriented.height > oriented.width else (short, long)


def to_pil_image(pixels: np.ndarray) -> Image.Image:
    """Convert uint8 (height, width, channels) to RGB, or to grayscale below three channels."""
    return Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0])


@contextmanager
def _open_image(source: Any, index: int) -> Iterator[Image.Image]:
    """Open without decoding. A decoding error in the block becomes a DataError naming the file."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else f"image {index + 1}"
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(source, Image.Image):
                yield source
                return
            with Image.open(source if is_path else io.BytesIO(source), formats=FORMATS) as image:
                check_limit("pixels", image.width * image.height, name)
                yield image
    except DataError:
        raise
    except Image.DecompressionBombError:  # Pillow's own limit lies above ours
        check_limit("pixels", LIMITS["pixels"] + 1, name)
    except UnidentifiedImageError:
        raise DataError(f"{name} is damaged, or is none of {', '.join(FORMATS)}") from None
    except _DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{name} cannot be read as an image: {reason}") from None


def _apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Avoid `exif_transpose`, which rewrites the other EXIF tags and fails on malformed ones."""
    image.load()  # a TIFF applies its own orientation on load
    transpose = EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if transpose is None else image.transpose(transpose)


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Return an 8-bit grayscale or RGB image, composited on white."""
    if image.mode[0] in "IF":
        image = _convert_to_8_bits(image)
    if not image.has_transparency_data:
        mode = "L" if image.mode in ("1", "L") else "RGB"
        return image if image.mode == mode else image.convert(mode)
    image = image.convert("RGBA")
    composite = Image.new("RGB", image.size, "white")
    composite.paste(image, mask=image)
    if min(low for low, _ in composite.getextrema()) >= 240:  # type: ignore[misc]
        alpha = image.getchannel("A")
        if alpha.getextrema()[0] == 0:  # a white foreground would vanish on white
            return ImageOps.invert(alpha)
    return composite


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit or float grayscale to 8 bits. Pillow's `convert` clips instead of scaling."""
    values = np.asarray(image)
    is_float = image.mode == "F"
    if not 0 <= values.min() <= values.max() <= (1 if is_float else 65535):
        raise ValueError(f"its values must lie in {'0..1' if is_float else '0..65535'}")
    gray = ((values * 255).round() if is_float else values >> 8).astype(np.uint8)
    if "transparency" in image.info:
        gray[values == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def _resize_and_pad(image: Image.Image, width: int, height: int) -> Image.Image:
    """Resize with the aspect ratio kept, center, and pad with the border color."""
    scale = min(width / image.width, height / image.height)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    if width - size[0] <= 1 and height - size[1] <= 1:  # same aspect ratio up to rounding
        size = (width, height)
    image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=REDUCING_GAP)
    if size == (width, height):
        return image
    color = _get_border_color(image)
    canvas = Image.new(image.mode, (width, height), color if color[1:] else color[0])
    canvas.paste(image, ((width - size[0]) // 2, (height - size[1]) // 2))
    return canvas


def _get_border_color(image: Image.Image) -> tuple[int, ...]:
    """Return the median color of the outermost pixels."""
    pixels = np.atleast_3d(np.asarray(image))
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return tuple(np.sort(border, axis=0)[len(border) // 2].tolist())
