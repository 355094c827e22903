"""Conversion of images (files, bytes, PIL images, arrays) to a backbone's features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict

from quickstudy.data.images.backbone import BackboneSpec, get_backbone
from quickstudy.data.images.decoding import DecodedImages, load_image, to_pil_image
from quickstudy.data.preprocessing.arrays import to_array
from quickstudy.data.preprocessing.image_encoding import (
    decode_pixels,
    encode_channels,
    infer_image_shape,
    is_image,
)
from quickstudy.data.preprocessing.pixel_range import PixelRange, select_file_divisors


class BackboneEncoding(BaseModel):
    """A backbone, and how raw input becomes the 8-bit images that it takes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    spec: BackboneSpec
    array_shape: tuple[int, ...] | None  # of the training images; None if they were files
    max_pixel_value: float | None
    pixel_range: PixelRange | None

    def extract_features(self, raw: Any) -> np.ndarray:
        """Return float32 (samples, features) for a list of images or an array."""
        return get_backbone(self.spec).extract_features(self.iterate_images(raw))

    def iterate_images(self, raw: Any) -> Iterator[Image.Image]:
        if self.array_shape is None and isinstance(raw, list | tuple):  # of any sizes
            for index, image in enumerate(raw):
                if is_image(image):
                    yield self._load_file(image, index)
                else:
                    yield from self.iterate_images(to_array(image)[None])
            return
        shape = self.array_shape or infer_image_shape(to_array(raw).shape[1:])
        channels = encode_channels(raw, shape, self.max_pixel_value, self.pixel_range)
        yield from map(to_pil_image, decode_pixels(np.stack(list(channels), axis=1), (), ()))

    def _load_file(self, source: Any, index: int) -> Image.Image:
        side = max(self.spec.data_config["input_size"])
        image, value_range = load_image(source, index, side, keep_bit_depth=True)
        if value_range is None:
            return image
        decoded = DecodedImages(np.asarray(image)[None, None], np.array([value_range]))
        divisors = select_file_divisors(decoded, self.max_pixel_value, self.pixel_range)
        return to_pil_image(decode_pixels(decoded.pixels / divisors, (), ())[0])
