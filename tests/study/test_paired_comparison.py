import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from quickstudy.study.paired_comparison import compare_ratios, estimate_shift

SIMULATION_COUNT = 200


def simulate_costs(rng, factors, seed_count, deviation, miss_rate):
    """Return log-normal epochs on a validation grid, independent across groups, with misses."""
    epochs = np.outer(factors, np.ones(seed_count))
    epochs = np.ceil(20 * epochs * rng.lognormal(0, deviation, epochs.shape)) / 10
    return np.where(rng.random(epochs.shape) < miss_rate, math.inf, epochs)


def get_slower_rate(factors, *arguments):
    rng = np.random.default_rng(0)
    comparisons = (
        compare_ratios(simulate_costs(rng, factors, *arguments)) for _ in range(SIMULATION_COUNT)
    )
    return np.mean([any(group.verdict == "slower" for group in each) for each in comparisons])


SCENARIOS = [(16, 0.35, 0), (100, 0.8, 0.03)]  # seed count, deviation of log epochs, miss rate


@pytest.mark.parametrize("scenario", [*SCENARIOS, (4, 0.35, 0)])
@pytest.mark.parametrize("group_count", [2, 4])
def test_equivalent_groups_are_rarely_called_slower(scenario, group_count):
    limit = stats.binom.ppf(0.99, SIMULATION_COUNT, 0.05) / SIMULATION_COUNT
    assert get_slower_rate([1] * group_count, *scenario) <= limit


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_true_ratio_of_one_and_a_half_is_detected(scenario):
    assert get_slower_rate([1, 1.5], *scenario) >= 0.8


@pytest.mark.parametrize("seed_count", [6, 10, 20, 45])
def test_interval_inverts_exact_signed_rank_test(seed_count):
    a, b = np.random.default_rng(seed_count).normal(size=(2, seed_count))
    _, (low, high) = estimate_shift(a, b, 0.05)
    for outside in (low - 1e-9, high + 1e-9):
        assert 0.025 < stats.wilcoxon(a - b - outside, method="exact").pvalue <= 0.05


def test_pairing_removes_variation_between_seeds():
    fast = np.geomspace(1, 100, 10)
    slow, best = compare_ratios([1.1 * fast, fast])
    assert (best.verdict, best.estimate, best.interval) == ("best", 1, (1, 1))
    assert slow.verdict == "slower"
    assert (slow.estimate, *slow.interval) == pytest.approx((1.1, 1.1, 1.1))


def test_interval_widens_with_group_count():
    costs = simulate_costs(np.random.default_rng(0), [1, 2, 3, 4], 20, 0.3, 0)
    pair, family = compare_ratios(costs[:2])[1], compare_ratios(costs)[1]
    assert family.interval[0] < pair.interval[0] < pair.interval[1] < family.interval[1]


def test_missed_groups_get_no_ratio():
    costs = [[5.0] * 10, [1.0] * 5 + [math.inf] * 5, []]
    comparisons = compare_ratios(costs)
    assert [each.verdict for each in comparisons] == ["best", "missed", "missed"]
    assert {(each.estimate, each.interval) for each in comparisons[1:]} == {(None, None)}
    assert [each.verdict for each in compare_ratios(costs[1:])] == ["missed", "missed"]


def test_frequent_misses_leave_ratio_unbounded():
    _, unreliable = compare_ratios([[1.0] * 20, [2.0] * 12 + [math.inf] * 8])
    assert (unreliable.verdict, unreliable.estimate) == ("slower", math.inf)
    assert unreliable.interval == pytest.approx((2, math.inf))


def test_one_seed_decides_nothing():
    _, slow = compare_ratios([[1.0], [9.0]])
    assert (slow.verdict, slow.interval) == ("tied", (0, math.inf))


@given(st.data(), st.integers(1, 12))
def test_estimate_lies_in_interval_for_any_costs(data, seed_count):
    costs = st.lists(
        st.sampled_from([0.5, 1, 3, math.inf]), min_size=seed_count, max_size=seed_count
    )
    comparisons = compare_ratios(data.draw(st.lists(costs, min_size=2, max_size=4)))
    measured = [each for each in comparisons if each.verdict != "missed"]
    assert sum(each.verdict == "best" for each in measured) == bool(measured)
    assert all(each.interval[0] <= each.estimate <= each.interval[1] for each in measured)
