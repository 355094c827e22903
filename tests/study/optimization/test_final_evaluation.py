"""The selection logic, on a real storage with scripted training results."""

from types import SimpleNamespace

import pytest

from quickstudy.data.sources import load
from quickstudy.study.config.settings import read_settings
from quickstudy.study.optimization.final_evaluation import FinalEvaluation, select_distinct_trials
from quickstudy.study.optimization.study_builder import build_study_spec
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import StudySnapshot, TrialRecord
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls

SETTINGS = read_settings(data="iris", model="mlp", optimizer="adam")
SPEC = build_study_spec(SETTINGS, load(SETTINGS))


def build_seed(seed, epochs, outcome="reached", score=0.9):
    """`epochs` is None for a miss."""
    if epochs is None:
        outcome = "out_of_epochs"
    stop = epochs or 100
    return SeedResult(
        seed=seed,
        outcome=outcome,
        objective_value=epochs or 110,
        stop_epoch=stop,
        epochs_trained=stop,
        score=score,
    )


def build_result(lr, per_seed):
    params = {"model": "mlp", "optimizer": "adam", "lr": lr, "batch_size": 64}
    return TrialResult(params=params, runs=[build_seed(*each) for each in enumerate(per_seed)])


def build_snapshot(rates):
    """The trials rank in the order of `rates`."""
    results = [build_result(lr, [2 + index / 100] * 10) for index, lr in enumerate(rates)]
    trials = [TrialRecord(n, "finished", each.params, each) for n, each in enumerate(results)]
    return StudySnapshot("iris", SPEC, trials, None)


@pytest.fixture
def evaluate(tmp_path):
    def run_evaluation(rates, get_epochs, is_cheap=True):
        def run(params, seeds, _):
            return build_result(params["lr"], [get_epochs(params["lr"], seed) for seed in seeds])

        runner = SimpleNamespace(
            settings=SETTINGS,
            run=run,
            run_batch=lambda batch, *rest: [run(params, *rest) for params in batch],
            is_seed_cheap=lambda *_: is_cheap,
        )
        urls = resolve_storage_urls(*(f"sqlite:///{tmp_path}/{name}.db" for name in "ab"))
        with StudyStorage.start(urls, "iris", SPEC, 1) as storage:
            return FinalEvaluation(runner, storage, build_snapshot(rates), str, str).run()

    return run_evaluation


def test_near_identical_trials_take_one_slot():
    assert select_distinct_trials(build_snapshot([0.01, 0.0101, 0.0102, 0.1])) == [0, 3]


@pytest.mark.parametrize(("is_cheap", "rejected"), [(True, {0, 1, 2, 3}), (False, {0, 1})])
def test_further_trials_are_tried_when_top_trials_miss(evaluate, is_cheap, rejected):
    rates = [0.0001, 0.0003, 0.001, 0.003, 0.01]
    good = rates[len(rejected)]
    outcome = evaluate(rates, lambda lr, _: 3 if lr == good else None, is_cheap)
    assert outcome.final.params["lr"] == good and outcome.rejected.keys() == rejected


@pytest.mark.parametrize(
    ("is_cheap", "slowest", "seed_count"),
    [(True, 3, 100), (True, None, 400), (True, 50, 400), (False, 3, 10), (False, None, 30)],
)
def test_final_evaluation_grows_with_a_long_tail(evaluate, is_cheap, slowest, seed_count):
    outcome = evaluate([0.01], lambda _, seed: 2 if seed % 10 else slowest, is_cheap)
    assert outcome.final.seeds == seed_count


def test_median_of_mostly_missed_seeds_is_a_bound():
    result = build_result(0.01, [2, 3, None, None, None, None])
    assert result.median_is_bound and result.median == 100
    assert not build_result(0.01, [2, 3, None]).median_is_bound


def test_diverged_seed_is_left_out_of_the_mean_score():
    runs = [build_seed(0, 2), build_seed(1, 200, "diverged", score=0.0)]
    assert TrialResult(params={}, runs=runs).score == 0.9
