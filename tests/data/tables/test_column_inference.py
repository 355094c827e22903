"""Type inference and usage of columns, and the label column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.data.errors import DataError
from quickstudy.data.tables.number_parsing import parse_numbers

FITTED_COLUMN_FIELDS = {"fill", "categories", "inlier_range"}


def test_column_usage(load_dataset, write_table, birds):
    birds = birds.sort_values("species").assign(
        row=range(40), ring=[f"R-{n}" for n in range(40)], team="x", blank=None, cost=1.5
    )
    birds.iloc[:3, 0] = np.nan
    dataset = load_dataset(write_table(birds), ignore="Cost")
    assert dict(dataset.column_usage) == {
        "wing": "number, 3 missing cells",
        "mass": "number",
        "site": "text, 3 categories",
        "seen": "date",
        "species": "label",
        "row": "left out: a row number or id",
        "ring": "left out: an id or free text",
        "team": "left out: constant",
        "blank": "left out: empty",
        "cost": "ignored",
    }
    assert dataset.shape == (6,)
    assert dict(load_dataset(write_table(birds), keep="row").column_usage)["row"] == "number"


def test_a_binary_column_can_be_ignored(load_dataset, birds):
    photos = birds.assign(photo=b"\xff\xd8").iloc[:, np.r_[5, 0:5]]
    with pytest.raises(DataError, match="'photo' holds binary data"):
        load_dataset(photos)
    assert load_dataset(photos, ignore="photo").fingerprint == load_dataset(birds).fingerprint


def test_overflowing_numbers_are_refused(load_dataset, birds):
    with pytest.raises(DataError, match="too large"):
        load_dataset(birds.assign(wing=birds["wing"] * 1e300))


def test_preprocessor_is_fitted_on_training_rows_only(load_dataset, birds):
    before = load_dataset(birds)
    held_out = np.concatenate([before.validation.origin, before.test.origin])
    birds.loc[held_out, ["wing", "site"]] = 1e6, "Atlantis"
    fitted = {"mean": True, "std": True, "columns": {"__all__": FITTED_COLUMN_FIELDS}}
    after = load_dataset(birds)
    assert after.preprocessor.model_dump(include=fitted) == before.preprocessor.model_dump(
        include=fitted
    )
    assert np.allclose(before.train.x.mean(axis=0), 0, atol=1e-5)
    assert np.allclose(before.train.x.std(axis=0), 1, atol=1e-5)


def test_a_missing_number_becomes_the_training_median(load_dataset, birds):
    dataset = load_dataset(birds, scaling="none")
    x = dataset.preprocessor.transform(birds.head(1).assign(wing="n/a"))
    assert x[0, 0] == pytest.approx(birds["wing"][dataset.train.origin].median())


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 5", "12 mm", "inf"])
def test_numbers_are_never_silently_text(load_dataset, write_table, birds, cell):
    birds = birds.astype({"wing": object})
    birds.loc[7, "wing"] = cell
    with pytest.raises(DataError, match=f"'wing' holds numbers, but row 9 has '{cell}'"):
        load_dataset(write_table(birds))


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1,234", "5,678"], "decimals or thousands"), (["01/02/2024", "03/04/2024"], "YYYY-MM-DD")],
)
def test_ambiguous_cells_are_refused(load_dataset, cells, message):
    with pytest.raises(DataError, match=message):
        load_dataset(pd.DataFrame({"value": cells * 10, "label": ["a", "b"] * 10}))


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5), st.sampled_from(",. '"))
def test_numbers_survive_any_separators(cents, thousands):
    marks = str.maketrans({",": thousands, ".": "," if thousands in ". " else "."})
    cells = pd.Series([f"{cent / 100:,.2f}".translate(marks) for cent in cents])
    values, invalid, *_ = parse_numbers(cells, None)
    assert not invalid.any()
    assert values.tolist() == [cent / 100 for cent in cents]


@pytest.mark.parametrize("name", ["NA", "None"])
def test_a_class_may_be_called_like_a_missing_value(load_dataset, write_table, birds, name):
    assert load_dataset(write_table(birds.replace("robin", name))).classes == ("finch", name)


def test_unlabelled_rows_and_a_class_of_one(load_dataset, write_table, birds):
    birds.loc[[0, 1], "species"] = ["", "owl"]
    dataset = load_dataset(write_table(birds))
    assert "Left out 1 row without a label: 2." in dataset.notes
    assert "The validation split has no sample of class owl." in dataset.notes
    assert dataset.classes.index("owl") in dataset.train.y


def test_ambiguous_label_column_is_refused(load_dataset, birds):
    birds = birds.rename(columns={"species": "bird"})
    with pytest.raises(DataError, match=r"--label.*site, bird"):
        load_dataset(birds)
    assert load_dataset(birds, label="Bird").classes == ("finch", "robin")
    with pytest.raises(DataError, match="no column 'brid'"):
        load_dataset(birds, label="brid")


@pytest.mark.parametrize("label", ["wing", "mass"])
def test_continuous_label_is_refused(load_dataset, birds, label):
    with pytest.raises(DataError, match="continuous number"):
        load_dataset(birds, label=label)


def test_group_column_keeps_groups_in_one_split(load_dataset, birds):
    birds["nest"] = np.arange(40) // 4
    dataset = load_dataset(birds, group="nest")
    nests = [set(birds["nest"][split.origin]) for split in dataset.splits]
    assert [len(each) for each in nests] == [6, 2, 2]
    assert dataset.shape == (6,)


def test_extra_table_is_matched_by_column_name(load_dataset, write_table, birds):
    more = birds.assign(wing=birds["wing"] + 100)
    dataset = load_dataset(birds, extra=str(write_table(more.iloc[:, ::-1])))
    assert np.array_equal(
        dataset.train.x[dataset.epoch_size :], dataset.preprocessor.transform(more)
    )
    assert dataset.train.y[dataset.epoch_size :].tolist() == [0, 1] * 20


def test_rows_of_pixels(load_dataset, write_table):
    pixels = np.random.default_rng(0).integers(256, size=(20, 2, 3))
    pixels[:, 0, 0] = 0
    path = write_table(
        pd.DataFrame(pixels.reshape(20, 6)).add_prefix("p").assign(label=[0, 1] * 10)
    )
    dataset = load_dataset(path, image_shape="2x3")
    shown = dataset.preprocessor.restore_pixels(dataset.train.x)[..., 0]
    assert np.array_equal(shown, pixels[dataset.train.origin - 2])
    with pytest.raises(DataError, match="needs 16 pixel columns, but the table has 6"):
        load_dataset(path, image_shape=4)
