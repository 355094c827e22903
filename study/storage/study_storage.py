"""A study in Optuna's storage, which is the source of truth. MLflow holds a replica.

User attributes hold what Optuna's tools should show. System attributes hold what Quickstudy reads
back, each written in one transaction.
"""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import optuna
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from quickstudy.study.config.settings import SEARCHABLE
from quickstudy.study.errors import (
    InputError,
    StudyError,
    get_root_cause_message,
    redact_credentials,
)
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import (
    FORMAT_VERSION,
    StudyOutcome,
    StudySnapshot,
    StudySpec,
    TrialRecord,
)
from quickstudy.study.storage.attr_backup import BACKUP_ATTR, read_backup, write_backup
from quickstudy.study.storage.locks import StudyLocks
from quickstudy.study.storage.migration import (
    FORMAT_1_RESULT_ATTR,
    migrate_study_attrs,
    migrate_trial_result,
)
from quickstudy.study.storage.resume_validation import get_resumed_spec
from quickstudy.study.storage.urls import (
    BUSY_TIMEOUT_SECONDS,
    StorageUrls,
    validate_tracking_schema,
)

ATTR_PREFIX = "quickstudy:"
PARAMS_ATTR, RESULT_ATTR = ATTR_PREFIX + "trial", ATTR_PREFIX + "trial_result"
_STATES: dict[TrialState, Any] = {TrialState.WAITING: "waiting", TrialState.RUNNING: "running"}


@contextmanager
def silence_optuna() -> Iterator[None]:
    """Hide Optuna's log messages, then restore the caller's log level."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def connect_database(urls: StorageUrls, create: bool = False) -> RDBStorage:
    timeout = {"timeout": BUSY_TIMEOUT_SECONDS} if urls.storage_file else {"connect_timeout": 10}
    options = {"connect_args": timeout, "pool_pre_ping": not urls.storage_file}
    return RDBStorage(urls.storage, options, skip_table_creation=not create)


def list_study_names(database: RDBStorage) -> list[str]:
    """Return the names of the studies that Quickstudy created."""
    return [
        study.study_name
        for study in database.get_all_studies()
        if ATTR_PREFIX + "uid" in study.system_attrs or BACKUP_ATTR in study.user_attrs
    ]


@contextmanager
def lock_database(urls: StorageUrls) -> Iterator[None]:
    """Hold the lock that all studies of a database share, for its tables and backups."""
    with closing(StudyLocks(urls, "")) as locks, locks.hold_lock("start"):
        yield


def _get_direction(spec: StudySpec) -> StudyDirection:
    is_maximized = spec.evaluation.objective == "score" and spec.evaluation.mode == "max"
    return StudyDirection.MAXIMIZE if is_maximized else StudyDirection.MINIMIZE


class StudyStorage:
    def __init__(self, urls: StorageUrls, database: RDBStorage, name: str) -> None:
        self.urls, self.database, self.name = urls, database, name
        self.study = optuna.load_study(study_name=name, storage=database)
        self.id = database.get_study_id_from_name(name)
        self.locks = StudyLocks(urls, name)
        self._finished: dict[int, TrialRecord] = {}
        version = self.study.user_attrs.get("format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise InputError(
                f"the study {name!r} has format {version}, and this Quickstudy knows formats up to "
                f"{FORMAT_VERSION}: upgrade Quickstudy"
            )

    @classmethod
    def open(cls, urls: StorageUrls, name: str | None) -> Self:
        """Open an existing study. `name` may be None if the database holds only one."""
        location = urls.storage_file or redact_credentials(urls.storage)
        if isinstance(location, Path) and not location.exists():
            raise InputError(f"there is no study here: {location} does not exist")
        database = connect_database(urls)
        names = list_study_names(database)
        if name is None and len(names) == 1:
            name = names[0]
        if name not in names:
            problem = "name a study" if name is None else f"there is no study {name!r}"
            raise InputError(f"{problem}: {location} holds {', '.join(names) or 'none'}")
        return cls(urls, database, name)

    @classmethod
    def start(cls, urls: StorageUrls, name: str, spec: StudySpec, total: int) -> Self:
        """Create the study, or resume it if its stored spec is compatible with `spec`."""
        validate_tracking_schema(urls)
        try:
            with lock_database(urls):
                database = connect_database(urls, create=True)
                storage = cls._create_or_load(urls, database, name, spec)
                if storage._has_only_failures(spec, total):
                    database.delete_study(storage.id)
                    storage = cls._create_or_load(urls, database, name, spec)
                storage._initialize_or_resume(spec, total)
        except OSError as error:
            reason = get_root_cause_message(error)
            raise StudyError(f"cannot write to {urls.storage_file}: {reason}") from None
        return storage

    @classmethod
    def _create_or_load(
        cls, urls: StorageUrls, database: RDBStorage, name: str, spec: StudySpec
    ) -> Self:
        with suppress(optuna.exceptions.DuplicatedStudyError), silence_optuna():
            optuna.create_study(storage=database, study_name=name, direction=_get_direction(spec))
        return cls(urls, database, name)

    def _has_only_failures(self, spec: StudySpec, total: int) -> bool:
        """Whether this study cannot continue and holds nothing but failed trials."""
        states = {trial.state for trial in self.get_frozen_trials()}
        if states != {TrialState.FAIL} or not self.get_attr("uid"):
            return False
        snapshot = self.load_snapshot()
        try:
            get_resumed_spec(snapshot, spec, total)
        except InputError:
            return True
        return len(snapshot.trials) >= total or not spec.space.searched_names

    def _initialize_or_resume(self, spec: StudySpec, total: int) -> None:
        if self.get_attr("uid"):
            spec = get_resumed_spec(self.load_snapshot(), spec, total)
        elif self.study.directions != [_get_direction(spec)] or any(
            trial.state != TrialState.WAITING for trial in self.get_frozen_trials()
        ):
            raise InputError(f"the study {self.name!r} is not Quickstudy's: give another --name")
        self.study.set_user_attr("format_version", FORMAT_VERSION)
        fixed = {
            name: each.choices[0] for name, each in spec.space.domains.items() if each.is_fixed
        }
        self.study.set_user_attr("fixed_params", fixed)
        with warnings.catch_warnings(action="ignore"):  # marked as experimental
            self.study.set_metric_names([spec.evaluation.objective_name])
        attrs = self._load_attrs() | {"spec": spec.model_dump(mode="json")}
        uid = attrs.pop("uid", uuid.uuid4().hex)
        self._write_attrs(attrs | {"uid": uid})  # last: the study exists once it has a uid

    def _load_attrs(self) -> dict[str, Any]:
        attrs = {
            key.removeprefix(ATTR_PREFIX): value
            for key, value in self.database.get_study_system_attrs(self.id).items()
            if key.startswith(ATTR_PREFIX)
        }
        if "uid" not in attrs:
            attrs = read_backup(self.database, self.study) | attrs
        return migrate_study_attrs(attrs)

    def _write_attrs(self, attrs: dict[str, Any]) -> None:
        for key, value in attrs.items():
            self.database.set_study_system_attr(self.id, ATTR_PREFIX + key, value)
        write_backup(self.database, self.study, self._load_attrs())

    def get_attr(self, key: str) -> Any:
        return self._load_attrs().get(key)

    def set_attr(self, key: str, value: Any) -> None:
        value = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
        with lock_database(self.urls):
            self._write_attrs({key: value})

    def load_evaluations(self) -> dict[str, TrialResult]:
        """Return the evaluations on fresh seeds, by name. They are not Optuna trials."""
        return {
            key.removeprefix("evaluation:"): TrialResult(**value)
            for key, value in self._load_attrs().items()
            if key.startswith("evaluation:")
        }

    def get_frozen_trials(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)

    def get_trial_id(self, number: int) -> int:
        return self.database.get_trial_id_from_study_id_trial_number(self.id, number)

    def load_trials(self) -> list[TrialRecord]:
        """Return the trials that Quickstudy started: no queued ones, none from `optuna ask`."""
        trials = (t for t in self.get_frozen_trials() if PARAMS_ATTR in t.system_attrs)
        return [record for record in map(self._to_record, trials) if record]

    def _to_record(self, trial: FrozenTrial) -> TrialRecord | None:
        if trial.number in self._finished:
            return self._finished[trial.number]
        attrs, run_id = trial.system_attrs, trial.user_attrs.get("mlflow_run_id")
        params = attrs[PARAMS_ATTR]
        params = {name: params[name] for name in (*SEARCHABLE, *params) if name in params}
        if not trial.state.is_finished():
            partial = TrialResult(**attrs[RESULT_ATTR]) if RESULT_ATTR in attrs else None
            # A process may have died between storing a final result and finishing the trial.
            partial = partial if partial and partial.is_estimate else None
            return TrialRecord(trial.number, _STATES[trial.state], params, None, run_id, partial)
        if RESULT_ATTR in attrs:
            result = TrialResult(**attrs[RESULT_ATTR])
        elif FORMAT_1_RESULT_ATTR in attrs:
            result = TrialResult(**migrate_trial_result(attrs[FORMAT_1_RESULT_ATTR]))
        else:
            return None  # another program finished it
        self._finished[trial.number] = TrialRecord(trial.number, "finished", params, result, run_id)
        return self._finished[trial.number]

    def clear_cache(self) -> None:
        """Read finished trials again on their next use."""
        self._finished.clear()
        self.study = optuna.load_study(study_name=self.name, storage=self.database)

    def load_spec(self) -> StudySpec:
        return StudySpec(**self.get_attr("spec"))

    def load_snapshot(self) -> StudySnapshot:
        attrs = self._load_attrs()
        outcome = StudyOutcome(**attrs["outcome"]) if "outcome" in attrs else None
        return StudySnapshot(self.name, StudySpec(**attrs["spec"]), self.load_trials(), outcome)

    def close(self) -> None:
        """Drop the connections. They reopen on use, so this also prepares for a fork."""
        self.database.remove_session()
        self.database.engine.dispose()
        self.locks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
