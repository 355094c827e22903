"""Check that Optuna and MLflow agree on a study, using only those libraries' own APIs."""

import optuna
from optuna.trial import TrialState
lazy from mlflow import MlflowClient

from quickstudy.study.tracking.environment import configure_mlflow_environment


def find_store_mismatches(storage_url: str, tracking_uri: str, study_name: str) -> list[str]:
    """Return a description of each difference. The study must not be running."""
    configure_mlflow_environment()
    client = MlflowClient(tracking_uri)
    experiment_id = client.get_experiment_by_name(study_name).experiment_id
    runs = client.search_runs([experiment_id], max_results=9999)
    parents = [run for run in runs if run.data.tags["kind"] == "study"]
    children = [run for run in runs if run.data.tags["kind"] == "trial"]
    study = optuna.load_study(study_name=study_name, storage=storage_url)
    trials, (objective_name,) = study.trials, study.metric_names or [""]
    mismatches = [f"{run.info.run_name} is running" for run in runs if run.info.status == "RUNNING"]
    if len(parents) != 1:
        mismatches.append(f"{len(parents)} parent runs")
    if len(children) != len(trials):
        mismatches.append(f"{len(children)} runs, {len(trials)} trials")
    runs_by_number = {int(run.data.tags["optuna.trial_number"]): run for run in children}
    for trial in trials:
        if not (run := runs_by_number.get(trial.number)):
            mismatches.append(f"trial {trial.number} has no run")
            continue
        value = trial.value if trial.state == TrialState.COMPLETE else None
        pairs = {
            "state": (run.info.status, "FAILED" if trial.state == TrialState.FAIL else "FINISHED"),
            "ordered times": (run.info.start_time <= (run.info.end_time or 0), True),
            "finished": (True, trial.state.is_finished()),
            "value": (run.data.metrics.get(objective_name), value),
            "outcome": (run.data.tags.get("outcome"), trial.user_attrs.get("outcome")),
            "error": (run.data.tags.get("error"), trial.user_attrs.get("error")),
            "run": (run.info.run_id, trial.user_attrs.get("mlflow_run_id")),
            "parent": (run.data.tags["mlflow.parentRunId"], study.user_attrs["mlflow_run_id"]),
            **{key: (run.data.params.get(key), str(each)) for key, each in trial.params.items()},
        }
        mismatches += [
            f"trial {trial.number}: {key} is {in_mlflow} in MLflow and {in_optuna} in Optuna"
            for key, (in_mlflow, in_optuna) in pairs.items()
            if in_mlflow != in_optuna
        ]
    return mismatches
