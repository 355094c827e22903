"""A comparison's conclusion and tables, shared by the terminal summary and the report."""

import math
from collections.abc import Sequence
from pathlib import Path

from quickstudy.study.paired_comparison import PairedComparison
from quickstudy.study.reporting.formatting import (
    format_budget,
    format_count,
    format_list,
    format_metric,
    format_number,
    format_param_name,
    format_param_value,
    format_params,
    format_score,
    format_searched_params,
    format_target,
)
from quickstudy.study.reporting.headline import build_median_statistic
from quickstudy.study.reporting.trial_values import get_objective_quantity
from quickstudy.study.reporting.validity import get_warnings
from quickstudy.study.schema.comparison import ComparisonGroup

type Groups = Sequence[ComparisonGroup]

_UNDERTUNING_RATIO = 1.5  # a smaller gap is within the noise of a curve's few seeds


def format_title(by: str) -> str:
    return by if "." in by else format_param_name(by).capitalize()


def format_group_label(by: str, group: ComparisonGroup) -> str:
    return format_params({by: group.value})


def format_estimate(comparison: PairedComparison, unit: str = "×") -> str:
    """Format a ratio, or with no `unit` a difference, and its interval. A bound stays a bound."""
    if comparison.estimate is None or comparison.interval is None:
        return ""
    if comparison.verdict == "best":
        return "reference"
    low, high = comparison.interval
    has_lower_end = low > (0 if unit else -math.inf)
    if math.isfinite(high):
        interval = f"{format_number(high)} or less"
        interval = f"{format_number(low)} to {format_number(high)}" if has_lower_end else interval
    else:
        interval = f"{format_number(low)} or more" if has_lower_end else "too few seeds"
    if math.isinf(comparison.estimate):
        return f"≥ {format_number(low)}{unit}" if has_lower_end else "not determined"
    return f"{format_number(comparison.estimate)}{unit} ({interval})"


def format_conclusion(by: str, groups: Groups) -> str:
    """State which value is best, and how each other value compares with it."""
    spec = groups[0].snapshot.spec
    labels = {
        verdict: [format_group_label(by, group) for group in groups if group.verdict == verdict]
        for verdict in ("best", "tied", "slower", "missed")
    }
    if groups[0].has_target:
        goal = f"needs the fewest {spec.evaluation.objective} to reach {format_target(spec)}"
        failure = f"missed {format_target(spec)} on most seeds {format_budget(spec)}"
    else:
        goal, failure = f"has the best {format_metric(spec)} {format_budget(spec)}", "diverged"
    if not labels["best"]:
        return f"No result: every {format_param_name(by)} {failure}."
    text = f"{labels['best'][0]} {goal}"
    if labels["tied"]:
        text += f", but is not significantly better than {format_list(labels['tied'])}"
    sentences = [text]
    for group in groups:
        if group.verdict == "slower":
            label = format_group_label(by, group)
            sentences.append(
                f"{label} needs {format_estimate(group.comparison)} as many"
                if group.has_target
                else f"{label} is worse by {format_estimate(group.comparison, '')}"
            )
    if labels["missed"]:
        sentences.append(f"{format_list(labels['missed'])} {failure}")
    return "; ".join(sentences) + "."


def format_protocol(groups: Groups) -> str:
    trial_counts = sorted({len(group.snapshot.results) for group in groups})
    trials = format_count(trial_counts[-1], "trial")
    trials = f"{trial_counts[0]} to {trials}" if len(trial_counts) > 1 else trials
    seed_count = max(group.best.seeds if group.best else 0 for group in groups)
    if not seed_count:
        return f"Each value was tuned with {trials}."
    return (
        f"Each value was tuned with {trials}, and its best trial trained on the same "
        f"{format_count(seed_count, 'fresh seed')}."
    )


def build_verdict_table(by: str, groups: Groups) -> list[list[str]]:
    """Return the header and one row per group. Parentheses hold 95% intervals."""
    spec, has_target = groups[0].snapshot.spec, groups[0].has_target
    quantity = get_objective_quantity(spec)
    header = [format_title(by), "Verdict", f"Median {quantity.unit}"]
    header += ["Reached", "Ratio"] if has_target else ["Diverged", "Worse by"]
    rows = [[*header, f"Test {format_metric(spec)}"]]
    for group in groups:
        row = [format_param_value(group.value), group.verdict, "", "", "", ""]
        if best := group.best:
            median = build_median_statistic(best, quantity)
            interval = median.detail.partition("95% interval ")[2]
            row[2:] = [
                f"{median.value} ({interval})" if interval else median.value,
                f"{best.reached if has_target else best.diverged_count} of {best.seeds}",
                format_estimate(group.comparison, "×" if has_target else ""),
                "" if best.test_accuracy is None else format_score(best.test_accuracy, spec),
            ]
        rows.append(row)
    return rows


def build_samples_table(by: str, groups: Groups) -> list[list[str]]:
    """Return the same comparison in samples seen; empty unless epochs differ in length."""
    rows = [
        [
            format_param_value(group.value),
            group.samples_comparison.verdict,
            f"{group.samples_seen:,.0f}" if group.samples_seen else "",
            f"{group.epoch_size:,}",
            format_estimate(group.samples_comparison),
        ]
        for group in groups
        if group.samples_comparison
    ]
    header = [format_title(by), "Verdict", "Median samples seen", "Per epoch", "Ratio"]
    return [header, *rows] if rows else []


def describe_best_trial(group: ComparisonGroup) -> str:
    snapshot = group.snapshot
    assert snapshot.outcome
    result = snapshot.results[snapshot.outcome.trial]
    text = (
        f"{format_searched_params(result.params, snapshot.spec)} (trial {snapshot.outcome.trial})"
    )
    if group.best:
        return text
    return f"closest, at {format_score(result.score, snapshot.spec)}: {text}"


def get_group_warnings(by: str, groups: Groups) -> list[str]:
    return [
        f"{format_group_label(by, group)}: {warning}"
        for group in groups
        for warning in [*get_warnings(group.snapshot), *_describe_undertuning(group)]
    ]


def _describe_undertuning(group: ComparisonGroup) -> list[str]:
    """Return a warning if a point of the curve is clearly faster than the best trial."""
    medians = {lr: each.median for lr, each in group.curve.items() if not each.median_is_bound}
    if not (medians and group.best and group.has_target):
        return []
    lr = min(medians, key=medians.__getitem__)
    if _UNDERTUNING_RATIO * medians[lr] > group.best.median:
        return []
    return [
        f"learning rate {lr:g} needed only {format_number(medians[lr])} epochs on "
        f"{format_count(group.curve[lr].seeds, 'seed')}, so this value may be undertuned. "
        "Rerun with more --trials."
    ]


def format_comparison_summary(by: str, groups: Groups, report: Path | None) -> str:
    lines = [format_conclusion(by, groups), "", *_align_columns(build_verdict_table(by, groups))]
    if samples_table := build_samples_table(by, groups):
        lines += ["", "Epochs differ in length. In samples seen:", *_align_columns(samples_table)]
    lines += ["", format_protocol(groups), "Parentheses hold 95% intervals. Best trials:"]
    lines += _align_columns([[format_param_value(g.value), describe_best_trial(g)] for g in groups])
    lines += [f"Warning for {warning}" for warning in get_group_warnings(by, groups)]
    return "\n".join([*lines, f"Report: {report}"] if report else lines)


def _align_columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(["", *map(str.ljust, row, widths, strict=True)]).rstrip() for row in rows]
