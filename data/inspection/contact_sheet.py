"""Render preprocessed training images as a grid, with one row per class and subset."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.images.decoding import to_pil_image

COLUMN_COUNT = 14
MAX_ROWS = 40
CELL_SIZE = 64  # maximum length of an image's longest side, in pixels
GAP = 4
MAX_TITLE_LENGTH = 32
BACKGROUND_COLOR = (
    222,
    226,
    232,
)  # neither white nor black, so that each image's border is visible
# Pillow's own font has Latin letters only. These come with Linux, macOS and Windows.
UNICODE_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msgothic.ttc", "DejaVuSans.ttf")


def render_contact_sheet(dataset: DatasetSplits) -> Image.Image:
    rows = _select_rows(dataset)
    if len(rows) > MAX_ROWS:
        rows[MAX_ROWS:] = [(f"and {len(rows) - MAX_ROWS:,} more rows", rows[0][1][:0])]
    images = [dataset.preprocessor.restore_pixels(dataset.train.x[indices]) for _, indices in rows]
    longest = max(dataset.shape[1:])
    scale = CELL_SIZE // longest or CELL_SIZE / longest
    height, width = (max(1, round(side * scale)) for side in dataset.shape[1:])
    resampling = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BILINEAR

    font = _load_font("".join(title for title, _ in rows))
    left = round(max(font.getlength(title) for title, _ in rows)) + 4 * GAP
    pitch = max(height, 20) + GAP
    size = (left + max(map(len, images)) * (width + GAP), len(rows) * pitch + GAP)
    sheet = Image.new("RGB", size, BACKGROUND_COLOR)
    drawing = ImageDraw.Draw(sheet)
    for row, (title, _) in enumerate(rows):
        drawing.text((2 * GAP, (row + 0.5) * pitch + GAP / 2), title, "black", font, anchor="lm")
        for column, pixels in enumerate(images[row]):
            corner = (left + column * (width + GAP), row * pitch + GAP)
            sheet.paste(to_pil_image(pixels).resize((width, height), resampling), corner)
    return sheet


def _select_rows(dataset: DatasetSplits) -> list[tuple[str, np.ndarray]]:
    """Return each row's title and its indices into the training split."""
    train = dataset.train
    if train.subset is not None:
        subsets = {
            f", {name}": train.subset == index for index, name in enumerate(dataset.subset_names)
        }
    else:
        main = np.arange(len(train.y)) < dataset.epoch_size
        subsets = {"": main, ", extra": ~main} if dataset.mixable else {"": main}
    return [
        (
            name[:MAX_TITLE_LENGTH] + suffix,
            np.flatnonzero((train.y == index) & members)[:COLUMN_COUNT],
        )
        for index, name in enumerate(dataset.classes)
        for suffix, members in subsets.items()
    ]


def _load_font(text: str) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in () if text.isascii() else UNICODE_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, 14)
    return ImageFont.load_default(14)
