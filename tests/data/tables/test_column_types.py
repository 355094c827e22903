"""Declared types, codes, counts, times, dates and extreme values."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from quickstudy.data.errors import DataError
from quickstudy.data.tables.column_inference import parse_column
from quickstudy.data.tables.date_parsing import to_float_array


def parse(cells, mark="."):
    return parse_column(pd.Series(cells, name="value"), mark)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{1000 + 37 * n}-VH{chr(65 + n)}G" for n in range(20)],
        [f"{n}{letter}" for n in range(1, 9) for letter in "ABC"],
        [*map(str, range(1, 30)), *(f"{n}C" for n in range(1, 7))],
        ["01234", "90210", "10001"],
        ["1.2.10", "3.1.20", "2.4.11"],
        ["1.2", "1.10", "1.2.10", "2.0.1"],
        [f"5'{n}" for n in range(12)],
        ["0", "1", "2"] * 20 + ["3+"],
        ["0", "1", "2"] * 20 + ["3 or more"],
        ["30-69-1602", "12-45-1999", "10.11.12.13"],
        ["<1", ">20", *"23456"],
    ],
)
def test_codes_are_text(cells):
    parsed = parse(cells)
    assert parsed.column.type == "text"
    assert parsed.values.tolist() == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<1", *map(str, range(2, 20)), ">20", "25+"], [*range(1, 21), 25]),
        (["1'234", "12 345", "$ 5", "7 %", "- 3"], [1234, 12345, 5, 0.07, -3]),
        (["0", "0.5", "10"], [0, 0.5, 10]),
        (["00:30", "23:59:59", "1:05 pm", "12:00 AM"], [1800, 86399, 47100, 0]),
        (["0 days 01:00:00", "2 days 00:00:01.5"], [3600, 172801.5]),
        ([datetime.time(1), datetime.time(2, 30)], [3600, 9000]),
        (pd.to_timedelta([1, 90], "min"), [60, 5400]),
        ([datetime.timedelta(hours=1), None, datetime.timedelta(days=2)], [3600, np.nan, 172800]),
        (["1970-01-01 16:00:00 PST", "1970-01-02 17:00 PDT"], [1, 2]),
        (["1.2.70", "28.2.70"], [31, 58]),
        ([datetime.date(1970, 1, 2), datetime.date(1970, 1, 3)], [1, 2]),
    ],
)
def test_numeric_features(cells, expected):
    np.testing.assert_array_equal(to_float_array(parse(cells).values), expected)


@pytest.mark.parametrize("cells", [[1.125, 2], [Decimal("1.125"), 2], [1.125, "2,0", "n/a"]])
def test_declared_numbers_ignore_the_decimal_mark(cells):
    values = parse_column(pd.Series(cells, dtype=object), ",").values
    assert values.dropna().tolist() == [1.125, 2]


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["13/01/45", "13/01/76", "13/01/99", "13/01/05"], [1945, 1976, 1999, 2005]),
        (["13/01/19", "13/01/31"], [2019, 2031]),
        (["5 Jan 68", "Jan 5, 70", "5-Jan-1901"], [1968, 1970, 1901]),
    ],
)
def test_century_comes_from_the_column(cells, years):
    assert parse(cells).values.dt.year.tolist() == years


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{n}.5 kg" for n in range(20)], "holds numbers.*--categorical"),
        ([*"12345"] * 10 + ["#DIV/0!"], "holds numbers"),
        (["2024-01-05 10:00 IST", "2024-01-06 10:00 IST"], "time zone abbreviation IST"),
        (["59:30", "1:02:03"], "hours or minutes"),
        (["10:00", "11:00", "noon"], "holds times, but row 2 has 'noon'"),
    ],
)
def test_ambiguous_columns_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        parse(cells)


def test_declared_categories(load_dataset, birds, tmp_path):
    birds["zone"] = np.arange(40) % 3
    birds.astype({"zone": "category"}).to_parquet(tmp_path / "a.parquet")
    declared = load_dataset(birds, categorical="zone")
    assert dict(declared.column_usage)["zone"] == "text, 3 categories"
    assert load_dataset(birds.astype({"zone": "category"})).fingerprint == declared.fingerprint
    assert load_dataset(tmp_path / "a.parquet").fingerprint == declared.fingerprint
    assert dict(load_dataset(birds).column_usage)["zone"] == "number"


def test_sorting_does_not_make_a_measurement_an_id(load_dataset, birds):
    birds = birds.sort_values("mass").assign(counter=range(0, 400, 10))
    usage = dict(load_dataset(birds).column_usage)
    assert (usage["mass"], usage["counter"]) == ("number", "left out: a row number or id")


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["<=5K", ">5K", "<=5K.", ">5K."], ("<=5K", ">5K")),
        (["1", "-1", "+1", "−1."], ("1", "-1")),
        (["a", "A", "a.", "A."], ("A", "a")),
    ],
)
def test_spellings_of_one_class_are_merged(load_dataset, birds, spellings, classes):
    dataset = load_dataset(birds.assign(species=spellings * 10))
    assert set(dataset.classes) == set(classes)
    assert any("spellings of one class" in note for note in dataset.notes)


@pytest.mark.parametrize(("placeholder", "count"), [(999999, 3), (-999, 150)])
def test_placeholders_do_not_set_the_scale(load_dataset, placeholder, count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=1500)
    frame = pd.DataFrame({"depth": values.copy(), "label": values + rng.normal(size=1500) > 0})
    frame.loc[: count - 1, "depth"] = placeholder
    frame["width"] = rng.normal(size=1500)
    dataset = load_dataset(frame)
    x, is_ordinary = dataset.train.x[:, 0], dataset.train.origin >= count
    assert x[is_ordinary].std() > 0.45
    assert np.corrcoef(x[is_ordinary], values[dataset.train.origin[is_ordinary]])[0, 1] > 0.999
    assert np.abs(x[~is_ordinary]).min() > np.quantile(np.abs(x[is_ordinary]), 0.9)
    assert max(np.abs(split.x).max() for split in dataset.splits) < 10
    assert f"{count} cells in 'depth' (row 0: {placeholder};" in " ".join(dataset.notes)


def test_skewed_and_sparse_columns_are_only_standardized(load_dataset):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.lognormal(size=600), "label": [0, 1] * 300})
    frame["gain"] = (rng.random(600) < 0.03) * rng.integers(1000, 9000, 600)
    train = load_dataset(frame).train
    raw = frame.loc[train.origin, ["income", "gain"]].to_numpy()
    assert np.allclose(train.x, (raw - raw.mean(axis=0)) / raw.std(axis=0), atol=1e-5)


def test_wide_table_matches_its_narrow_parts(load_dataset, write_table, birds):
    values = np.random.default_rng(0).normal(size=(40, 120)).round(2)
    values[3, 5], values[4, 110] = np.nan, 1e9
    wide = pd.concat([pd.DataFrame(values).add_prefix("g"), birds], axis=1)
    parts = [wide.iloc[:, :60].assign(species=birds["species"]), wide.iloc[:, 60:]]
    expected = np.hstack([load_dataset(part).train.x for part in parts])
    assert np.array_equal(load_dataset(write_table(wide)).train.x, expected)
