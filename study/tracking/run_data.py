"""The name, params, tags and metrics of an MLflow run."""

import re
from dataclasses import dataclass, field
from typing import Literal

from optuna.trial import TrialState

from quickstudy.study.config.param_domain import Params
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import FinalModelReport, StudySpec, TrialRecord
from quickstudy.study.storage.trial_results import get_epoch_size, get_trial_state

PARENT_KEY = "study"
DESCRIPTION_TAG = "mlflow.note.content"
_MAX_NAME_LENGTH, _MAX_PARAM_LENGTH = 200, 6000


@dataclass(frozen=True)
class RunData:
    key: str  # unique within the study, such as "trial 7"; its first word is the tag `kind`
    params: Params
    result: TrialResult | None = None
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        values = [str(self.params[name]) for name in ("model", "optimizer") if name in self.params]
        return f"{self.key}: {', '.join(values)}"[:_MAX_NAME_LENGTH] if values else self.key

    def get_status(self, unfinished_status: str = "RUNNING") -> str:
        if not self.result:
            return unfinished_status
        return "FINISHED" if self.result.runs else "FAILED"


def build_trial_run(trial: TrialRecord) -> RunData:
    tags = {"optuna.trial_number": str(trial.number)}
    return RunData(f"trial {trial.number}", trial.params, trial.result, tags)


def to_mlflow_key(name: str) -> str:
    """Replace what MLflow refuses in a metric's or a param's name, such as the @ in "acc@5"."""
    return re.sub(r"[^\w./ -]|^[./]|/$|(?<=/)[./]", "_", name)[:_MAX_NAME_LENGTH]


def get_run_params(run: RunData, spec: StudySpec) -> dict[str, str]:
    """Return only values that cannot change, since MLflow refuses to update a param."""
    # The evaluation config can change while a trial is unfinished, with --target auto.
    params = (spec.evaluation.model_dump(exclude_none=True) if run.result else {}) | run.params
    if run.result and run.result.runs:
        first_seed, last_seed = run.result.runs[0].seed, run.result.runs[-1].seed
        params |= {"device": run.result.device, "precision": run.result.precision}
        params["seed_numbers"] = f"{first_seed}-{last_seed}"
    return {to_mlflow_key(name): str(value)[:_MAX_PARAM_LENGTH] for name, value in params.items()}


def get_run_tags(run: RunData, spec: StudySpec) -> dict[str, str]:
    tags = run.tags | {f"version.{name}": version for name, version in spec.versions.items()}
    tags["data"] = "from Python" if spec.in_memory else spec.settings.data
    if run.result:
        tags["outcome"] = "diverged" if run.result.diverged_count else run.result.outcome
        tags |= {"error": run.result.error} if run.result.error else {}
    if run.result and run.result.curve:
        unit = "training samples" if spec.data.epoch_size else "thousandths of an epoch"
        tags[DESCRIPTION_TAG] = (
            f"The Step axis of the curves counts {unit}: "
            f"{get_epoch_size(run.result, spec):,.0f} are one epoch. To plot epochs instead, "
            "choose the metric `epoch` as a chart's X axis."
        )
    return tags


def get_score_name(spec: StudySpec, split: Literal["val", "test"]) -> str:
    """Return the name of the study's metric on a split, such as val_accuracy or test_f1."""
    metric = spec.evaluation.metric
    name = "accuracy" if metric == "balanced" else re.sub(r"^val(id(ation)?)?[_/]", "", metric)
    is_logged_name = split == "val" and metric not in (name, "balanced")
    return to_mlflow_key(metric if is_logged_name else f"{split}_{name}")


def get_summary_metrics(result: TrialResult, spec: StudySpec) -> dict[str, float]:
    """Return the metrics that have one value. Bounds and estimates have names of their own."""
    if not result.runs:
        return {}
    evaluation, test_name = spec.evaluation, get_score_name(spec, "test")
    metrics: dict[str, float | None] = {
        "seconds": result.seconds,
        "seconds_per_seed": result.seconds_per_seed,
        "epochs_trained": result.epochs_trained,
        test_name: result.test_accuracy,
        **{f"{test_name}_{subset}": value for subset, value in result.test_by_subset.items()},
    }
    if get_trial_state(result) == TrialState.COMPLETE:
        metrics |= {"score": result.score, evaluation.objective_name: evaluation.get_value(result)}
    if result.is_estimate:
        if evaluation.target is None or result.reached == result.seeds:
            metrics["estimate"] = evaluation.get_value(result)
    elif evaluation.target is not None:
        metrics |= _get_epoch_metrics(result)
    return {to_mlflow_key(name): value for name, value in metrics.items() if value is not None}


def _get_epoch_metrics(result: TrialResult) -> dict[str, float]:
    metrics: dict[str, float] = {"reached": result.reached}
    if result.outcome != "reached":
        metrics["epochs_at_least"] = result.lower_bound
    if result.complete:
        metrics["median_epochs" + "_at_least" * result.median_is_bound] = result.median
    intervals = {"interval": result.interval, "median_interval": result.median_interval}
    for name, interval in intervals.items():
        metrics |= {f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {}
    return metrics


def get_run_metrics(result: TrialResult, spec: StudySpec) -> list[tuple[str, float, int]]:
    """Return (name, value, step). A seed's step is its index, and a curve's the samples seen."""
    metrics = [(name, value, 0) for name, value in get_summary_metrics(result, spec).items()]
    for index, seed in enumerate([] if result.is_estimate else result.runs):
        if spec.evaluation.target is None:
            metrics.append(("seed_score", seed.score, index))
        else:
            name = "seed_epochs" if seed.epochs else "seed_epochs_at_least"
            metrics.append((name, seed.min_epochs, index))
    epoch_size, score_name = get_epoch_size(result, spec), get_score_name(spec, "val")
    for epochs, loss, score in result.curve:
        step = round(epochs * epoch_size)
        metrics += [("train_loss", loss, step), (score_name, score, step), ("epoch", epochs, step)]
    return metrics


def get_model_metrics(model: FinalModelReport, spec: StudySpec) -> dict[str, float]:
    metrics = {
        "epochs": model.epochs,
        get_score_name(spec, "val"): model.validation_accuracy,
        get_score_name(spec, "test"): model.test_accuracy,
    }
    return {name: value for name, value in metrics.items() if value is not None}
