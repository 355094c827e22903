"""A study in any released format opens, predicts and resumes, also after a rename."""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import pytest
from optuna_dashboard import wsgi

FIXTURES = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def released_study(request, create_workspace):
    workspace = create_workspace(request.param)
    for name in ("optuna", "mlflow"):
        with closing(sqlite3.connect(workspace.path / f"{name}.db")) as database:
            database.execute("pragma synchronous=0")
            database.executescript((request.param / f"{name}.sql").read_text())
    return workspace


def assert_predicts_and_reports(workspace, name, *flags):
    predictions = workspace("predict", name, "flowers.csv", "--json", *flags).json
    expected = json.loads((workspace.path / "answers.json").read_text())
    assert predictions == [pytest.approx(prediction, abs=1e-5) for prediction in expected]
    assert workspace("report", name, "--json", *flags).json["path"].endswith("-report.html")


def resume_search(workspace, trial_count, *flags):
    search = workspace("search", "--config=study.toml", "--trials", trial_count, "--json", *flags)
    assert search.json["trials"] == trial_count


def test_released_study_is_read_without_writes_and_resumes(released_study, open_stores):
    dump = released_study.dump()
    assert_predicts_and_reports(released_study, "flowers")
    assert released_study.dump() == dump

    trials = open_stores(released_study, "flowers").study.trials
    resume_search(released_study, 5)
    stores = open_stores(released_study, "flowers")
    assert stores.study.trials[:3] == trials and stores.find_store_mismatches() == []
    assert stores.study.user_attrs["format_version"] == 2


def test_study_survives_dashboard_rename_and_copy(released_study):
    resume_search(released_study, 3)
    body, statuses = b'{"study_name": "renamed"}', []
    request = {
        "REQUEST_METHOD": "POST",
        "PATH_INFO": "/api/studies/1/rename",
        "CONTENT_TYPE": "application/json",
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }
    setup_testing_defaults(request)
    dashboard = wsgi(optuna.storages.RDBStorage(released_study.storage))
    list(dashboard(request, lambda status, *_: statuses.append(status)))
    assert statuses == ["201 Created"]
    assert_predicts_and_reports(released_study, "renamed")
    resume_search(released_study, 4, "--name=renamed")

    copy = f"sqlite:///{released_study.path}/copy.db"
    optuna.copy_study(
        from_study_name="renamed", from_storage=released_study.storage, to_storage=copy
    )
    resume_search(released_study, 5, "--name=renamed", f"--storage={copy}")
