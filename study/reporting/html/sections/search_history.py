"""Hyperparameter importances and the optimization history."""

from collections.abc import Iterator
from itertools import accumulate

from quickstudy.study.reporting.choice_coverage import (
    get_categorical_params,
    get_comparable_choices,
)
from quickstudy.study.reporting.formatting import format_list, format_param_name
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import (
    Block,
    Figure,
    Heading,
    Paragraph,
    Plot,
    Section,
)
from quickstudy.study.reporting.html.trial_scatter import TrialScatter
from quickstudy.study.reporting.importance import (
    MIN_TRIAL_COUNT,
    compute_importances,
)
from quickstudy.study.schema.study import StudySnapshot


def build_history_section(snapshot: StudySnapshot) -> Section:
    if len(snapshot.results) < 2 or not snapshot.ranking:
        return Section("Search history", [])
    return Section("Search history", [*_build_history(snapshot), *_describe_importances(snapshot)])


def build_importance_figure(snapshot: StudySnapshot) -> Figure | None:
    """Return a bar chart of the importances, or None if the trials cannot tell."""
    if not (importances := compute_importances(snapshot)):
        return None
    unmeasured = _get_unmeasured_params(snapshot)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [*importances.values(), *[0] * len(unmeasured)],
        "y": list(map(format_param_name, [*importances, *unmeasured])),
        "text": [f"{v:.0%}" if v >= 0.005 else "no effect found" for v in importances.values()]
        + ["not measured"] * len(unmeasured),
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": plot_style.NEUTRAL_COLOR},
    }
    x_axis = plot_style.build_axis("Importance", tickformat=".0%", range=[0, 1.08])
    y_axis = plot_style.build_axis("", autorange="reversed")
    height = 80 + 32 * (len(importances) + len(unmeasured))
    return plot_style.build_figure([bars], x_axis, y_axis, height=height)


def _get_unmeasured_params(snapshot: StudySnapshot) -> list[str]:
    return [
        name
        for name in get_categorical_params(snapshot.spec)
        if len(get_comparable_choices(snapshot, name)) < 2
    ]


def _describe_importances(snapshot: StudySnapshot) -> Iterator[Block]:
    if len(snapshot.spec.space.searched_names) < 2:
        return
    yield Heading("Hyperparameter importances")
    if figure := build_importance_figure(snapshot):
        yield Plot(
            [figure],
            "Each hyperparameter's part of the variance that an additive model explains, leaving "
            "out choices that were not measured. Pruned trials enter with estimates, so this is "
            "a rough guide.",
        )
        return
    text = (
        f"The trials cannot rank the hyperparameters. That takes {MIN_TRIAL_COUNT} trials, and "
        "two measured hyperparameters that explain some of their differences."
    )
    if unmeasured := list(map(format_param_name, _get_unmeasured_params(snapshot))):
        text += f" Not measured: {format_list(unmeasured)}."
    yield Paragraph(text)


def _build_history(snapshot: StudySnapshot) -> Iterator[Block]:
    scatter = TrialScatter(snapshot)
    numbers_with_value = [
        number for number, kind in scatter.kinds.items() if kind in ("measured", "estimate")
    ]
    select_best = max if scatter.quantity.is_maximized else min
    best_values = list(accumulate((scatter.y_values[n] for n in numbers_with_value), select_best))
    line = {
        "name": "best so far",
        "x": [*numbers_with_value, max(scatter.results)],
        "y": best_values + best_values[-1:],
        "mode": "lines",
        "line": {"shape": "hv", "color": plot_style.TEXT_COLOR, "width": 1.5},
        "hoverinfo": "skip",
    }
    numbers = {number: float(number) for number in scatter.results}
    axis = plot_style.build_axis("Trial", tickformat=",d", dtick=1 if len(numbers) < 12 else None)
    figure = scatter.build_figure(
        numbers, axis, background_traces=[line] * bool(numbers_with_value)
    )
    caption = "Trials in order." + " The line follows the best value, estimates included." * bool(
        numbers_with_value
    )
    yield Plot([figure], caption, scatter.legend)
