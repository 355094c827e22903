"""Terminal summaries of `search` and `train`."""

import shlex
from pathlib import Path

from quickstudy.study.errors import redact_credentials
from quickstudy.study.reporting.best_trial import get_provisional_best
from quickstudy.study.reporting.command_lines import format_train_command
from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_budget,
    format_count,
    format_goal,
    format_params,
    format_score,
    format_target,
)
from quickstudy.study.reporting.headline import build_headline, format_subsets
from quickstudy.study.reporting.recommendations import get_recommendations
from quickstudy.study.reporting.trial_values import (
    format_miss_scope,
    format_trial_status,
    get_objective_quantity,
)
from quickstudy.study.reporting.validity import get_baseline_accuracy, get_warnings, is_at_chance
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import FinalModelReport, StudySnapshot, StudySpec
from quickstudy.study.storage.urls import StorageUrls

_MAX_LISTED_SEEDS = 30


def format_introduction(spec: StudySpec, name: str, device: str) -> str:
    data, parts = spec.data, [f"{format_goal(spec)} {format_budget(spec)}"]
    if data.epoch_size:
        classes = f" in {len(data.classes)} classes" if data.classes else ""
        parts.append(f"epochs of {data.epoch_size:,} samples{classes}{_format_baseline(spec)}")
    parts.append(f"{format_count(spec.evaluation.seeds, 'seed')} on {device}")
    return "\n".join([f"{name}: {'; '.join(parts)}", *data.notes])


def format_train_summary(result: TrialResult, spec: StudySpec) -> str:
    rows, quantity = _build_result_rows(result, spec), get_objective_quantity(spec)
    if not spec.evaluation.is_successful(result) or result.diverged_count:
        rows["Outcome"] = format_trial_status(result, spec)
    if spec.evaluation.is_successful(result) and result.seeds <= _MAX_LISTED_SEEDS:
        rows["Each seed"] = " ".join(
            quantity.format_value(quantity.get_seed_value(run))
            if not quantity.is_failed_seed(run)
            else "miss"
            for run in result.runs
        )
        if any(run.whole_epochs for run in result.runs):
            rows["Whole epochs"] = " ".join(str(run.whole_epochs or "miss") for run in result.runs)
    return "\n".join([format_params(result.params), *_format_rows(rows)])


def format_interrupted_summary(snapshot: StudySnapshot) -> str:
    count = format_count(len(snapshot.results), "finished trial")
    lines = [f"Interrupted after {count}; rerun the command to resume."]
    if best := get_provisional_best(snapshot):
        status = format_trial_status(best, snapshot.spec, is_finished=False)
        lines.append(f"Best so far: {format_params(best.params)}: {status}")
    return "\n".join(lines)


def format_search_summary(snapshot: StudySnapshot) -> str:
    outcome, spec, results = snapshot.outcome, snapshot.spec, snapshot.results
    assert outcome
    trials, selected = format_count(len(results), "trial"), results[outcome.trial]
    params = f"{format_params(selected.params)} (trial {outcome.trial})"
    if snapshot.best:
        opening = (
            "Indistinguishable from chance. Selected from" if is_at_chance(snapshot) else "Best of"
        )
        headline = f"{opening} {trials}: {params}"
        rows = {"Objective": format_goal(spec)} | _build_result_rows(snapshot.best, spec)
    else:
        headline = f"Target not reached: none of {trials} reached {format_target(spec)} "
        headline += format_budget(spec)
        headline += " on fresh seeds." if outcome.final else f"{format_miss_scope(snapshot)}."
        if spec.evaluation.target is None:
            headline = f"No result: the best of {trials} diverged."
        status = format_trial_status(outcome.final or selected, spec)
        rows = {"Closest trial": params, "Outcome": status + _format_baseline(spec)}
    # Optuna has a trial whose seeds all diverged as pruned.
    complete = [n for n in snapshot.ranking if results[n].diverged_count < results[n].seeds]
    optuna_best = min(
        complete, key=lambda n: (spec.evaluation.get_cost(results[n]), n), default=None
    )
    if optuna_best not in (outcome.trial, None):
        rows["Note"] = (
            f"`optuna best-trial` shows trial {optuna_best}: it ranks by the search's seeds alone"
        )
    if errors := [result.error for result in results.values() if result.error]:
        rows["Failed"] = f"{format_count(len(errors), 'trial')}, the last with {errors[-1]}"
    if outcome.model:
        rows |= _build_model_rows(outcome.model, spec)
    if not spec.in_memory:
        rows["Repeat"] = format_train_command(snapshot, outcome.trial)
    lines = [headline, *_format_rows(rows)]
    lines += [f"Warning: {warning}" for warning in get_warnings(snapshot)]
    for recommendation in get_recommendations(snapshot):
        lines.append(f"Recommendation: {recommendation.text}")
        lines += [f"  {recommendation.command}"] if recommendation.command else []
    return "\n".join(lines)


def format_links(name: str, urls: StorageUrls, report: Path | None) -> str:
    def shorten_url(url: str) -> str:
        relative = redact_credentials(url).replace(f"sqlite:///{Path.cwd()}/", "sqlite:///")
        return shlex.quote(relative)

    storage, tracking = shorten_url(urls.storage), shorten_url(urls.tracking)
    artifacts = shlex.quote(str(urls.dashboard_artifacts).removeprefix(f"{Path.cwd()}/"))
    backend = "" if tracking == "sqlite:///mlflow.db" else f" --backend-store-uri {tracking}"
    rows = {"Report": str(report)} if report else {}
    rows |= {
        "MLflow": tracking if urls.is_tracking_server else f"mlflow ui{backend}",
        "Dashboard": f"optuna-dashboard {storage} --artifact-dir {artifacts}",
        "Optuna": f"optuna best-trial --storage {storage} --study-name {shlex.quote(name)}",
    }
    return "\n".join(["Details (`quickstudy ui` starts both UIs):", *_format_rows(rows)])


def _format_rows(rows: dict[str, str]) -> list[str]:
    width = max(13, *map(len, rows))
    return [f"  {label:<{width}}  {text}" for label, text in rows.items()]


def _format_baseline(spec: StudySpec) -> str:
    baseline = get_baseline_accuracy(spec)
    return f" (majority class: {baseline:.1%})" if baseline else ""


def _build_result_rows(result: TrialResult, spec: StudySpec) -> dict[str, str]:
    return {each.label: f"{each.value} ({each.detail})" for each in build_headline(result, spec)}


def _build_model_rows(model: FinalModelReport, spec: StudySpec) -> dict[str, str]:
    split, score = "test", model.test_accuracy
    if score is None:
        split, score = "validation", model.validation_accuracy
    text, details = f"{split} {format_bare_metric(spec)} {format_score(score, spec)}", []
    if model.test_interval:
        low, high = (format_score(end, spec) for end in model.test_interval)
        details.append(f"95% interval {low} to {high}")
    if model.test_by_subset:
        details.append(format_subsets(model.test_by_subset))
    text += f" at epoch {model.epochs:.3g}" + (f" ({'; '.join(details)})" if details else "")
    rows = {"Saved model": text, "Model URI": model.uri or "not yet stored in MLflow"}
    return rows | ({"Checkpoint": model.checkpoint} if model.checkpoint else {})
