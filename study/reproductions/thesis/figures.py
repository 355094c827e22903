"""The thesis's figures, with per-seed values and confidence intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from quickstudy.data.sources.shapes import SUBSET_NAMES
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Figure, Plot
from quickstudy.study.reproductions.estimates import SeedValues
from quickstudy.study.reproductions.thesis.protocol import EXPERIMENTS, TARGET
from quickstudy.study.reproductions.thesis.results import (
    LABELS,
    GridResults,
    get_epochs,
    get_test_scores,
)
from quickstudy.study.reproductions.verdicts import format_estimate
from quickstudy.study.schema.results import TrialResult

Trace = dict[str, Any]
ResultLookup = Callable[[int, str], dict[float, TrialResult]]  # by experiment and optimizer

TITLES = {1: "Experiment 1: inside images", 2: "Experiment 2: 10% clipped"}
_OPTIMIZER_LEGEND = [
    ("■", plot_style.get_color(optimizer), name) for optimizer, name in LABELS.items()
]
_MARKER_LEGEND = [
    (plot_style.MEASURED, plot_style.NEUTRAL_COLOR, "mean and 95% interval"),
    ("·", plot_style.NEUTRAL_COLOR, "one seed"),
    (plot_style.BOUND, plot_style.NEUTRAL_COLOR, "lower bound: a seed missed the target"),
]


@dataclass(frozen=True)
class SeedSeries:
    optimizer: str
    points: dict[float, SeedValues]
    dashed: bool = False

    def build_traces(self) -> list[Trace]:
        color, x_values = plot_style.get_color(self.optimizer), list(self.points)
        means = [each.mean for each in self.points.values()]
        line = {"color": color, "width": 1.5, "dash": "dash" if self.dashed else "solid"}
        seeds = [(x, value) for x, each in self.points.items() for value in each.values]
        traces: list[Trace] = [
            {"x": x_values, "y": [mean.value for mean in means], "mode": "lines", "line": line},
            {
                "x": [x for x, _ in seeds],
                "y": [value for _, value in seeds],
                "mode": "markers",
                "marker": {"color": color, "size": 4, "opacity": 0.4},
            },
        ]
        traces = [trace | {"hoverinfo": "skip"} for trace in traces]
        for (x, each), mean in zip(self.points.items(), means, strict=True):
            marker = plot_style.build_marker(color, bound=each.is_censored)
            if self.dashed and not each.is_censored:
                marker["symbol"] = "diamond"
            bar = {"array": [mean.high - mean.value], "color": color, "thickness": 1.5}
            traces.append(
                {
                    "x": [x],
                    "y": [mean.value],
                    "mode": "markers",
                    "marker": marker,
                    "error_y": bar | {"visible": not each.is_censored},
                    "hovertext": [f"{LABELS[self.optimizer]} at {x:g}: {format_estimate(mean)}"],
                    "hoverinfo": "text",
                }
            )
        return traces


def _build_panels(
    panels: dict[str, Sequence[SeedSeries]],
    x: Callable[[list[float]], dict[str, Any]],
    y: Callable[[list[float]], dict[str, Any]],
) -> list[Figure]:
    """Build one figure per panel, all with the same axes."""
    all_series = [*group for group in panels.values()]
    y_values = [*each.values for series in all_series for each in series.points.values()]
    return [
        plot_style.build_figure(
            [*series.build_traces() for series in group],
            x([*series.points for series in all_series]),
            y(y_values),
            title=title,
        )
        for title, group in panels.items()
    ]


def _build_epoch_series(
    lookup: ResultLookup, number: int, optimizer: str, dashed: bool = False
) -> SeedSeries:
    points = {x: get_epochs(result) for x, result in lookup(number, optimizer).items()}
    return SeedSeries(optimizer, points, dashed)


_EPOCHS = partial(plot_style.build_log_axis, f"Epochs to {TARGET:.0%}")


def plot_by_experiment(lookup: ResultLookup, x: str, caption: str) -> Plot:
    panels: dict[str, Sequence[SeedSeries]] = {
        TITLES[number]: [_build_epoch_series(lookup, number, optimizer) for optimizer in LABELS]
        for number in EXPERIMENTS
    }
    return Plot(
        _build_panels(panels, partial(plot_style.build_log_axis, x), _EPOCHS),
        caption,
        _OPTIMIZER_LEGEND + _MARKER_LEGEND,
    )


def plot_by_optimizer(lookup: ResultLookup, x: str, caption: str) -> Plot:
    panels: dict[str, Sequence[SeedSeries]] = {
        name: [
            _build_epoch_series(lookup, number, optimizer, number == 2) for number in EXPERIMENTS
        ]
        for optimizer, name in LABELS.items()
    }
    legend = [*_build_line_legend("experiment 1", "experiment 2"), *_MARKER_LEGEND]
    return Plot(
        _build_panels(panels, partial(plot_style.build_log_axis, x), _EPOCHS), caption, legend
    )


def _build_line_legend(solid: str, dashed: str) -> list[tuple[str, str, str]]:
    return [("─●─", plot_style.TEXT_COLOR, solid), ("- ◆ -", plot_style.TEXT_COLOR, dashed)]


def plot_accuracy_by_mix(grids: GridResults, caption: str) -> Plot:
    def build_series(optimizer: str, subset: str) -> SeedSeries:
        points = {
            100 * mix: get_test_scores(each, subset)
            for mix, each in grids.get_mix_results(optimizer).items()
        }
        return SeedSeries(optimizer, points, dashed=subset == "clipped")

    figures = _build_panels(
        {
            name: [build_series(optimizer, subset) for subset in SUBSET_NAMES]
            for optimizer, name in LABELS.items()
        },
        lambda _: plot_style.build_axis(
            "Clipped fraction of the training split (%)", range=[-5, 105]
        ),
        lambda values: plot_style.build_axis(
            "Test accuracy (%)", range=[min(values) - 3, max(values) + 3]
        ),
    )
    return Plot(
        figures,
        caption,
        [*_build_line_legend("tested on inside", "tested on clipped"), *_MARKER_LEGEND],
    )


def plot_error_curves(grids: GridResults, caption: str) -> Plot:
    longest = max(run.stop_epoch for each in grids.results["mixes"] for run in each.runs)
    figures = []
    for mix in grids.get_mix_results("adam"):
        error_traces, minimum_traces = [], []
        for optimizer, name in LABELS.items():
            line = {"color": plot_style.get_color(optimizer), "width": 1}
            style = {"name": name, "mode": "lines", "line": line}
            for run in grids.get_mix_results(optimizer)[mix].runs:
                errors = [round(100 * (1 - accuracy), 2) for _, _, accuracy in run.curve]
                epochs = [epoch for epoch, _, _ in run.curve]
                error_traces.append(style | {"x": epochs, "y": errors, "opacity": 0.08})
                minimum_traces.append(style | {"x": epochs, "y": list(accumulate(errors, min))})
        x = plot_style.build_axis("Epochs", range=[0, longest])
        y = plot_style.build_axis("Validation error (%)", range=[8, 32])
        target = [plot_style.build_reference_line(100 * (1 - TARGET), "")]
        figures.append(
            plot_style.build_figure(
                error_traces + minimum_traces, x, y, title=f"{mix:.0%} clipped", shapes=target
            )
        )
    return Plot(figures, caption, _OPTIMIZER_LEGEND)
