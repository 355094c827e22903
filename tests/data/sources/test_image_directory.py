import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from quickstudy.data.errors import DataError
from quickstudy.data.limits import LIMITS


def join_notes(dataset):
    return " ".join(dataset.notes)


def test_each_image_keeps_its_class_and_pixels(load_dataset, write_images):
    root = write_images("10", "2", "1", "big cat", "猫", unicodedata.normalize("NFD", "パン"))
    dataset = load_dataset(root)
    assert dataset.classes == ("1", "2", "10", "big cat", "パン", "猫")
    assert [len(split.y) for split in dataset.splits] == [18, 6, 6]
    for split in dataset.splits:
        pixels = dataset.preprocessor.restore_pixels(split.x)[..., 0]
        for name, label, image_pixels in zip(split.origin, split.y, pixels, strict=True):
            assert unicodedata.normalize("NFC", name).startswith(dataset.classes[label] + "/")
            with Image.open(root / name) as image:
                assert np.array_equal(image_pixels, image)


def test_hidden_and_system_files_are_ignored(load_dataset, write_images):
    root = write_images("cat", "dog")
    clean = load_dataset(root)
    write_images(".thumbnails", "__MACOSX/cat", "cat/.ipynb_checkpoints", count=1)
    for name in (".DS_Store", "cat/Thumbs.db", "cat/._0.png", "dog/desktop.ini"):
        (root / name).write_bytes(b"\0\5\26\7")
    (root / "cat/3.png").rename(root / "cat/3.PNG")
    (root / "dog/loop").symlink_to(root)
    assert load_dataset(root).fingerprint == clean.fingerprint
    assert load_dataset(root).notes == ()


def test_skipped_files_are_listed_in_notes(load_dataset, write_images):
    root = write_images("cat", "dog")
    write_images("", count=1, name="cover.png")
    (root / "cat/notes.txt").touch()
    (root / "fox").mkdir()
    dataset = load_dataset(root)
    assert dataset.classes == ("cat", "dog")
    for name in ("cover.png", "cat/notes.txt", "no images in fox"):
        assert name in join_notes(dataset)


@pytest.mark.parametrize("name", ["torn.jpg", "phone.HEIC"])
def test_a_file_that_cannot_be_read_is_named(load_dataset, write_images, name):
    root = write_images("cat", "dog")
    (root / "dog" / name).write_bytes(b"\xff\xd8\xff")
    with pytest.raises(DataError, match=name):
        load_dataset(root)


def test_wrapper_directories_and_subdirectories(load_dataset, write_images):
    dataset = load_dataset(
        write_images("pets/pets/cat/indoor", "pets/pets/cat/outdoor", "pets/pets/dog")
    )
    assert dataset.classes == ("cat", "dog")
    assert "indoor is class cat" in join_notes(dataset)


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Training", "Validation", "Testing"), ("seg_train", "dev")]
)
def test_predefined_splits_are_kept(load_dataset, write_images, names):
    dataset = load_dataset(
        write_images(*(f"{name}/{kind}" for name in names for kind in ("cat", "dog")))
    )
    assert dataset.classes == ("cat", "dog")
    for split, name in zip(dataset.splits, (*names, names[0]), strict=False):
        assert {origin.split("/")[0] for origin in split.origin} == {name}


def test_unlabelled_test_directory_is_skipped(load_dataset, write_images):
    dataset = load_dataset(write_images("train/cat", "train/dog", "test"))
    assert sum(len(split.y) for split in dataset.splits) == 10
    assert "5 files in test, which has no labels" in join_notes(dataset)


def test_train_can_be_a_class(load_dataset, write_images):
    assert load_dataset(write_images("train", "car")).classes == ("car", "train")
    assert load_dataset(write_images("train/a", "train/b", root="only")).classes == ("a", "b")


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ([""], "not in class directories"),
        (["cat"], "two or more classes"),
        ([".hidden"], "holds no images"),
        (["train", "test"], "no training directory with two or more class directories"),
        (["val/a", "val/b", "test/a", "test/b"], "no training directory"),
        (["train/a", "train/b", "other"], "may be the training split or a class"),
        (["train/a", "train/b", "val/a", "val/c"], "lacks the class c"),
    ],
)
def test_unusable_layouts_are_explained(load_dataset, write_images, layout, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write_images(*layout))


def test_duplicate_of_training_image_is_dropped_from_test(load_dataset, write_images):
    root = write_images("train/a", "train/b", "val/a", "val/b", "test/a", "test/b")
    with Image.open(root / "train/a/0.png") as image:
        image.convert("RGB").save(root / "test/a/copy.bmp")
    dataset = load_dataset(root)
    assert "test/a/copy.bmp" not in dataset.test.origin
    assert "1 exact duplicate" in join_notes(dataset)


def test_group_stays_in_one_split(load_dataset, write_images):
    for person in ("ann", "bob", "cy", "di", "ed"):
        root = write_images("a", "b", count=2, name=f"x.{person}.{{}}.png")
    dataset = load_dataset(root, group=r"\.(\w+)\.")
    people = [{name.split(".")[1] for name in split.origin} for split in dataset.splits]
    assert [len(each) for each in people] == [3, 1, 1]
    assert len(set.union(*people)) == 5
    with pytest.raises(DataError, match=r"does not match the path a/x\.bob\.0\.png"):
        load_dataset(root, group="(ann)")
    with pytest.raises(DataError, match="not a regular expression"):
        load_dataset(root, group="(ann")


def test_size_and_channels_are_inferred(load_dataset, write_images):
    root = write_images("a", "b", shape=(60, 120))
    assert load_dataset(root).shape == (1, 16, 32)
    assert load_dataset(root, image_shape="10x12x3").shape == (3, 10, 12)
    write_images("b", count=1, shape=(9, 7, 3), name="odd.jpg")
    dataset = load_dataset(root)
    assert dataset.shape == (3, 16, 32)
    for split in dataset.splits:
        assert np.array_equal(
            dataset.preprocessor.transform([root / n for n in split.origin]), split.x
        )


def test_extra_changes_only_the_training_split(load_dataset, write_images):
    root, extra = write_images("a", "b"), write_images("A", "b", shape=(20, 20, 3), root="made")
    alone = load_dataset(root)
    shutil.copy(root / alone.test.origin[0], extra / "b/leak.png")
    mixed = load_dataset(root, extra=str(extra))
    assert (mixed.epoch_size, len(mixed.train.y)) == (6, 16)
    assert mixed.train.y[6:].tolist() == [0] * 5 + [1] * 5
    assert mixed.preprocessor == alone.preprocessor
    assert np.array_equal(mixed.validation.x, alone.validation.x)
    assert "1 sample that validation or test also holds" in join_notes(mixed)
    with pytest.raises(DataError, match="same classes"):
        load_dataset(root, extra=str(write_images("a", "c", root="wrong")))
    with pytest.raises(DataError, match="must be a table"):
        load_dataset("iris", extra=str(extra))


def test_extra_excludes_held_out_groups(load_dataset, write_images):
    root, extra = (write_images("a", "b", name="by{}.png", root=name) for name in ("real", "more"))
    write_images("a", count=1, name="made.png", root="more")
    dataset = load_dataset(root, group=r"by(\d)", extra=str(extra))
    main, second = np.split(dataset.train.origin, [dataset.epoch_size])
    assert {name[-7:] for name in second} == {name[-7:] for name in main} | {"ade.png"}


@pytest.mark.parametrize("limit", ["images", "classes", "pixels", "prepared values"])
def test_limits(load_dataset, write_images, monkeypatch, limit):
    monkeypatch.setitem(LIMITS, limit, 2)
    with pytest.raises(DataError, match=f"more than 2 {limit}"):
        load_dataset(write_images("a", "b", "c", count=3))


def test_hand_drawings_split_by_person(load_dataset, public):
    dataset = load_dataset(public("hds-shapes"), group=r"\.(\w+)\.")
    people = [{name.split(".")[1] for name in split.origin} for split in dataset.splits]
    assert dataset.classes == ("ellipse", "rectangle", "triangle")
    assert dataset.shape == (1, 32, 32)
    assert sum(len(split.y) for split in dataset.splits) == 1800
    assert sum(map(len, people)) == len(set.union(*people))
