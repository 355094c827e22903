import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.data.dataset import Split
from quickstudy.study.intervals import (
    get_binomial_interval,
    get_mean_interval,
    get_median_interval,
    get_proportion_interval,
    get_student_interval,
)
from quickstudy.study.workflows.final_model import get_test_interval


def test_intervals_match_reference_values():
    assert get_student_interval([1, 2, 3]) == pytest.approx((-0.4841, 4.4841), abs=1e-4)
    assert get_proportion_interval(0.9, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert get_binomial_interval(10, 10) == pytest.approx((0.6915, 1), abs=1e-4)
    assert get_median_interval(range(1, 11)) == (2, 9)
    assert get_median_interval(range(1, 101)) == (40, 61)


def test_too_few_seeds_give_no_interval():
    assert get_median_interval(range(5)) is None and get_mean_interval(range(99)) is None


@given(st.lists(st.sampled_from([0.5, 1.0, 150.0]), min_size=100, max_size=110))
def test_mean_interval_contains_mean_and_has_width(values):
    low, high = get_mean_interval(values)
    assert 0 <= low < np.mean(values) < high


def test_mean_interval_covers_with_rare_misses():
    rng = np.random.default_rng(0)
    population = np.where(np.arange(1000) < 30, 100, rng.lognormal(0.7, 0.6, 1000))
    intervals = [get_mean_interval(rng.choice(population, 100)) for _ in range(300)]
    assert np.mean([low <= population.mean() <= high for low, high in intervals]) > 0.91


def test_grouped_test_interval_covers_clustered_errors():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 40)
    split = Split(np.zeros((800, 1)), np.arange(800) % 2, groups=groups)
    samples = [rng.random(800) < rng.beta(0.8, 0.2, 20)[groups] for _ in range(100)]
    intervals = [get_test_interval(correct, split, "accuracy") for correct in samples]
    assert sum(low <= 0.8 <= high for low, high in intervals) >= 90
