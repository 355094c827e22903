"""The first section: best hyperparameters, their uncertainty, and the repeat command."""

from collections.abc import Iterator

from quickstudy.study.reporting.best_trial import BestTrial, get_best_trial, get_provisional_best
from quickstudy.study.reporting.command_lines import format_keywords, format_train_command
from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_budget,
    format_count,
    format_goal,
    format_params,
    format_percent,
    format_score,
    format_searched_params,
    format_target,
)
from quickstudy.study.reporting.headline import Statistic, build_headline, build_median_statistic
from quickstudy.study.reporting.html.document import (
    Block,
    Command,
    Paragraph,
    Section,
    StatisticRow,
    Table,
)
from quickstudy.study.reporting.html.sections.runners_up import compare_runners_up
from quickstudy.study.reporting.trial_values import (
    Quantity,
    format_miss_scope,
    format_trial_status,
    get_objective_quantity,
)
from quickstudy.study.reporting.validity import (
    get_baseline_accuracy,
    get_saved_model,
    get_warnings,
    is_at_chance,
)
from quickstudy.study.schema.study import StudySnapshot


def build_summary_section(snapshot: StudySnapshot) -> Section:
    best = get_best_trial(snapshot)
    if best is None:
        return Section("Summary", list(_describe_no_result(snapshot)))
    describe = _describe_missed_target if best.role == "closest trial" else _describe_best_trial
    headline, *details = describe(snapshot, best)
    warnings = [Paragraph(text, is_warning=True) for text in get_warnings(snapshot)]
    return Section("Summary", [headline, *warnings, *details, *_describe_repeat(snapshot, best)])


def build_grid_section(snapshot: StudySnapshot) -> Section:
    """A grid's trials differ in their data and budgets, so they are listed without a ranking."""
    spec, rows = snapshot.spec, []
    for number, result in snapshot.results.items():
        row = [str(number), format_params(result.params), "", format_trial_status(result, spec)]
        if result.runs:
            median = build_median_statistic(result, get_objective_quantity(spec))
            row[2] = f"{median.value}\n({median.detail})"
        rows.append(row)
    text = f"A grid of {format_count(len(rows), 'finished trial')}, each trained to "
    blocks: list[Block] = [
        Paragraph(f"{text}{format_target(spec)}.", lead=True),
        Paragraph("The command that created this study also writes a page that interprets it."),
        Table(["Trial", "Hyperparameters", "Median epochs", "Mean, or misses"], rows),
    ]
    return Section("Summary", blocks)


def _describe_no_result(snapshot: StudySnapshot) -> Iterator[Block]:
    yield Paragraph("There is no result yet: no trial is complete.", lead=True)
    if (best := get_provisional_best(snapshot)) and any(t.partial_result for t in snapshot.trials):
        status = format_trial_status(best, snapshot.spec, is_finished=False)
        yield Paragraph(
            f"Best so far: {format_searched_params(best.params, snapshot.spec)}: {status}. "
            "The plots omit the trials that are waiting for the race."
        )
    if errors := [result.error for result in snapshot.results.values() if result.error]:
        yield Paragraph(f"{format_count(len(errors), 'trial')} failed, the last with: {errors[-1]}")


def _describe_best_trial(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Block]:
    spec, outcome, result = snapshot.spec, snapshot.outcome, best.result
    goal = format_goal(spec) + " so far" * (best.role == "best so far")
    if is_at_chance(snapshot):
        goal = f"indistinguishable from chance on the test split. Selected for the {goal}"
    params = format_searched_params(result.params, spec)
    yield Paragraph(f"{goal[0].upper()}{goal[1:]}: {params}.", lead=True)
    yield StatisticRow(list(build_headline(result, spec)))
    text = (
        f"This is trial {best.trial}, the best of {format_count(len(snapshot.results), 'trial')}."
    )
    if best.role == "best trial":
        yield Paragraph(
            f"{text} The figures come from {format_count(result.seeds, 'fresh seed')} that "
            f"selected nothing, so they have no selection bias.{_describe_speedup(snapshot, best)}"
        )
    else:
        yield Paragraph(
            f"{text} It has no final evaluation, as the search is running or was interrupted. The "
            "figures come from the seeds that selected it, so they are likely to be optimistic."
        )
    if outcome and not snapshot.confirmed and outcome.final:
        yield Paragraph(
            f"After {format_count(outcome.trials, 'trial')}, the best was trial {outcome.trial}: "
            f"{format_trial_status(outcome.final, spec)}."
        )
    yield from compare_runners_up(snapshot, best)


def _describe_speedup(snapshot: StudySnapshot, best: BestTrial) -> str:
    """Compare the best trial with trial 0, which has the default hyperparameters."""
    spec, initial = snapshot.spec, snapshot.results.get(0)
    if not initial or not initial.runs or best.trial == 0:
        return ""
    quantity = get_objective_quantity(spec)
    text = f" Trial 0, with the defaults: {format_trial_status(initial, spec)}."
    prefix = {"measured": "", "estimate": "about ", "bound": "at least "}
    kind = quantity.get_kind(initial)
    if quantity.is_cost and kind in prefix and quantity.get_kind(best.result) == "measured":
        ratio = quantity.get_value(initial) / max(quantity.get_value(best.result), 1e-9)
        text += f" That is {prefix[kind]}{ratio:.1f} times as long." * (ratio > 1.05)
    return text


def _describe_missed_target(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Block]:
    spec, result, score = snapshot.spec, best.result, Quantity("score", snapshot.spec)
    goal = f"{format_target(spec)} {format_budget(spec)}"
    if spec.evaluation.target is None:
        headline = "No result: the best trial diverged."
    elif snapshot.results[best.trial].reached:
        headline = f"Target not reached: {goal} was reached in the search, but on no fresh seed."
    else:
        verb = "reached" if snapshot.confirmed else "has yet reached"
        headline = f"No trial {verb} {goal}{format_miss_scope(snapshot)}."
    yield Paragraph(headline, lead=True)
    seeds = f"mean of {format_count(result.seeds, 'seed')}"
    statistics = [Statistic(score.title, score.format_result(result), seeds)]
    if (target := spec.evaluation.target) is not None:
        statistics.append(Statistic("Target", format_score(target, spec), format_budget(spec)))
    if baseline := get_baseline_accuracy(spec):
        detail = "by predicting the majority class"
        statistics.append(Statistic("Baseline", format_percent(baseline), detail))
    if (model := get_saved_model(snapshot)) and model.test_accuracy is not None:
        test_score = format_score(model.test_accuracy, spec)
        statistics.append(
            Statistic(f"Test {format_bare_metric(spec)}", test_score, "the saved model")
        )
    yield StatisticRow(statistics)
    yield Paragraph(
        f"Of {format_count(len(snapshot.results), 'trial')}, trial {best.trial} was closest: "
        f"{format_searched_params(result.params, spec)}. See “Recommendations” below."
    )


def _describe_repeat(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Block]:
    if snapshot.spec.in_memory:
        yield Paragraph("The study was started from Python. As keywords, the hyperparameters are:")
        yield Command(format_keywords(best.result.params))
    else:
        yield Paragraph("To repeat this run:")
        yield Command(format_train_command(snapshot, best.trial))
