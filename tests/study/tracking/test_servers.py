"""Searches on a real PostgreSQL server and a real MLflow tracking server."""

import os
import signal

import optuna
import pytest
from audit import find_store_mismatches
from mlflow import MlflowClient
from servers import (
    PASSWORD,
    find_free_port,
    find_postgres_directory,
    start_mlflow_server,
    start_postgres,
)

IRIS = ("search", "iris", "--seeds", "3", "--final-seeds", "6", "--json")
ROWS = "petal width,petal length,sepal width,sepal length\n0.2,1.4,3.5,5\n"
CREDENTIALS = f"me@corp.example:{PASSWORD}%20x"


def count_password_leaks(workspaces, commands):
    files = [path for each in workspaces for path in each.path.rglob("*") if path.is_file()]
    texts = [path.read_bytes() for path in files] + [(c.out + c.err).encode() for c in commands]
    return sum(PASSWORD.encode() in text for text in texts)


@pytest.mark.skipif(not find_postgres_directory(), reason="PostgreSQL is not installed")
def test_commands_share_study_on_servers_when_one_is_killed(create_workspace):
    server, machines = create_workspace(), [create_workspace(None) for _ in range(4)]
    with start_postgres() as storage, start_mlflow_server(server.path) as url:
        tracking = url.replace("://", f"://{CREDENTIALS}@")
        search = (*IRIS, "--trials", 24, "--storage", storage, "--tracking-uri", tracking)
        commands = [machine.start(*search) for machine in machines[:3]]
        killed, *survivors = commands
        os.killpg(killed.wait_until("trial ").process.pid, signal.SIGKILL)
        outputs = [command.wait().json for command in survivors]
        assert all(each["trials"] == 24 and each["best"] == outputs[0]["best"] for each in outputs)
        assert find_store_mismatches(storage, url, "iris") == []
        study = optuna.load_study(study_name="iris", storage=storage)
        assert len({str(trial.params) for trial in study.trials}) == 24
        assert PASSWORD not in str(optuna.storages.RDBStorage(storage).get_study_system_attrs(1))

        (machines[3].path / "rows.csv").write_text(ROWS)
        environment = {"OPTUNA_STORAGE": storage, "MLFLOW_TRACKING_URI": tracking}
        prediction = machines[3]("predict", "iris", "rows.csv", "--json", environment=environment)
        assert prediction.json[0]["label"] == "setosa"
        deletion = machines[3]("delete", "iris", "--yes", "--json", environment=environment)
        assert deletion.json["runs"] > 24 and not optuna.get_all_study_names(storage)
        assert MlflowClient(url).get_experiment_by_name("iris") is None
        assert not list(server.path.rglob("MLmodel"))
    unreachable = machines[3](*search)
    assert unreachable.code == 1 and "refused" in unreachable.err
    commands += [prediction, deletion, unreachable]
    assert count_password_leaks([server, *machines], commands) == 0


def test_runs_are_backfilled_after_outage(create_workspace):
    server, workspace, port = create_workspace(), create_workspace(None), find_free_port()
    search = (*IRIS, "--tracking-uri", f"http://{CREDENTIALS}@127.0.0.1:{port}")
    offline = workspace(*search, "--trials", 4)
    assert offline.json["best"] and offline.json["model"]["uri"] is None
    assert "will be backfilled" in offline.err

    command = workspace.start(*search, "--trials", 5000).wait_until("will be backfilled")
    os.kill(command.process.pid, signal.SIGSTOP)
    with start_mlflow_server(server.path, port) as url:
        os.kill(command.process.pid, signal.SIGCONT)
        os.kill(command.wait_until("MLflow is back").process.pid, signal.SIGTERM)
        assert command.wait().code == 143
        assert workspace(*search, "--trials", 4).json["model"]["uri"]
        assert find_store_mismatches(workspace.storage, url, "iris") == []
    assert count_password_leaks([server, workspace], [offline, command]) == 0
