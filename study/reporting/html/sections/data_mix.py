"""The data mix section: accuracy on each subset, the effect of each source, and a conclusion."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

from quickstudy.study.config.search_space import from_unit_interval, get_bounds
from quickstudy.study.reporting.additive_model import MainEffect
from quickstudy.study.reporting.best_trial import get_best_trial
from quickstudy.study.reporting.formatting import format_percent
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Block, Figure, Plot, Section, Table
from quickstudy.study.reporting.html.sections.categorical_params import describe_comparison
from quickstudy.study.reporting.html.trial_scatter import TrialScatter
from quickstudy.study.reporting.importance import (
    fit_effects,
    get_source_fractions,
)
from quickstudy.study.reporting.trial_values import get_main_quantity
from quickstudy.study.reporting.validity import get_saved_model
from quickstudy.study.schema.study import StudySnapshot

# Subsets differ by marker, since colors encode optimizers.
_SUBSET_MARKERS = (
    ("★", "star", plot_style.TEXT_COLOR),
    ("✚", "cross", plot_style.NEUTRAL_COLOR),
    ("▼", "triangle-down", "#b0b6c2"),
)
_MIN_Z_SCORE = 3  # stricter than 1.96, since the compared levels are chosen from the same fit


def build_data_mix_section(snapshot: StudySnapshot) -> Section:
    blocks = [*_build_plots(snapshot), *_build_subset_table(snapshot)]
    return Section(
        "Data mix", [*blocks, *_build_source_table(snapshot), *_describe_mix_effect(snapshot)]
    )


def _build_plots(snapshot: StudySnapshot) -> Iterator[Block]:
    scatter = TrialScatter(snapshot)
    if "mix" not in snapshot.spec.space.searched_names or not scatter.results:
        return
    source = "from --extra" if snapshot.spec.settings.extra else "clipped by the frame"
    axis = plot_style.build_axis(
        "Mix (fraction of an epoch)", tickformat=".0%", range=[-0.04, 1.04]
    )
    figures, legend = [scatter.build_figure(scatter.get_param_values("mix"), axis)], scatter.legend
    caption = (
        f"The mix is the fraction of training samples that are {source}. The validation split is "
        "the same in every trial. Points differ in their other hyperparameters too."
    )
    subsets = list({*result.validation_by_subset for result in scatter.results.values()})
    if subsets and len(snapshot.ranking) > 1:
        figures.append(_build_subset_figure(snapshot, sorted(subsets), axis))
        markers = zip(sorted(subsets), cycle(_SUBSET_MARKERS))
        legend += [(glyph, color, f"{subset} samples") for subset, (glyph, _, color) in markers]
        caption += " The second figure shows the complete trials, at the epoch where seeds stopped."
    yield Plot(figures, caption, legend)


def _build_subset_figure(
    snapshot: StudySnapshot, subsets: list[str], x_axis: dict[str, Any]
) -> Figure:
    results = snapshot.results
    scores = {n: each for n, result in results.items() if (each := result.validation_by_subset)}
    traces = [
        {
            "name": subset,
            "x": [results[number].params["mix"] for number in scores],
            "y": [each.get(subset) for each in scores.values()],
            "customdata": [[number, subset] for number in scores],
            "hovertemplate": "Trial %{customdata[0]}: %{y:.1%} on %{customdata[1]}<extra></extra>",
            "mode": "markers",
            "marker": {"symbol": symbol, "color": color, "size": 9},
        }
        for subset, (_, symbol, color) in zip(subsets, cycle(_SUBSET_MARKERS))
    ]
    accuracies = [*each.values() for each in scores.values()]
    y_axis = plot_style.build_percent_axis("Validation accuracy on each subset", accuracies)
    return plot_style.build_figure(traces, x_axis, y_axis, height=340)


def _build_subset_table(snapshot: StudySnapshot) -> Iterator[Block]:
    if not (best := get_best_trial(snapshot)):
        return
    model = get_saved_model(snapshot)
    scores = {
        "Validation, where each seed stopped": best.result.validation_by_subset,
        "Test, where each seed stopped": best.result.test_by_subset,
        "Test, the saved model": model.test_by_subset if model else {},
    }
    if subsets := sorted({*each for each in scores.values()}):
        rows = [
            [label, *(format_percent(each[name]) if name in each else "–" for name in subsets)]
            for label, each in scores.items()
            if each
        ]
        header = f"Accuracy of trial {best.trial} ({best.role})"
        yield Table([header, *(f"{subset} samples" for subset in subsets)], rows)


def _build_source_table(snapshot: StudySnapshot) -> Iterator[Block]:
    best, sources = get_best_trial(snapshot), snapshot.spec.settings.extra
    if not best or not sources:
        return
    effects = fit_effects(snapshot, by_source=True)
    fractions = get_source_fractions(best.result.params, snapshot.spec)
    rows = [
        [
            f"extra.{number}: " * (len(sources) > 1) + source,
            f"{fraction:.0%}",
            _classify_source(effects.get(f"extra.{number}")),
        ]
        for number, (source, fraction) in enumerate(zip(sources, fractions, strict=True), 1)
    ]
    caption = "Effects are estimated from the trials, against the least use of each source."
    if len(sources) > 1:
        caption += " A fraction is the mix times extra.N over the sum of all extra.N."
    yield Table(["Extra source", f"Fraction in trial {best.trial}", "Effect"], rows, caption)


def _classify_source(effect: MainEffect | None) -> str:
    if effect is None:
        return "not measured"
    if effect.get_z_score(0, int(effect.mean.argmin())) > _MIN_Z_SCORE:
        return "helped"
    is_harmful = effect.get_z_score(int(effect.mean.argmax()), 0) > _MIN_Z_SCORE
    return "hurt" if is_harmful else "no clear effect"


def _describe_mix_effect(snapshot: StudySnapshot) -> Iterator[Block]:
    if "mix" not in snapshot.spec.space.searched_names or not snapshot.ranking:
        return
    domain = snapshot.spec.space.domains["mix"]
    text = "Conclusion: too few trials vary the mix to estimate its effect."
    if effect := fit_effects(snapshot).get("mix"):
        mixes = [f"{from_unit_interval('mix', domain, level):.0%}" for level in effect.levels]
        best, worst = int(effect.mean.argmin()), int(effect.mean.argmax())
        text = (
            f"Conclusion: between {mixes[0]} and {mixes[-1]}, the trials "
            "show no effect of the mix that stands out from the noise."
        )
        if effect.get_z_score(worst, best) > _MIN_Z_SCORE:
            quantity, difference = get_main_quantity(snapshot), "scores worse"
            if quantity.is_cost:
                ratio = math.exp(effect.mean[worst] - effect.mean[best])
                difference = f"needs roughly {ratio:.1f} times the {quantity.unit}"
            text = (
                f"Conclusion: a mix near {mixes[best]} works best, and one near {mixes[worst]} "
                f"{difference}. That is a model's estimate, not a measurement."
            )
    low, high = get_bounds(domain)
    values = str(domain) if domain.choices else f"{low:g},{(low + high) / 2:g},{high:g}"
    yield from describe_comparison(snapshot, "mix", text, mix=values)
