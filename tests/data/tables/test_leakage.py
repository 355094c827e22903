"""The default split must neither overstate nor understate the accuracy on new rows."""

import numpy as np
import pandas as pd
import pytest

from quickstudy.data.errors import DataError


def get_values_by_split(dataset, cells):
    return [set(cells[split.origin]) for split in dataset.splits]


def are_disjoint(sets):
    return sum(map(len, sets)) == len(set.union(*sets))


def make_visits(ids):
    """Rows whose label is random for each id, and whose feature identifies the id."""
    rng = np.random.default_rng(0)
    codes = pd.factorize(np.asarray(ids))[0]
    signature = rng.normal(size=len(ids))[codes] + rng.normal(0, 0.01, len(ids))
    return pd.DataFrame({"level": signature, "label": rng.integers(2, size=len(ids))[codes]})


@pytest.fixture
def drifting():
    """Daily rows, shuffled, whose label changes every ten days."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    frame = frame.assign(level=rng.normal(size=200), label=np.arange(200) // 10 % 2)
    return frame.sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("patient_id", np.arange(200) // 5),
        ("patient_id", [f"P{n // 20}" for n in range(200)]),
        ("Subject", np.arange(200) // 10),
        ("sessionId", [f"{n // 5:04}" for n in range(200)]),
        ("specimen", [f"S{n // 5}" for n in range(200)]),
        ("code", [f"X{n * 2 // 3}" for n in range(200)]),
    ],
)
def test_repeating_id_becomes_the_group(load_dataset, name, ids):
    frame = make_visits(ids).assign(**{name: ids})
    dataset = load_dataset(frame)
    assert are_disjoint(get_values_by_split(dataset, frame[name]))
    assert (dict(dataset.column_usage)[name], dataset.shape) == ("group", (1,))
    assert len(dataset.test.groups) == len(dataset.test.y)
    assert any(f"Took column {name!r} as the group" in note for note in dataset.notes)
    assert load_dataset(frame, ignore=name).test.groups is None


def test_the_id_that_leaks_labels_is_chosen(load_dataset):
    ids = np.arange(300) // 5
    frame = make_visits(ids).assign(product_id=np.arange(300) % 29, user_id=ids, row_id=range(300))
    frame["user_id"] = frame["user_id"].where(frame.index >= 10)
    dataset = load_dataset(frame)
    assert dataset.preprocessor.group == "user_id"
    assert sum(len(split.y) for split in dataset.splits) == 300


@pytest.mark.parametrize("kind", ["threshold", "lookup"])
def test_feature_that_determines_the_label_is_named(load_dataset, kind):
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.3
    leak = y + rng.random(300) / 2 if kind == "threshold" else 2 * rng.integers(4, size=300) + y
    frame = pd.DataFrame({"strong": y + rng.normal(0, 0.3, 300), "flag": rng.integers(2, size=300)})
    notes = load_dataset(frame.assign(leak=leak, label=y)).notes
    assert any(note.startswith("Column 'leak' alone determines") for note in notes)
    assert not any("determines" in note for note in load_dataset(frame.assign(label=y)).notes)


def test_natural_repeats_are_split_by_row(load_dataset, write_table):
    flags = np.random.default_rng(0).choice(["yes", "no"], (300, 3))
    frame = pd.DataFrame(flags, columns=[*"abc"]).assign(label=(flags == "no").sum(axis=1) > 1)
    path = str(write_table(frame))
    dataset = load_dataset(frame)
    assert [len(np.unique(split.x, axis=0)) for split in dataset.splits] == [8, 8, 8]
    assert load_dataset(frame, extra=path).extra_sizes == (300,)
    assert len(load_dataset(frame, test_data=path).train.y) == 225


@pytest.mark.parametrize(("column_count", "is_discrete"), [(1, False), (4, False), (20, True)])
def test_copied_rows_stay_in_one_split(load_dataset, column_count, is_discrete):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, column_count))
    frame = pd.DataFrame(values > 0 if is_discrete else values).add_prefix("x")
    frame = pd.concat([frame.assign(label=rng.integers(2, size=60))] * 10, ignore_index=True)
    assert are_disjoint(get_values_by_split(load_dataset(frame), frame.index % 60))


@pytest.mark.parametrize("options", [{}, {"order_by": "day"}])
def test_rows_are_split_in_time_order(load_dataset, drifting, options):
    dataset = load_dataset(drifting, **options)
    train, validation, test = get_values_by_split(dataset, drifting["day"])
    assert max(train) < min(validation) <= max(validation) < min(test)
    assert (len(train), len(validation), len(test)) == (120, 40, 40)
    assert (dict(dataset.column_usage)["day"], dataset.shape) == ("order", (1,))


def test_unix_times_are_dates(load_dataset, drifting):
    seconds = drifting.pop("day").dt.as_unit("s").astype("int64")
    dataset = load_dataset(drifting.assign(timestamp=seconds))
    assert dict(dataset.column_usage)["timestamp"] == "order"


def test_uninformative_or_kept_date_is_a_feature(load_dataset, drifting):
    shuffled = drifting.assign(label=np.random.default_rng(0).permutation(drifting["label"]))
    for dataset in (load_dataset(shuffled), load_dataset(drifting, keep="day")):
        assert dict(dataset.column_usage)["day"] == "date"


def test_classes_collected_one_after_another_need_a_flag(load_dataset, drifting):
    drifting["label"] = drifting["day"] > "2024-04-01"
    with pytest.raises(DataError, match=r"--order-by day.*--ignore day.*--keep day"):
        load_dataset(drifting)


def test_equal_times_stay_in_one_split(load_dataset, drifting):
    drifting["quarter"] = [f"{2020 + n % 7}-Q{n % 2 + 1}" for n in range(200)]
    dataset = load_dataset(drifting, order_by="quarter", ignore="day")
    train, validation, test = get_values_by_split(dataset, drifting["quarter"])
    assert max(train) < min(validation) <= max(validation) < min(test)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["x", "y"] * 20, "must hold dates"), ([1, 2] * 20, "at least 3"), ([1, None] * 20, "row 1")],
)
def test_unusable_order_is_refused(load_dataset, birds, cells, message):
    with pytest.raises(DataError, match=f"--order-by.*{message}"):
        load_dataset(birds.assign(step=cells), order_by="step")
