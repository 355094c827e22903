"""Prediction prepares a sample exactly as training did."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from quickstudy.data.errors import DataError
from quickstudy.data.prediction_inputs import read_inputs
from quickstudy.data.preprocessing.preprocessor import Preprocessor


def reload_preprocessor(dataset):
    return Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())


def test_images_and_directories_match_training(load_dataset, write_images):
    root = write_images("a", "b/deep", shape=(50, 70, 3), name="{}.JPG")
    (root / "a/._0.JPG").write_bytes(b"junk")
    dataset = load_dataset(root)
    names, x = read_inputs(
        [root / "b", root / "a/4.JPG", str(root / "a")], reload_preprocessor(dataset)
    )
    assert (len(names), x.dtype) == (11, np.float32)
    assert names[4:6] == [str(root / "b/deep/4.JPG"), str(root / "a/4.JPG")]
    for split in dataset.splits:
        assert np.array_equal(x[[names.index(str(root / n)) for n in split.origin]], split.x)


def test_transform_accepts_every_image_representation(load_dataset, write_images):
    root = write_images("a", "b")
    dataset = load_dataset(root)
    path = root / dataset.test.origin[0]
    with Image.open(path) as image:
        array = np.asarray(image)[None]
        forms = [path, [path.read_bytes()], [image], pd.Series([str(path)]), array, array / 255]
        for form in [*forms, np.array([path.read_bytes()], object), array.reshape(1, -1)]:
            assert np.allclose(
                reload_preprocessor(dataset).transform(form), dataset.test.x[:1], atol=1e-6
            )
    with pytest.raises(DataError, match="expected images of 8x8x1"):
        reload_preprocessor(dataset).transform(np.zeros((1, 9, 9)))


def test_columns_are_matched_by_name(load_dataset, write_table, birds):
    dataset = load_dataset(birds)
    rows = birds.loc[dataset.test.origin]
    other = rows.iloc[:, ::-1].assign(remark="x", species="").rename(columns=str.title)
    path = write_table(other, encoding="cp1252")
    names, x = read_inputs([path], reload_preprocessor(dataset), "cp1252")
    assert names[:2] == [f"{path}:2", f"{path}:3"]
    assert np.array_equal(x, dataset.test.x)
    with pytest.raises(DataError, match=r"table\.csv: the table lacks the column 'mass'"):
        read_inputs([write_table(rows.drop(columns="mass"))], reload_preprocessor(dataset))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", [4, 5])
def test_single_row_with_missing_value(load_dataset, write_table, birds, header, columns):
    preprocessor, row = (
        reload_preprocessor(load_dataset(birds)),
        birds.iloc[:1, :columns].assign(mass=np.nan),
    )
    _, x = read_inputs([write_table(row.to_csv(index=False, header=header))], preprocessor)
    assert np.array_equal(x, preprocessor.transform(row))


def test_an_unknown_category_counts_as_missing(load_dataset, birds):
    x = reload_preprocessor(load_dataset(birds, scaling="none")).transform(
        birds.head(2).assign(site=["Oslo", "KÖLN"])
    )
    assert x[:, 2:5].tolist() == [[0, 0, 0], [1, 0, 0]]


def test_black_on_white_digit_is_inverted(load_dataset, tmp_path):
    dataset = load_dataset("digits")
    digit = dataset.preprocessor.restore_pixels(dataset.test.x[:1])[0, ..., 0]
    Image.fromarray(255 - digit).save(tmp_path / "a.png")
    _, x = read_inputs([tmp_path / "a.png"], reload_preprocessor(dataset))
    assert np.allclose(x, dataset.test.x[:1], atol=0.01)


def test_the_wrong_kind_of_input_is_explained(
    load_dataset, write_table, birds, write_images, tmp_path
):
    root = write_images("a", "b")
    (tmp_path / "empty").mkdir()
    for model, path, message in [
        (birds, root / "a/0.png", "takes a table's rows"),
        (root, write_table(birds), "table.csv: this model takes images"),
        (root, tmp_path / "empty", "holds no images"),
        (root, tmp_path / "gone.png", "no such file"),
    ]:
        with pytest.raises(DataError, match=message):
            read_inputs([path], load_dataset(model).preprocessor)
