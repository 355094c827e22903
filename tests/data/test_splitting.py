import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.data.errors import DataError
from quickstudy.data.splitting import split_indices

seeds = st.integers(0, 2**32 - 1)


def are_disjoint(splits, values):
    parts = [set(values[members].tolist()) for members in splits]
    return sum(map(len, parts)) == len(set.union(*parts))


@given(st.lists(st.integers(3, 80), min_size=2, max_size=6), seeds)
def test_every_class_is_split_60_20_20(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    splits, _ = split_indices(y, np.arange(len(y)), seed)
    assert sorted(np.concatenate(splits)) == list(range(len(y)))
    for members, fraction in zip(splits, (0.6, 0.2, 0.2), strict=True):
        found = np.bincount(y[members], minlength=len(counts))
        assert found.min() >= 1
        assert np.abs(found - fraction * np.array(counts)).max() <= 1


@given(seeds, st.integers(2, 5), st.booleans())
def test_splits_share_no_duplicate_and_no_group(seed, classes, grouped):
    y, keys, groups = np.random.default_rng(seed).integers([classes, 300, 12], size=(150, 3)).T
    splits, _ = split_indices(y, keys, seed, groups if grouped else None)
    assert are_disjoint(splits, keys)
    assert are_disjoint(splits, groups) if grouped else sum(map(len, splits)) == 150


def test_split_depends_only_on_the_seed():
    first, again, other = (
        split_indices(np.arange(50) % 2, np.arange(50), n)[0][1] for n in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert set(first) != set(other)


def test_too_few_groups_are_refused():
    with pytest.raises(DataError, match="too few groups"):
        split_indices(np.arange(20) % 2, np.arange(20), 0, np.arange(20) // 10)


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0, 1), st.booleans())
def test_an_epoch_keeps_its_length_at_any_mix(size, extra, mix, redraw):
    epoch = EpochSampler(size, extra, mix, redraw)(np.random.default_rng(0))
    uses = np.bincount(epoch, minlength=size + extra)
    assert (len(epoch), len(uses)) == (size, size + extra)
    assert uses[size:].sum() == round(mix * size)
    assert uses[:size].max() <= 1
    assert np.ptp(uses[size:]) <= 1


@pytest.mark.parametrize("redraw", [True, False])
def test_mix_is_resampled_only_with_redraw(redraw):
    sampler, rng = EpochSampler(50, 50, 0.5, redraw), np.random.default_rng(0)
    assert (set(sampler(rng)) != set(sampler(rng))) == redraw
