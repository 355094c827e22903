"""One MLflow experiment: find or create it, and write runs to it. Runs in the MLflow process."""

import os
import socket
import time
from contextlib import nullcontext
from itertools import count
from typing import Any

from filelock import FileLock
from sqlalchemy import make_url
lazy from mlflow import MlflowClient
lazy from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType

from quickstudy.study.output_files import compute_digest, to_file_name
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.storage.locks import get_lock_directory
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.artifact_paths import DIRECTORY_TAG, relocate_artifact_paths
from quickstudy.study.tracking.client import create_client, create_store, search_all_pages
from quickstudy.study.tracking.run_data import (
    RunData,
    get_run_metrics,
    get_run_params,
    get_run_tags,
)

KEY_TAG = "quickstudy.run"  # a run's RunData.key
STUDY_TAG = "quickstudy.study"  # the uid of a run's study
NAME_TAG = "optuna.study_name"
STORAGE_TAG = "quickstudy.storage"  # on experiments and parent runs; see get_storage_id


def open_store(urls: StorageUrls) -> MlflowClient:
    """Return a client, after creating the store or updating its artifact locations if needed."""
    with _lock_store(urls):
        create_store(urls)
        client = create_client(urls)
        relocate_artifact_paths(urls)
    return client


def _lock_store(urls: StorageUrls) -> Any:
    file = urls.tracking_file
    return FileLock(get_lock_directory(file) / "store") if file else nullcontext()


def get_storage_id(urls: StorageUrls) -> str:
    """Identify the Optuna storage, since several can share a tracking store and a study name."""
    if not urls.storage_file:
        url = make_url(urls.storage)
        location = f"{url.host}:{url.port}/{url.database}"
    elif urls.tracking_file and urls.tracking_file.anchor == urls.storage_file.anchor:
        location = os.path.relpath(urls.storage_file, urls.tracking_file.parent)  # survives a move
    else:
        location = f"{socket.gethostname()}:{urls.storage_file}"
    return compute_digest(os.fsencode(location))


def search_runs(client: MlflowClient, experiment_id: str, tags: dict[str, str]) -> list[Run]:
    """Return the active runs that have all of `tags`, newest first."""
    query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    return search_all_pages(client.search_runs, [experiment_id], query)


def is_own_experiment(
    client: MlflowClient, experiment: Experiment, urls: StorageUrls, uid: str | None
) -> bool:
    """Return whether Quickstudy created `experiment` for this storage, or for the study `uid`."""
    storage_id, tags = get_storage_id(urls), experiment.tags
    if tags.get(STORAGE_TAG, DIRECTORY_TAG in tags and storage_id) == storage_id:
        return True
    runs = search_all_pages(client.search_runs, [experiment.experiment_id], "", ViewType.ALL)
    return all(KEY_TAG in run.data.tags for run in runs) and any(
        uid and run.data.tags.get(STUDY_TAG) == uid for run in runs
    )


class ExperimentClient:
    """The experiment of a study. Every write is idempotent."""

    def __init__(
        self, client: MlflowClient, urls: StorageUrls, study_name: str, uid: str | None = None
    ) -> None:
        self.client = client
        self.messages: list[str] = []  # for the user
        with _lock_store(urls):
            self.id = self._open_experiment(urls, study_name, uid)

    def _open_experiment(self, urls: StorageUrls, study_name: str, uid: str | None) -> str:
        name, numbers = study_name, count(2)
        while experiment := self.client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "active":
                return str(experiment.experiment_id)
            if is_own_experiment(self.client, experiment, urls, uid):
                self.client.restore_experiment(experiment.experiment_id)
                self.messages.append(f"The deleted MLflow experiment {name!r} is now restored.")
                return str(experiment.experiment_id)
            name = f"{study_name} ({next(numbers)})"
        if name != study_name:
            self.messages.append(
                f"A deleted MLflow experiment that is not this study's has the name "
                f"{study_name!r}, so the runs are in {name!r}."
            )
        tags = {
            "mlflow.experimentKind": "custom_model_development",
            STORAGE_TAG: get_storage_id(urls),
        }
        if urls.is_tracking_server:
            return self.client.create_experiment(name, tags=tags)
        directory = urls.artifact_root / to_file_name(name)
        directory.mkdir(parents=True, exist_ok=True)
        # MLflow percent-decodes the location, so it must be a URI.
        tags[DIRECTORY_TAG] = directory.name
        return self.client.create_experiment(name, directory.as_uri(), tags)

    def create_run(self, run: RunData, spec: StudySpec, tags: dict[str, str]) -> Run:
        """Create the run with all tags that are known: that is cheaper than logging them later."""
        started = run.result.started if run.result else time.time()
        tags = get_run_tags(run, spec) | tags | {KEY_TAG: run.key, "kind": run.key.split()[0]}
        return self.client.create_run(self.id, int(started * 1000), tags, run.name)

    def write_run(self, stored: Run, run: RunData, spec: StudySpec, status: str) -> None:
        """Log the run's data, and then its status, so a terminated run is always complete."""
        info, result = stored.info, run.result
        run_id = info.run_id
        # The run may have been created some time after its trial started.
        timestamp = int(info.start_time + result.seconds * 1000 if result else time.time() * 1000)
        metrics = get_run_metrics(result, spec) if result else []
        tags = get_run_tags(run, spec)
        self.client.log_batch(
            run_id,
            [Metric(name, value, timestamp, step) for name, value, step in metrics],
            [Param(name, value) for name, value in get_run_params(run, spec).items()],
            [RunTag(*tag) for tag in tags.items() - stored.data.tags.items()],
            synchronous=True,
        )
        if status != "RUNNING":
            self.client.set_terminated(run_id, status, timestamp)
        elif info.status != "RUNNING":
            self.client.update_run(run_id, status)
