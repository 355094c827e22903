"""Bring a study's MLflow runs up to date with Optuna. Runs in the MLflow process."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

lazy from mlflow.entities import Metric, Run

from quickstudy.study.config.param_domain import Params
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.storage.run_links import RUN_ID_ATTR, read_run_ids, write_run_ids
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.experiment import (
    KEY_TAG,
    NAME_TAG,
    STORAGE_TAG,
    STUDY_TAG,
    ExperimentClient,
    get_storage_id,
    open_store,
    search_runs,
)
from quickstudy.study.tracking.logged_models import describe_models, is_model_intact, upload_model
from quickstudy.study.tracking.ownership import follow_renames_and_deletions
from quickstudy.study.tracking.run_data import (
    DESCRIPTION_TAG,
    PARENT_KEY,
    RunData,
    build_trial_run,
    get_run_params,
    get_summary_metrics,
)
from quickstudy.study.tracking.runs_view import VIEW_TAG, build_runs_view
from quickstudy.study.tracking.summary_note import merge_summary

_FINAL_STATUSES = ("FINISHED", "FAILED")
_MAX_TAG_LENGTH = 8000
_MAX_RETRY_SECONDS = 5  # a call that fails more slowly than this is not retried


class RunState(NamedTuple):
    run_id: str
    status: str | None  # None until the run's params are logged


class StudyReplica:
    """A connection to both stores. The caller holds the study's "mlflow" lock for every call."""

    def __init__(self, storage: StudyStorage) -> None:
        self.storage, self.uid = storage, storage.get_attr("uid")
        self.client = open_store(storage.urls)
        self.messages = follow_renames_and_deletions(self.client, storage)
        self.experiment = ExperimentClient(self.client, storage.urls, storage.name, self.uid)
        self.messages += self.experiment.messages
        self._tags = {STUDY_TAG: self.uid, NAME_TAG: storage.name}
        self._runs = self._load_runs()
        if PARENT_KEY not in self._runs:
            run, spec = RunData(PARENT_KEY, {}), storage.load_spec()
            created = self.experiment.create_run(run, spec, self._tags)
            self._runs[PARENT_KEY] = RunState(created.info.run_id, None)
        self.parent_id = self._runs[PARENT_KEY].run_id
        self.client.update_run(self.parent_id, "RUNNING", f"study: {storage.name}")
        self.client.set_tag(self.parent_id, NAME_TAG, storage.name)
        self.client.set_tag(self.parent_id, STORAGE_TAG, get_storage_id(storage.urls))
        if storage.study.user_attrs.get(RUN_ID_ATTR) != self.parent_id:
            storage.study.set_user_attr(RUN_ID_ATTR, self.parent_id)
        self._write_view()

    def sync_runs(self, unfinished_status: str = "RUNNING") -> None:
        """Write the runs that are missing or out of date, and link the trials to them."""
        snapshot, linked_ids = self.storage.load_snapshot(), read_run_ids(self.storage)
        evaluations = self.storage.load_evaluations()
        runs = [(build_trial_run(t), t.number in linked_ids) for t in snapshot.trials]
        runs += [(RunData(key, result.params, result), True) for key, result in evaluations.items()]
        for run, may_exist in runs:
            status = run.get_status(unfinished_status)
            if run.key in self._runs and self._runs[run.key].status in (status, *_FINAL_STATUSES):
                continue
            # Another command on this study may have written the run since it was loaded.
            if may_exist and run.key not in self._runs:
                self._runs |= self._load_runs({KEY_TAG: run.key})
            if state := self._runs.get(run.key):
                stored = self.client.get_run(state.run_id)
            else:
                stored = self._create_run(run, snapshot.spec)
            if stored.info.status not in _FINAL_STATUSES:
                self.experiment.write_run(stored, run, snapshot.spec, status)
            self._runs[run.key] = RunState(stored.info.run_id, status)
        run_ids = {t.number: self._runs[build_trial_run(t).key].run_id for t in snapshot.trials}
        write_run_ids(self.storage, dict(run_ids.items() - linked_ids.items()))

    def finish(self, status: str) -> None:
        """Sync everything, and give the parent run its metrics and `status`."""
        self._runs = self._load_runs()
        self.sync_runs("RUNNING" if status == "RUNNING" else "KILLED")
        snapshot, now = self.storage.load_snapshot(), int(time.time() * 1000)
        trial_count = len(snapshot.results)
        values = get_summary_metrics(snapshot.best, snapshot.spec) if snapshot.best else {}
        values["trials"] = trial_count
        metrics = [Metric(name, value, now, trial_count) for name, value in values.items()]
        self.client.log_batch(self.parent_id, metrics, synchronous=True)
        describe_models(self.experiment, snapshot, self.uid)
        self._write_view()
        if status != "RUNNING":
            params = snapshot.spec.evaluation.model_dump(exclude_none=True, exclude={"precision"})
            parent = self.client.get_run(self.parent_id)
            run = RunData(PARENT_KEY, params | parent.data.params)
            self.experiment.write_run(parent, run, snapshot.spec, status)

    def log_model(self, package: Callable[[Path], Path], params: Params) -> str:
        """Log a model under a run of its own, so that no other network's metrics appear with it."""
        run = RunData(f"model {uuid.uuid4().hex[:8]}", params)
        spec = self.storage.load_spec()
        with TemporaryDirectory() as temporary_directory:
            directory = package(Path(temporary_directory))
            created = self._create_run(run, spec)
            self.experiment.write_run(created, run, spec, "FINISHED")
            run_id = created.info.run_id
            return upload_model(self.experiment, run_id, directory, get_run_params(run, spec))

    def has_model(self, model_uri: str) -> bool:
        return is_model_intact(self.experiment, model_uri)

    def publish(self, summary: str, files: dict[str, bytes]) -> None:
        """Replace the summary in the parent run's description, and `files` in its artifacts."""
        note = self.client.get_run(self.parent_id).data.tags.get(DESCRIPTION_TAG, "")
        if (max_length := _MAX_TAG_LENGTH - len(merge_summary(note, "")) - 100) > 0:
            note = merge_summary(note, summary[:max_length])
            self.client.set_tag(self.parent_id, DESCRIPTION_TAG, note)
        with TemporaryDirectory() as directory:
            for name, content in files.items():
                Path(directory, name).write_bytes(content)
            self.client.log_artifacts(self.parent_id, directory)

    def _load_runs(self, tags: dict[str, str] | None = None) -> dict[str, RunState]:
        """Return the study's runs by key. A lost reply can leave duplicates, which are deleted."""
        states: dict[str, RunState] = {}
        for run in search_runs(
            self.client, self.experiment.id, {STUDY_TAG: self.uid} | (tags or {})
        ):
            if (key := run.data.tags[KEY_TAG]) in states:
                self.client.delete_run(run.info.run_id)
            else:
                status = run.info.status if run.data.params else None
                states[key] = RunState(run.info.run_id, status)
        return states

    def _create_run(self, run: RunData, spec: StudySpec) -> Run:
        tags = self._tags | {"mlflow.parentRunId": self.parent_id}
        return self.experiment.create_run(run, spec, tags)

    def _write_view(self) -> None:
        view = build_runs_view(self.storage.load_spec())
        self.client.set_experiment_tag(self.experiment.id, VIEW_TAG, view)


_replicas: dict[tuple[StorageUrls, str], StudyReplica] = {}


def call_replica(
    urls: StorageUrls, study_name: str, method: Callable[..., Any], args: tuple[Any, ...]
) -> tuple[Any, list[str]]:
    """Return the result of a StudyReplica method, and the messages for the user."""
    start_time, replica = time.monotonic(), _replicas.pop((urls, study_name), None)
    storage = replica.storage if replica else StudyStorage.open(urls, study_name)
    try:
        with storage.locks.hold_lock("mlflow"):
            connected = replica or StudyReplica(storage)
            result = method(connected, *args)
    except Exception:
        storage.close()
        if not replica or time.monotonic() - start_time > _MAX_RETRY_SECONDS:
            raise
        return call_replica(urls, study_name, method, args)  # restores a deleted experiment
    if method is StudyReplica.finish:
        storage.close()
    else:
        _replicas[urls, study_name] = connected
    messages, connected.messages = connected.messages, []
    return result, messages
