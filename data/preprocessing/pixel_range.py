"""Infer the pixel range of training images, and match later input to it or refuse that input."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from quickstudy.data.errors import DataError
from quickstudy.data.images.decoding import DecodedImages

WHITE_LEVELS = (1, 16, 255, 1023, 4095, 16383, 65535)  # 16: scikit-learn's digits
OVERSHOOT_FACTOR = 2  # of the white level; tolerates noise and resampling
SIGNED_OVERSHOOT_FACTOR = 10  # standardized pixels have no white level
DIM_LEVEL = 0.25  # of the white level; 10-bit values stay below it for a 12-bit model
MIN_LIKELIHOOD = 1e-6


class PixelRange(BaseModel):
    """Statistics of the raw training pixels. Each fraction counts whole images."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    minimum: float
    maximum: float
    is_integral: bool = True
    unit_fraction: float = 0.0  # images within 0..1
    byte_fraction: float = 0.0  # images within 0..255
    nonnegative_fraction: float = 1.0
    dim_fraction: float = 1.0  # images below DIM_LEVEL, with Laplace smoothing


def infer_pixel_fields(
    training: np.ndarray | DecodedImages, white_level: float | None = None
) -> dict[str, Any]:
    """Return the `Preprocessor` fields `max_pixel_value` and `pixel_range`. NaN is ignored."""
    if isinstance(training, DecodedImages):
        if not training.high_depth_mask.any():
            return infer_pixel_fields(training.pixels, 255.0)
        minima, maxima, is_float = training.ranges[training.high_depth_mask].T
        is_integral = not is_float.any()
    else:
        axes = tuple(range(1, training.ndim))
        minima, maxima = np.fmin.reduce(training, axes), np.fmax.reduce(training, axes)
        is_integral = _is_integral(training)
    minimum, maximum = float(np.fmin.reduce(minima)), float(np.fmax.reduce(maxima))
    if not np.isfinite([minimum, maximum]).all():
        raise DataError("the pixels hold a value that is NaN or infinite")
    tolerance = 1 if is_integral else 1.25  # resampling and noise overshoot the white level
    white_level = white_level or next(
        (level for level in WHITE_LEVELS if maximum <= tolerance * level), maximum
    )
    pixel_range = PixelRange(
        minimum=minimum,
        maximum=maximum,
        is_integral=is_integral,
        unit_fraction=float(((minima >= 0) & (maxima <= 1)).mean()),
        byte_fraction=float(((minima >= 0) & (maxima <= 255)).mean()),
        nonnegative_fraction=float((minima >= 0).mean()),
        dim_fraction=float((maxima < DIM_LEVEL * white_level).sum() + 1) / (len(maxima) + 1),
    )
    return {"max_pixel_value": 1.0 if minimum < 0 else white_level, "pixel_range": pixel_range}


def select_array_divisor(
    images: np.ndarray, max_pixel_value: float | None, training: PixelRange | None
) -> float:
    """Return the value of full brightness in `images`, or raise if their range is ambiguous.

    Input that could be a sample of the training distribution is always read as training was.
    """
    minimum, maximum = float(images.min()), float(images.max())
    white_level = max_pixel_value or 255
    if not np.isfinite([minimum, maximum]).all():
        index = next(index for index, image in enumerate(images) if not np.isfinite(image).all())
        raise DataError(f"row {index} holds a pixel that is NaN or infinite")
    if minimum == maximum == 0:
        return white_level
    if training is None:
        if max_pixel_value == 1:  # format 1 does not say whether the pixels were standardized
            return 1
        training = PixelRange(minimum=0, maximum=white_level, byte_fraction=1)

    def is_likely(fraction: float) -> bool:
        return fraction ** len(images) > MIN_LIKELIHOOD

    divisor: float | None = white_level
    if training.minimum < 0:
        limit = SIGNED_OVERSHOOT_FACTOR * max(-training.minimum, training.maximum)
        is_unsigned = minimum >= 0 and not is_likely(training.nonnegative_fraction)
        divisor = None if is_unsigned or max(-minimum, maximum) > limit else 1
    elif minimum < -0.1 * maximum:
        divisor = None
    elif maximum > OVERSHOOT_FACTOR * white_level:
        is_byte = white_level == 1 and maximum <= 255 and _is_integral(images)
        is_count = maximum <= 32 and (training.is_integral or images.dtype != np.uint8)
        divisor = 255 if is_byte and not is_count else None
    elif white_level > 1 and maximum <= OVERSHOOT_FACTOR:
        if training.is_integral and not _is_integral(images):
            divisor = 1
        elif maximum <= 1 and not is_likely(training.unit_fraction):
            divisor = None if images.dtype.kind in "iu" else 1
    elif white_level > 255 >= maximum and not is_likely(training.byte_fraction):
        divisor = 255 if images.dtype == np.uint8 else None
    if divisor == white_level and training.minimum >= 0 and maximum < DIM_LEVEL * white_level:
        divisor = divisor if is_likely(training.dim_fraction) else None
    if divisor is None:
        raise _build_range_error(f"the {images.dtype} pixels", minimum, maximum, training)
    return divisor


def select_file_divisors(
    images: DecodedImages, max_pixel_value: float | None, training: PixelRange | None
) -> np.ndarray:
    """Return each file's value of full brightness. An 8-bit file's is always 255."""
    divisors = np.full(len(images), 255, np.float32)
    if training is None or max_pixel_value is None:
        return divisors
    is_signed = training.minimum < 0
    if is_signed and not images.high_depth_mask.all():
        raise _build_range_error("the pixels of an 8-bit image file", 0, 255, training)
    for index in np.flatnonzero(images.high_depth_mask):
        minimum, maximum, is_float = images.ranges[index]
        is_unit = is_float and minimum >= 0 and maximum <= 1
        if is_signed or (is_unit and (training.is_integral or not training.unit_fraction)):
            divisors[index] = 1
        elif minimum >= -0.1 * maximum and maximum <= OVERSHOOT_FACTOR * max_pixel_value:
            divisors[index] = max_pixel_value
        elif minimum >= 0 and max_pixel_value <= 255 and 16383 < maximum <= 65535:
            divisors[index] = 65535
        else:
            raise _build_range_error("the pixels of an image file", minimum, maximum, training)
    return divisors


def _is_integral(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not any((image % 1 > 0).any() for image in values)


def _build_range_error(
    subject: str, minimum: float, maximum: float, training: PixelRange
) -> DataError:
    return DataError(
        f"{subject} lie in {minimum:g}..{maximum:g}, but the training pixels lie in "
        f"{training.minimum:g}..{training.maximum:g}; scale them to the training range"
    )
