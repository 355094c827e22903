"""Command lines printed by the summary and the report."""

import shlex
from typing import Any

from quickstudy.study.config.settings import SEARCH_ONLY, SEARCHABLE, SEEDS_PER_ROOT, format_flags
from quickstudy.study.schema.study import StudySnapshot


def format_command(command: str, values: dict[str, Any]) -> str:
    """Format `values` as `Settings.get_explicit_values()` has them. None leaves a flag out."""
    data = str(values.get("data", "shapes"))
    flags = format_flags({name: value for name, value in values.items() if name != "data"})
    return shlex.join(["quickstudy", command, f"./{data}" if data[:1] == "-" else data, *flags])


def format_keywords(values: dict[str, Any], *, is_partial: bool = False) -> str:
    """Format `values` as Python keywords. With `is_partial`, `params` has further entries."""
    keywords = [f"{k}={v!r}" for k, v in values.items() if "." not in k and v is not None]
    if entries := [f"{name!r}: {value!r}" for name, value in values.items() if "." in name]:
        keywords.append(f"params={{{'..., ' * is_partial}{', '.join(entries)}}}")
    return ", ".join(keywords)


def format_search_command(snapshot: StudySnapshot, **changes: Any) -> str:
    """Return the study's command with `changes` applied. A changed spec needs a new `name`."""
    values = snapshot.spec.settings.get_explicit_values()
    domains = {name: changes.pop(name) for name in list(changes) if "." in name}
    return format_command(
        "search", values | changes | {"params": values.get("params", {}) | domains}
    )


def format_train_command(snapshot: StudySnapshot, number: int) -> str:
    """Return the command that repeats the last evaluation of trial `number` on its seeds."""
    outcome, result = snapshot.outcome, snapshot.results[number]
    excluded = (*SEARCH_ONLY, *SEARCHABLE, "params", "name", "storage")
    values = _get_resolved_values(snapshot, excluded) | result.params
    if outcome and outcome.final and outcome.final.runs and outcome.trial == number:
        values["first_seed"] = outcome.final.runs[0].seed % SEEDS_PER_ROOT
        if outcome.final.seeds != snapshot.spec.evaluation.seeds:
            values["seeds"] = outcome.final.seeds
    return format_command("train", values)


def format_compare_command(snapshot: StudySnapshot, name: str, **changes: Any) -> str:
    """Return the command that tunes each value of the hyperparameter `name` separately."""
    values = _get_resolved_values(snapshot, ("name", "trials", "timeout", "final_epochs"))
    if "." not in name:
        values[name] = str(snapshot.spec.space.domains[name])
    return format_command("compare", {"by": name} | values | changes)


def _get_resolved_values(snapshot: StudySnapshot, excluded: tuple[str, ...]) -> dict[str, Any]:
    """Return the study's explicit settings, with `--target auto` replaced by its result."""
    values = snapshot.spec.settings.get_explicit_values()
    if values.get("target") == "auto":
        values["target"] = snapshot.spec.evaluation.target or "auto"
    return {name: value for name, value in values.items() if name not in excluded}
