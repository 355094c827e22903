"""`--validation-data`, `--test-data`, repeated `--extra` and `--train-fraction`."""

import numpy as np
import pandas as pd
import pytest

from quickstudy.data.errors import DataError
from quickstudy.data.options import InMemorySplits


def get_sizes(dataset):
    return [len(split.y) for split in dataset.splits]


def shift(birds, offset):
    return birds.assign(wing=birds["wing"] + offset)


def test_test_data_is_read_with_the_training_schema(load_dataset, write_table, birds):
    held_out = shift(birds[:10], 0.5)
    path = write_table(held_out.iloc[:, ::-1].assign(species=held_out["species"] + "."))
    dataset = load_dataset(birds, test_data=path)
    assert get_sizes(dataset) == [30, 10, 10]
    rows = held_out.iloc[dataset.test.origin - 2]
    assert np.array_equal(dataset.test.x, dataset.preprocessor.transform(rows))
    assert [dataset.classes[index] for index in dataset.test.y] == rows["species"].tolist()


def test_paths_frames_and_pairs_give_the_same_splits(load_dataset, write_table, birds):
    validation, test = shift(birds[:8], 0.5), shift(birds[:6], 0.25)
    paths = {"validation_data": write_table(validation, "v.csv"), "test_data": write_table(test)}
    expected = load_dataset(birds, **paths)
    assert get_sizes(expected) == [40, 8, 6]
    pairs = [(each.drop(columns="species"), each["species"]) for each in (birds, validation, test)]
    for splits in (InMemorySplits(birds, validation, test), InMemorySplits(*pairs)):
        assert load_dataset(splits).fingerprint == expected.fingerprint
    splits = InMemorySplits(None, validation, pairs[2])
    assert load_dataset(splits, data=str(write_table(birds))).fingerprint == expected.fingerprint


@pytest.mark.parametrize("shape", [(5,), (4, 4)])
def test_arrays_as_validation_data(load_dataset, shape):
    x, y = np.random.default_rng(0).random((50, *shape)), np.arange(50) % 2
    dataset = load_dataset(InMemorySplits((x[:40], y[:40]), (x[40:], y[40:])))
    assert get_sizes(dataset) == [30, 10, 10]
    origin = 40 + dataset.validation.origin
    assert np.array_equal(dataset.validation.x, dataset.preprocessor.transform(x[origin]))
    assert np.array_equal(dataset.validation.y, y[origin])


def test_image_directory_replaces_the_predefined_test_split(load_dataset, write_images):
    root = write_images("train/a", "train/b", "test/a", "test/b", count=4)
    dataset = load_dataset(root, test_data=write_images("a", "b", count=3, root="other"))
    assert get_sizes(dataset) == [6, 2, 6]


def test_held_out_data_stays_whole_and_does_not_leak(load_dataset, write_table, birds):
    birds["nest"] = np.arange(40) // 2
    path = write_table(pd.concat([birds[:2], shift(birds[2:3], 0.5)]))
    for options, remaining in (({}, 38), ({"group": "nest"}, 36)):
        sizes = get_sizes(load_dataset(birds, test_data=path, **options))
        assert (sum(sizes[:2]), sizes[2]) == (remaining, 3)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows, "every sample or group of the train split"),
        (lambda rows: rows.assign(species="owl"), "same classes .* but found owl"),
        (lambda rows: rows.drop(columns="species"), "there is no column 'species'"),
        (lambda rows: rows.drop(columns="mass"), "lacks the column 'mass'"),
        (lambda rows: [1, 2, 3], "a DataFrame or an"),
    ],
)
def test_unusable_held_out_data_names_the_flag(load_dataset, birds, edit, message):
    with pytest.raises(DataError, match=f"--test-data: .*{message}"):
        load_dataset(InMemorySplits(birds, test=edit(birds)))


def test_adult_as_published(load_dataset, public):
    dataset = load_dataset(
        public("adult/adult-train.csv.gz"), test_data=public("adult/adult-test.csv.gz")
    )
    assert dataset.classes == ("<=50K", ">50K")
    assert np.bincount(dataset.test.y).tolist() == [12435, 3846]


@pytest.mark.parametrize(
    ("shares", "counts"), [((), [12, 6, 6]), ((0.25, 0.75), [12, 3, 9]), ((0, 1), [12, 0, 12])]
)
def test_extra_sources_fill_their_shares(load_dataset, write_table, birds, shares, counts):
    paths = [write_table(shift(birds[:4], 0.5), "a,b.csv"), write_table(shift(birds, 0.25))]
    dataset = load_dataset(birds, extra=paths)
    assert (dataset.epoch_size, dataset.extra_sizes) == (24, (4, 40))
    epoch = dataset.get_epoch_sampler(0.5, shares)(np.random.default_rng(0))
    assert np.histogram(epoch, [0, 24, 28, 68])[0].tolist() == counts


def test_train_fraction_selects_nested_stratified_subsets(load_dataset, write_table, birds):
    birds.loc[:19, "species"] = "finch"
    dataset = load_dataset(birds, extra=write_table(shift(birds, 0.5)))
    rng, previous = np.random.default_rng(0), set()
    for fraction, counts in ((0.01, [1, 1]), (1 / 3, [6, 2]), (0.5, [9, 3]), (1, [18, 6])):
        sampler = dataset.get_epoch_sampler(0, train_fraction=fraction)
        epoch = sampler(rng)
        assert np.bincount(dataset.train.y[epoch]).tolist() == counts
        assert previous < set(epoch) == set(sampler(rng))
        previous = set(epoch)
        mixed = dataset.get_epoch_sampler(0.5, train_fraction=fraction)(rng)
        assert set(mixed[mixed < 24]) <= previous
        assert len(mixed) == sampler.size == 2 * (mixed >= 24).sum()
