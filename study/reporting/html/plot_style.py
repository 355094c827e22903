"""Shared Plotly styling: colors, markers, axes and layout."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from quickstudy.study.reporting.formatting import is_accuracy
from quickstudy.study.reporting.html.document import Figure
from quickstudy.study.schema.study import StudySpec

# Okabe and Ito's palette, which is distinguishable under common color blindness.
COLORS = {
    "adam": "#0072B2",
    "adamw": "#56B4E9",
    "rmsprop": "#009E73",
    "sgd": "#E69F00",
    "nesterov": "#D55E00",
    "muon": "#CC79A7",
}
TEXT_COLOR = "#1f2430"
NEUTRAL_COLOR = "#6b7280"  # for marks that belong to no optimizer
GRID_COLOR = "#e8eaee"
FONT = "system-ui, -apple-system, Segoe UI, Roboto, Helvetica, Arial, sans-serif"

# Legend glyphs of a measurement and of a lower bound.
MEASURED, BOUND = "●", "△"


def get_color(optimizer: object) -> str:
    return COLORS.get(str(optimizer), NEUTRAL_COLOR)


def build_marker(color: str, *, bound: bool = False) -> dict[str, Any]:
    if bound:
        return {"color": color, "symbol": "triangle-up-open", "size": 9, "line": {"width": 1.5}}
    return {"color": color, "size": 10, "line": {"color": "white", "width": 1}}


def build_axis(title: str, **overrides: Any) -> dict[str, Any]:
    """Return a linear axis. `title` names the unit, and `overrides` are Plotly attributes."""
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 13}},
        "automargin": True,
        "gridcolor": GRID_COLOR,
        "zeroline": False,
        "ticklabelstandoff": 4,
    } | overrides


def build_log_axis(title: str, values: Iterable[float], **overrides: Any) -> dict[str, Any]:
    """Return a log axis spanning `values`, with full tick labels: 0.003 where Plotly writes 3."""
    powers = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
    margin = max(0.06 * (max(powers) - min(powers)), 0.18)
    low, high = min(powers) - margin, max(powers) + margin
    decades = range(math.floor(low), math.ceil(high) + 1)
    for digits in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [d * 10.0**e for e in decades for d in digits if low <= e + math.log10(d) <= high]
        if len(ticks) <= 6:
            break
    ticks = ticks[:: math.ceil(len(ticks) / 6) or 1]
    labels = [f"{tick:g}" for tick in ticks]
    return build_axis(
        title, type="log", range=[low, high], tickvals=ticks, ticktext=labels, **overrides
    )


def build_percent_axis(title: str, values: Iterable[float], **overrides: Any) -> dict[str, Any]:
    """Return a percent axis spanning `values`."""
    fractions = list(values) or [0.0, 1.0]
    margin = max(0.08 * (max(fractions) - min(fractions)), 0.015)
    ends = [min(fractions) - margin, min(max(fractions) + margin, 1 + min(margin, 0.03))]
    return build_axis(title, tickformat=".1~%", range=ends, nticks=7, tickangle=0, **overrides)


def build_score_axis(title: str, values: Sequence[float], spec: StudySpec) -> dict[str, Any]:
    """Return an axis for the study's metric: percent, logarithmic or linear, as `values` suit."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    if is_accuracy(spec) and max(finite) <= 1:
        return build_percent_axis(title, finite)
    if min(finite) > 0 and max(finite) > 10 * min(finite):
        return build_log_axis(f"{title} (log scale)", finite)
    return build_axis(title)


def build_reference_line(y: float, label: str) -> dict[str, Any]:
    """Return a dashed horizontal line for a layout's `shapes`."""
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": y,
        "y1": y,
        "line": {"color": NEUTRAL_COLOR, "width": 1, "dash": "dash"},
        "label": {"text": f" {label}", "textposition": "start", "yanchor": "top"},
    }


def build_figure(
    traces: Sequence[dict[str, Any]],
    x: dict[str, Any],
    y: dict[str, Any],
    *,
    title: str = "",
    **layout: Any,
) -> Figure:
    """Return a figure. The page renders `title`, so that it wraps. `layout` overrides."""
    common = {
        "height": 320,
        "margin": {"l": 10, "r": 12, "t": 10, "b": 10},
        "font": {"family": FONT, "size": 13, "color": TEXT_COLOR},
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "align": "left"},
    }
    axes = {"xaxis": x, "yaxis": y}
    return {"title": title, "data": list(traces), "layout": common | axes | layout}
