"""What the MLflow runs and models hold, and the process that writes them."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.pyfunc import save_model

from quickstudy.study import load
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.artifact_paths import find_model_directory
from quickstudy.study.tracking.process import TrackingError, start_mlflow_process
from quickstudy.study.tracking.run_data import get_run_metrics, get_score_name, to_mlflow_key
from quickstudy.study.tracking.study_logger import log_train_run, track_study
from quickstudy.study.workflows.manage_studies import delete_study


def package_empty_model(directory):
    save_model(directory / "model", loader_module="loader", pip_requirements=["numpy"])
    return directory / "model"


def replace_evaluation(spec, **fields):
    return spec.model_copy(update={"evaluation": spec.evaluation.model_copy(update=fields)})


def test_model_has_own_metrics_and_source_run(iris_study):
    workspace, command = iris_study
    client, expected = MlflowClient(workspace.tracking), command.json["model"]
    model = client.get_logged_model(expected["uri"].removeprefix("models:/"))
    metrics = {metric.key: metric.value for metric in model.metrics}
    assert metrics["test_accuracy"] == expected["test_accuracy"]
    assert client.get_run(model.source_run_id).data.metrics == metrics
    assert f"trial {command.json['best']['trial']}" in model.tags["mlflow.note.content"]


def test_new_model_marks_old_one_replaced_and_omits_project_files(finished, monkeypatch):
    monkeypatch.chdir(finished.path)
    for name in ("pyproject.toml", "uv.lock"):
        Path(name).write_text("# token")
    urls = resolve_storage_urls(finished.storage, finished.tracking)
    with StudyStorage.open(urls, "iris") as storage, track_study(storage, print) as logger:
        outcome = storage.get_attr("outcome")
        uris = [outcome["model"]["uri"], logger.log_model(package_empty_model, {"lr": 0.1})]
        storage.set_attr("outcome", outcome | {"model": outcome["model"] | {"uri": uris[1]}})
        directory = find_model_directory(urls, uris[1].removeprefix("models:/"))
        assert not {"pyproject.toml", "uv.lock"} & {path.name for path in directory.rglob("*")}
        assert logger.has_model(uris[1])
        (directory / "MLmodel").unlink()
        assert not logger.has_model(uris[1])
    client = MlflowClient(finished.tracking)
    models = [client.get_logged_model(uri.removeprefix("models:/")) for uri in uris]
    assert [model.tags["quickstudy.status"] for model in models] == ["replaced", "current"]


def test_artifacts_stay_in_directory_with_percent_sign(finished, tmp_path, monkeypatch):
    (directory := tmp_path / "My%20Project").mkdir()
    monkeypatch.chdir(directory)
    urls = resolve_storage_urls(finished.storage)
    with StudyStorage.open(urls, "iris") as storage, track_study(storage, print) as logger:
        uri = logger.log_model(package_empty_model, {})
        assert logger.has_model(uri)
    assert list(tmp_path.iterdir()) == [directory]
    monkeypatch.chdir(directory.rename(tmp_path / "A%41 b"))
    urls = resolve_storage_urls(finished.storage)
    assert (find_model_directory(urls, uri.removeprefix("models:/")) / "MLmodel").is_file()
    delete_study(urls, "iris")
    assert not list(tmp_path.rglob("MLmodel"))


def test_older_database_is_refused_before_anything_is_stored(workspace):
    with closing(sqlite3.connect(path := workspace.path / "mlflow.db")) as database, database:
        database.execute("update alembic_version set version_num = '451aebb31d03'")
    content = path.read_bytes()
    for name in ("search", "train", "ui"):
        command = workspace(name, *["iris"] * (name != "ui"))
        assert command.code == 2 and "mlflow db upgrade" in command.err
    assert path.read_bytes() == content and not (workspace.path / "optuna.db").exists()


def test_tracking_leaves_callers_environment_and_modules_alone(finished):
    script = (
        "import os, sys\n"
        "from quickstudy.study.storage.study_storage import StudyStorage\n"
        "from quickstudy.study.storage.urls import resolve_storage_urls\n"
        "from quickstudy.study.tracking.study_logger import track_study\n"
        "storage, before = StudyStorage.open(resolve_storage_urls(), 'iris'), dict(os.environ)\n"
        "with track_study(storage, sys.exit): pass\n"
        "assert os.environ == before and not {'mlflow', 'torch'} & set(sys.modules)\n"
    )
    environment = {key: value for key, value in os.environ.items() if "MLFLOW" not in key}
    subprocess.run([sys.executable, "-c", script], cwd=finished.path, env=environment, check=True)


def test_mlflow_process_reports_errors_and_restarts_after_kill(workspace):
    with start_mlflow_process(workspace.tracking) as process:
        with pytest.raises(TrackingError, match=r"http://me:\*\*\*@host"):
            process.call(int, "http://me:secret@host")
        first_pid = process.call(os.getpid)
        with pytest.raises(TrackingError, match="died"):
            process.call(partial(os.kill, first_pid, signal.SIGKILL))
        assert process.call(os.getpid) not in (first_pid, os.getpid())


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", ["val_accuracy", "test_accuracy"]),
        ("balanced", ["val_accuracy", "test_accuracy"]),
        ("f1", ["val_f1", "test_f1"]),
        ("val/acc@5", ["val/acc_5", "test_acc_5"]),
    ],
)
def test_score_names_follow_metric(iris_study, metric, expected):
    spec = replace_evaluation(load(storage=iris_study[0].storage).spec, metric=metric)
    assert [get_score_name(spec, split) for split in ("val", "test")] == expected


def test_metrics_separate_measurements_from_estimates_and_scores(iris_study):
    snapshot = load(storage=iris_study[0].storage)

    def get_metrics(result, spec):
        return {name: value for name, value, _ in get_run_metrics(result, spec)}

    measured = get_metrics(snapshot.best, snapshot.spec)
    assert measured["median_epochs"] == snapshot.best.median
    estimated = get_metrics(snapshot.best.model_copy(update={"is_estimate": True}), snapshot.spec)
    assert not {"epochs_to_target", "epochs_at_least", "median_epochs"} & estimated.keys()
    scored = get_metrics(
        snapshot.best, replace_evaluation(snapshot.spec, objective="score", target=None)
    )
    assert scored["score"] == pytest.approx(snapshot.best.score)
    assert not {"epochs_to_target", "reached", "seed_epochs"} & scored.keys()


def test_run_accepts_any_param_and_metric_name(finished):
    snapshot = load(storage=finished.storage)
    params = {"model.größe": None, "data.a%b": True, "../x": "y" * 9000}
    result = snapshot.best.model_copy(update={"params": params})
    spec = replace_evaluation(snapshot.spec, metric="val//top@5%")
    urls = resolve_storage_urls(finished.storage, finished.tracking)
    run_id = log_train_run(urls, "iris", spec, result, pytest.fail)
    logged = MlflowClient(finished.tracking).get_run(run_id).data.params
    assert set(map(to_mlflow_key, params)) <= logged.keys()
