import os
import shutil
import sqlite3
import time
from contextlib import closing

import mlflow
import pandas as pd
import psutil
import pytest
from optuna.trial import TrialState
from servers import find_free_port

IRIS = ("search", "iris", "--seeds", "3", "--json")
ROWS = "sepal length (cm),sepal width (cm),petal length (cm),petal width (cm)\n5,3.5,1.4,0.2\n"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise ValueError('my bug')", "ValueError: my bug"),
        ("torch.empty(2**46)", "allocate memory"),
        ("os._exit(1)", "process died"),
    ],
)
def test_failed_trial_is_recorded_and_search_continues(
    workspace, network, open_stores, fault, reason
):
    command = workspace(*IRIS, "--trials", 5, "--model", f"{network(fault)},mlp")
    assert command.json["best"]["params"]["model"] == "mlp" and reason in command.err
    stores = open_stores(workspace)
    failed = stores.study.get_trials(states=[TrialState.FAIL])
    assert failed and all(reason in trial.user_attrs["error"] for trial in failed)
    assert stores.find_store_mismatches() == []


def test_search_stops_after_consecutive_failures_and_resumes_after_fix(
    workspace, network, open_stores
):
    command = workspace(*IRIS, "--trials", 7, "--model", network("1 / 0"))
    assert command.code == 1 and "ZeroDivisionError" in command.err.splitlines()[-1]
    assert (
        len(open_stores(workspace).study.trials) == 6
        and open_stores(workspace).find_store_mismatches() == []
    )
    assert workspace(*IRIS, "--trials", 7, "--model", network("pass")).json["trials"] == 7


def test_result_is_printed_when_report_is_unwritable(finished):
    (report := finished.path / "iris-report.html").unlink()
    report.mkdir()
    command = finished(*IRIS, "--trials", 8)
    assert command.json["best"] and command.json["report"].endswith("iris-report-2.html")
    before = (
        "from quickstudy.study.workflows import search\n"
        "def fail(*_): raise search.InputError('cannot write')\n"
        "search.publish_study = fail"
    )
    command = finished(*IRIS, "--trials", 8, before=before)
    assert command.json["best"] and "No report" in command.err


def test_train_gives_its_result_while_mlflow_is_down(workspace):
    down = f"http://127.0.0.1:{find_free_port()}"
    command = workspace("train", "iris", "--lr", 0.01, "--tracking-uri", down, "--json")
    assert command.json["reached"] == 10 and "not tracked" in command.err


def test_a_search_waits_while_its_databases_are_read(finished, open_stores):
    readers = [sqlite3.connect(finished.path / name) for name in ("optuna.db", "mlflow.db")]
    for reader in readers:
        reader.execute("begin")
        reader.execute("select * from sqlite_master").fetchall()
    command = finished.start(*IRIS, "--trials", 10)
    time.sleep(6)  # longer than SQLite waits by default
    for reader in readers:
        reader.close()
    assert command.wait().json["trials"] == 10
    assert open_stores(finished).find_store_mismatches() == []


def test_a_deleted_experiment_is_restored(finished, open_stores):
    stores = open_stores(finished)
    stores.client.delete_experiment(stores.experiment)
    assert "restored" in finished(*IRIS, "--trials", 9).err
    assert stores.find_store_mismatches() == []


def test_a_lost_mlflow_store_is_rebuilt_with_its_model(finished, iris_study, open_stores):
    (finished.path / "mlflow.db").unlink()
    shutil.rmtree(finished.path / "mlruns")
    (finished.path / "rows.csv").write_text(ROWS)
    assert "run the search again" in finished("predict", "iris", "rows.csv").err
    model = finished(*IRIS, "--trials", 8).json["model"]
    assert model["test_accuracy"] == iris_study[1].json["model"]["test_accuracy"]
    assert finished("predict", "iris", "rows.csv", "--json").json[0]["label"] == "setosa"
    runs = open_stores(finished).runs("trial")
    assert sorted(int(run.data.tags["optuna.trial_number"]) for run in runs) == list(range(8))


def test_full_disk_is_reported_without_data_loss(finished, open_stores):
    before = open_stores(finished).study.trials
    size = (finished.path / "optuna.db").stat().st_size
    limit_file_size = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    )
    command = finished(*IRIS, "--trials", 30, before=limit_file_size)
    assert command.code == 1 and "disk" in command.err.splitlines()[-1]
    assert finished(*IRIS, "--trials", 20).json["trials"] == 20
    assert (
        open_stores(finished).study.trials[:8] == before
        and open_stores(finished).find_store_mismatches() == []
    )


def test_read_only_directory_fails_search_but_allows_predict(finished):
    (finished.path / "rows.csv").write_text(ROWS)
    for path in (*finished.path.rglob("*"), finished.path):
        path.chmod(0o555)
    # Root writes anywhere until it gives up its capabilities.
    drop_capabilities = (
        "import ctypes; ctypes.CDLL(None).capset((ctypes.c_uint * 2)(0x20080522), bytes(24))"
    )
    options = {"before": drop_capabilities} if os.geteuid() == 0 else {}
    command = finished(*IRIS, "--trials", 9, **options)
    assert command.code == 1 and "cannot write" in command.err
    assert finished("predict", "iris", "rows.csv", "--json", **options).json[0]["label"] == "setosa"


def test_a_moved_study_resumes_and_predicts(workspace, create_workspace, open_stores, monkeypatch):
    workspace(*IRIS, "--trials", 3)
    moved = create_workspace(workspace.path)
    shutil.rmtree(workspace.path)
    (moved.path / "rows.csv").write_text(ROWS)
    assert moved("predict", "iris", "rows.csv", "--json").json[0]["label"] == "setosa"
    uri = moved(*IRIS, "--trials", 4).json["model"]["uri"]
    assert not workspace.path.exists() and open_stores(moved).find_store_mismatches() == []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", moved.tracking)
    outputs = mlflow.pyfunc.load_model(uri).predict(pd.read_csv(moved.path / "rows.csv"))
    assert outputs["label"].tolist() == ["setosa"]


def test_a_newer_format_is_refused_untouched(finished, open_stores):
    (model,) = finished.path.rglob("model.json")
    model.write_text(model.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "model has format 3" in finished("predict", "iris", "rows.csv").err
    open_stores(finished).study.set_user_attr("format_version", 3)
    before = finished.dump()
    for arguments in ((*IRIS, "--trials", 9), ("report",), ("predict", "iris", "rows.csv")):
        command = finished(*arguments)
        assert command.code == 2 and "has format 3" in command.err
    assert finished.dump() == before


def test_memory_and_open_files_stay_flat_over_300_trials(workspace):
    quick = ("--seeds", 1, "--max-epochs", 1, "--sampler", "random", "--trials", 320)
    command, usage = workspace.start("search", "iris", *quick), []
    for trial in (60, 300):
        command.wait_until(f"trial {trial}:")
        processes = [psutil.Process(command.process.pid), *command.get_child_processes()]
        usage.append(
            (
                sum(p.memory_info().rss for p in processes),
                sum(p.num_fds() for p in processes),
            )
        )
    (memory, files), (later_memory, later_files) = usage
    assert later_memory < memory + 36e6 and later_files <= files + 6
    assert command.wait().code == 0
    with closing(os.scandir(workspace.path / ".optuna.db.locks")) as locks:
        assert len(list(locks)) < 20


def test_study_with_only_failed_trials_does_not_block_its_name(workspace, network):
    assert workspace(*IRIS, "--trials", 2, "--model", network("1 / 0")).code == 1
    assert workspace(*IRIS, "--trials", 2, "--final-seeds", 3).json["best"]
