import gzip
import io
import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from quickstudy.data.errors import DataError
from quickstudy.data.images.decoding import decode_images, get_upright_size

# A black bar and a grey corner on white: each turn and each flip gives another image.
DRAWING = np.full((16, 24), 255, np.uint8)
DRAWING[:, :8] = 0
DRAWING[:8, 16:] = 102


def encode_image(image, format="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **options
    )
    return file.getvalue()


def read_images(sources, shape, **options):
    return decode_images(sources, *shape, keep_bit_depth=False, **options).pixels


def decode_grayscale(source, size=DRAWING.shape, **options):
    return read_images([source], (1, *size), **options)[0, 0].astype(int)


def make_transparent_drawing(gray_level, channels):
    """The drawing in one shade on nothing."""
    return np.dstack([np.full_like(DRAWING, gray_level)] * channels + [255 - DRAWING])


PLAIN = Image.fromarray(DRAWING)
ENCODED_VARIANTS = {
    "black on transparent": encode_image(make_transparent_drawing(0, 3)),
    "white on transparent": encode_image(make_transparent_drawing(255, 3)),
    "grey with alpha": encode_image(make_transparent_drawing(0, 1)),
    "16-bit": encode_image(DRAWING.astype(np.uint16) * 257),
    "16-bit TIFF": encode_image(DRAWING.astype(">u2") * np.uint16(257), "TIFF"),
    "16-bit PGM": encode_image(DRAWING.astype(np.uint16) * 257, "PPM"),
    "16-bit with a transparent shade": encode_image(
        np.where(DRAWING == 255, 7, DRAWING.astype(np.uint16) * 257), transparency=7
    ),
    "float TIFF": encode_image(DRAWING.astype(np.float32) / 255, "TIFF"),
    "palette": encode_image(PLAIN.quantize(3)),
    "GIF with a transparent colour": encode_image(
        np.where(DRAWING == 255, 7, DRAWING), "GIF", transparency=7
    ),
    "CMYK JPEG": encode_image(PLAIN.convert("CMYK"), "JPEG", quality=100),
    "CMYK TIFF": encode_image(PLAIN.convert("CMYK"), "TIFF"),
    "BMP": encode_image(PLAIN, "BMP"),
    "WebP": encode_image(PLAIN, "WEBP", lossless=True),
}


@pytest.mark.parametrize("variant", ENCODED_VARIANTS)
def test_encoded_variants_decode_to_the_same_pixels(variant):
    assert np.abs(decode_grayscale(ENCODED_VARIANTS[variant]) - DRAWING).max() <= 1
    rgb = read_images([ENCODED_VARIANTS[variant]], (3, *DRAWING.shape))[0].astype(int)
    assert np.abs(rgb - DRAWING).max() <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(
        enumerate(
            [
                DRAWING,
                DRAWING[:, ::-1],
                DRAWING[::-1, ::-1],
                DRAWING[::-1],
                DRAWING.T,
                np.rot90(DRAWING),
                DRAWING[::-1, ::-1].T,
                np.rot90(DRAWING, -1),
            ],
            1,
        )
    ),
)
def test_exif_orientation_is_applied(orientation, stored, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encode_image(stored, format, exif=exif)
    assert get_upright_size(file) == DRAWING.shape
    assert np.abs(decode_grayscale(file) - DRAWING).max() <= 2


def test_orientation_is_applied_despite_malformed_exif_tag():
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text
    file = encode_image(np.rot90(DRAWING), "JPEG", exif=exif + bytes(4))
    assert np.abs(decode_grayscale(file) - DRAWING).max() <= 2


def test_paths_bytes_and_images_agree(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(ENCODED_VARIANTS["black on transparent"])
    with Image.open(path) as image:
        images = read_images([path, str(path), path.read_bytes(), image], (1, 8, 8))
        assert image.size == (24, 16)
    assert images.std() > 0
    assert (images == images[0]).all()


@pytest.mark.parametrize("background", [0, 255])
def test_other_aspect_ratio_is_padded_not_stretched(background):
    wide = np.full((20, 40), background, np.uint8)
    wide[4:16, 14:26] = 255 - background
    square = np.full((20, 20), background)
    square[7:13, 7:13] = 255 - background
    assert np.array_equal(decode_grayscale(encode_image(wide), (20, 20)) > 127, square > 127)


@given(st.tuples(*[st.integers(1, 70)] * 4), st.integers(0, 255))
def test_uniform_image_stays_uniform_at_any_size(sides, gray_level):
    assert (decode_grayscale(Image.new("L", sides[:2], gray_level), sides[2:]) == gray_level).all()


def test_dark_background_inverts_light_images():
    for drawing in (DRAWING, 255 - DRAWING):
        framed = np.pad(drawing, 1, constant_values=drawing[-1, -1])
        pixels = decode_grayscale(encode_image(framed), framed.shape, dark_background=True)
        assert np.array_equal(pixels[1:-1, 1:-1], 255 - DRAWING)


@pytest.mark.parametrize("content", [b"", b"<html>404</html>", ENCODED_VARIANTS["16-bit"][:60]])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "broken.png").write_bytes(content)
    with pytest.raises(DataError, match=r"broken\.png"):
        decode_grayscale(tmp_path / "broken.png")


@given(st.sampled_from(sorted(ENCODED_VARIANTS)), st.floats(0, 1))
def test_truncated_file_decodes_fully_or_raises(variant, fraction):
    content = ENCODED_VARIANTS[variant]
    try:
        pixels = decode_grayscale(content[: int(fraction * len(content))])
    except DataError as error:
        assert "image 1" in str(error)
    else:
        assert np.abs(pixels - DRAWING).max() <= 1


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = encode_image(PLAIN)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(DataError, match="more than 150,000,000 pixels"):
        decode_grayscale(
            content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
        )


def test_values_of_unknown_range_are_refused():
    with pytest.raises(DataError, match=r"must lie in 0\.\.1"):
        decode_grayscale(encode_image(DRAWING.astype(np.float32), "TIFF"))


def test_pngsuite_agrees_with_its_expected_pixels(public):
    suite = public("pngsuite")
    expected = json.loads(gzip.decompress((suite / "expected_rgba8.json.gz").read_bytes()))
    assert len(expected) == 161
    for name, values in expected.items():
        size = get_upright_size(suite / "png" / name)
        rgba = np.reshape(values, (*size, 4))
        alpha = rgba[..., 3:] / 255
        on_white = rgba[..., :3] * alpha + 255 * (1 - alpha)
        pixels = read_images([suite / "png" / name], (3, *size))[0]
        assert np.abs(np.moveaxis(pixels, 0, -1) - on_white).max() <= 2, name


def test_camera_files_decode_upright(public):
    files = sorted(public("exif-orientation").glob("*.jpg"))
    images = read_images(files, (1, 48, 32)).astype(int)
    assert len(files) == 9
    assert {get_upright_size(file) for file in files} == {(1800, 1200)}
    assert np.abs(images - images[0]).mean(axis=(1, 2, 3)).max() < 1
