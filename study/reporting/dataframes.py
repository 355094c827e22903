"""Study results as DataFrames and CSV files. Measurements have their own columns."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from quickstudy.study.config.settings import SEARCHABLE
from quickstudy.study.output_files import to_file_name, write_output
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import StudySnapshot, TrialRecord
from quickstudy.study.spreadsheets import escape_formula

# The columns after the hyperparameters, typed so that an empty frame has them too.
_TRIAL_COLUMNS = {
    "outcome": "str",
    "epochs": "float",
    "epochs_low": "float",
    "epochs_high": "float",
    "is_bound": "bool",
    "epochs_at_least": "float",
    "score": "float",
    "reached": "Int64",
    "seeds": "Int64",
    "winner": "bool",
    "validation_accuracy": "float",
    "seconds": "float",
    "seconds_per_seed": "float",
    "epochs_trained": "float",
    "device": "str",
    "precision": "str",
    "mlflow_run_id": "str",
    "error": "str",
    "median": "float",
    "is_estimate": "bool",
    "estimate": "float",
}
_SEED_COLUMNS = {
    "stage": "str",
    "seed": "int",
    "outcome": "str",
    "epochs": "float",
    "is_bound": "bool",
    "epochs_at_least": "float",
    "score": "float",
    "whole_epochs": "Int64",
    "validation_accuracy": "float",
    "test_accuracy": "float",
    "is_estimate": "bool",
    "estimate": "float",
}


def trials_frame(snapshot: StudySnapshot) -> pd.DataFrame:
    """Return one row per trial, with its results on the search's seeds.

    Args:
        snapshot: A study, as `load` returns it.

    Example:
        >>> trials_frame(load("shapes")).groupby("optimizer")[["epochs", "estimate"]].min()
    """
    return _build_frame(
        snapshot, [_build_trial_row(snapshot, trial) for trial in snapshot.trials], _TRIAL_COLUMNS
    )


def seeds_frame(snapshot: StudySnapshot) -> pd.DataFrame:
    """Return one row per seed of every stage, from the search to the final evaluation.

    Args:
        snapshot: A study, as `load` returns it.

    Example:
        >>> seeds_frame(load("shapes")).query("stage == 'final'").epochs.describe()
    """
    rows = [
        {"trial": number, **result.params, "stage": stage}
        | _build_seed_row(run, result.is_estimate, snapshot.spec.evaluation)
        for stage, number, result in _iter_stages(snapshot)
        for run in result.runs
    ]
    return _build_frame(snapshot, rows, _SEED_COLUMNS)


def write_csv(snapshot: StudySnapshot, directory: str | Path) -> list[Path]:
    """Write both frames to `directory`, and return their paths."""
    frames = {"trials": trials_frame(snapshot), "seeds": seeds_frame(snapshot)}
    stem = Path(directory) / to_file_name(snapshot.name)
    return [
        write_output(Path(f"{stem}-{name}.csv"), _encode_csv(frame), "csv", is_default_path=True)
        for name, frame in frames.items()
    ]


def _iter_stages(snapshot: StudySnapshot) -> Iterator[tuple[str, int, TrialResult]]:
    yield from (("search", number, result) for number, result in snapshot.results.items())
    if outcome := snapshot.outcome:
        yield from (
            ("play-off", number, result) for number, result in outcome.reevaluations.items()
        )
        for number, result in outcome.rejected.items():
            if result != outcome.reevaluations.get(number):
                yield "rejected", number, result
        if outcome.final:
            yield "final", outcome.trial, outcome.final


def _build_trial_row(snapshot: StudySnapshot, trial: TrialRecord) -> dict[str, Any]:
    result, outcome, evaluation = trial.result, snapshot.outcome, snapshot.spec.evaluation
    row = {
        "trial": trial.number,
        **trial.params,
        "outcome": result.outcome if result else trial.state,
        "is_bound": False,
        "is_estimate": bool(result and result.is_estimate),
        "winner": bool(outcome and outcome.trial == trial.number and snapshot.best),
        "mlflow_run_id": trial.run_id,
        "error": result.error if result else None,
    }
    if not result or not result.runs:
        return row
    row |= {
        "reached": result.reached,
        "seeds": result.seeds,
        "seconds": result.seconds,
        "epochs_trained": result.epochs_trained,
        "device": result.device,
        "precision": result.precision,
    }
    if result.is_estimate:
        has_value = evaluation.target is None or result.reached == result.seeds
        return row | {"estimate": evaluation.get_value(result) if has_value else None}
    if result.complete:
        row |= {"score": evaluation.get_value(result), "validation_accuracy": result.score}
        row |= _get_subset_columns("validation", result.validation_by_subset)
    if evaluation.target is None:
        return row
    if result.complete and not result.median_is_bound:
        row["median"] = result.median
    if result.outcome != "reached":
        return row | {"is_bound": True, "epochs_at_least": result.lower_bound}
    row["epochs_low"], row["epochs_high"] = result.interval or (None, None)
    return row | {"epochs": result.epochs, "seconds_per_seed": result.seconds_per_seed}


def _build_seed_row(
    run: SeedResult, is_estimate: bool, evaluation: EvaluationConfig
) -> dict[str, Any]:
    row = {"seed": run.seed, "outcome": run.outcome, "is_estimate": is_estimate, "is_bound": False}
    is_miss = run.epochs is None and evaluation.target is not None
    if is_estimate:
        return row | {"estimate": None if is_miss else evaluation.get_seed_value(run)}
    is_pruned = run.outcome == "capped"
    return row | {
        "epochs": run.epochs,
        "is_bound": is_miss,
        "epochs_at_least": run.stop_epoch if is_miss else None,
        "score": None if is_pruned else evaluation.get_seed_value(run),
        "whole_epochs": run.whole_epochs,
        "validation_accuracy": None if is_pruned else run.score,
        "test_accuracy": run.test_accuracy,
        **_get_subset_columns("validation", run.validation_by_subset),
        **_get_subset_columns("test", run.test_by_subset),
    }


def _get_subset_columns(split: str, accuracies: dict[str, float]) -> dict[str, float]:
    return {f"{split}_accuracy_{subset}": accuracy for subset, accuracy in accuracies.items()}


def _build_frame(
    snapshot: StudySnapshot, rows: list[dict[str, Any]], types: dict[str, str]
) -> pd.DataFrame:
    space = snapshot.spec.space
    param_names = [*space.domains, *["lr"] * bool(space.lr_by_optimizer)]
    param_names = [name for name in SEARCHABLE if name in param_names] + param_names
    names = dict.fromkeys(["trial", *param_names, *types, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=list(names)).astype(types)
    frame.insert(0, "study", snapshot.name)
    return frame


def _encode_csv(frame: pd.DataFrame) -> bytes:
    """Quoted, for a spreadsheet that splits at `;` too; with a BOM, so that Excel reads UTF-8."""
    safe = frame.astype(object).map(escape_formula)
    text = safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("utf-8-sig", "replace")
