"""Read and write the trials' user attribute `mlflow_run_id`.

Optuna's API refuses to update a finished trial, and the trial loop does not wait for MLflow. So
this module uses Optuna's table directly.
"""

import json

from sqlalchemy import text

from quickstudy.study.storage.study_storage import StudyStorage

RUN_ID_ATTR = "mlflow_run_id"  # the study has it too, for its parent run
_SELECT = text(
    "select number, value_json from trial_user_attributes join trials using (trial_id) "
    "where study_id = :study_id and key = :key"
)
_UPSERT = text(
    "insert into trial_user_attributes (trial_id, key, value_json) "
    "select trial_id, :key, :value from trials where study_id = :study_id and number = :number "
    "on conflict (trial_id, key) do update set value_json = excluded.value_json"
)


def read_run_ids(storage: StudyStorage) -> dict[int, str]:
    """Return the run ids by trial number."""
    with storage.database.engine.connect() as connection:
        rows = connection.execute(_SELECT, {"study_id": storage.id, "key": RUN_ID_ATTR})
        return {number: json.loads(value) for number, value in rows}


def write_run_ids(storage: StudyStorage, run_ids: dict[int, str]) -> None:
    rows = [
        {"study_id": storage.id, "key": RUN_ID_ATTR, "number": number, "value": json.dumps(run_id)}
        for number, run_id in run_ids.items()
    ]
    if rows:
        with storage.database.engine.begin() as connection:
            connection.execute(_UPSERT, rows)
