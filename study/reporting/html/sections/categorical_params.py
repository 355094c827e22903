"""The best trial of each network, optimizer or other choice, and the choices not measured."""

from collections.abc import Iterator
from typing import Any

from quickstudy.study.reporting.choice_coverage import (
    ChoiceCoverage,
    get_categorical_params,
    get_choice_coverage,
)
from quickstudy.study.reporting.command_lines import format_compare_command
from quickstudy.study.reporting.formatting import (
    format_list,
    format_param_name,
    format_param_value,
    format_searched_params,
)
from quickstudy.study.reporting.html.document import Block, Command, Paragraph, Section, Table
from quickstudy.study.reporting.trial_values import (
    Quantity,
    format_trial_status,
    get_main_quantity,
)
from quickstudy.study.schema.study import StudySnapshot

_REASONS = {
    "pruned": "every trial was pruned",
    "diverged": "every trial diverged",
    "failed": "every trial failed",
    "waiting": "a trial is waiting for the race",
    "never tried": "never tried",
}


def build_categorical_section(snapshot: StudySnapshot) -> Section:
    names = get_categorical_params(snapshot.spec) if snapshot.results else []
    blocks = [*_describe_choices(snapshot, name) for name in names]
    if blocks:
        introduction = (
            "A search prunes whatever cannot win, so it measures few choices and tunes only the "
            "leading one. A choice without a complete trial gets no rank."
        )
        blocks.insert(0, Paragraph(introduction))
    title = "Networks and optimizers" if set(names) <= {"model", "optimizer"} else "Choices"
    return Section(title, [*blocks, *_compare_by_seconds(snapshot)])


def describe_comparison(
    snapshot: StudySnapshot, name: str, text: str, **changes: Any
) -> Iterator[Block]:
    """Yield `text`, and the `compare` command that measures each value of `name`."""
    if snapshot.spec.in_memory:
        yield Paragraph(f"{text} To measure each value, call compare with by={name!r}.")
        return
    ranking = snapshot.ranking
    if ranking and name != "model" and "model" in snapshot.spec.space.searched_names:
        changes["model"] = snapshot.results[ranking[0]].params["model"]
    yield Paragraph(f"{text} This command tunes and measures each value:")
    yield Command(format_compare_command(snapshot, name, **changes))


def _describe_choices(snapshot: StudySnapshot, name: str) -> Iterator[Block]:
    coverage, quantity = get_choice_coverage(snapshot, name), get_main_quantity(snapshot)
    title = format_param_name(name)
    header = [title if "." in name else title.capitalize(), "Trials", f"Mean {quantity.unit}"]
    rows = [
        [
            format_param_value(each.choice),
            f"{len(each.trials):,}",
            *_describe_choice(snapshot, each, quantity),
        ]
        for each in coverage
    ]
    yield Table([*header, "Best trial"], rows)
    unmeasured = [format_param_value(each.choice) for each in coverage if each.status != "measured"]
    if unmeasured:
        yield from describe_comparison(snapshot, name, f"Not measured: {format_list(unmeasured)}.")


def _describe_choice(
    snapshot: StudySnapshot, coverage: ChoiceCoverage, quantity: Quantity
) -> list[str]:
    spec, results = snapshot.spec, snapshot.results
    if coverage.best_trial is not None:
        result = results[coverage.best_trial]
        params = format_searched_params(result.params, spec)
        return [quantity.format_result(result), f"Trial {coverage.best_trial}: {params}"]
    text = _REASONS[coverage.status]
    estimates = [
        number
        for number in coverage.trials
        if results[number].runs and quantity.get_kind(results[number]) == "estimate"
    ]
    if estimates:
        number = min(estimates, key=lambda number: spec.evaluation.get_cost(results[number]))
        params = format_searched_params(results[number].params, spec)
        text = f"Trial {number}: {params}\n{format_trial_status(results[number], spec)}"
    return ["not measured", text]


def _compare_by_seconds(snapshot: StudySnapshot) -> Iterator[Block]:
    spec = snapshot.spec
    epochs, seconds = Quantity("epochs", spec), Quantity("seconds", spec)
    reached = {n: result for n, result in snapshot.results.items() if result.outcome == "reached"}
    if spec.evaluation.objective != "epochs" or not reached:
        return
    epochs_best = min(reached, key=lambda number: epochs.get_value(reached[number]))
    seconds_best = min(reached, key=lambda number: seconds.get_value(reached[number]))
    # A smaller difference is within the noise of the timings.
    if seconds.get_value(reached[seconds_best]) < 0.8 * seconds.get_value(reached[epochs_best]):
        yield Paragraph(
            f"In training time, the fastest measured trial is {seconds_best} "
            f"({format_searched_params(reached[seconds_best].params, spec)}): "
            f"{seconds.format_with_unit(reached[seconds_best])} per seed, against "
            f"{seconds.format_result(reached[epochs_best])} for trial {epochs_best}. "
            "--objective seconds searches for that."
        )
