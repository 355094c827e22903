"""Bit depth in image files, and input whose range or dtype differs from that in training."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from quickstudy.data.errors import DataError

BINARY = np.random.default_rng(0).random((30, 6, 6)) < 0.5
LABELS = np.arange(30) % 2
REPRESENTATIONS = {
    "bool": BINARY,
    "int 0..1": BINARY.astype(np.int64),
    "float 0..1": BINARY.astype(np.float32),
    "uint8": BINARY.astype(np.uint8) * 255,
    "float 0..255": BINARY * 255.0,
    "int 0..16": BINARY * 16,
    "uint16": BINARY.astype(np.uint16) * 65535,
    "int 0..1023": BINARY * 1023,
    "standardized": BINARY * 3.0 - 0.5,
}


@pytest.mark.parametrize("training", REPRESENTATIONS)
def test_other_representation_is_converted_or_refused(load_dataset, training):
    preprocessor = load_dataset((REPRESENTATIONS[training], LABELS)).preprocessor
    expected = preprocessor.transform(REPRESENTATIONS[training])
    for name, images in REPRESENTATIONS.items():
        try:
            x = preprocessor.transform(images)
        except DataError as error:
            assert "the training pixels lie in" in str(error)
        else:
            assert np.allclose(x, expected, atol=1e-5), name


@pytest.mark.parametrize(
    ("training", "name"),
    [("float 0..1", "int 0..1"), ("bool", "uint8"), ("uint8", "float 0..1"), ("uint16", "uint8")],
)
def test_unambiguous_representation_is_converted(load_dataset, training, name):
    dataset = load_dataset((REPRESENTATIONS[training], LABELS))
    x = dataset.preprocessor.transform(REPRESENTATIONS[name][dataset.test.origin])
    assert np.allclose(x, dataset.test.x, atol=1e-5)


def test_dark_training_image_is_not_rescaled(load_dataset):
    images = REPRESENTATIONS["uint8"].copy()
    images[:10] //= 255
    dataset = load_dataset((images, LABELS))
    for origin, x in zip(dataset.test.origin, dataset.test.x, strict=True):
        assert np.array_equal(dataset.preprocessor.transform(images[[origin]])[0], x)


def test_pixel_table_converts_unit_floats(load_dataset):
    rows = np.random.default_rng(0).integers(256, size=(30, 16))
    preprocessor = load_dataset((rows, LABELS), image_shape="4x4").preprocessor
    expected = preprocessor.transform(rows)
    for scaled in (rows / 255, pd.DataFrame(rows / 255)):
        assert np.allclose(preprocessor.transform(scaled), expected, atol=1e-5)


def test_nan_pixel_names_its_row(load_dataset):
    images = BINARY.astype(float)
    preprocessor = load_dataset((images, LABELS)).preprocessor
    images[7, 0, 0] = np.nan
    with pytest.raises(DataError, match="row 7 holds a pixel that is NaN"):
        preprocessor.transform(images)


def write_deep_images(root, low, high, dtype):
    images = np.random.default_rng(0).integers(low, high + 1, (20, 8, 8)).astype(dtype)
    for index, image in enumerate(images):
        (root / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / f"{index % 2}/{index}.tif")
    return images


@pytest.mark.parametrize(
    ("low", "high", "dtype", "white_level"),
    [
        (0, 255, np.uint16, 255),
        (0, 1023, np.uint16, 1023),
        (0, 4095, np.uint16, 4095),
        (0, 65535, np.uint16, 65535),
        (0, 255, np.float32, 255),
        (-1000, 3000, np.int32, 1),
    ],
)
def test_deep_files_keep_every_gray_level(load_dataset, tmp_path, low, high, dtype, white_level):
    images = write_deep_images(tmp_path, low, high, dtype)
    dataset = load_dataset(tmp_path, scaling="none")
    stored = dataset.preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())
    for origin, x in zip(dataset.test.origin, dataset.test.x, strict=True):
        assert np.allclose(x[0] * white_level, images[int(origin[2:-4])], atol=0.01)
        assert np.array_equal(stored.transform(tmp_path / origin)[0], x)


def test_deeper_file_than_in_training_is_refused(load_dataset, tmp_path):
    write_deep_images(tmp_path / "train", 0, 1023, np.uint16)
    write_deep_images(tmp_path / "new", 0, 65535, np.uint16)
    with pytest.raises(DataError, match=r"training pixels lie in \d+\.\.10\d\d"):
        load_dataset(tmp_path / "train").preprocessor.transform(tmp_path / "new/0/0.tif")


def test_all_broken_files_are_named_at_once(load_dataset, write_images):
    root = write_images("a", "b")
    for name in (broken := ["a/0.png", "b/1.png", "b/4.png"]):
        (root / name).write_bytes((root / name).read_bytes()[:60])
    with pytest.raises(DataError, match=f"3 images cannot be read: .*{'.*'.join(broken)}"):
        load_dataset(root)


def test_floats_slightly_above_one_keep_the_white_level_one(load_dataset):
    x = np.random.default_rng(0).uniform(0, 1.02, (40, 8, 8))
    assert load_dataset((x, np.arange(40) % 2)).preprocessor.max_pixel_value == 1
