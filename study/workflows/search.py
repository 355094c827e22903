"""A search from start to end: run the trials, evaluate the best, save a model, and publish."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
lazy import pandas as pd

from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError, get_root_cause_message
from quickstudy.study.reporting.console_summary import (
    format_interrupted_summary,
    format_introduction,
    format_links,
    format_search_summary,
)
from quickstudy.study.reporting.progress import ProgressReporter
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudyOutcome, StudySnapshot
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls, resolve_storage_urls
from quickstudy.study.tracking.process import start_mlflow_process
from quickstudy.study.tracking.study_logger import MlflowStudyLogger, track_study
from quickstudy.study.workflows.train import open_runner
lazy from quickstudy.models.devices import get_cpu_count
lazy from quickstudy.study.optimization.final_evaluation import FinalEvaluation
lazy from quickstudy.study.optimization.trial_runner import TrialRunner
lazy from quickstudy.study.optimization.workers import WorkerPool, run_worker
lazy from quickstudy.study.predictor import SavedModel
lazy from quickstudy.study.reporting.dataframes import trials_frame
lazy from quickstudy.study.workflows.final_model import plan_final_model, train_final_model
lazy from quickstudy.study.workflows.predict import load_predictor
lazy from quickstudy.study.workflows.publish import publish_study

_SHOWN_KEYS = (
    "params",
    "median",
    "epochs",
    "interval",
    "reached",
    "seeds",
    "score",
    "test_accuracy",
)


@dataclass(frozen=True)
class SearchResult:
    """What `search` returns. Printing it gives the summary."""

    snapshot: StudySnapshot
    urls: StorageUrls
    report: Path | None  # None if it was not written

    @property
    def best(self) -> TrialResult | None:
        """The best trial's final evaluation; None if no trial reached the target."""
        return self.snapshot.best

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each trial."""
        return trials_frame(self.snapshot)

    @property
    def study(self) -> optuna.Study:
        return optuna.load_study(study_name=self.snapshot.name, storage=self.urls.storage)

    @property
    def model(self) -> SavedModel:
        """The saved model, loaded from MLflow."""
        return load_predictor(self.urls, self.snapshot.name)

    def as_json(self) -> dict[str, Any]:
        snapshot, outcome = self.snapshot, self.snapshot.outcome
        assert outcome
        return {
            "study": snapshot.name,
            "trials": len(snapshot.results),
            "target": snapshot.spec.evaluation.target,
            "best": snapshot.dump_best(),
            "nearest": None if self.best else snapshot.results[outcome.trial].as_json(),
            "model": outcome.model and outcome.model.as_json(),
            "report": self.report and str(self.report),
        }

    def __repr__(self) -> str:
        links = format_links(self.snapshot.name, self.urls, self.report)
        return f"{format_search_summary(self.snapshot)}\n{links}"


def run_search(
    settings: Settings, in_memory_data: Any = None, quiet: bool = False, write_report: bool = True
) -> SearchResult:
    if settings.first_seed:
        raise InputError("first_seed applies only to train")
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    with (
        start_mlflow_process(urls.tracking),  # first: it imports MLflow while we import torch
        open_runner(settings, in_memory_data) as (runner, spec),
        StudyStorage.start(urls, spec.settings.study_name, spec, settings.total_trials) as storage,
        ProgressReporter(quiet) as progress,
    ):
        progress.print_message(
            format_introduction(storage.load_spec(), storage.name, runner.device)
        )
        try:
            report = _run_stages(runner, storage, progress, write_report)
        except KeyboardInterrupt:
            progress.print_message(format_interrupted_summary(storage.load_snapshot()))
            raise
        storage.clear_cache()  # the trials have been linked to their MLflow runs
        return SearchResult(storage.load_snapshot(), urls, report)


def _run_stages(
    runner: TrialRunner, storage: StudyStorage, progress: ProgressReporter, write_report: bool
) -> Path | None:
    """Return the report's path."""
    settings = runner.settings
    deadline = time.monotonic() + (settings.timeout or float("inf"))
    progress.start_trials(storage.load_snapshot(), settings.total_trials, deadline)
    worker_count = min(settings.workers, get_cpu_count())
    if worker_count < settings.workers:
        progress.print_message(f"Using {worker_count} workers, one for each core.")
    child_count = worker_count if worker_count > 1 else 0
    with WorkerPool(child_count, settings, runner, storage, deadline) as workers:
        runner.start()  # the last fork: threads start from here on
        with track_study(storage, progress.print_message) as mlflow_logger:
            try:
                while workers.poll():
                    progress.update_trials(storage.load_snapshot())
                run_worker(runner, storage, settings, deadline, progress.update_trials, True)
            finally:
                workers.stop()
            if len(storage.load_trials()) < settings.total_trials and time.monotonic() < deadline:
                progress.print_message("Every configuration of the search space has been tried.")
            with storage.locks.hold_lock("confirm"):
                snapshot = _finalize_study(runner, storage, mlflow_logger, progress)
                summary = format_search_summary(snapshot)
                try:
                    return publish_study(
                        snapshot, storage, mlflow_logger, runner.dataset, summary, write_report
                    )
                except InputError as error:  # the outcome is stored, and is still printed
                    progress.print_message(f"No report: {error}")
                    return None


def _finalize_study(
    runner: TrialRunner,
    storage: StudyStorage,
    mlflow_logger: MlflowStudyLogger,
    progress: ProgressReporter,
) -> StudySnapshot:
    snapshot, final_epochs = storage.load_snapshot(), runner.settings.final_epochs
    previous, spec, results = snapshot.outcome, snapshot.spec, snapshot.results
    if not snapshot.ranking:
        error = next((each.error for each in reversed(results.values()) if each.error), None)
        raise TrainingError(f"no trial completed on all its seeds; the last failure: {error}")

    def needs_model(number: int) -> bool:
        model = previous.model if previous and previous.trial == number else None
        is_current = model and final_epochs in (None, model.max_epochs)
        return final_epochs != 0 and not (
            model and is_current and mlflow_logger.has_model(model.uri)
        )

    def prefetch_model(number: int) -> None:
        if needs_model(number):
            runner.prefetch(
                results[number].params, *plan_final_model(results[number], spec, runner)
            )

    outcome = FinalEvaluation(runner, storage, snapshot, progress.set_stage, prefetch_model).run()
    if previous and previous.trial == outcome.trial:
        outcome = outcome.model_copy(update={"model": previous.model})
    if needs_model(outcome.trial):
        trial = results[outcome.trial]
        description = f"Training trial {outcome.trial} to its best validation score, to save it"
        max_epochs = plan_final_model(trial, spec, runner)[1].max_epochs
        try:
            with progress.track_epochs(description, lambda: runner.current_epochs, max_epochs):
                model = train_final_model(trial, spec, runner, mlflow_logger, storage.name)
            outcome = outcome.model_copy(update={"model": model})
        except (ModelError, TrainingError, OSError) as error:
            outcome = outcome.model_copy(update={"model_error": get_root_cause_message(error)})
    _store_outcome(storage, outcome)
    return storage.load_snapshot()


def _store_outcome(storage: StudyStorage, outcome: StudyOutcome) -> None:
    storage.set_attr("outcome", outcome)
    best = storage.load_snapshot().best
    values = best.as_json() if best else {}
    shown = best and {"trial": outcome.trial} | {key: values[key] for key in _SHOWN_KEYS}
    storage.study.set_user_attr("winner", shown)
    storage.study.set_user_attr("model_uri", outcome.model and outcome.model.uri)
