"""List the stored studies, and delete one from both stores."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from quickstudy.data.text_format import format_count
from quickstudy.study.errors import InputError, StudyError
from quickstudy.study.reporting.formatting import format_number, format_searched_params
from quickstudy.study.schema.study import StudySnapshot
from quickstudy.study.storage.attr_backup import delete_unused_backups
from quickstudy.study.storage.dashboard_attrs import delete_artifacts
from quickstudy.study.storage.study_storage import (
    StudyStorage,
    connect_database,
    list_study_names,
    lock_database,
)
from quickstudy.study.storage.urls import StorageUrls, validate_tracking_schema
from quickstudy.study.tracking.ownership import delete_tracking_data
from quickstudy.study.tracking.process import TrackingError, start_mlflow_process
from quickstudy.study.tracking.study_logger import is_study_in_use


@dataclass(frozen=True)
class StudyList:
    snapshots: list[StudySnapshot]

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"study": snapshot.name, "trials": len(snapshot.results), "best": snapshot.dump_best()}
            for snapshot in self.snapshots
        ]

    def __str__(self) -> str:
        if not self.snapshots:
            return "There are no studies."
        rows = [("Study", "Trials", "Best")]
        rows += [(s.name, str(len(s.results)), _format_best(s)) for s in self.snapshots]
        width = max(len(name) for name, *_ in rows)
        return "\n".join(f"{name:<{width}}  {trials:>6}  {best}" for name, trials, best in rows)


@dataclass(frozen=True)
class DeletionResult:
    study_names: list[str]  # the requested study, then the groups of a comparison
    run_count: int

    def as_json(self) -> dict[str, Any]:
        return {"study": self.study_names[0], "studies": self.study_names, "runs": self.run_count}

    def __str__(self) -> str:
        names = ", ".join(map(repr, self.study_names))
        return f"Deleted {names}, with {format_count(self.run_count, 'MLflow run')}."


def list_studies(urls: StorageUrls) -> StudyList:
    """Return Quickstudy's studies, oldest first."""
    if urls.storage_file and not urls.storage_file.exists():
        return StudyList([])
    database, snapshots = connect_database(urls), []
    for name in list_study_names(database):
        with StudyStorage(urls, database, name) as storage:
            snapshots.append(storage.load_snapshot())
    return StudyList(snapshots)


def find_study_family(urls: StorageUrls, name: str) -> list[str]:
    """Return `name` and, if it is a comparison, the names of its groups' studies."""
    with StudyStorage.open(urls, name) as storage:
        group_names = (storage.get_attr("comparison") or {}).get("studies", {}).values()
        return [name, *(n for n in list_study_names(storage.database) if n in group_names)]


def delete_study(urls: StorageUrls, name: str) -> DeletionResult:
    """Delete a study from MLflow and then from Optuna, so that a failed call can be repeated."""
    names, run_count = find_study_family(urls, name), 0
    validate_tracking_schema(urls)
    with ExitStack() as stack:
        has_tracking_store = not urls.tracking_file or urls.tracking_file.exists()
        process = has_tracking_store and stack.enter_context(start_mlflow_process(urls.tracking))
        storages = [stack.enter_context(StudyStorage.open(urls, each)) for each in names]
        for storage in filter(is_study_in_use, storages):
            raise InputError(f"the study {storage.name!r} is running: stop it first")
        for storage in reversed(storages):
            try:
                if process:
                    run_count += process.call(delete_tracking_data, urls, storage.name)
            except TrackingError as error:
                raise StudyError(
                    f"{storage.name!r} is not deleted, because MLflow failed: {error}"
                ) from None
            delete_artifacts(storage)
            with lock_database(urls):
                storage.database.delete_study(storage.id)
                delete_unused_backups(storage.database)
    return DeletionResult(names, run_count)


def _format_best(snapshot: StudySnapshot) -> str:
    best, evaluation = snapshot.best, snapshot.spec.evaluation
    if not best:
        return "target not reached" if snapshot.confirmed else "-"
    if evaluation.target is None:
        value = f"{evaluation.metric} {format_number(best.score)}"
    else:
        bound = "at least " if best.median_is_bound else ""
        value = f"median {bound}{format_number(best.median)} epochs"
    return f"{value}: {format_searched_params(best.params, snapshot.spec)}"
