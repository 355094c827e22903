"""The HTML report of a comparison."""

from itertools import cycle
from statistics import median
from typing import Any

from quickstudy.study.reporting import comparison_summary as summary
from quickstudy.study.reporting.comparison_summary import Groups
from quickstudy.study.reporting.formatting import format_param_value
from quickstudy.study.reporting.headline import build_median_statistic
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import (
    Block,
    Command,
    Paragraph,
    Plot,
    Section,
    Table,
    render_page,
)
from quickstudy.study.reporting.trial_values import Quantity, get_objective_quantity
from quickstudy.study.schema.results import TrialResult

type Trace = dict[str, Any]

_PALETTE = [
    plot_style.COLORS[name] for name in ("adam", "sgd", "rmsprop", "muon", "nesterov", "adamw")
]
_MARKER_LEGEND = [
    (plot_style.MEASURED, plot_style.NEUTRAL_COLOR, "median"),
    ("·", plot_style.NEUTRAL_COLOR, "one seed"),
    (plot_style.BOUND, plot_style.NEUTRAL_COLOR, "lower bound: missed or diverged"),
]
_METHOD = (
    "Each value has its own search with the same budget, so a trial is pruned only against trials "
    "of the same value. The best trial of each search is then trained on the same fresh seeds, "
    "which selected nothing.",
    "A ratio is the Hodges-Lehmann estimate over the paired seeds, and its interval inverts "
    "Wilcoxon's signed-rank test. A miss ranks as slower than every seed that reached the target. "
    "Bonferroni's correction over all pairs of values makes the intervals hold together with 95% "
    "confidence.",
    "A value is slower if its whole interval is worse than the best value, tied if the interval "
    "includes no difference, and missed if at least half of its seeds missed. A tie does not show "
    "equality. The intervals cover the seeds, not the randomness of the tuning or of the split.",
)


def render_comparison_report(name: str, by: str, groups: Groups, command: str | None) -> bytes:
    """Return the page. `command` repeats the comparison; in-memory data has none."""
    header, *rows = summary.build_verdict_table(by, groups)
    caption = f"{summary.format_protocol(groups)} Parentheses hold 95% intervals."
    result: list[Block] = [
        Paragraph(summary.format_conclusion(by, groups), lead=True),
        *(Paragraph(f"Warning for {text}") for text in summary.get_group_warnings(by, groups)),
        Table(header, rows, caption),
    ]
    if samples_table := summary.build_samples_table(by, groups):
        caption = "Epochs differ in length, so this is the same comparison in samples seen."
        result.append(Table(samples_table[0], samples_table[1:], caption))
    trials = [
        [format_param_value(group.value), summary.describe_best_trial(group), group.snapshot.name]
        for group in groups
    ]
    sections = [
        Section("Result", result),
        Section("Learning rate", _plot_curves(by, groups)),
        Section("Fresh seeds", _plot_final_evaluations(by, groups)),
        Section("Best trials", [Table([summary.format_title(by), "Best trial", "Study"], trials)]),
        Section("Method", [*map(Paragraph, _METHOD), *([Command(command)] if command else [])]),
    ]
    return render_page(f"Quickstudy comparison: {name}", sections)


def _get_colors(by: str, groups: Groups) -> list[str]:
    """An optimizer has the same color in every report."""
    if by == "optimizer":
        return [plot_style.get_color(group.value) for group in groups]
    return [color for _, color in zip(groups, cycle(_PALETTE))]


def _plot_curves(by: str, groups: Groups) -> list[Block]:
    quantity = get_objective_quantity(groups[0].snapshot.spec)
    traces, legend = [], []
    for group, color in zip(groups, _get_colors(by, groups), strict=True):
        if group.curve:
            label = summary.format_group_label(by, group)
            traces += _build_curve_lines(group.curve, quantity, color)
            for lr, result in group.curve.items():
                traces += _build_markers(lr, result, quantity, color, f"{label} at {lr:g}")
            legend.append(("■", color, label))
    if not traces:
        return []
    x = plot_style.build_log_axis("Learning rate", [*group.curve for group in groups])
    figure = plot_style.build_figure(traces, x, _build_y_axis(traces, quantity), height=400)
    caption = (
        "Each value's best trial, retrained at other learning rates without pruning. The point "
        "with the most seeds is the best trial itself, on the fresh seeds."
    )
    return [Plot([figure], caption, [*legend, *_MARKER_LEGEND])]


def _plot_final_evaluations(by: str, groups: Groups) -> list[Block]:
    quantity, traces = get_objective_quantity(groups[0].snapshot.spec), []
    for index, (group, color) in enumerate(zip(groups, _get_colors(by, groups), strict=True)):
        if group.best:
            label = summary.format_group_label(by, group)
            traces += _build_markers(index, group.best, quantity, color, label, jitter=0.4)
    if not traces:
        return []
    x = plot_style.build_axis(
        summary.format_title(by),
        tickvals=list(range(len(groups))),
        ticktext=[format_param_value(group.value) for group in groups],
        range=[-0.5, len(groups) - 0.5],
    )
    figure = plot_style.build_figure(traces, x, _build_y_axis(traces, quantity))
    return [Plot([figure], "The seeds behind the verdicts, in seed order.", _MARKER_LEGEND)]


def _build_y_axis(traces: list[Trace], quantity: Quantity) -> dict[str, Any]:
    values = [*trace["y"] for trace in traces]
    if quantity.is_cost:
        return plot_style.build_log_axis(quantity.title, values)
    return plot_style.build_score_axis(quantity.title, values, quantity.spec)


def _get_median(result: TrialResult, quantity: Quantity) -> float:
    return median(map(quantity.get_seed_value, result.runs))


def _is_bound(result: TrialResult, quantity: Quantity) -> bool:
    return result.median_is_bound if quantity.is_cost else 2 * result.diverged_count >= result.seeds


def _build_curve_lines(
    curve: dict[float, TrialResult], quantity: Quantity, color: str
) -> list[Trace]:
    """Return a dotted line through all medians, and a solid one over the measured ones."""
    medians = {lr: _get_median(result, quantity) for lr, result in curve.items()}
    measured = [lr for lr, result in curve.items() if not _is_bound(result, quantity)]
    common = {"mode": "lines", "hoverinfo": "skip"}
    dotted = {"color": color, "width": 1, "dash": "dot"}
    solid = [medians[lr] if lr in measured else float("nan") for lr in curve]
    return [
        common | {"x": list(curve), "y": list(medians.values()), "line": dotted},
        common | {"x": list(curve), "y": solid, "line": {"color": color, "width": 2}},
    ]


def _build_markers(
    x: float, result: TrialResult, quantity: Quantity, color: str, label: str, jitter: float = 0
) -> list[Trace]:
    """Return the markers of each seed and of their median. `jitter` spreads the seeds along x."""
    is_miss = [quantity.is_failed_seed(run) for run in result.runs]
    symbols = ["triangle-up-open" if missed else "circle" for missed in is_miss]
    seeds = {
        "x": [x + jitter * ((index + 0.5) / result.seeds - 0.5) for index in range(result.seeds)],
        "y": [quantity.get_seed_value(run) for run in result.runs],
        "marker": {"color": color, "size": 5, "opacity": 0.4, "symbol": symbols},
        "hoverinfo": "skip",
    }
    statistic = build_median_statistic(result, quantity)
    center = {
        "x": [x],
        "y": [_get_median(result, quantity)],
        "marker": plot_style.build_marker(color, bound=_is_bound(result, quantity)) | {"size": 12},
        "hovertext": [f"{label}\n{statistic.label}: {statistic.value}\n{statistic.detail}"],
        "hoverinfo": "text",
    }
    return [trace | {"mode": "markers"} for trace in (seeds, center)]
