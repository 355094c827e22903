"""Scatter plots of trials: color encodes the optimizer, and the marker the kind of value."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quickstudy.study.reporting.best_trial import BestTrial, get_best_trial
from quickstudy.study.reporting.formatting import format_searched_params
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Figure
from quickstudy.study.reporting.trial_values import (
    Quantity,
    ValueKind,
    format_trial_status,
    get_main_quantity,
)
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot

# Each kind's legend glyph, Plotly symbol and legend text.
_MARKERS: dict[ValueKind, tuple[str, str, str]] = {
    "measured": (plot_style.MEASURED, "circle", "measured on all seeds"),
    "estimate": ("○", "circle-open", "estimate from few seeds"),
    "extrapolated": ("◇", "diamond-open", "rough estimate: pruned before the target"),
    "bound": (plot_style.BOUND, "triangle-up-open", "lower bound"),
    "diverged": ("✕", "x-thin-open", "diverged (drawn as the worst)"),
}
_MIN_CROWDED_COUNT = 150  # from this many points on, markers are smaller


@dataclass(frozen=True)
class TrialScatter:
    """Builds figures that show the study's main quantity on a shared y axis."""

    snapshot: StudySnapshot

    @cached_property
    def quantity(self) -> Quantity:
        return get_main_quantity(self.snapshot)

    @cached_property
    def results(self) -> dict[int, TrialResult]:
        return {number: result for number, result in self.snapshot.results.items() if result.runs}

    @cached_property
    def kinds(self) -> dict[int, ValueKind]:
        return {number: self.quantity.get_kind(result) for number, result in self.results.items()}

    @cached_property
    def y_values(self) -> dict[int, float]:
        """A diverged trial has no meaningful value, so it is drawn beyond the worst."""
        values = {
            number: self.quantity.get_value(result)
            for number, result in self.results.items()
            if self.kinds[number] != "diverged"
        }
        low, high = min(values.values(), default=1.0), max(values.values(), default=1.0)
        if self.quantity.is_cost:
            worst = 1.5 * high
        else:
            margin = 0.1 * (high - low or abs(high) or 1)
            worst = low - margin if self.quantity.is_maximized else high + margin
        return {number: values.get(number, worst) for number in self.results}

    @cached_property
    def best_trial(self) -> BestTrial | None:
        return get_best_trial(self.snapshot)

    @property
    def legend(self) -> list[tuple[str, str, str]]:
        optimizers = {result.params.get("optimizer") for result in self.results.values()}
        entries = [("■", c, name) for name, c in plot_style.COLORS.items() if name in optimizers]
        if (kinds := set(self.kinds.values())) != {"measured"}:
            entries += [
                (glyph, plot_style.NEUTRAL_COLOR, text)
                for kind, (glyph, _, text) in _MARKERS.items()
                if kind in kinds
            ]
        if self.best_trial:
            entries.append(("▢", plot_style.TEXT_COLOR, self.best_trial.role))
        return entries

    def get_param_values(self, name: str) -> dict[int, float]:
        """Return the value of the numeric hyperparameter `name` in each trial that has it."""
        values = {number: result.params.get(name) for number, result in self.results.items()}
        return {number: float(value) for number, value in values.items() if value is not None}

    def build_figure(
        self,
        x_values: dict[int, float],
        x_axis: dict[str, Any],
        title: str = "",
        background_traces: Sequence[dict[str, Any]] = (),
    ) -> Figure:
        """Plot the trials in `x_values`, which maps a trial's number to its x coordinate."""
        groups: dict[tuple[ValueKind, str], dict[int, float]] = defaultdict(dict)
        for number, x in x_values.items():
            optimizer = self.results[number].params.get("optimizer", "trials")
            groups[self.kinds[number], str(optimizer)][number] = x
        traces = [self._build_trace(*key, group) for key, group in sorted(groups.items())]
        if self.best_trial and (number := self.best_trial.trial) in x_values:
            outline = {"symbol": "square-open", "size": 18, "color": plot_style.TEXT_COLOR}
            point = {"x": [x_values[number]], "y": [self.y_values[number]]}
            traces.append(point | {"mode": "markers", "marker": outline, "hoverinfo": "skip"})
        spec, y_values, lines = self.snapshot.spec, list(self.y_values.values()), []
        if self.quantity.is_cost:
            y_axis = plot_style.build_log_axis(f"{self.quantity.title} (log scale)", y_values)
        else:
            if (target := spec.evaluation.target) is not None:
                y_values.append(target)
                lines.append(plot_style.build_reference_line(target, "target"))
            y_axis = plot_style.build_score_axis(self.quantity.title, y_values, spec)
        return plot_style.build_figure(
            [*background_traces, *traces], x_axis, y_axis, title=title, shapes=lines, height=340
        )

    def _build_trace(
        self, kind: ValueKind, optimizer: str, x_values: dict[int, float]
    ) -> dict[str, Any]:
        marker = plot_style.build_marker(plot_style.get_color(optimizer), bound=kind != "measured")
        marker["symbol"] = _MARKERS[kind][1]
        if len(self.results) >= _MIN_CROWDED_COUNT:
            marker |= {"size": 6, "opacity": 0.7}
        return {
            "name": f"{optimizer}, {kind}",
            "x": list(x_values.values()),
            "y": [self.y_values[number] for number in x_values],
            "ids": list(map(str, x_values)),
            "hovertext": list(map(self._format_hover_text, x_values)),
            "hoverinfo": "text",
            "mode": "markers",
            "marker": marker,
        }

    def _format_hover_text(self, number: int) -> str:
        result, spec = self.results[number], self.snapshot.spec
        params = format_searched_params(result.params, spec)
        return f"Trial {number}: {params}\n{format_trial_status(result, spec)}"
