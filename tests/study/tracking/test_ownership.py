"""MLflow follows renamed, copied and deleted studies, and leaves other people's data alone."""

import uuid

import optuna
import pytest
from audit import find_store_mismatches
from mlflow import MlflowClient

from quickstudy.study import load
from quickstudy.study.errors import InputError
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.ownership import delete_tracking_data
from quickstudy.study.tracking.study_logger import track_study
from quickstudy.study.workflows.manage_studies import delete_study, list_studies
from quickstudy.study.workflows.predict import load_predictor


def get_urls(workspace):
    return resolve_storage_urls(workspace.storage, workspace.tracking)


def get_run_ids(workspace, experiment_name):
    client = MlflowClient(workspace.tracking)
    experiment = client.get_experiment_by_name(experiment_name)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    return {run.info.run_id for run in runs}


def copy_study(workspace, name, storage=None, as_new_study=False):
    """With `as_new_study`, the copy stands for an unrelated study with the same trials."""
    storage = storage or workspace.storage
    optuna.copy_study(
        from_study_name="iris",
        from_storage=workspace.storage,
        to_storage=storage,
        to_study_name=name,
    )
    if as_new_study:
        with StudyStorage.open(resolve_storage_urls(storage), name) as study_storage:
            study_storage.set_attr("uid", uuid.uuid4().hex)
            study_storage.study.set_user_attr("mlflow_run_id", None)


def rename_study(workspace, old_name, new_name):
    arguments = {"from_storage": workspace.storage, "to_storage": workspace.storage}
    optuna.copy_study(from_study_name=old_name, to_study_name=new_name, **arguments)
    optuna.delete_study(study_name=old_name, storage=workspace.storage)


def assert_consistent(workspace, name, storage=None):
    assert find_store_mismatches(storage or workspace.storage, workspace.tracking, name) == []


def test_renamed_study_keeps_its_runs(finished, sync_study):
    run_ids = get_run_ids(finished, "iris")
    rename_study(finished, "iris", "flowers")
    sync_study(finished, "flowers")
    assert get_run_ids(finished, "flowers") == run_ids and not get_run_ids(finished, "iris")
    assert_consistent(finished, "flowers")


def test_new_study_under_old_name_leaves_renamed_study_its_runs(finished, sync_study):
    run_ids = get_run_ids(finished, "iris")
    copy_study(finished, "new", as_new_study=True)
    rename_study(finished, "iris", "flowers")
    rename_study(finished, "new", "iris")
    sync_study(finished)
    assert get_run_ids(finished, "flowers") == run_ids
    assert_consistent(finished, "iris")


@pytest.mark.parametrize("file_name", ["optuna.db", "other.db"])
def test_copied_study_gets_its_own_runs(finished, sync_study, file_name):
    run_ids, storage = get_run_ids(finished, "iris"), f"sqlite:///{finished.path / file_name}"
    copy_study(finished, "copy", storage)
    sync_study(finished, "copy", storage)
    assert get_run_ids(finished, "iris") == run_ids
    assert_consistent(finished, "copy", storage)
    assert_consistent(finished, "iris")


def test_study_deleted_with_optuna_and_rerun_has_one_parent_run(finished, sync_study):
    old_run_ids = get_run_ids(finished, "iris")
    copy_study(finished, "new", as_new_study=True)
    optuna.delete_study(study_name="iris", storage=finished.storage)
    rename_study(finished, "new", "iris")
    assert "now under Deleted" in sync_study(finished)[0]
    assert not get_run_ids(finished, "iris") & old_run_ids
    assert_consistent(finished, "iris")


def test_same_name_in_another_storage_keeps_both_studies_runs(finished, sync_study):
    run_ids, storage = get_run_ids(finished, "iris"), f"sqlite:///{finished.path}/other.db"
    copy_study(finished, "iris", storage, as_new_study=True)
    assert sync_study(finished, "iris", storage) == []
    other_run_ids = get_run_ids(finished, "iris") - run_ids
    assert run_ids < get_run_ids(finished, "iris")
    delete_tracking_data(get_urls(finished), "iris")
    assert get_run_ids(finished, "iris") == other_run_ids


def test_only_own_deleted_experiment_is_restored(finished, sync_study):
    client = MlflowClient(finished.tracking)
    foreign_id = client.create_experiment("birds", (finished.path / "birds").as_uri())
    client.create_run(foreign_id)
    for experiment_id in (foreign_id, client.get_experiment_by_name("iris").experiment_id):
        client.delete_experiment(experiment_id)
    copy_study(finished, "birds", as_new_study=True)
    assert "'birds (2)'" in sync_study(finished, "birds")[0]
    assert client.get_experiment(foreign_id).lifecycle_stage == "deleted"
    assert "restored" in sync_study(finished)[0]
    assert_consistent(finished, "iris")


def test_delete_study_removes_its_data_and_frees_its_name(finished, sync_study):
    urls = get_urls(finished)
    copy_study(finished, "other", as_new_study=True)
    with StudyStorage.open(urls, "other") as storage:
        storage.set_attr("outcome", storage.get_attr("outcome") | {"model": None})
    sync_study(finished, "other")

    assert delete_study(urls, "iris").as_json()["study"] == "iris"

    assert [each["study"] for each in list_studies(urls).as_json()] == ["other"]
    assert MlflowClient(finished.tracking).get_experiment_by_name("iris") is None
    assert not [path for path in (urls.artifact_root / "iris").rglob("*") if path.is_file()]
    assert_consistent(finished, "other")
    assert list(urls.dashboard_artifacts.iterdir())  # the copy refers to the same report
    delete_study(urls, "other")
    assert not list(urls.dashboard_artifacts.iterdir())


@pytest.mark.parametrize(("deleted", "kept"), [("iris", "copy"), ("copy", "iris")])
def test_delete_study_keeps_model_shared_with_copy(finished, deleted, kept):
    urls, run_ids = get_urls(finished), get_run_ids(finished, "iris")
    copy_study(finished, "copy")
    delete_study(urls, deleted)
    assert "setosa" in load_predictor(urls, kept).classes
    assert get_run_ids(finished, "iris") == (run_ids if kept == "iris" else set())


def test_delete_study_includes_groups_of_comparison(finished):
    urls = get_urls(finished)
    for name in ("iris.sgd", "iris.unrelated"):
        copy_study(finished, name, as_new_study=True)
    with StudyStorage.open(urls, "iris") as storage:
        storage.set_attr("comparison", {"studies": {"sgd": "iris.sgd", "adam": "iris.adam"}})
    assert delete_study(urls, "iris").study_names == ["iris", "iris.sgd"]
    assert optuna.get_all_study_names(finished.storage) == ["iris.unrelated"]


def test_delete_study_refuses_running_study(finished):
    urls = get_urls(finished)
    with (
        StudyStorage.open(urls, "iris") as storage,
        track_study(storage, print),
        pytest.raises(InputError, match="is running"),
    ):
        delete_study(urls, "iris")
    assert load(storage=finished.storage).best


def test_list_studies_gives_best_as_search_does(iris_study, workspace):
    searched, command = iris_study
    listed = searched("list", "--json").json
    assert listed == [{key: command.json[key] for key in ("study", "trials", "best")}]
    assert "median" in str(list_studies(get_urls(searched))).splitlines()[1]
    assert list_studies(get_urls(workspace)).as_json() == []
    assert not (workspace.path / "optuna.db").exists()


def test_delete_in_a_copy_of_the_databases_keeps_the_original_files(workspace, create_workspace):
    workspace("search", "iris", "--trials=1", "--seeds=1", "--final-seeds=1")
    files, copy = set((workspace.path / "mlruns").rglob("*")), create_workspace()
    for name in ("optuna.db", "mlflow.db"):
        (copy.path / name).write_bytes((workspace.path / name).read_bytes())
    assert copy("delete", "iris", "--yes").code == 0
    assert files and set((workspace.path / "mlruns").rglob("*")) == files
