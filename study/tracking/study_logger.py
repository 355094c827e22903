"""Replicate Optuna trials to MLflow in the background; backfill runs after an outage."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quickstudy.study.config.param_domain import Params
from quickstudy.study.errors import redact_url
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.trial_queue import requeue_stale_trials
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.experiment import ExperimentClient, open_store
from quickstudy.study.tracking.process import MlflowProcess, TrackingError, start_mlflow_process
from quickstudy.study.tracking.replica import StudyReplica, call_replica
from quickstudy.study.tracking.run_data import RunData

SYNC_INTERVAL_SECONDS = 2.0


class MlflowStudyLogger:
    """Has the MLflow process sync the study periodically. A call that fails returns None."""

    def __init__(
        self, storage: StudyStorage, process: MlflowProcess, print_message: Callable[[str], None]
    ) -> None:
        self._urls, self._study_name = storage.urls, storage.name
        self._process, self._print_message = process, print_message
        self._is_failing, self._stopped = False, threading.Event()
        # Calls run in this thread, so that Ctrl-C cannot separate a request from its reply.
        self._executor = ThreadPoolExecutor(1)
        self._sync_thread = threading.Thread(target=self._sync_periodically, daemon=True)
        self._sync_thread.start()

    def log_model(self, package: Callable[[Path], Path], params: Params) -> str | None:
        """Return the model's URI.

        `package` must be picklable. It builds an MLflow model within the directory that it is
        given, and returns the model's path.
        """
        model_uri: str | None = self._call(StudyReplica.log_model, package, params)
        return model_uri

    def has_model(self, model_uri: str | None) -> bool:
        """Return whether MLflow holds the model. During an outage, assume that it does."""
        return model_uri is not None and self._call(StudyReplica.has_model, model_uri) is not False

    def publish(self, summary: str, files: dict[str, bytes]) -> None:
        """Queue the parent run's description and artifacts; `close` waits for them."""
        self._executor.submit(self._try_call, StudyReplica.publish, (summary, files))

    def close(self, status: str) -> None:
        """Sync a last time, and give the parent run `status`."""
        self._stopped.set()
        self._sync_thread.join()
        self._call(StudyReplica.finish, status)
        self._executor.shutdown()
        if self._is_failing:
            self._print_message("MLflow is not up to date. The same command backfills it.")

    def _sync_periodically(self) -> None:
        delay_seconds = 0.0
        while not self._stopped.wait(delay_seconds):
            start_time = time.monotonic()
            self._call(StudyReplica.sync_runs)
            backoff_seconds = 9 * (time.monotonic() - start_time) if self._is_failing else 0
            delay_seconds = max(SYNC_INTERVAL_SECONDS, backoff_seconds)

    def _call(self, method: Callable[..., Any], *args: Any) -> Any:
        return self._executor.submit(self._try_call, method, args).result()

    def _try_call(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        try:
            result, messages = self._process.call(
                call_replica, self._urls, self._study_name, method, args
            )
        except TrackingError as error:
            if not self._is_failing:
                self._print_message(
                    f"{_describe_failure(self._urls, error)}. It will be backfilled."
                )
            self._is_failing = True
            return None
        if self._is_failing and method in (StudyReplica.sync_runs, StudyReplica.finish):
            self._is_failing = False
            messages.append("MLflow is back, and the missing runs are backfilled.")
        for message in messages:
            self._print_message(message)
        return result


@contextmanager
def track_study(
    storage: StudyStorage, print_message: Callable[[str], None]
) -> Iterator[MlflowStudyLogger]:
    """Replicate the study during the block. On exit, no trial without a process stays running."""
    storage.close()  # a forked child must not inherit a connection
    with start_mlflow_process(storage.urls.tracking) as process, _mark_in_use(storage):
        mlflow_logger, status = MlflowStudyLogger(storage, process, print_message), "FAILED"
        try:
            yield mlflow_logger
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            try:
                status = "RUNNING" if requeue_stale_trials(storage) else status
            finally:
                mlflow_logger.close(status)


def is_study_in_use(storage: StudyStorage) -> bool:
    """Return whether a command is inside `track_study` for this study."""
    return storage.locks.is_held("in use") or requeue_stale_trials(storage)


@contextmanager
def _mark_in_use(storage: StudyStorage) -> Iterator[None]:
    """Only the first of several commands gets the lock. The others' trials hold their own."""
    release = storage.locks.try_acquire("in use")
    try:
        yield
    finally:
        if release:
            release()


def log_train_run(
    urls: StorageUrls,
    study_name: str,
    spec: StudySpec,
    result: TrialResult,
    print_message: Callable[[str], None],
) -> str | None:
    """Log the result of `train` and return its run id, or None if MLflow is unavailable."""
    try:
        with start_mlflow_process(urls.tracking) as process:
            run_id, messages = process.call(_write_train_run, urls, study_name, spec, result)
    except TrackingError as error:
        print_message(f"{_describe_failure(urls, error)}. This run is not tracked.")
        return None
    for message in messages:
        print_message(message)
    return run_id


def _write_train_run(
    urls: StorageUrls, study_name: str, spec: StudySpec, result: TrialResult
) -> tuple[str, list[str]]:
    experiment = ExperimentClient(open_store(urls), urls, study_name)
    run = RunData("train", result.params, result)
    created = experiment.create_run(run, spec, {})
    experiment.write_run(created, run, spec, run.get_status())
    return created.info.run_id, experiment.messages


def _describe_failure(urls: StorageUrls, error: TrackingError) -> str:
    location = urls.tracking_file or redact_url(urls.tracking)
    return f"Cannot write to MLflow at {location}: {str(error).rstrip('.')}"
