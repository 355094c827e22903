from itertools import pairwise
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.models.training.early_stopping import EarlyStoppingTracker, StoppingConfig
from quickstudy.models.training.pruning import truncate_at_prune_step
from quickstudy.models.training.results import (
    SeedTrainingOutput,
    Snapshot,
    StopReason,
    ValidationPoint,
)
from quickstudy.models.training.validation_schedule import split_epoch_into_intervals


@given(st.integers(0, 9), st.integers(2, 5000), st.integers(1, 300), st.booleans())
def test_intervals_partition_the_epoch(epoch, size, batch_size, validate_within_epoch):
    intervals = split_epoch_into_intervals(epoch, size, batch_size, validate_within_epoch)
    steps = [step for interval in intervals for step in pairwise(interval.edges)]
    assert [start for start, _ in steps] == [0] + [stop for _, stop in steps[:-1]]
    assert steps[-1][1] == size and intervals[-1].epochs == epoch + 1
    assert all(stop - start == batch_size for start, stop in steps[:-1])
    assert validate_within_epoch or len(intervals) == 1


def test_validations_start_at_first_step_and_are_at_most_25_percent_apart():
    times = [
        interval.epochs
        for epoch in range(4)
        for interval in split_epoch_into_intervals(epoch, 640_000, 64, True)
    ]
    assert times[0] == 1e-4
    assert all(b <= 1.25 * a + 1.01e-4 for a, b in pairwise(times))


def track_scores(accuracies, loss=1.0, **stopping):
    tracker = EarlyStoppingTracker(0, StoppingConfig(**stopping))
    for epochs, accuracy in accuracies.items():
        assert tracker.is_active
        point = ValidationPoint(float(epochs), loss, accuracy, True)
        tracker.update_state(point, lambda now=epochs: Snapshot(weights=now))
    assert not tracker.is_active
    return tracker.get_output()


def test_miss_penalty_grows_with_distance_from_target():
    near, far = (track_scores({1: 0.3, 2: best}, max_epochs=2) for best in (0.89, 0.5))
    diverged = track_scores({1: 0.95}, loss=float("nan"), max_epochs=2)
    assert 2 < near.objective_value < far.objective_value < diverged.objective_value == 4
    assert (near.outcome, near.epochs) == (StopReason.OUT_OF_EPOCHS, None)
    assert (diverged.outcome, diverged.epochs) == (StopReason.DIVERGED, None)


def test_whole_epochs_is_observed_not_rounded_up():
    run = track_scores({0.5: 0.91, 1: 0.8, 2: 0.92}, count_whole_epochs=True)
    assert (run.epochs, run.whole_epochs, run.epochs_trained, run.weights) == (0.5, 2, 2, 0.5)


def test_early_stopping_keeps_best_weights():
    run = track_scores({1: 0.5, 2: 0.8, 3: 0.7, 4: 0.8}, early_stopping_epochs=2)
    assert (run.outcome, run.weights) == (StopReason.EARLY_STOPPED, 2)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=8), st.floats(0.5, 25))
def test_pruning_gives_lower_bound_and_keeps_trials_below_threshold(hits, prune_threshold):
    runs = [
        SeedTrainingOutput(
            0,
            StopReason.REACHED,
            t,
            t,
            t,
            tuple(ValidationPoint(n + 1, 0, 0, True) for n in range(t)),
        )
        for t in hits
    ]
    truncated = truncate_at_prune_step(runs, prune_threshold)
    lower_bound = fmean(run.objective_value for run in truncated)
    if any(run.outcome is StopReason.PRUNED for run in truncated):
        assert prune_threshold < lower_bound <= fmean(hits)
    else:
        assert lower_bound == pytest.approx(fmean(hits))


@pytest.mark.parametrize(
    ("mode", "target", "near", "far"),
    [("max", 0.9, 0.8, 0.1), ("min", 0.3, 0.4, 9.0), ("max", -1, -2, -9), ("min", -2, -1, 5)],
)
def test_miss_penalty_is_ordered_for_any_mode_and_sign(mode, target, near, far):
    stopping = StoppingConfig(mode=mode, target=target, max_epochs=10)
    assert 10 < stopping.get_miss_penalty(near) < stopping.get_miss_penalty(far) <= 20


def test_screening_interpolates_the_crossing():
    run = track_scores({1: 0.6, 2: 1.0}, screening=True)
    assert (run.objective_value, run.stop_epoch) == (pytest.approx(1.75), 2)


def test_no_target_keeps_the_best_validation():
    run = track_scores({1: 0.5, 2: 0.2, 3: 0.4}, target=None, mode="min", max_epochs=3)
    assert (run.outcome, run.score, run.weights) == (StopReason.OUT_OF_EPOCHS, 0.2, 2)


@pytest.mark.parametrize(
    ("epochs", "score", "exact", "changes", "is_pruned"),
    [
        (0.6, 0.6, True, {}, True),  # 4 times the allowed error needs twice the epochs
        (0.6, 0.8, True, {}, False),
        (0.8, 0.8, True, {}, True),
        (0.5, 0.0, True, {}, False),  # never before half the threshold
        (0.6, 0.6, False, {}, False),
        (0.6, 0.6, True, {"screening": False}, False),
        (0.6, 60.0, True, {"target": 90.0}, False),
        (0.6, 0.6, True, {"target": 0.1, "mode": "min"}, False),
    ],
)
def test_screened_seed_far_from_target_is_pruned_early(epochs, score, exact, changes, is_pruned):
    stopping = StoppingConfig(**{"screening": True, "prune_threshold": 1.0} | changes)
    tracker = EarlyStoppingTracker(0, stopping)
    tracker.update_state(ValidationPoint(epochs, 1.0, score, exact), Snapshot)
    assert tracker.outcome == (StopReason.PRUNED if is_pruned else None)
