"""The slides' six claims, each with its criteria."""

from collections.abc import Iterator, Sequence

import numpy as np

from quickstudy.study.intervals import get_proportion_interval
from quickstudy.study.reproductions import mathematics
from quickstudy.study.reproductions.estimates import UNKNOWN, Estimate, SeedValues, to_estimate
from quickstudy.study.reproductions.slides.experiments import (
    DIGIT_EPOCHS,
    ROUNDS,
    TOY_MAX_EPOCHS,
    SlidesResults,
)
from quickstudy.study.reproductions.slides.gradient_check import RelativeErrors
from quickstudy.study.reproductions.verdicts import Criterion, SourceClaim

ROUNDING_TOLERANCE = 1e-9
# The slides' table: the lowest and highest accuracy in % after each count of ROUNDS.
IRIS_TABLE = {
    "logistic": ((30.8, 61.7), (33.3, 68.3), (85.8, 95.0), (97.5, 97.5), (95.8, 95.8)),
    "softmax": ((33.3, 45.0), (31.7, 67.5), (65.0, 87.5), (96.7, 96.7), (94.2, 94.2)),
}
# Their worked example of a convolution.
PATCH = np.array([[77, 80, 82], [83, 78, 80], [87, 82, 81]])
BLUR = np.array([[0.01, 0.08, 0.01], [0.08, 0.62, 0.08], [0.01, 0.08, 0.01]])


def _estimate_success_rate(epochs: Sequence[float | None], slides: SlidesResults) -> Estimate:
    """Return the percentage of runs that converged: a lower bound under a reduced budget."""
    rate = 100 * sum(each is not None for each in epochs) / len(epochs)
    return Estimate(rate, rate, rate if slides.toy_max_epochs >= TOY_MAX_EPOCHS else 100)


def _check_perceptron(slides: SlidesResults) -> Iterator[Criterion]:
    for (method, loss), lines in slides.lines.items():
        success_rate = _estimate_success_rate([line.epochs for line in lines], slides)
        yield Criterion(
            f"{method}, {loss}: runs that found a line", "all", success_rate, 100, 100, "%"
        )


def _check_xor(slides: SlidesResults) -> Iterator[Criterion]:
    (plain, without), (hidden, with_one) = (
        (f"{name}: runs that learned XOR", _estimate_success_rate(xor.epochs, slides))
        for name, xor in slides.xor.items()
    )
    yield Criterion(plain, "none", without, 0, 0, "%")
    yield Criterion(hidden, "it can", with_one, minimum=50, unit="%")


def _build_agreement_criterion(label: str, gradient_errors: Sequence[RelativeErrors]) -> Criterion:
    worst = max(max(each.scores, each.gradients) for each in gradient_errors)
    return Criterion(
        f"{label}: largest relative error against the engine",
        "0",
        to_estimate(worst),
        maximum=ROUNDING_TOLERANCE,
    )


def _check_delta_rule(slides: SlidesResults) -> Iterator[Criterion]:
    yield _build_agreement_criterion("the delta rule, with out_i", slides.gradient_errors["dense"])
    yield _build_agreement_criterion(
        "the update as printed, with out_j", slides.gradient_errors["as printed"]
    )


def format_accuracy_range(low: float, high: float) -> str:
    return f"{low:.1f}" if low == high else f"{low:.1f} to {high:.1f}"


def _check_iris(slides: SlidesResults) -> Iterator[Criterion]:
    for output, ranges in IRIS_TABLE.items():
        for rounds, (low, high) in zip(ROUNDS, ranges, strict=True):
            estimate = SeedValues(slides.iris[output].get(rounds, ())).mean
            label = f"{output}, {rounds:,} rounds"
            yield Criterion(
                label,
                format_accuracy_range(low, high) + "%",
                estimate,
                low - 5,
                min(high + 5, 100),
                "%",
            )


def _check_matrices(slides: SlidesResults) -> Iterator[Criterion]:
    convolution = mathematics.build_convolution_matrix(BLUR, 10)
    pooling = mathematics.build_pooling_matrix(np.arange(16.0), 4, 2, 2)
    counts = {
        "rows of 91 zeros in the convolution's matrix": (
            ((convolution == 0).sum(1) == 91).sum(),
            64,
        ),
        "rows with a single 1 in the pooling matrix": ((pooling.sum(1) == 1).sum(), 4),
    }
    for label, (estimate, source) in counts.items():
        yield Criterion(label, str(source), to_estimate(int(estimate)), source, source)
    yield _build_agreement_criterion(
        "a CNN built from those matrices", slides.gradient_errors["convolution"]
    )
    example = (mathematics.build_convolution_matrix(BLUR, 3) @ PATCH.ravel()).item()
    yield Criterion("the worked example", "79", to_estimate(example), 78.5, 79.5)


def count_threes_as_nines(slides: SlidesResults) -> tuple[int, int, int]:
    """Count, over all seeds: 3s predicted as 9, those the CNN corrects, and distinct images."""
    dense, cnn = slides.predictions.values()
    errors = (slides.digits == 3) & (dense == 9)
    return (int(errors.sum()), int((cnn[errors] == 3).sum()), int(errors.any(0).sum()))


def _check_digit_errors(slides: SlidesResults) -> Iterator[Criterion]:
    errors, corrected, images = count_threes_as_nines(slides)
    estimate = UNKNOWN
    if errors and slides.digit_epochs >= DIGIT_EPOCHS:
        rate = corrected / errors
        estimate = Estimate(rate, *get_proportion_interval(rate, images)).map(lambda x: 100 * x)
    yield Criterion(
        f"3s called 9 ({errors} cases) that the CNN got right", "77%", estimate, 67, 87, "%"
    )


CLAIMS: tuple[SourceClaim[SlidesResults], ...] = (
    SourceClaim(
        "S1",
        "A perceptron finds a line between two groups, with each loss and each kind of descent",
        f"Every run puts all 40 points on their side within {TOY_MAX_EPOCHS:,} epochs.",
        _check_perceptron,
    ),
    SourceClaim(
        "S2",
        "It cannot learn XOR, and one hidden layer can",
        f"All four points right within {TOY_MAX_EPOCHS:,} epochs: in no run without the layer, and "
        "in at least half with it.",
        _check_xor,
    ),
    SourceClaim(
        "S3",
        "The delta rule gives the gradient, also as the slide prints it",
        "Scores and gradients match one step of the engine in float64, on a random network for "
        "each seed. The slide prints out_j where the derivation has out_i; both are tried.",
        _check_delta_rule,
    ),
    SourceClaim(
        "S4",
        "On Iris, logistic and softmax outputs reach the accuracies of the slides' table",
        "Our mean lies in the slides' range, widened by 5 points each way.",
        _check_iris,
    ),
    SourceClaim(
        "S5",
        "Convolution and pooling are sparse matrices, a filter's gradient sums over its positions, "
        "and the worked example gives 79",
        "The slides' counts and worked example are computed anew, and a CNN made of those matrices "
        "matches one step of the engine in float64.",
        _check_matrices,
    ),
    SourceClaim(
        "S6",
        "On digits, the CNN gets right 77% of the 3s that the three-layer network calls 9",
        "Within 10 points. Cases are pooled over seeds; Wilson's interval counts each image once.",
        _check_digit_errors,
    ),
)
