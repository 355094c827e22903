"""Directory layouts and label tables, as image datasets are published."""

import shutil

import pytest

from quickstudy.data.errors import DataError


def get_origins(dataset):
    return [set(split.origin) for split in dataset.splits]


def count_samples(dataset):
    return sum(len(split.y) for split in dataset.splits)


def assert_labels_match_paths(dataset):
    for split in dataset.splits:
        for origin, label in zip(split.origin, split.y, strict=True):
            assert dataset.classes[label] in origin.split("/")


@pytest.mark.parametrize(
    ("train", "test", "unlabelled"),
    [
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"),
        ("training_set/training_set/{}", "test_set/test_set/{}", "single_prediction"),
        ("archive/Train/images/{}", "archive/Test/images/{}", "archive/predict"),
        ("train/{0}/{0}", "test/{0}/{0}", "unlabeled"),
        ("{}/train", "{}/test", "pred"),
        ("pets/{}/Training/images", "pets/{}/Testing/images", "pets/inference"),
        ("{}", "test/{}", "pred"),
    ],
)
def test_predefined_test_split_is_kept(load_dataset, write_images, train, test, unlabelled):
    directories = [pattern.format(name) for pattern in (train, test) for name in ("cat", "dog")]
    dataset = load_dataset(write_images(*directories, unlabelled))
    assert (dataset.classes, count_samples(dataset)) == (("cat", "dog"), 20)
    assert {origin.rpartition("/")[0] for origin in dataset.test.origin} == set(directories[2:])
    assert_labels_match_paths(dataset)
    assert "5 files in" in dataset.notes[0]


@pytest.mark.parametrize(
    "layout",
    [
        ("cat", "dog", "test"),
        ("cat", "dog", "Test_images/unknown"),
        ("train/cat", "train/dog", "test/test"),
        ("train/cat", "train/dog", "test1/unknown"),
        ("cat/images", "dog/images", "cat/masks", "dog/masks"),
        ("images/cat", "images/dog", "masks/cat", "masks/dog"),
        ("cat", "dog", "cat/ground_truth", "dog/ground_truth"),
    ],
)
def test_unlabelled_images_and_masks_are_skipped(load_dataset, write_images, layout):
    dataset = load_dataset(write_images(*layout))
    assert (dataset.classes, count_samples(dataset)) == (("cat", "dog"), 10)
    assert dataset.notes[0].startswith("Skipped")


def test_mask_files_beside_their_images_are_skipped(load_dataset, write_images):
    for name in ("{}.png", "{}_mask.png", "{}_mask_1.png"):
        root = write_images("benign", "malignant", name=name)
    assert count_samples(load_dataset(root)) == 10


@pytest.mark.parametrize(
    "classes", [("mask", "no_mask"), ("invalid", "unknown", "valid"), ("images", "text")]
)
def test_classes_named_like_structure_are_kept(load_dataset, write_images, classes):
    assert load_dataset(write_images(*classes)).classes == classes


def test_class_named_like_a_split_is_reported_or_forced(load_dataset, write_images):
    root = write_images("control", "dev", "test")
    assert "Read dev as a class, although it names a split." in load_dataset(root).notes
    assert load_dataset(root, label="1").classes == ("control", "dev", "test")


def test_nested_copy_is_skipped_only_if_identical(load_dataset, write_images, tmp_path):
    root = write_images("train/cat", "train/dog", "test/cat", "test/dog")
    expected = load_dataset(root).fingerprint
    shutil.copytree(root, tmp_path / "copy")
    (tmp_path / "copy").rename(root / "v2")
    assert load_dataset(root).fingerprint == expected
    write_images("v2/train/cat", count=1, name="new.png")
    with pytest.raises(DataError, match=r"v2 repeats the directories.*new\.png"):
        load_dataset(root)


def test_subjects_above_classes_become_groups(load_dataset, write_images):
    layout = [f"patient_{index}/{name}" for index in range(5) for name in ("ill", "well")]
    dataset = load_dataset(write_images(*layout[1:], count=2))
    subjects = [{origin.split("/")[0] for origin in each} for each in get_origins(dataset)]
    assert dataset.classes == ("ill", "well")
    assert sum(map(len, subjects)) == len(set.union(*subjects)) == 5
    assert_labels_match_paths(dataset)


def test_ambiguous_levels_need_the_label_flag(load_dataset, write_images):
    root = write_images(*(f"{a}/{b}" for a in ("ann", "bob", "cy") for b in ("frown", "smile")))
    with pytest.raises(DataError, match="--label 1 for ann, bob, cy, or --label 2 for frown"):
        load_dataset(root)
    assert load_dataset(root, label="1").classes == ("ann", "bob", "cy")
    assert load_dataset(root, label="2").classes == ("frown", "smile")
    with pytest.raises(DataError, match="at level 3"):
        load_dataset(root, label="3")


def write_labels(path, cell, header="id,breed", indices=range(10)):
    rows = [f"{cell.format(index)},{('pug', 'husky')[index % 2]}" for index in indices]
    path.write_text("\n".join([header, *rows] if header else rows))


@pytest.mark.parametrize("header", ["id,breed", None])
@pytest.mark.parametrize(
    "cell", ["{:03}.png", "{:03}", "train/{:03}.png", "C:\\x\\train\\{:03}.png"]
)
def test_flat_images_take_labels_from_a_table(load_dataset, write_images, cell, header):
    root = write_images("train", "test", count=10, name="{:03}.png")
    write_labels(root / "labels.csv", cell, header)
    write_labels(root / "sample_submission.csv", "{:03}")
    dataset = load_dataset(root)
    assert count_samples(dataset) == 10
    for split in dataset.splits:
        for origin, label in zip(split.origin, split.y, strict=True):
            assert origin.startswith("train/")
            assert dataset.classes[label] == ("pug", "husky")[int(origin[-5]) % 2]


def test_label_tables_define_splits_and_report_mismatches(load_dataset, write_images):
    write_images("images_part_1", count=8)
    root = write_images("images_part_2", count=5, name="b{}.png")
    write_labels(root / "train.csv", "{}.png", indices=range(9))
    write_labels(root / "test.csv", "b{}.png", indices=range(4))
    dataset = load_dataset(root)
    assert get_origins(dataset)[2] == {f"images_part_2/b{index}.png" for index in range(4)}
    assert "Found no image for 1 row of train.csv: 8.png." in dataset.notes
    assert "Skipped 1 file without a label: images_part_2/b4.png." in dataset.notes


def test_label_and_group_name_columns_of_the_table(load_dataset, write_images):
    root = write_images("", count=20)
    rows = [f"{index},{'ab'[index % 2]},{'xy'[index // 10]},p{index // 4}" for index in range(20)]
    (root / "meta.csv").write_text("\n".join(["image,dx,sex,lesion", *rows]))
    with pytest.raises(DataError, match="--label"):
        load_dataset(root)
    dataset = load_dataset(root, label="dx", group="lesion")
    lesions = [{int(origin[:-4]) // 4 for origin in each} for each in get_origins(dataset)]
    assert (dataset.classes, sum(map(len, lesions))) == (("a", "b"), 5)


def test_conflicting_labels_are_refused(load_dataset, write_images):
    root = write_images("", count=10)
    write_labels(root / "labels.csv", "{}.png")
    with (root / "labels.csv").open("a") as file:
        file.write("\n0.png,husky")
    with pytest.raises(DataError, match=r"0\.png more than one label"):
        load_dataset(root)


def test_class_directories_take_precedence_over_a_table(load_dataset, write_images):
    write_images("cat", count=10)
    root = write_images("dog", name="d{}.png")
    write_labels(root / "meta.csv", "{}.png")
    assert load_dataset(root).classes == ("cat", "dog")
    assert load_dataset(root, label="breed").classes == ("husky", "pug")


@pytest.mark.parametrize(("name", "count"), [("labels.csv", 20), ("train_val.csv", 16)])
def test_test_table_is_held_out_beside_a_broader_table(load_dataset, write_images, name, count):
    root = write_images("images", count=20)
    write_labels(root / name, "{}.png", indices=range(count))
    write_labels(root / "test.csv", "{}.png", indices=range(16, 20))
    assert get_origins(load_dataset(root))[2] == {f"images/{index}.png" for index in range(16, 20)}
