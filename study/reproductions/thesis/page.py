"""The report sections of the thesis's reproduction."""

import base64
import io
from collections.abc import Sequence

from quickstudy.data.inspection.contact_sheet import render_contact_sheet
from quickstudy.data.options import DataOptions
from quickstudy.data.sources.shapes import SUBSET_NAMES, generate_shapes
from quickstudy.study.reporting import formatting
from quickstudy.study.reporting.formatting import format_duration
from quickstudy.study.reporting.html.document import Block, Image, Paragraph, Section, Table
from quickstudy.study.reproductions.estimates import SeedValues
from quickstudy.study.reproductions.thesis import figures as figures
from quickstudy.study.reproductions.thesis.experiments import ThesisResults
from quickstudy.study.reproductions.thesis.protocol import (
    EXPERIMENTS,
    MIX_IMAGES,
    MIX_TEST,
    PLATEAU_WINDOW,
)
from quickstudy.study.reproductions.thesis.results import (
    LABELS,
    GridResults,
    get_epochs,
    get_max_epochs,
    get_test_scores,
)
from quickstudy.study.reproductions.verdicts import format_estimate
from quickstudy.study.schema.results import TrialResult

CREDIT = (
    "Tomohiro Hirayama's thesis, “Hyperparameters of a neural network for figure recognition”, "
    "asks how fast a three-layer network learns to tell circles from triangles."
)
ASSUMPTIONS = (
    (
        "Kept",
        "Three hidden layers of 640 with ReLU and dropout 0.2, Keras's initialisation and Adam "
        "epsilon, batch 64, pixels in 0..1, whole epochs, and the sizes of the splits.",
    ),
    (
        "The drawing",
        "The text does not say how the figures look. Ours are filled, black on white, with the "
        "circle's diameter at 0.40 to 0.70 of the side and the triangle inscribed in it. Of 14 "
        "drawings this one fitted experiment 1 best, so experiment 1 is a calibration, and only "
        "experiments 2 to 4 are tests.",
    ),
    ("The grids", "The thesis's tables are lost. We chose the values that its text omits."),
    (
        "The splits",
        "Where it gives only a total, half of the images train and half validate, both with "
        "the same clipped fraction. It calls the validation split “test”.",
    ),
    (
        "Budgets",
        "It stops at 10,000 epochs. The tables give each point's own budget. A mean with a run "
        "that ran out is a lower bound, and so is a test accuracy if most runs did.",
    ),
    (
        "Experiments 3 and 4",
        f"They share their runs, so curves end at early stopping. We test on {MIX_TEST // 2} "
        "images of each subset; its 100 would give each accuracy an interval of ±8 points.",
    ),
    (
        "Intervals",
        "They cover the networks' seeds, which all see one draw of the images. Each size and mix "
        "has its own draw, so comparisons between those are less certain than their intervals say.",
    ),
)
_EPOCHS = "Epochs to 90% (95% interval)"


def build_sections(thesis: ThesisResults) -> list[Section]:
    grids = thesis.grids
    return [
        _build_lr_section(grids),
        _build_size_section(grids),
        _build_curve_section(grids),
        _build_mix_section(grids),
        _build_extension_section(thesis),
    ]


def build_method_blocks(thesis: ThesisResults, seed: int) -> list[Block]:
    sheet = render_contact_sheet(
        generate_shapes(DataOptions(seed=seed, scaling="none", samples=100))
    )
    sheet.save(png := io.BytesIO(), "PNG")
    results = [*results for results in thesis.grids.results.values()]
    seconds = sum(each.seconds for each in results)
    devices = formatting.format_list(sorted({f"{r.device} in {r.precision}" for r in results}))
    trained = f"{len(results)} configurations in {format_duration(seconds)}, on {devices}."
    return [
        Table([], [*ASSUMPTIONS, ("Training", trained)]),
        Image(base64.b64encode(png.getvalue()).decode(), "Figures as the networks see them."),
    ]


def _format_reach_count(result: TrialResult) -> str:
    diverged = f"; {result.diverged_count} diverged" if result.diverged_count else ""
    return f"{result.reached} of {result.seeds} in {get_max_epochs(result):,} epochs{diverged}"


def _format_test_accuracy(result: TrialResult) -> str:
    hits = [100 * (run.test_accuracy or 0) for run in result.runs if run.outcome == "reached"]
    return f"{SeedValues(hits).mean.value:.1f}%" if hits else ""


def _build_grid_table(lookup: figures.ResultLookup, param_label: str) -> Table:
    rows = [
        [
            *(
                str(number),
                name,
                f"{x:,g}",
                format_estimate(get_epochs(result).mean),
                _format_reach_count(result),
            ),
            *(f"{result.score:.1%}" if result.score else "", _format_test_accuracy(result)),
        ]
        for number in EXPERIMENTS
        for optimizer, name in LABELS.items()
        for x, result in lookup(number, optimizer).items()
    ]
    header = [
        "Exp.",
        "Optimizer",
        param_label,
        _EPOCHS,
        "Reached",
        "Best validation",
        "Test at 90%",
    ]
    return Table(header, rows)


def _build_lr_section(grids: GridResults) -> Section:
    x = "Learning rate"
    blocks: list[Block] = [
        figures.plot_by_experiment(
            grids.get_lr_results, x, "Inverse proportion would be a slope of -1."
        ),
        figures.plot_by_optimizer(
            grids.get_lr_results, x, "The same points, with and without clipped images."
        ),
        _build_grid_table(grids.get_lr_results, x),
    ]
    return Section("Learning rates", blocks)


def _build_size_section(grids: GridResults) -> Section:
    x = "Images for training and validation"
    plot = figures.plot_by_experiment(grids.get_size_results, x, "SGD at 0.05 and Adam at 0.0001.")
    return Section("Data sizes", [plot, _build_grid_table(grids.get_size_results, "Images")])


def _build_curve_section(grids: GridResults) -> Section:
    caption = (
        f"Experiment 3, on {MIX_IMAGES:,} images: each seed's error (faint) and its lowest so far. "
        f"A run ends at 10%, after {PLATEAU_WINDOW} epochs with no new best, or at the budget."
    )
    return Section("Error curves", [figures.plot_error_curves(grids, caption)])


def _build_mix_table(results: Sequence[TrialResult]) -> Table:
    rows = [
        [
            f"{str(each.params['model']).upper()}, {LABELS[str(each.params['optimizer'])]}",
            f"{float(str(each.params['mix'])):.0%}",
            *(format_estimate(get_test_scores(each, subset).mean, "%") for subset in SUBSET_NAMES),
            _format_reach_count(each),
            f"{each.lower_bound:.0f}",
        ]
        for each in results
    ]
    header = [
        "Network",
        "Clipped",
        "Test on inside",
        "Test on clipped",
        "Reached",
        "Mean epochs run",
    ]
    return Table(header, rows)


def _build_mix_section(grids: GridResults) -> Section:
    plot = figures.plot_accuracy_by_mix(
        grids, "Experiment 4: each run's best weights, on new images."
    )
    results = [*grids.get_mix_results(optimizer).values() for optimizer in LABELS]
    return Section("The clipped fraction", [plot, _build_mix_table(results)])


def _build_extension_section(thesis: ThesisResults) -> Section:
    grids, scores = thesis.grids, thesis.area_accuracies
    named = {"The thesis's best: MLP, Adam at 0.0001": grids.get_reference(1, "adam")}
    named |= {f"The same, {each.params['variant']}": each for each in grids.results["variants"]}
    search_label = f"A search of {len(thesis.search.results)} trials"
    for each in grids.results.get("search", ()):
        named[
            f"{search_label}: {formatting.format_searched_params(each.params, thesis.search.spec)}"
        ] = each
    rows = [
        [
            name,
            format_estimate(get_epochs(each).mean),
            _format_reach_count(each),
            f"{each.score:.1%}",
        ]
        for name, each in named.items()
    ]
    rows += [] if thesis.search.best else [[search_label, "no trial reached 90%", "", ""]]
    caption = (
        "On experiment 1's splits, in whole epochs. Standardised pixels have mean 0, variance 1."
    )
    return Section(
        "Beyond the thesis",
        [
            Paragraph(
                f"A threshold on the shape's area scores {scores['inside']:.1%} on inside "
                f"images and {scores['clipped']:.1%} on clipped ones. When both classes are "
                f"given equal areas it scores {scores['inside, equal areas']:.1%}, so a network "
                "then has to see shape."
            ),
            Table(
                ["Configuration", _EPOCHS, "Reached", "Best validation"],
                rows,
                caption,
            ),
            Paragraph("The CNN, with Adam at 0.001, under the rules of experiment 4:"),
            _build_mix_table(grids.results["cnn"]),
        ],
    )
