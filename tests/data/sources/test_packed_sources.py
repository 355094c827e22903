"""Zip archives, idx files and .npz files."""

import gzip
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from quickstudy.data.errors import DataError
from quickstudy.data.limits import LIMITS
from quickstudy.data.prediction_inputs import read_inputs

PIXELS = np.random.default_rng(0).integers(256, size=(30, 6, 5), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 2


def pack(directory):
    return Path(shutil.make_archive(str(directory), "zip", directory.parent, directory.name))


def write_idx(path, array):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_mnist(directory, pattern="{}-{}-idx{}-ubyte.gz"):
    for prefix, rows in (("train", slice(20)), ("t10k", slice(20, None))):
        write_idx(directory / pattern.format(prefix, "images", 3), PIXELS[rows])
        write_idx(directory / pattern.format(prefix, "labels", 1), LABELS[rows])
    return directory


def assert_holds_pixels_with_last_ten_as_test(dataset):
    assert sorted(dataset.test.origin) == list(range(20, 30))
    assert sum(len(split.y) for split in dataset.splits) == 30
    for split in dataset.splits:
        assert np.array_equal(
            dataset.preprocessor.restore_pixels(split.x)[..., 0], PIXELS[split.origin]
        )
        assert np.array_equal(split.y, LABELS[split.origin])


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte.gz", "MNIST/raw/{}-{}.idx{}-ubyte"])
def test_idx_directory_keeps_its_test_split(load_dataset, tmp_path, pattern):
    directory = write_mnist(tmp_path / "mnist", pattern)
    assert_holds_pixels_with_last_ten_as_test(load_dataset(directory))
    assert_holds_pixels_with_last_ten_as_test(load_dataset(pack(directory)))


def test_broken_idx_files_are_named(load_dataset, tmp_path):
    path = write_mnist(tmp_path, "{}-{}-idx{}-ubyte") / "t10k-images-idx3-ubyte"
    content = path.read_bytes()
    for broken, message in [
        (content[:-1], "t10k-images.* length does not match"),
        (b"<html>", "t10k-images.* magic number"),
        (b"", "t10k-images.* cannot be read"),
        (content[:4] + b"\xff" * 12, "more than 500,000,000"),
    ]:
        path.write_bytes(broken)
        with pytest.raises(DataError, match=message):
            load_dataset(tmp_path)
    path.unlink()
    with pytest.raises(DataError, match="no idx file of images"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path / "train-images-idx3-ubyte").shape == (1, 6, 5)


@pytest.mark.parametrize(
    "names", ["x_train y_train x_test y_test", "train_images train_labels test_images test_labels"]
)
def test_npz_keeps_its_test_split(load_dataset, tmp_path, names):
    arrays = PIXELS[:20], LABELS[:20, None], PIXELS[20:], LABELS[20:, None]
    np.savez_compressed(tmp_path / "a.npz", **dict(zip(names.split(), arrays, strict=True)))
    assert_holds_pixels_with_last_ten_as_test(load_dataset(tmp_path / "a.npz"))


def test_npz_of_rows_is_a_table(load_dataset, tmp_path):
    rows = PIXELS[:, 0] / 7
    np.savez(tmp_path / "a.npz", rows, LABELS)
    assert load_dataset(tmp_path / "a.npz").fingerprint == load_dataset((rows, LABELS)).fingerprint
    np.savez(
        tmp_path / "b.npz", Xtrain=rows[:20], ytrain=LABELS[:20], Xval=rows[20:], yval=LABELS[20:]
    )
    assert sorted(load_dataset(tmp_path / "b.npz").validation.origin) == list(range(20, 30))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"foo": PIXELS, "bar": LABELS}, "holds the arrays foo, bar; expected x and y"),
        ({"x": PIXELS, "y": LABELS[1:]}, "one label each"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "y holds pickled objects"),
    ],
)
def test_unusable_npz_is_explained(load_dataset, tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "a.npz")


def test_zip_reads_like_its_directory(load_dataset, write_images):
    root = write_images("cat", "猫")
    dataset = load_dataset(archive := pack(root))
    assert dataset.fingerprint == load_dataset(root).fingerprint
    names, x = read_inputs([archive], dataset.preprocessor)
    assert names[0] == f"{archive}/{root.name}/cat/0.png"
    assert np.array_equal(x, read_inputs([root], dataset.preprocessor)[1])
    (root / "cat/3.png").write_bytes(b"")
    with pytest.raises(DataError) as error:
        load_dataset(pack(root))
    assert str(error.value).startswith(f"{archive}/{root.name}/cat/3.png is damaged")


def test_zip_of_one_table_reads_like_that_table(load_dataset, write_table, birds, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(table := write_table(birds), "birds/birds.csv")
        archive.writestr("README.md", "Birds")
    assert load_dataset(tmp_path / "a.zip").fingerprint == load_dataset(table).fingerprint


@pytest.mark.parametrize("limit", ["unpacked bytes", "archive members"])
def test_zip_limits_apply_before_extraction(load_dataset, write_images, monkeypatch, limit):
    archive = pack(write_images("a", "b"))
    monkeypatch.setitem(LIMITS, limit, 9)
    monkeypatch.delattr(zipfile.ZipFile, "extract")
    with pytest.raises(DataError, match=f"more than 9 {limit}"):
        load_dataset(archive)


def test_zip_members_stay_inside_the_temporary_directory(load_dataset, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in (f"{tmp_path}/escaped.png", f"{'../' * 9}{tmp_path}/escaped.png"):
            archive.writestr(name, "")
    with pytest.raises(DataError):
        load_dataset(tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_truncated_zip_is_named(load_dataset, write_images):
    archive = pack(write_images("a", "b"))
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(DataError, match=r"\.zip cannot be unpacked"):
        load_dataset(archive)


def test_clothing_archive_reads_unedited(load_dataset, public):
    dataset = load_dataset(public("clothing/clothing.zip"))
    assert [len(split.y) for split in dataset.splits] == [1000, 341, 372]
    assert len(dataset.classes) == 10


def test_held_out_splits_come_from_any_image_source(load_dataset, write_images, tmp_path):
    root = write_images("0", "1", shape=(6, 5))
    archive = pack(write_images("1", count=3, shape=(12, 10), root="validation"))
    test_data = str(write_mnist(tmp_path / "mnist"))
    dataset = load_dataset(root, validation_data=str(archive), test_data=test_data)
    assert (len(dataset.train.y), dataset.validation.y.tolist()) == (10, [1, 1, 1])
    assert "validation.zip/validation/1/0.png" in dataset.validation.origin
    assert sorted(dataset.test.origin) == list(range(20, 30))
