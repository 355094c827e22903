"""A study's logged models: upload, verify and describe them. Runs in the MLflow process."""

import time
from pathlib import Path

lazy from mlflow import MlflowClient
lazy from mlflow.entities import LoggedModel, LoggedModelOutput, Metric

from quickstudy.study.schema.study import StudySnapshot
from quickstudy.study.tracking.client import get_or_none, search_all_pages
from quickstudy.study.tracking.experiment import KEY_TAG, STUDY_TAG, ExperimentClient
from quickstudy.study.tracking.run_data import DESCRIPTION_TAG, PARENT_KEY, get_model_metrics

_STATUS_TAG, _FILE_COUNT_TAG = "quickstudy.status", "quickstudy.file_count"
_FORMAT_1_FILE_COUNT = 6


def upload_model(
    experiment: ExperimentClient, run_id: str, directory: Path, params: dict[str, str]
) -> str:
    """Return the model's URI. Its status becomes READY once all its files are uploaded."""
    client = experiment.client
    tags = {_FILE_COUNT_TAG: str(sum(path.is_file() for path in directory.rglob("*")))}
    model_id = client.create_logged_model(experiment.id, "model", run_id, tags, params).model_id
    client.log_model_artifacts(model_id, str(directory))
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return f"models:/{model_id}"


def is_model_intact(experiment: ExperimentClient, model_uri: str) -> bool:
    """Return whether the experiment holds the model with all of its files."""
    model = get_or_none(experiment.client.get_logged_model, model_uri.removeprefix("models:/"))
    if not model or model.experiment_id != experiment.id:
        return False
    expected_count = int(model.tags.get(_FILE_COUNT_TAG, _FORMAT_1_FILE_COUNT))
    return _count_files(experiment.client, model.model_id) >= expected_count


def _count_files(client: MlflowClient, model_id: str, path: str | None = None) -> int:
    entries = client.list_logged_model_artifacts(model_id, path)
    return sum(_count_files(client, model_id, e.path) if e.is_dir else 1 for e in entries)


def search_study_models(client: MlflowClient, experiment_id: str, uid: str) -> list[LoggedModel]:
    """Return the models whose source run, active or deleted, belongs to the study `uid`."""
    return [
        model
        for model in search_all_pages(client.search_logged_models, [experiment_id])
        if (run := get_or_none(client.get_run, model.source_run_id))
        and run.data.tags.get(STUDY_TAG) == uid
    ]


def describe_models(experiment: ExperimentClient, snapshot: StudySnapshot, uid: str) -> None:
    """Give the current model its metrics and description, and mark the others as replaced."""
    client, outcome = experiment.client, snapshot.outcome
    if not outcome or not outcome.model or not outcome.model.uri:
        return
    for model in search_study_models(client, experiment.id, uid):
        is_current = outcome.model.uri == f"models:/{model.model_id}"
        status = "current" if is_current else "replaced"
        if model.tags.get(_STATUS_TAG) == status:
            continue
        run = client.get_run(str(model.source_run_id))
        # Version 0.1 logged models to the parent run, whose metrics are other networks'.
        if run.data.tags[KEY_TAG] != PARENT_KEY and run.info.lifecycle_stage == "active":
            client.update_run(run.info.run_id, name=f"{status} model")
            if is_current:
                _log_model_metrics(client, model, get_model_metrics(outcome.model, snapshot.spec))
        description = (
            f"The hyperparameters of trial {outcome.trial}, trained on to their best validation "
            "score. The metrics are this network's own, not the means over seeds in other runs."
            if is_current
            else f"Replaced: the study was resumed, and its model is now `{outcome.model.uri}`."
        )
        tags = {DESCRIPTION_TAG: description, _STATUS_TAG: status}
        client.set_logged_model_tags(model.model_id, tags)


def _log_model_metrics(client: MlflowClient, model: LoggedModel, values: dict[str, float]) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, 0, model.model_id) for name, value in values.items()]
    client.log_batch(str(model.source_run_id), metrics, synchronous=True)
