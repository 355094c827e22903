import numpy as np
import pytest
from optuna.trial import TrialState

from quickstudy.study import load
from quickstudy.study.optimization.racing import (
    CANDIDATE_COUNT,
    CANDIDATE_SEED_COUNT,
    SURVIVOR_COUNT,
)

# A convolutional network is not stacked on a CPU, so its seeds are raced.
SEARCH = ("search", "digits", "--model=cnn", "--width=4", "--target=0.7", "--max-epochs=6")
SEARCH += ("--seeds=4", "--trials=10", "--accelerator=cpu", "--final-epochs=0", "--json")


@pytest.fixture(scope="module")
def raced(create_workspace):
    workspace = create_workspace()
    return workspace, workspace(*SEARCH).json


def test_only_survivors_get_all_seeds_and_a_value(raced, open_stores):
    workspace, output = raced
    results, stores = load(storage=workspace.storage).results, open_stores(workspace, "digits")
    completed = [trial.number for trial in stores.study.get_trials(states=[TrialState.COMPLETE])]
    assert 1 <= len(completed) <= SURVIVOR_COUNT
    assert sum(result.seeds > 1 for result in results.values()) <= CANDIDATE_COUNT or all(
        result.seeds > 1
        for result in results.values()  # with 8 cores, screening takes 2 seeds
    )
    for trial in stores.study.trials:
        result = results[trial.number]
        assert trial.intermediate_values
        if trial.number in completed:
            assert result.seeds == 4 and not result.is_estimate and trial.value == result.epochs
        else:
            assert trial.state == TrialState.PRUNED and trial.value == float("inf")
            assert not (result.is_estimate and "epochs_at_least" in trial.user_attrs)
    assert output["best"]["trial"] == stores.study.best_trial.number
    assert stores.find_store_mismatches() == []


def test_completed_value_equals_train_on_the_same_seeds(raced, workspace):
    snapshot = load(storage=raced[0].storage)
    result = snapshot.results[snapshot.ranking[0]]
    flags = [f"--{name}={result.params[name]}" for name in ("optimizer", "lr", "ema")]
    trained = workspace("train", *SEARCH[1:7], "--accelerator=cpu", *flags, "--json").json
    assert trained["per_seed"] == result.per_seed


@pytest.mark.parametrize(("module", "call_count"), [("trial_loop", 4), ("racing", 7)])
def test_killed_race_resumes_to_the_same_results(raced, workspace, module, call_count):
    before = (
        f"from quickstudy.study.optimization import {module} as module\n"
        "def store(*arguments, calls=[], original=module.store_result, **keywords):\n"
        "    calls.append(original(*arguments, **keywords))\n"
        f"    if len(calls) == {call_count}: os.kill(os.getpid(), 9)\n"
        "module.store_result = store"
    )
    assert workspace(*SEARCH, before=before).code == -9
    assert workspace(*SEARCH).json["best"]["per_seed"] == raced[1]["best"]["per_seed"]
    resumed, expected = (load(storage=each.storage).results for each in (workspace, raced[0]))
    assert [(r.params, r.per_seed) for r in resumed.values()] == [
        (r.params, r.per_seed) for r in expected.values()
    ]


@pytest.mark.parametrize(("row_count", "is_raced"), [(500, False), (10_000, True)])
def test_stacked_seeds_are_raced_only_on_a_large_table(workspace, row_count, is_raced):
    x = np.random.default_rng(0).normal(size=(row_count, 4))
    np.savez(workspace.path / "rows.npz", x=x, y=x[:, 0] > x[:, 1])
    flags = ("--trials=6", "--max-epochs=5", "--accelerator=cpu", "--final-epochs=0", "--json")
    best = workspace("search", "rows.npz", *flags).json["best"]
    results = load(storage=workspace.storage).results.values()
    assert any(result.is_estimate for result in results) == is_raced
    assert min(result.seeds for result in results) == (CANDIDATE_SEED_COUNT if is_raced else 10)
    assert (best["seeds"] < 100) == is_raced
