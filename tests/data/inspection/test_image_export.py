"""Image export to class directories, and the contact sheet."""

import numpy as np
import pytest

from quickstudy.data.errors import DataError
from quickstudy.data.inspection.contact_sheet import MAX_ROWS, render_contact_sheet
from quickstudy.data.inspection.image_export import export_images
from quickstudy.data.inspection.summary import describe_dataset


def get_labelled_pixels(dataset):
    return sorted(
        (dataset.classes[label], pixels.tobytes())
        for split in dataset.splits
        for label, pixels in zip(split.y, dataset.preprocessor.restore_pixels(split.x), strict=True)
    )


def make_noise_images(labels, shape=(6, 6)):
    y = np.repeat(labels, 5)
    return np.random.default_rng(0).integers(256, size=(len(y), *shape), dtype=np.uint8), y


def test_exported_shapes_read_back(load_dataset, tmp_path):
    dataset = load_dataset("shapes", samples=20)
    count = export_images(dataset, tmp_path)
    assert (
        count
        == describe_dataset(dataset).model_dump()["samples"]
        == len(list(tmp_path.glob("*/*.png")))
        == 80
    )
    assert get_labelled_pixels(load_dataset(tmp_path)) == get_labelled_pixels(dataset)


def test_each_class_name_gets_a_distinct_directory(load_dataset, tmp_path):
    names = ["../up", "a/b", "a:b", "A", "a", ".net", "con", "__MACOSX", "猫" * 200]
    export_images(load_dataset(make_noise_images(names, (6, 6, 3))), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    classes = describe_dataset(load_dataset(tmp_path / "out")).model_dump()["classes"]
    assert list(classes.values()) == [5] * len(names)
    assert len({name.casefold() for name in classes}) == len(names)


def test_export_touches_no_existing_file(load_dataset, tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    for target in (tmp_path, tmp_path / "mine.txt", tmp_path / "mine.txt" / "below"):
        with pytest.raises(DataError, match=tmp_path.name):
            export_images(load_dataset(make_noise_images([0, 1])), target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["keep"]


def test_image_outputs_reject_a_table(load_dataset, birds, tmp_path):
    for show in (render_contact_sheet, lambda dataset: export_images(dataset, tmp_path / "out")):
        with pytest.raises(DataError, match="plain table"):
            show(load_dataset(birds))
    assert not (tmp_path / "out").exists()


def test_the_sheet_has_a_row_for_each_class(load_dataset):
    x, y = make_noise_images(["dark", "明るい"], (16, 16))
    sheet = render_contact_sheet(
        load_dataset((np.where((y == "dark")[:, None, None], 0, 200) + x // 8, y))
    )
    last_column = np.asarray(sheet.convert("L"))[:, -20]
    assert last_column[sheet.height // 4] < 32
    assert last_column[3 * sheet.height // 4] >= 200


def test_sheet_has_a_row_per_subset_up_to_max_rows(load_dataset):
    two, many = (
        render_contact_sheet(load_dataset(make_noise_images(range(count), (28, 28))))
        for count in (2, 60)
    )
    assert round(render_contact_sheet(load_dataset("shapes", samples=20)).height / two.height) == 2
    assert many.height < (MAX_ROWS + 1) * two.height / 2
