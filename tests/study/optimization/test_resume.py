import os
import signal

import optuna
import psutil
import pytest
from kills import run_random_kills
from optuna.trial import TrialState

from quickstudy.study import load

IRIS = ("search", "iris", "--seeds", "3", "--json")
# The third trial hangs for as long as the file `hold` exists.
HANG = "while len(x) == 33 and os.path.exists('hold'): open('held', 'w').close(); time.sleep(0.02)"


@pytest.fixture
def start_blocked_search(workspace, network, open_stores):
    """A search that is stuck in trial 2, with its arguments."""
    search = (*IRIS, "--max-epochs", 20, "--model", network(HANG))
    workspace(*search, "--trials", 2)
    open_stores(workspace).study.enqueue_trial({"batch_size": 33})
    (workspace.path / "hold").touch()

    def start(*more):
        command = workspace.start(*search, "--trials", 5, *more).wait_until(
            (workspace.path / "held").exists
        )
        command.wait_until(
            lambda: any(r.info.status == "RUNNING" for r in open_stores(workspace).runs("trial"))
        )
        return command, (*search, "--trials", 5)

    return start


@pytest.mark.parametrize(
    ("send", "number", "code", "workers"),
    [
        (os.killpg, signal.SIGINT, 130, 1),
        (os.kill, signal.SIGTERM, 143, 2),
        (os.killpg, signal.SIGTERM, 143, 1),
        (os.kill, signal.SIGKILL, -9, 2),
    ],
)
def test_interrupted_search_resumes_with_same_params(
    workspace, start_blocked_search, open_stores, send, number, code, workers
):
    command, search = start_blocked_search("--workers", workers)
    stores, processes = open_stores(workspace), command.get_child_processes()
    before = stores.study.trials
    send(command.process.pid, number)
    assert command.wait().code == code and command.out == ""
    psutil.wait_procs(processes, 5 if number == signal.SIGKILL else 1)
    assert command.get_child_processes() == []
    if number != signal.SIGKILL:
        assert "Best so far" in command.err
        assert not stores.study.get_trials(states=[TrialState.RUNNING])
        assert "RUNNING" not in {r.info.status for r in stores.runs("trial") + stores.runs("study")}

    (workspace.path / "hold").unlink()
    assert workspace(*search).json["trials"] == 5
    after = stores.study.trials
    assert after[:2] == before[:2] and after[2].params == before[2].params
    assert stores.find_store_mismatches() == []


def test_concurrent_search_skips_running_trial_and_reports_same_best(
    workspace, start_blocked_search, open_stores
):
    first, search = start_blocked_search()
    second = workspace.start(*search).wait_until("Resuming after")
    assert open_stores(workspace).study.trials[2].state == TrialState.RUNNING
    (workspace.path / "hold").unlink()
    assert first.wait().json["best"] == second.wait().json["best"]
    assert open_stores(workspace).find_store_mismatches() == []


def test_workers_share_prune_threshold_during_trial(workspace, network, open_stores):
    study = optuna.create_study(study_name="iris", storage=workspace.storage)
    # Its own trial would run for an hour. It starts before there is any prune threshold.
    study.enqueue_trial({"model": network("time.sleep(0.02)"), "lr": 1e-9})
    study.enqueue_trial({"model": "mlp", "optimizer": "adam", "lr": 0.05})
    flags = ("--model", "mlp,net.py:build", "--max-epochs", 100_000, "--workers", 2)
    assert workspace(*IRIS, *flags, "--trials", 2).json["best"]["trial"] == 1
    assert (
        study.trials[0].state == TrialState.PRUNED
        and open_stores(workspace).find_store_mismatches() == []
    )


def test_concurrent_searches_create_one_study(create_workspace, open_stores):
    workspace = create_workspace(None)
    commands = [workspace.start(*IRIS, "--trials", 12) for _ in range(3)]
    outputs = [command.wait().json for command in commands]
    assert outputs[0] == outputs[1] == outputs[2] and outputs[0]["trials"] == 12
    stores = open_stores(workspace)
    assert len({str(trial.params) for trial in stores.study.trials}) == 12
    assert len(stores.runs("winner")) == 1 and stores.find_store_mismatches() == []


@pytest.mark.parametrize(
    "patched_method",
    [
        "MlflowClient.log_batch",
        "MlflowClient.finalize_logged_model",
        "StudyStorage.load_evaluations",
    ],
)
def test_resume_recovers_from_kill_during_write(workspace, iris_study, open_stores, patched_method):
    before = (
        "from mlflow import MlflowClient; "
        "from quickstudy.study.storage.study_storage import StudyStorage\n"
        f"{patched_method} = lambda *a, **k: os.killpg(0, 9)"
    )
    assert workspace(*IRIS, "--trials", 8, before=before).code == -9
    assert "no saved model yet" in workspace("predict", "iris", "rows.csv").err
    output = workspace(*IRIS, "--trials", 8).json
    assert output["best"]["per_seed"] == iris_study[1].json["best"]["per_seed"]
    stores = open_stores(workspace)
    assert stores.client.get_logged_model(output["model"]["uri"][8:]).status == "READY"
    assert stores.find_store_mismatches() == []


def test_random_kills_lose_no_trial():
    found = run_random_kills(3)
    assert (found["lost or changed"], found["doubled"], found["faults"]) == (0, 0, [])
    assert found["same as an undisturbed study"]


def test_enqueued_trials_run_and_invalid_ones_fail(finished, open_stores):
    stores = open_stores(finished)
    stores.study.enqueue_trial({"model": "mlp", "optimizer": "sgd", "lr": 0.123456})
    stores.study.enqueue_trial({"optimizer": "adagrad"})
    stores.study.enqueue_trial({"lr": -1})
    assert finished(*IRIS, "--trials", 8).json["trials"] == 11
    good, unknown, negative = stores.study.trials[8:]
    assert (good.params["optimizer"], good.params["lr"]) == ("sgd", 0.123456)
    assert "adagrad" in unknown.user_attrs["error"] and "--lr" in negative.user_attrs["error"]
    assert stores.find_store_mismatches() == []


def test_external_trials_are_ignored(finished, open_stores):
    study = open_stores(finished).study
    study.tell(study.ask(), 1e-9)
    study.ask()
    output = finished(*IRIS, "--trials", 9).json
    assert output["trials"] == 9 and output["best"]["trial"] != 8
    assert study.trials[9].state == TrialState.RUNNING


def test_resume_accepts_wider_range_and_reordered_choices(finished, open_stores):
    wider = ("--lr", "1e-6:100", "--model", "perceptron,mlp", "--trials", 10)
    assert finished(*IRIS, *wider).json["trials"] == 10
    assert open_stores(finished).find_store_mismatches() == []


def test_trial_that_kills_the_search_fails_after_three_attempts(workspace, open_stores):
    before = (
        "from quickstudy.study.optimization.trial_runner import TrialRunner as Runner\n"
        "def run_batch(self, batch, *rest, original=Runner.run_batch):\n"
        "    if any(params['optimizer'] == 'adam' for params in batch): os.kill(os.getpid(), 9)\n"
        "    return original(self, batch, *rest)\n"
        "Runner.run_batch = run_batch"
    )
    search = (*IRIS, "--trials", 2, "--final-seeds", 3)
    assert [workspace(*search, before=before).code for _ in range(4)] == [-9, -9, -9, 0]
    fatal, other = open_stores(workspace).study.trials
    assert "died 3 times" in fatal.user_attrs["error"] and other.state == TrialState.COMPLETE


def test_values_outside_the_stored_log_scale_are_trained(workspace, open_stores):
    search = (*IRIS, "--model=mlp", "--final-epochs=0", "--final-seeds=3")
    workspace(*search, "--weight-decay=1e-5:0.1", "--trials=2")
    open_stores(workspace).study.enqueue_trial({"weight_decay": 0})
    assert workspace(*search, "--weight-decay=0:0.1", "--trials=5").json["trials"] == 5
    results = load(storage=workspace.storage).results
    assert results[2].params["weight_decay"] == 0 and not any(r.error for r in results.values())
