"""Decide which MLflow runs belong to which study, after studies are renamed, copied or deleted.

A study's runs carry its uid, which a rename and a copy both keep. They are told apart by whether
the storage still has a study of the old name.
"""

import shutil
from contextlib import suppress

lazy from mlflow import MlflowClient
lazy from mlflow.entities import Run
lazy from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from quickstudy.study.errors import InputError
from quickstudy.study.storage.run_links import RUN_ID_ATTR
from quickstudy.study.storage.study_storage import StudyStorage, list_study_names
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.artifact_paths import to_local_path
from quickstudy.study.tracking.client import get_or_none
from quickstudy.study.tracking.experiment import (
    KEY_TAG,
    NAME_TAG,
    STORAGE_TAG,
    STUDY_TAG,
    get_storage_id,
    is_own_experiment,
    open_store,
    search_runs,
)
from quickstudy.study.tracking.logged_models import search_study_models
from quickstudy.study.tracking.run_data import PARENT_KEY


def open_other_studies(storage: StudyStorage) -> list[StudyStorage]:
    """Return the storage's other Quickstudy studies. They share its connection."""
    studies = []
    for name in list_study_names(storage.database):
        with suppress(InputError):  # a newer format
            studies.append(StudyStorage(storage.urls, storage.database, name))
    return [study for study in studies if study.name != storage.name]


def find_parent_run(client: MlflowClient, storage: StudyStorage) -> Run | None:
    """Return the study's parent run, unless it is that of the study that this one is a copy of."""
    parent = get_or_none(client.get_run, storage.study.user_attrs.get(RUN_ID_ATTR))
    if not parent or parent.data.tags[NAME_TAG] == storage.name:
        return parent
    original = (parent.data.tags[NAME_TAG], parent.data.tags[STUDY_TAG])
    is_copy = not _is_from_storage(parent, storage, default=True) or any(
        (study.name, study.get_attr("uid")) == original for study in open_other_studies(storage)
    )
    return None if is_copy else parent


def follow_renames_and_deletions(client: MlflowClient, storage: StudyStorage) -> list[str]:
    """Leave one active parent run for the study, in the experiment of its name.

    Returns messages for the user.
    """
    messages, uid = [], storage.get_attr("uid")
    experiment = client.get_experiment_by_name(storage.name)
    parents = experiment and search_runs(client, experiment.experiment_id, {KEY_TAG: PARENT_KEY})
    for parent in parents or []:
        other_uid = parent.data.tags[STUDY_TAG]
        if other_uid == uid or not _is_from_storage(parent, storage):
            continue
        owners = [s for s in open_other_studies(storage) if s.get_attr("uid") == other_uid]
        if owners:
            _move_runs(client, parent, owners[0])
        else:
            _delete_runs(client, parent)
            messages.append(
                f"The MLflow runs of an earlier study {storage.name!r}, which Optuna no longer "
                "has, are now under Deleted."
            )
    own_parent = find_parent_run(client, storage)
    if own_parent and own_parent.data.tags[NAME_TAG] != storage.name:
        _move_runs(client, own_parent, storage)
    return messages


def delete_tracking_data(urls: StorageUrls, study_name: str) -> int:
    """Delete a study's runs, models and artifacts, and return the run count.

    A model that a copy of the study refers to stays, and so does an experiment with other runs.
    """
    client = open_store(urls)
    with StudyStorage.open(urls, study_name) as storage:
        parent, uid = find_parent_run(client, storage), storage.get_attr("uid")
        outcomes = [study.load_snapshot().outcome for study in open_other_studies(storage)]
        if not parent or not _is_from_storage(parent, storage, default=True):
            return 0
    used_uris = {outcome.model.uri for outcome in outcomes if outcome and outcome.model}
    experiment_id = parent.info.experiment_id
    models = search_study_models(client, experiment_id, uid)
    unused_models = [model for model in models if f"models:/{model.model_id}" not in used_uris]
    for model in unused_models:
        _delete_artifacts(urls, model.artifact_location)
        client.delete_logged_model(model.model_id)
    _delete_artifacts(urls, parent.info.artifact_uri)
    experiment = client.get_experiment(experiment_id)
    if experiment.lifecycle_stage != "active":
        return 0
    run_count = _delete_runs(client, parent)
    if (
        is_own_experiment(client, experiment, urls, uid)
        and not client.search_runs([experiment_id], max_results=1)
        and not client.search_logged_models([experiment_id], max_results=1)
    ):
        # A deleted experiment would block its name.
        client.rename_experiment(experiment_id, f"{experiment.name} (deleted {experiment_id})")
        client.delete_experiment(experiment_id)
    return run_count


def _delete_artifacts(urls: StorageUrls, location: str) -> None:
    # MLflow's own deletion percent-decodes a local location twice, and so can miss it.
    if not (directory := to_local_path(location)):
        get_artifact_repository(location, urls.tracking).delete_artifacts()
    # A copied database still names the original's files.
    elif directory.exists() and (
        not urls.tracking_file or directory.is_relative_to(urls.artifact_root)
    ):
        shutil.rmtree(directory)


def _is_from_storage(parent: Run, storage: StudyStorage, default: bool = False) -> bool:
    """Version 0.1 stored no storage id: `default` applies, unless the tracking store is local."""
    if STORAGE_TAG not in parent.data.tags:
        return default or storage.urls.tracking_file is not None
    return bool(parent.data.tags[STORAGE_TAG] == get_storage_id(storage.urls))


def _move_runs(client: MlflowClient, parent: Run, owner: StudyStorage) -> None:
    """Rename the experiment after `owner`. If that is impossible, its runs are rebuilt instead."""
    experiment, uid = client.get_experiment(parent.info.experiment_id), parent.data.tags[STUDY_TAG]
    if (
        experiment.lifecycle_stage == "active"
        and not client.get_experiment_by_name(owner.name)
        and is_own_experiment(client, experiment, owner.urls, uid)
    ):
        client.rename_experiment(experiment.experiment_id, owner.name)
    elif experiment.name != owner.name:
        _delete_runs(client, parent)


def _delete_runs(client: MlflowClient, parent: Run) -> int:
    """Mark a study's runs as deleted, which MLflow can undo, and return their count."""
    runs = search_runs(client, parent.info.experiment_id, {STUDY_TAG: parent.data.tags[STUDY_TAG]})
    for run in sorted(runs, key=lambda run: run.data.tags[KEY_TAG] == PARENT_KEY):
        client.delete_run(run.info.run_id)  # the parent last, so that a retry finds the rest
    return len(runs)
