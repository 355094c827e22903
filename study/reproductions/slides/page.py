"""The report sections of the slides' reproduction."""

from typing import Any

import numpy as np

from quickstudy.study.config.param_domain import Params
from quickstudy.study.reporting.formatting import format_count, format_params
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Block, Figure, Paragraph, Plot, Section, Table
from quickstudy.study.reproductions import mathematics
from quickstudy.study.reproductions.estimates import SeedValues
from quickstudy.study.reproductions.slides.claims import (
    BLUR,
    IRIS_TABLE,
    PATCH,
    count_threes_as_nines,
    format_accuracy_range,
)
from quickstudy.study.reproductions.slides.experiments import (
    DIGIT_NETWORKS,
    IRIS_OUTPUTS,
    IRIS_TRAIN_SIZE,
    METHODS,
    PERCEPTRON_LR,
    ROUNDS,
    XOR,
    XOR_AXIS,
    XOR_NETWORKS,
    SlidesResults,
)
from quickstudy.study.reproductions.verdicts import format_estimate

CREDIT = (
    "Yuta Fujimori's graduation slides, “Neural networks”, go from the perceptron through "
    "backpropagation to convolution."
)
_BLUE, _GREEN = "#0072B2", "#009E73"  # the slides' two groups
_COLOR_SCALE = [[0, "#f5f6f8"], [1, "#39445a"]]


def build_sections(slides: SlidesResults) -> list[Section]:
    return [
        build(slides)
        for build in (
            _build_perceptron_section,
            _build_xor_section,
            _build_iris_section,
            _build_matrix_section,
            _build_digits_section,
        )
    ]


def build_method_blocks(slides: SlidesResults) -> list[Block]:
    def format_networks(networks: dict[str, Params]) -> str:
        return "".join(f"\n{name}: {format_params(params)}" for name, params in networks.items())

    rows = [
        ("Unspecified", "The slides give no data, layer sizes or learning rates; we chose them."),
        (
            "Perceptron",
            f"The slides' rule in NumPy, at learning rate {PERCEPTRON_LR}: a logistic output for "
            "the squared and cross-entropy losses, a step for the hinge, which has no margin. "
            "Everything else runs on Quickstudy's engine.",
        ),
        ("XOR", f"One logistic output for each class.{format_networks(XOR_NETWORKS)}"),
        (
            "Iris",
            f"The slides' accuracies are multiples of 1/120, so we train on {IRIS_TRAIN_SIZE} "
            "flowers, every fifth, and score the other 120, in centimetres. We take a round to be "
            f"one update on one flower; it may have been an epoch.{format_networks(IRIS_OUTPUTS)}",
        ),
        (
            "Digits",
            "The slides name no dataset. We train on the first half of scikit-learn's for "
            f"{slides.digit_epochs} epochs, and test on the rest.{format_networks(DIGIT_NETWORKS)}",
        ),
    ]
    return [Table([], rows)]


def _build_scatter_trace(x: np.ndarray, is_positive: np.ndarray, size: int) -> dict[str, Any]:
    marker = plot_style.build_marker(_BLUE) | {
        "color": np.where(is_positive, _GREEN, _BLUE),
        "symbol": np.where(is_positive, "circle", "diamond"),
        "size": size,
    }
    return {"x": x[:, 0], "y": x[:, 1], "mode": "markers", "marker": marker}


def _format_reach_cells(epochs: list[float | None]) -> list[str]:
    hits = [each for each in epochs if each is not None]
    ends = sorted({min(hits), max(hits)}) if hits else []
    return [f"{len(hits)} of {len(epochs)}", " to ".join(f"{end:g}" for end in ends)]


def _build_perceptron_section(slides: SlidesResults) -> Section:
    points, plots, rows = slides.points, [], []
    ends = np.array([-2.0, 3.0])
    for method in METHODS:
        figures = []
        for loss in mathematics.PERCEPTRON_DELTAS:
            lines = slides.lines[method, loss]
            style = {
                "mode": "lines",
                "line": {"color": plot_style.NEUTRAL_COLOR, "width": 1},
                "hoverinfo": "skip",
            }
            traces = [
                style | {"x": ends, "y": -(a * ends + c) / b}
                for a, b, c in (line.weights for line in lines)
            ]
            axes = (plot_style.build_axis(name, range=ends) for name in "xy")
            traces.append(_build_scatter_trace(points.x, points.y > 0, 8))
            figures.append(
                plot_style.build_figure(traces, *axes, title=f"{method}, {loss}", height=280)
            )
            rows.append([method, loss, *_format_reach_cells([line.epochs for line in lines])])
        plots.append(Plot(figures, "Each seed's line, at the first epoch with no point wrong."))
    table = Table(["Method", "Loss", "Found a line", "Epochs"], rows)
    return Section("The perceptron", [*plots, table])


def _build_xor_section(slides: SlidesResults) -> Section:
    figures = []
    for name, xor in slides.xor.items():
        contour = {
            "type": "contour",
            "x": XOR_AXIS,
            "y": XOR_AXIS,
            "z": xor.surface.round(4),
            "contours": {"start": 0.5, "end": 0.5, "size": 1},
            "colorscale": [[0, "#cfe4f2"], [1, "#ccece3"]],
            "showscale": False,
        }
        axes = (
            plot_style.build_axis(each, tickvals=[0, 1], range=XOR_AXIS[[0, -1]])
            for each in ("x₁", "x₂")
        )
        figures.append(
            plot_style.build_figure(
                [contour, _build_scatter_trace(XOR.x, XOR.y > 0, 16)], *axes, title=name
            )
        )
    rows = [[name, *_format_reach_cells(xor.epochs)] for name, xor in slides.xor.items()]
    return Section(
        "XOR",
        [
            Plot(
                figures,
                "The first seed's predictions: green for 1, blue for 0. Markers are labels.",
            ),
            Table(["Network", f"Learned within {slides.toy_max_epochs:,} epochs", "Epochs"], rows),
        ],
    )


def _build_iris_section(slides: SlidesResults) -> Section:
    rows = []
    for output, ranges in IRIS_TABLE.items():
        accuracies = [slides.iris[output].get(rounds) for rounds in ROUNDS]
        measured_ranges = [
            format_accuracy_range(min(each), max(each)) if each else "not run"
            for each in accuracies
        ]
        rows.append([f"{output}, the slides", *(format_accuracy_range(*each) for each in ranges)])
        rows.append([f"{output}, ours", *measured_ranges])
    header = ["Output", *(f"{rounds:,} rounds" for rounds in ROUNDS)]
    caption = f"Accuracy in % on 120 flowers. Ours is the range over {slides.seeds} seeds."
    return Section("Iris", [Table(header, rows, caption)])


def _build_heatmap(cells: dict[str, Any], x: str, y: str, title: str, **ticks: Any) -> Figure:
    heatmap = {"type": "heatmap", "colorscale": _COLOR_SCALE, "showscale": False, "zmin": 0} | cells
    ticks |= {"showgrid": False}
    axes = (
        plot_style.build_axis(x, **ticks),
        plot_style.build_axis(y, autorange="reversed", **ticks),
    )
    return plot_style.build_figure([heatmap], *axes, title=title, height=360)


def _build_matrix_section(slides: SlidesResults) -> Section:
    image = np.random.default_rng(0).random(16)
    color_scale = [_COLOR_SCALE[0], [0.01, "#a9b2c3"], _COLOR_SCALE[1]]  # shows small weights
    convolution = {"z": mathematics.build_convolution_matrix(BLUR, 10), "colorscale": color_scale}
    pooling = {"z": mathematics.build_pooling_matrix(image, 4, 2, 2), "xgap": 2, "ygap": 2}
    figures = [
        _build_heatmap(convolution, "Pixel", "Unit", "A 3×3 filter on 10×10 pixels"),
        _build_heatmap(pooling, "Pixel", "Unit", "2×2 max pooling of 4×4 random pixels", dtick=1),
    ]
    total = float((BLUR * PATCH).sum())
    note = (
        f"The slides' worked example sums to {total:.2f}. Divided by the filter's own sum, "
        f"{BLUR.sum():.2f}, that is {total / BLUR.sum():.1f}, and the slide says 79. The module "
        "quickstudy.study.reproductions.mathematics derives all of this in NumPy."
    )
    plot = Plot(figures, "Each row holds one unit's weights. Pale cells are 0.")
    return Section("Convolution and pooling as matrices", [plot, Paragraph(note)])


def _build_digits_section(slides: SlidesResults) -> Section:
    figures, rows = [], []
    for name, predictions in slides.predictions.items():
        counts = np.bincount((10 * slides.digits + predictions).ravel(), minlength=100).reshape(
            10, 10
        )
        cells = {
            "z": counts,
            "zmax": 8 * slides.seeds,
            "text": np.where(counts, counts.astype(str), ""),
            "texttemplate": "%{text}",
            "xgap": 2,
            "ygap": 2,
        }
        figures.append(_build_heatmap(cells, "Prediction", "True digit", name, dtick=1))
        accuracy = SeedValues((100 * (predictions == slides.digits).mean(1)).tolist()).mean
        rows.append([name, format_estimate(accuracy, "%"), str(counts[3, 9])])
    errors, corrected, images = count_threes_as_nines(slides)
    note = "The three-layer network took no 3 for a 9."
    if errors:
        note = (
            f"The three-layer network took a 3 for a 9 in {format_count(errors, 'case')}, on "
            f"{format_count(images, 'image')}. The CNN of the same seed corrected {corrected}."
        )
    dense, cnn = (predictions == slides.digits for predictions in slides.predictions.values())
    if not dense.all():
        note += f" Of all its {(~dense).sum():,} errors, the CNN avoids {cnn[~dense].mean():.0%}."
    return Section(
        "Digits",
        [
            Plot(figures, f"{len(slides.digits)} test images, summed over {slides.seeds} seeds."),
            Table(["Network", "Test accuracy (95% interval)", "3s taken for 9s"], rows),
            Paragraph(note),
        ],
    )
