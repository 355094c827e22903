"""Train one configuration on several seeds, tracked as one MLflow run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from quickstudy.study.config.settings import Settings, format_flag
from quickstudy.study.errors import InputError, StudyError
from quickstudy.study.reporting.console_summary import format_introduction, format_train_summary
from quickstudy.study.reporting.progress import ProgressReporter
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.storage.urls import resolve_storage_urls, validate_tracking_schema
from quickstudy.study.tracking.process import start_mlflow_process
from quickstudy.study.tracking.study_logger import log_train_run
lazy from quickstudy.study.optimization.pruning import build_stopping_config
lazy from quickstudy.study.optimization.study_builder import get_train_params
lazy from quickstudy.study.optimization.trial_runner import TrialRunner
lazy from quickstudy.study.optimization.user_project import prepare_study


@dataclass(frozen=True)
class TrainResult:
    """What `train` returns. `result` holds the seeds' epochs and scores."""

    result: TrialResult
    spec: StudySpec
    run_id: str | None  # None if MLflow was unreachable

    def as_json(self) -> dict[str, Any]:
        return self.result.as_json() | {"mlflow_run_id": self.run_id}

    def __repr__(self) -> str:
        return format_train_summary(self.result, self.spec)


@contextmanager
def open_runner(
    settings: Settings, in_memory_data: Any = None
) -> Iterator[tuple[TrialRunner, StudySpec]]:
    """Load and validate the data and the models. The runner has no processes until `start`."""
    dataset, spec, backend = prepare_study(settings, in_memory_data)
    with TrialRunner(dataset, settings, backend=backend) as runner:
        yield runner, spec


def run_train(settings: Settings, in_memory_data: Any = None, quiet: bool = False) -> TrainResult:
    for name, domain in settings.get_domains().items():
        if not domain.is_fixed:
            raise InputError(
                f"{format_flag(name)} {domain}: train takes one value; search takes several"
            )
    if settings.get_target() == "auto":
        raise InputError("train needs a number as --target; only search can derive one")
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    validate_tracking_schema(urls)
    seeds = range(settings.first_seed, settings.first_seed + settings.seeds)
    with (
        start_mlflow_process(urls.tracking),
        open_runner(settings, in_memory_data) as (runner, spec),
        ProgressReporter(quiet) as progress,
    ):
        runner.start()
        progress.print_message(format_introduction(spec, spec.settings.study_name, runner.device))
        progress.set_stage(f"Training {settings.seeds} seeds")
        stopping = replace(
            build_stopping_config(spec), evaluate_test_set=True, count_whole_epochs=True
        )
        result = runner.run(get_train_params(spec), seeds, stopping)
        run_id = log_train_run(urls, spec.settings.study_name, spec, result, progress.print_message)
    if result.error:
        raise StudyError(f"training failed with {result.error}")
    return TrainResult(result, spec, run_id)
