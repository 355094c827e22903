import json
import math
from operator import truediv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from quickstudy.study.reproductions.estimates import (
    UNKNOWN,
    Estimate,
    SeedValues,
    get_maximum,
    get_minimum,
    to_estimate,
)
from quickstudy.study.reproductions.verdicts import (
    Criterion,
    SourceClaim,
    decide_verdict,
    format_estimate,
)

PASSES, FAILS, OPEN = (
    Criterion("x", "1", estimate, 0, 2) for estimate in (to_estimate(1), to_estimate(3), UNKNOWN)
)


@pytest.mark.parametrize(
    ("estimate", "passes"),
    [
        (Estimate(15, 10, 20), True),
        (Estimate(15, 9.9, 20), None),
        (Estimate(21, 19, 23), None),
        (Estimate(22, 20.1, 24), False),
        (Estimate(5, 1, 9.9), False),
        (Estimate(15, 14), None),
        (Estimate(25, 24), False),
        (UNKNOWN, None),
    ],
)
def test_criterion_is_decided_by_whole_interval(estimate, passes):
    assert Criterion("x", "15", estimate, 10, 20).passes is passes


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ([PASSES, PASSES], "holds"),
        ([PASSES, FAILS], "partly"),
        ([PASSES, FAILS, OPEN], "partly"),
        ([FAILS], "does not hold"),
        ([FAILS, OPEN], "does not hold"),
        ([PASSES, OPEN], "inconclusive"),
        ([], "inconclusive"),
    ],
)
def test_decide_verdict_combines_criteria(criteria, expected):
    assert decide_verdict(criteria) == expected


def test_claim_is_inconclusive_below_min_seeds():
    claim = SourceClaim("X1", "text", "rule", lambda _: [PASSES])
    assert [claim.evaluate_claim(None, seeds).verdict for seeds in (2, 3)] == [
        "inconclusive",
        "holds",
    ]


def test_non_finite_values_are_null_in_json():
    claim = SourceClaim(
        "X1", "text", "rule", lambda _: [OPEN, Criterion("y", "1", Estimate(3, 2), maximum=1)]
    )
    criteria = json.loads(json.dumps(claim.evaluate_claim(None, 10).as_json(), allow_nan=False))[
        "parts"
    ]
    assert [(criterion["value"], criterion["interval"]) for criterion in criteria] == [
        (None, [None, None]),
        (3, [2, None]),
    ]


def test_format_estimate_marks_bounds():
    assert format_estimate(Estimate(5, 4, 6), "%") == "5% (4 to 6)"
    assert format_estimate(SeedValues([20, 25, 25], is_censored=True).mean).startswith("≥ 23.3")
    assert format_estimate(Estimate(2, high=3)).startswith("≤ 2")
    assert format_estimate(Estimate(2)) == format_estimate(UNKNOWN) == "not determined"


def test_difference_matches_paired_t_interval():
    a, b = [3, 9, 4, 8], [5, 9, 7, 12]
    actual = SeedValues(a) - SeedValues(b)
    assert (actual.low, actual.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), budget=st.integers(1, 30))
def test_censored_ratio_interval_contains_uncensored_ratio(seed, budget):
    a, b = np.random.default_rng(seed).integers(1, 30, (2, 5))
    true = (SeedValues(a) / SeedValues(b)).value
    seen = truediv(
        *(SeedValues(np.minimum(each, budget), (each > budget).any()) for each in (a, b))
    )
    assert seen.low - 1e-9 <= true <= seen.high + 1e-9
    assert math.isinf(seen.high) == (a > budget).any()


def test_maximum_and_minimum_keep_unbounded_endpoints():
    measured, bound = Estimate(5, 4, 6), Estimate(3, 2)
    assert get_maximum([measured, bound]) == Estimate(5, 4)
    assert get_minimum([measured, bound]) == Estimate(3, 2, 6)
    assert get_maximum([]) is UNKNOWN
