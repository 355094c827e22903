"""The best trial's learning curves, and the saved model's misclassifications."""

from collections.abc import Iterator
from typing import Any

from quickstudy.study.reporting.best_trial import BestTrial, get_best_trial
from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_percent,
    format_score,
    truncate_middle,
)
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import (
    Block,
    Figure,
    Gallery,
    Heading,
    Image,
    Paragraph,
    Plot,
    Section,
    Table,
)
from quickstudy.study.schema.results import Curve
from quickstudy.study.schema.study import FinalModelReport, Misclassification, StudySnapshot

_MAX_SEEDS = 30
_MAX_CLASSES = 30  # in a confusion matrix; more get a table
_MAX_ROWS = 12


def build_best_trial_section(snapshot: StudySnapshot) -> Section:
    if not (best := get_best_trial(snapshot)):
        return Section("Best trial", [])
    blocks = [*_build_learning_curves(snapshot, best), *_describe_saved_model(snapshot)]
    return Section(best.role.capitalize(), blocks)


def _build_learning_curves(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Block]:
    spec, result = snapshot.spec, best.result
    runs = [run for run in result.runs if run.curve][:_MAX_SEEDS]
    curves = {f"seed {run.seed}": run.curve for run in runs}
    hits = [run.curve[-1] for run in runs if run.epochs]
    if curves:
        some = f"the first {len(runs)} of " * (len(runs) < result.seeds)
        caption = f"Trial {best.trial}, with one line for each of {some}its seeds."
        caption += " A dot marks where a seed reached the target." * bool(hits)
    elif result.curve:
        curves = {"mean": result.curve}
        caption = (
            f"Trial {best.trial}: the mean of the seeds that were still training. Scores may be "
            "estimated from a subset of the validation split."
        )
    else:
        return
    color, target = plot_style.get_color(result.params.get("optimizer")), spec.evaluation.target
    epochs, losses, scores = zip(*(*curve for curve in curves.values()), strict=True)
    x_axis = plot_style.build_log_axis("Epochs (log scale)", epochs)
    dots = {
        "x": [epoch for epoch, _, _ in hits],
        "y": [score for _, _, score in hits],
        "mode": "markers",
        "marker": plot_style.build_marker(color),
        "hoverinfo": "skip",
    }
    targets = [] if target is None else [target]
    score_figure = plot_style.build_figure(
        [*_build_curve_traces(curves, 2, color), dots],
        x_axis,
        plot_style.build_score_axis(
            f"Validation {format_bare_metric(spec)}", [*scores, *targets], spec
        ),
        shapes=[plot_style.build_reference_line(each, "target") for each in targets],
    )
    figures = [score_figure]
    if any(loss > 0 for loss in losses):  # a user's module may return no loss, or a negative one
        y_axis = plot_style.build_log_axis("Training loss (log scale)", losses)
        traces = _build_curve_traces(curves, 1, color)
        figures.append(plot_style.build_figure(traces, x_axis, y_axis))
    yield Plot(figures, caption)


def _build_curve_traces(curves: dict[str, Curve], column: int, color: str) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "x": [point[0] for point in curve],
            "y": [point[column] for point in curve],
            "mode": "lines" if len(curve) > 1 else "markers",
            "line": {"color": color, "width": 1.5},
            "opacity": 0.6 if len(curves) > 1 else 1,
            "hovertemplate": f"{name}: %{{y:.4g}} after %{{x:.3g}} epochs<extra></extra>",
        }
        for name, curve in curves.items()
    ]


def _describe_saved_model(snapshot: StudySnapshot) -> Iterator[Block]:
    if not snapshot.outcome or not (model := snapshot.outcome.model):
        return
    spec, classes = snapshot.spec, list(snapshot.spec.data.classes)
    text = (
        f"Trial {snapshot.outcome.trial} was retrained to its best validation "
        f"{format_bare_metric(spec)}: {format_score(model.validation_accuracy, spec)}, at epoch "
        f"{model.epochs:.3g}."
    )
    if model.test_accuracy is not None:
        text += f" On the test split it scores {format_score(model.test_accuracy, spec)}"
        ends = [format_score(end, spec) for end in model.test_interval or ()]
        text += f" (95% interval {' to '.join(ends)})." if ends else "."
    yield Heading("The saved model")
    yield Paragraph(text + (f" Its checkpoint is {model.checkpoint}." if model.checkpoint else ""))
    if model.confusion and len(classes) <= _MAX_CLASSES:
        caption = f"{sum(map(sum, model.confusion)):,} test samples by true and predicted class."
        yield Plot([_build_confusion_matrix(model, classes)], caption)
    elif model.confusion and (table := _build_confusion_table(model, classes)).rows:
        yield table
    if model.misclassifications:
        yield Heading("Its most confident misclassifications")
        yield _build_misclassifications(model.misclassifications)


def _build_confusion_matrix(model: FinalModelReport, classes: list[str]) -> Figure:
    indices = list(range(len(classes)))
    cells = {
        "type": "heatmap",
        "z": [[count / max(sum(row), 1) for count in row] for row in model.confusion],
        "zmin": 0,
        "zmax": 1,
        "text": [[str(count or "") for count in row] for row in model.confusion],
        "texttemplate": "%{text}",
        "hovertext": [
            [
                f"{n:,} of {label} predicted as {prediction}"
                for prediction, n in zip(classes, row, strict=True)
            ]
            for label, row in zip(classes, model.confusion, strict=True)
        ],
        "hoverinfo": "text",
        "colorscale": [[0, "#f5f6f8"], [0.05, "#dfe3ea"], [1, "#39445a"]],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    labels = [truncate_middle(name, 16) for name in classes]
    ticks = {"tickvals": indices, "ticktext": labels, "showgrid": False, "ticks": ""}
    ticks |= {"constrain": "domain"}
    x = plot_style.build_axis("Predicted class", **ticks)
    y = plot_style.build_axis(
        "True class", **ticks, autorange="reversed", scaleanchor="x", scaleratio=0.7
    )
    return plot_style.build_figure([cells], x, y, height=min(200 + 22 * len(classes), 700))


def _build_confusion_table(model: FinalModelReport, classes: list[str]) -> Table:
    confusions = [
        (count, label, prediction)
        for label, row in zip(classes, model.confusion, strict=True)
        for prediction, count in zip(classes, row, strict=True)
        if count and prediction != label
    ]
    confusions.sort(key=lambda each: -each[0])
    rows = [
        [label, prediction, f"{count:,}"] for count, label, prediction in confusions[:_MAX_ROWS]
    ]
    caption = f"The most frequent confusions among the {len(classes):,} classes."
    return Table(["True class", "Predicted class", "Test samples"], rows, caption)


def _build_misclassifications(misclassifications: list[Misclassification]) -> Block:
    caption = "Test samples misclassified with the highest probability. Wrong labels show up here."
    images = [
        Image(m.png, f"{m.label}, predicted as {m.prediction} ({m.probability:.0%})\n{m.origin}")
        for m in misclassifications
        if m.png
    ]
    if images:
        return Gallery(images, caption)
    rows = [
        [m.origin, m.label, m.prediction, format_percent(m.probability)] for m in misclassifications
    ]
    return Table(["Row", "True class", "Predicted class", "Probability"], rows[:_MAX_ROWS], caption)
