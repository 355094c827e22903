"""The thesis's twelve claims, each with its criteria."""

import math
from collections.abc import Iterator
from itertools import pairwise, product

from quickstudy.data.sources.shapes import SUBSET_NAMES
from quickstudy.study.reproductions.estimates import (
    UNKNOWN,
    Estimate,
    SeedValues,
    get_maximum,
    get_minimum,
    to_estimate,
)
from quickstudy.study.reproductions.thesis.protocol import (
    BEST_LR,
    DIVERGENT_LR,
    EXPERIMENTS,
    PLATEAU_WINDOW,
    THESIS_MAX_EPOCHS,
)
from quickstudy.study.reproductions.thesis.results import (
    LABELS,
    GridResults,
    get_epochs,
    get_max_epochs,
    get_test_scores,
)
from quickstudy.study.reproductions.verdicts import Criterion, SourceClaim
from quickstudy.study.schema.results import Curve, SeedResult, TrialResult

RTOL = 0.2  # relative tolerance of "about", for epochs, ratios and exponents
ATOL = 5  # absolute tolerance for accuracies, in percentage points
PLATEAU_EPOCH = 300  # epochs
CASES = [(n, o, f"exp. {n}, {LABELS[o]}") for n, o in product(EXPERIMENTS, BEST_LR)]


def _check_best_lr(grids: GridResults) -> Iterator[Criterion]:
    for number, optimizer, case in CASES:
        best = BEST_LR[optimizer]
        by_lr = {
            lr: get_epochs(each) for lr, each in grids.get_lr_results(number, optimizer).items()
        }
        slower = get_maximum(by_lr[best] / by_lr[other] for other in by_lr if other != best)
        label = f"{case}: epochs at {best:g} ÷ at the fastest other learning rate"
        yield Criterion(label, "under 1", slower, maximum=1 + RTOL)


def _check_adam_faster(grids: GridResults) -> Iterator[Criterion]:
    for number in EXPERIMENTS:
        adam, sgd = (
            min(
                map(get_epochs, grids.get_lr_results(number, optimizer).values()),
                key=lambda e: e.mean.value,
            )
            for optimizer in ("adam", "sgd")
        )
        yield Criterion(f"exp. {number}: Adam's epochs ÷ SGD's", "under 1", adam / sgd, maximum=1)


def _check_epoch_counts(grids: GridResults) -> Iterator[Criterion]:
    for number, optimizer, case in CASES:
        maximum, estimate = (
            {1: 10, 2: 20}[number],
            get_epochs(grids.get_reference(number, optimizer)).mean,
        )
        yield Criterion(
            f"{case}: epochs", f"{maximum} or fewer", estimate, maximum=maximum * (1 + RTOL)
        )


def _estimate_exponent(by_lr: dict[float, TrialResult], best: float) -> Estimate:
    lower = [lr for lr in by_lr if lr < best]
    if not lower:
        return UNKNOWN
    low = next((lr for lr in lower if not get_epochs(by_lr[lr]).is_censored), lower[-1])
    return (get_epochs(by_lr[low]) / get_epochs(by_lr[best])).map(lambda x: math.log(x, best / low))


def _check_inverse_proportion(grids: GridResults) -> Iterator[Criterion]:
    for number, optimizer, case in CASES:
        by_lr, best = grids.get_lr_results(number, optimizer), BEST_LR[optimizer]
        if number == 1 or min(by_lr) < best:
            yield Criterion(
                f"{case}: exponent", "1", _estimate_exponent(by_lr, best), 1 - RTOL, 1 + RTOL
            )


def _estimate_event_count(count: int, is_final: bool) -> Estimate:
    """Return a count of runs; 0 is only a lower bound if the epoch budget was too small."""
    return to_estimate(count) if count or is_final else Estimate(0, 0)


def _check_divergent_lr(grids: GridResults) -> Iterator[Criterion]:
    for number, optimizer, case in CASES:
        lr = DIVERGENT_LR[optimizer]
        if result := grids.get_lr_results(number, optimizer).get(lr):
            reference = get_epochs(grids.get_reference(number, optimizer))
            is_final = (
                not reference.is_censored and get_max_epochs(result) >= 1.5 * reference.mean.value
            )
            learned = _estimate_event_count(sum(run.score > 0.6 for run in result.runs), is_final)
            yield Criterion(f"{case} at {lr:g}: runs that passed 60%", "0", learned, 0, 0)


def _check_test_accuracy(grids: GridResults) -> Iterator[Criterion]:
    for number in EXPERIMENTS:
        results = grids.results[f"rates-{number}"] + grids.results[f"sizes-{number}"]
        reached_runs = [run for each in results for run in each.runs if run.outcome == "reached"]
        lowest = get_minimum(to_estimate(100 * (run.test_accuracy or 0)) for run in reached_runs)
        label = f"exp. {number}: lowest test accuracy of {len(reached_runs)} runs"
        yield Criterion(label, "80% or more", lowest, minimum=80, unit="%")


def _check_dataset_size(grids: GridResults) -> Iterator[Criterion]:
    for number, optimizer, case in CASES:
        sizes = grids.get_size_results(number, optimizer)
        if (number, optimizer) == (1, "adam"):
            sizes.pop(840, None)  # the thesis's own exception
        steps = pairwise(map(get_epochs, sizes.values()))
        minimum = get_minimum(fewer / more for fewer, more in steps if not more.is_censored)
        yield Criterion(
            f"{case}: least rise in epochs from one size to a smaller", "over 1", minimum, 1
        )
    for number, experiment in EXPERIMENTS.items():
        results = [
            grids.get_size_results(number, optimizer)[experiment.too_few_images]
            for optimizer in BEST_LR
        ]
        is_final = all(get_max_epochs(each) >= THESIS_MAX_EPOCHS for each in results)
        reached = _estimate_event_count(sum(each.reached for each in results), is_final)
        label = f"exp. {number}: runs on {experiment.too_few_images} images that reached 90%"
        yield Criterion(label, "0", reached, 0, 0)


def _check_clipping_slowdown(grids: GridResults) -> Iterator[Criterion]:
    for optimizer, name in LABELS.items():
        inside, mixed = (grids.get_size_results(number, optimizer) for number in EXPERIMENTS)
        equal = max(inside.keys() & mixed.keys())
        pairs = {
            "the thesis's sizes": (mixed[max(mixed)], inside[max(inside)]),
            f"{equal:,.0f} images each": (mixed[equal], inside[equal]),
        }
        for sizes, (clipped, plain) in pairs.items():
            label = f"{name}, {sizes}: epochs in exp. 2 ÷ in exp. 1"
            yield Criterion(label, "over 1", get_epochs(clipped) / get_epochs(plain), minimum=1)


def _get_gain_after(curve: Curve, epoch: float) -> float:
    """Return the gain in best accuracy after `epoch`, in percentage points."""
    early = max(accuracy for time, _, accuracy in curve if time <= epoch)
    return 100 * (max(accuracy for _, _, accuracy in curve) - early)


def _get_early_stop_epoch(curve: Curve, early_stopping_epochs: int) -> float:
    best, best_epoch = -1.0, 0.0
    for time, _, accuracy in curve:
        if accuracy > best:
            best, best_epoch = accuracy, time
        elif time - best_epoch >= early_stopping_epochs:
            break
    return time


def _check_plateau(grids: GridResults) -> Iterator[Criterion]:
    def is_fully_observed(run: SeedResult) -> bool:
        return run.outcome == "out_of_patience" or run.stop_epoch >= PLATEAU_EPOCH + PLATEAU_WINDOW

    runs = [*each.runs for each in grids.results["mixes"]]
    missed = [run for run in runs if run.outcome != "reached" and run.curve]
    curves = [run.curve for run in missed if is_fully_observed(run)]
    plateaued = UNKNOWN
    if curves:
        percent = (
            100 * sum(_get_gain_after(curve, PLATEAU_EPOCH) <= 1 for curve in curves) / len(missed)
        )
        plateaued = Estimate(percent, percent, percent + 100 * (1 - len(curves) / len(missed)))
    label = f"runs short of 90% that gained at most 1 point after epoch {PLATEAU_EPOCH}"
    yield Criterion(label, "all", plateaued, minimum=90, unit="%")

    forgone_gain = SeedValues(
        [_get_gain_after(each, _get_early_stop_epoch(each, PLATEAU_WINDOW // 2)) for each in curves]
    ).mean
    # One-sided: a gain beyond half the early-stopping window implies none beyond the whole.
    label = f"points gained by a window over {PLATEAU_WINDOW} epochs, bounded by those over half"
    yield Criterion(label, "none", Estimate(forgone_gain.value, high=forgone_gain.high), maximum=1)


def _build_approximation(label: str, estimate: Estimate, source: int, unit: str = "%") -> Criterion:
    return Criterion(label, f"about {source}{unit}", estimate, source - ATOL, source + ATOL, unit)


def _check_single_subset(grids: GridResults) -> Iterator[Criterion]:
    sources = {(0, "inside"): 90, (0, "clipped"): 70, (1, "clipped"): 85, (1, "inside"): 70}
    for (optimizer, name), ((mix, subset), source) in product(LABELS.items(), sources.items()):
        estimate = get_test_scores(grids.get_mix_results(optimizer)[mix], subset).mean
        yield _build_approximation(
            f"{name}, trained on {SUBSET_NAMES[mix]}, tested on {subset}", estimate, source
        )


def _check_minority_clipped(grids: GridResults) -> Iterator[Criterion]:
    for optimizer, name in LABELS.items():
        mixes = grids.get_mix_results(optimizer)
        middle = [each for mix, each in mixes.items() if 0.2 <= mix <= 0.6]
        few = [each for mix, each in mixes.items() if 0.1 <= mix <= 0.5]
        top = get_maximum(
            get_test_scores(each, subset).mean for each, subset in product(middle, SUBSET_NAMES)
        )
        inside, clipped = (get_test_scores(mixes[0], subset) for subset in SUBSET_NAMES)
        gain = get_maximum(get_test_scores(each, "clipped") - clipped for each in few)
        loss = get_maximum(inside - get_test_scores(each, "inside") for each in few)
        yield Criterion(f"{name}, 20-60%: best test", "80% or less", top, maximum=80, unit="%")
        yield Criterion(f"{name}, 10-50%: most points gained on clipped", "few", gain, maximum=ATOL)
        yield Criterion(
            f"{name}, 10-50%: most points lost on inside", "10 or more", loss, minimum=10
        )


def _check_mostly_clipped(grids: GridResults) -> Iterator[Criterion]:
    for optimizer, name in LABELS.items():
        mixes = grids.get_mix_results(optimizer)
        for subset in SUBSET_NAMES:
            yield _build_approximation(
                f"{name}, 90% clipped, tested on {subset}",
                get_test_scores(mixes[0.9], subset).mean,
                80,
            )
        gain = get_test_scores(mixes[0.9], "inside") - get_test_scores(mixes[1], "inside")
        yield _build_approximation(
            f"{name}: points gained on inside over 100% clipped", gain, 10, ""
        )


CLAIMS: tuple[SourceClaim[GridResults], ...] = (
    SourceClaim(
        "T1",
        "The best learning rates are 0.05 for SGD and 0.0001 for Adam",
        "That learning rate needs at most 20% more epochs than any other that was run.",
        _check_best_lr,
    ),
    SourceClaim(
        "T2",
        "Adam needs fewer epochs than SGD",
        "Each optimizer is taken at its fastest learning rate.",
        _check_adam_faster,
    ),
    SourceClaim(
        "T3",
        "The best configurations need about 10 epochs in experiment 1, and 20 in experiment 2",
        "At the thesis's learning rates, with 20% to spare.",
        _check_epoch_counts,
    ),
    SourceClaim(
        "T4",
        "Below the best learning rate, epochs are inversely proportional to it",
        "The exponent p in epochs ∝ 1 / lr^p, between the thesis's learning rate and the lowest at "
        "which every run reached 90%.",
        _check_inverse_proportion,
    ),
    SourceClaim(
        "T5",
        "SGD at 0.5 and Adam at 0.005 stay at 40-60%",
        "No run passes 60% in a budget of at least 1.5 times the epochs of the thesis's best lr.",
        _check_divergent_lr,
    ),
    SourceClaim(
        "T6",
        "Test accuracy at the 90% moment is never under 80%",
        "Every single run of experiments 1 and 2 that reached 90% counts.",
        _check_test_accuracy,
    ),
    SourceClaim(
        "T7",
        "Fewer images need more epochs, and 420 or 500 are too few to reach 90%",
        "Each size is compared with the next larger one at which every run reached 90%. One hit "
        "refutes 'too few'; only the thesis's 10,000 epochs can confirm it.",
        _check_dataset_size,
    ),
    SourceClaim(
        "T8",
        "Adding clipped images raises the epochs needed, at equal data size too",
        "At the thesis's learning rates: on its own sizes, and on the largest common size.",
        _check_clipping_slowdown,
    ),
    SourceClaim(
        "T9",
        "Error curves level off within 300 epochs, so early stopping after 100 is enough",
        "Over the runs that stay short of 90%. What later stopping would gain is taken to be "
        "no more than what 100 gains over 50, so that criterion can pass but cannot fail.",
        _check_plateau,
    ),
    SourceClaim(
        "T10",
        "Training on one subset gives about 90% (inside) or 85% (clipped) on it, 70% on the other",
        "Within 5 points.",
        _check_single_subset,
    ),
    SourceClaim(
        "T11",
        "With 20-60% clipped no test passes 80%, and 10-50% clipped does more harm than good",
        "Gains and losses are against training on inside images only. A small gain is one of at "
        "most 5 points.",
        _check_minority_clipped,
    ),
    SourceClaim(
        "T12",
        "One part inside to nine clipped gives about 80% on both, and 10 points more on inside",
        "Within 5 points.",
        _check_mostly_clipped,
    ),
)
