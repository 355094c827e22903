"""Prediction encodes any rows of a table exactly as training did."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickstudy.data.errors import DataError
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.preprocessing.table_encoding import read_table_with_schema

ROW_COUNT = 30
# Each yields a cell from a random integer. Most have cells that are ambiguous on their own.
CELL_FORMATS = {
    "thousands": lambda n: f"{n * 250:,}".replace(",", "."),
    "fraction": lambda n: f"{n / 8:g}".replace(".", ","),
    "gappy": lambda n: "n/a" if n % 3 else str(n),
    "extreme": lambda n: str(10**9 if n < 4 else n % 7),
    "code": lambda n: f"{n % 5 * 4:02}",
    "count": lambda n: "3+" if n % 4 == 3 else str(n % 4),
    "word": lambda n: ["red", "Red.", "blue", "Total", "", f"rare{n}"][n % 6],
    "flag": lambda n: str(n % 2 == 0),
    "date": lambda n: f"{n % 28 + 1:02}/{n % 12 + 1:02}/{(n + 60) % 100:02}",
    "time": lambda n: f"{n % 24}:{n % 60:02}",
}


def reload(dataset):
    return Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())


def encode_file(path, preprocessor, notes=None):
    frame, _ = read_table_with_schema(path, "utf-8", preprocessor.table)
    return preprocessor.transform(frame, notes)


@settings(max_examples=20)
@given(
    names=st.lists(st.sampled_from(list(CELL_FORMATS)), min_size=1, max_size=4, unique=True),
    rows=st.lists(st.integers(0, ROW_COUNT - 1), min_size=1, max_size=4),
    seed=st.integers(0, 1000),
    has_header=st.booleans(),
)
def test_any_subset_of_rows_is_encoded_as_in_training(
    load_dataset, tmp_path_factory, names, rows, seed, has_header
):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("subset") / "rows.csv"
    frame = pd.DataFrame(
        {name: list(map(CELL_FORMATS[name], rng.integers(99, size=ROW_COUNT))) for name in names}
    )
    frame["weight"] = [f"{n},5" if n == 0 else str(n * n + 3) for n in range(ROW_COUNT)]
    frame.assign(label=["a", "b"] * 15).to_csv(path, sep=";", index=False)
    dataset = load_dataset(path, keep=names)
    expected = np.empty((ROW_COUNT, *dataset.shape), np.float32)
    for split in dataset.splits:
        expected[split.origin - 2] = split.x

    preprocessor, subset = reload(dataset), frame.iloc[rows]
    subset.to_csv(path, sep=";", index=False, header=has_header)
    assert np.array_equal(encode_file(path, preprocessor), expected[rows])
    for raw in (subset, subset.to_numpy(), subset.to_numpy().tolist()):
        assert np.array_equal(preprocessor.transform(raw), expected[rows])


def test_stored_decimal_mark_applies_unless_cells_contradict_it(load_dataset, write_table):
    rows = "".join(f"{n}.250;{n},5;{'ab'[n % 2]}\n" for n in range(1, 21))
    dataset = load_dataset(write_table("mass;length;label\n" + rows), scaling="none", keep="mass")
    for text in ("mass;length\n8.250;3\n", "length,mass\n3.0,8250\n", "length,mass\n3.0,8250.000"):
        assert encode_file(write_table(text), reload(dataset)).tolist() == [[8250, 3]]


def test_single_column_with_decimal_commas(load_dataset, write_table):
    rows = "".join(f"{n},5;{'ab'[n % 2]}\n" for n in range(20))
    preprocessor = reload(load_dataset(write_table("mass;label\n" + rows), scaling="none"))
    assert encode_file(write_table("mass\n8,25\n9,5\n"), preprocessor).tolist() == [[8.25], [9.5]]


@pytest.mark.parametrize(
    ("training", "equivalent"),
    [
        ([True, False], [1, 0]),
        (["True", "False"], ["1.0", "0.0"]),
        (["yes", "no"], [True, False]),
        ([1, 0], ["TRUE", "false"]),
        (["01", "10"], [1, 10]),
        (["M", "F"], ["m", "f"]),
    ],
)
def test_equal_values_match(load_dataset, birds, training, equivalent):
    preprocessor = reload(load_dataset(birds.assign(flag=training * 20)))
    expected = preprocessor.transform(birds[:2].assign(flag=training))
    assert np.array_equal(preprocessor.transform(birds[:2].assign(flag=equivalent)), expected)
    assert not np.array_equal(
        preprocessor.transform(birds[:2].assign(flag=training[::-1])), expected
    )


def test_column_without_any_known_category_is_refused(load_dataset, birds):
    preprocessor = reload(load_dataset(birds.assign(sex=["male", "female"] * 20)))
    with pytest.raises(DataError, match=r"'sex' has none of .*\(female, male\), but M, F"):
        preprocessor.transform(birds[:2].assign(sex=["M", "F"]))


def test_unknown_imputed_and_extreme_cells_are_counted(load_dataset, birds):
    notes = []
    rows = birds[:3].assign(site=["Oslo", "Köln", None], mass=[np.nan, 1e12, 5])
    reload(load_dataset(birds)).transform(rows, notes)
    assert notes == [
        "Imputed missing cells: 1 in 'mass', 1 in 'site'.",
        "Treated unknown categories as missing: 1 cell in 'site' (row 0: Oslo).",
        "Compressed extreme values: 1 cell in 'mass' (row 1: 1e+12).",
    ]


def test_format_1_columns_encode_as_released():
    columns = [{"name": "mass", "fill": 2}, {"name": "pay", "type": "text"}]
    columns[1]["categories"] = ["<=5k", "<=5k.", "Jr"]
    preprocessor = Preprocessor(shape=(4,), columns=columns, header=("mass", "pay"))
    rows = pd.DataFrame({"mass": ["1,5", "", "1e12"], "pay": ["<=5K.", "<=5K", "Jr."]})
    expected = np.float32([[1.5, 0, 1, 0], [2, 1, 0, 0], [1e12, 0, 0, 1]])
    assert np.array_equal(preprocessor.transform(rows), expected)
    assert preprocessor.transform(rows[:1].assign(pay="new")).tolist() == [[1.5, 0, 0, 0]]


@pytest.mark.parametrize("labels", [[0, 1], [-1, 7], [False, True], [0.5, 1.0], ["a", "b"]])
def test_labels_keep_their_type(load_dataset, write_table, birds, labels):
    birds["species"] = labels * 20
    pixels = np.random.default_rng(0).integers(256, size=(40, 2, 2))
    for data in (birds, write_table(birds), (pixels, birds["species"].to_numpy())):
        dataset = load_dataset(data)
        converted = sorted(reload(dataset).convert_labels(dataset.classes))
        assert [(type(each), each) for each in converted] == [(type(each), each) for each in labels]


def test_digits_declared_as_text_stay_text(load_dataset, birds):
    dataset = load_dataset(birds.assign(species=["0", "1"] * 20))
    assert dataset.preprocessor.convert_labels(dataset.classes) == ["0", "1"]
