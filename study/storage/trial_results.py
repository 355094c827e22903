"""Store a trial's result, and what Optuna's tools show of it."""

import json
import math
from contextlib import suppress
from typing import Any

from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState
from sqlalchemy import column, table

from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.storage.study_storage import RESULT_ATTR, StudyStorage

# Optuna's API takes one transaction for each value, which would cost more than a small trial.
_USER_ATTRS = table("trial_user_attributes", *map(column, ("trial_id", "key", "value_json")))
_INTERMEDIATE_VALUES = table(
    "trial_intermediate_values",
    *map(column, ("trial_id", "step", "intermediate_value", "intermediate_value_type")),
)


def get_lock_name(number: int) -> str:
    return f"trial {number}"


def store_result(
    storage: StudyStorage, spec: StudySpec, number: int, result: TrialResult, is_final: bool = True
) -> None:
    """Store `result`. Unless `is_final`, the trial then waits for more seeds."""
    database, trial_id = storage.database, storage.get_trial_id(number)
    # A process that lost its connection, and so its lease, may find the trial finished by another.
    with suppress(UpdateFinishedTrialError):
        stored = result.model_dump(mode="json", exclude_defaults=True)
        database.set_trial_system_attr(trial_id, RESULT_ATTR, stored)
        if not is_final:
            database.set_trial_state_values(trial_id, TrialState.WAITING)
            return
        _write_details(storage, trial_id, spec, result)
        state = get_trial_state(result)
        # optuna-dashboard draws a pruned trial's curve only if it has a value, and omits
        # an infinite one from its other plots.
        worst = -math.inf if spec.evaluation.is_maximized else math.inf
        value = spec.evaluation.get_value(result) if state == TrialState.COMPLETE else worst
        database.set_trial_state_values(trial_id, state, [value] if result.runs else None)
    storage.locks.remove_lock_file(get_lock_name(number))


def get_trial_state(result: TrialResult) -> TrialState:
    """A trial whose seeds all diverged is pruned: its penalty would flatten Optuna's plots."""
    if not result.runs:
        return TrialState.FAIL
    has_value = result.complete and result.diverged_count < result.seeds
    return TrialState.COMPLETE if has_value else TrialState.PRUNED


def get_epoch_size(result: TrialResult, spec: StudySpec) -> float:
    """Return a curve's steps in an epoch: its training samples, or 1000 if that is unknown."""
    return (spec.data.epoch_size or 1000) * float(result.params.get("train_fraction") or 1)


def _get_user_attrs(spec: StudySpec, result: TrialResult) -> dict[str, Any]:
    if not result.runs:
        return {"outcome": "failed", "error": result.error}
    attrs: dict[str, Any] = {"outcome": "diverged" if result.diverged_count else result.outcome}
    if spec.evaluation.target is not None:
        attrs["reached"] = f"{result.reached} of {result.seeds}"
        if result.outcome != "reached" and not result.is_estimate:
            attrs["epochs_at_least"] = f"{result.lower_bound:.4g}"
    if result.is_estimate:
        attrs["pruned_after_seeds"] = str(result.seeds)
    return attrs


def _write_details(
    storage: StudyStorage, trial_id: int, spec: StudySpec, result: TrialResult
) -> None:
    """Write the user attributes and the validation curve, whose steps count training samples."""
    attrs = _get_user_attrs(spec, result)
    epoch_size = get_epoch_size(result, spec)
    curve = {round(epochs * epoch_size): score for epochs, _, score in result.curve}
    rows: dict[Any, list[Any]] = {
        _USER_ATTRS: [(trial_id, key, json.dumps(value)) for key, value in attrs.items()],
        _INTERMEDIATE_VALUES: [(trial_id, step, score, "FINITE") for step, score in curve.items()],
    }
    with storage.database.engine.begin() as connection:
        for target, values in rows.items():
            stale = target.delete().where(target.c.trial_id == trial_id)  # from a killed attempt
            is_attrs = target is _USER_ATTRS
            connection.execute(stale.where(target.c.key.in_(attrs)) if is_attrs else stale)
            if values:
                connection.execute(target.insert().values(values))
