"""The slides' experiments. The slides give no layer sizes or learning rates; these are assumed."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.sources import load
from quickstudy.models.networks.registry import build_network
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.results import SeedTrainingOutput
from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.settings import Settings
from quickstudy.study.optimization.trial_runner import TrialRunner, to_hyperparameters
from quickstudy.study.reproductions import mathematics
from quickstudy.study.reproductions.slides import gradient_check
from quickstudy.study.reproductions.slides.gradient_check import RelativeErrors

SEEDS, QUICK_SEEDS = 10, 4
TOY_MAX_EPOCHS = 1000  # for the two groups of points, and for XOR
PERCEPTRON_LR = 0.5
METHODS = ("gradient descent", "one-sample SGD")

_ONE_SAMPLE: Params = {"optimizer": "sgd", "batch_size": 1}
_HIDDEN: Params = {"model": "mlp", "depth": 1, "activation": "sigmoid", "dropout": 0.0}
_XOR: Params = _ONE_SAMPLE | {"loss": "squared", "lr": 2.0}
XOR_NETWORKS: dict[str, Params] = {
    "no hidden layer": _XOR | {"model": "perceptron"},
    "one hidden layer": _XOR | _HIDDEN | {"width": 4},
}
XOR = Split(np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32), np.array([0, 1, 1, 0]))
XOR_AXIS = np.linspace(-0.5, 1.5, 41)

ROUNDS = (10, 100, 1000, 5000, 10_000)
QUICK_ROUNDS = 1000
IRIS_TRAIN_SIZE = 30  # which leaves the slides' 120 test samples
_IRIS: Params = _ONE_SAMPLE | _HIDDEN | {"width": 8, "lr": 0.1}
IRIS_OUTPUTS: dict[str, Params] = {
    "logistic": _IRIS | {"loss": "squared"},
    "softmax": _IRIS | {"loss": "cross_entropy"},
}

DIGIT_EPOCHS = 20
_DIGITS: Params = {"optimizer": "adam", "lr": 3e-3, "batch_size": 32}
DIGIT_NETWORKS: dict[str, Params] = {
    "three layers": _DIGITS | _HIDDEN | {"width": 64},
    "CNN": _DIGITS | {"model": "cnn"},
}


@dataclass(frozen=True)
class PerceptronFit:
    weights: np.ndarray  # for x, y and 1
    epochs: int | None  # until every point was classified correctly


@dataclass(frozen=True)
class XorResult:
    epochs: list[float | None]  # for each seed, until all four points were right
    surface: np.ndarray  # the first seed's normalized class-1 output on the XOR_AXIS grid


@dataclass(frozen=True)
class SlidesResults:
    seeds: int
    toy_max_epochs: int
    points: Split  # with labels of +1 and -1
    lines: dict[tuple[str, str], list[PerceptronFit]]  # by method and loss
    xor: dict[str, XorResult]
    iris: dict[str, dict[int, list[float]]]  # by output and rounds: each seed's accuracy in %
    digit_epochs: int
    digits: np.ndarray  # the test set's labels
    predictions: dict[str, np.ndarray]  # by network: (seeds, test samples)
    gradient_errors: dict[str, list[RelativeErrors]]


def run_slides(settings: Settings, quick: bool) -> SlidesResults:
    """Run every experiment. The caller has resolved `settings.seeds`."""
    toy_epochs = settings.max_epochs or TOY_MAX_EPOCHS
    digit_epochs = settings.max_epochs or DIGIT_EPOCHS
    rounds = QUICK_ROUNDS if quick else ROUNDS[-1]
    if settings.max_epochs:
        rounds = min(rounds, settings.max_epochs * IRIS_TRAIN_SIZE)
    rng = np.random.default_rng(settings.seed)
    points = generate_two_clusters(rng)
    seeds = rng.integers(2**31, size=settings.seeds).tolist()
    lines = {
        (method, loss): [fit_perceptron(points, method, loss, toy_epochs, seed) for seed in seeds]
        for method, loss in product(METHODS, mathematics.PERCEPTRON_DELTAS)
    }
    xor, iris = _run_xor(settings, toy_epochs), _run_iris(settings, rounds)
    digits, predictions = _run_digits(settings, digit_epochs)
    gradient_errors = {
        "dense": [gradient_check.compute_dense_errors(seed) for seed in seeds],
        "as printed": [
            gradient_check.compute_dense_errors(seed, as_printed=True) for seed in seeds
        ],
        "convolution": [gradient_check.compute_convolution_errors(seed) for seed in seeds],
    }
    return SlidesResults(
        len(seeds),
        toy_epochs,
        points,
        lines,
        xor,
        iris,
        digit_epochs,
        digits,
        predictions,
        gradient_errors,
    )


def generate_two_clusters(rng: np.random.Generator) -> Split:
    """Sample 20 points from each of two disjoint discs."""
    labels = np.repeat([1, -1], 20)
    angle, radius = rng.uniform(0, 2 * np.pi, 40), np.sqrt(rng.random(40))
    centres = np.array([0.5, 0.5]) + labels[:, None] * np.array([0.9, 0.7])
    return Split(
        centres + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), labels
    )


def fit_perceptron(
    points: Split, method: str, loss: str, max_epochs: int, seed: int
) -> PerceptronFit:
    rng, size = np.random.default_rng(seed), len(points.y)
    w = rng.normal(size=3)
    for epoch in range(1, max_epochs + 1):
        for batch in rng.permutation(size).reshape(-1, size if method == METHODS[0] else 1):
            w = mathematics.update_perceptron(
                w, points.x[batch], points.y[batch], loss, PERCEPTRON_LR
            )
        if (points.y * (points.x @ w[:2] + w[2]) > 0).all():
            return PerceptronFit(w, epoch)
    return PerceptronFit(w, None)


def _run_xor(settings: Settings, max_epochs: int) -> dict[str, XorResult]:
    dataset = DatasetSplits(("0", "1"), XOR, XOR, XOR, len(XOR.y), Preprocessor(shape=(2,)))
    stopping = StoppingConfig(
        target=1.0, max_epochs=max_epochs, validate_within_epoch=False, keep_weights=True
    )
    runs_by_network = {}
    with TrialRunner(dataset, settings) as runner:
        for name, params in XOR_NETWORKS.items():
            runs_by_network[name] = runner.train(params, range(settings.seeds), stopping).runs
    return {
        name: XorResult(
            [run.epochs for run in runs], _compute_decision_surface(XOR_NETWORKS[name], runs[0])
        )
        for name, runs in runs_by_network.items()
    }


@torch.no_grad()
def _compute_decision_surface(params: Params, run: SeedTrainingOutput) -> np.ndarray:
    network = build_network(to_hyperparameters(params), (2,), 2, run.seed).eval()
    network.load_state_dict(run.weights or {})
    plane = np.stack(np.meshgrid(XOR_AXIS, XOR_AXIS), -1).reshape(-1, 2)
    outputs = network(torch.from_numpy(plane).float()).sigmoid().numpy()
    return (outputs[:, 1] / outputs.sum(1)).reshape(len(XOR_AXIS), -1)


def _load_unsplit(data: str) -> tuple[DatasetSplits, Split]:
    """Return a built-in dataset, unscaled, and all of its samples in file order."""
    dataset = load(DataOptions(data=data, scaling="none"))
    x, y, origin = (
        np.concatenate([getattr(split, name) for split in dataset.splits])
        for name in ("x", "y", "origin")
    )
    order = origin.argsort()
    return dataset, Split(x[order], y[order])


def _split_by_mask(
    dataset: DatasetSplits, samples: Split, train_mask: np.ndarray, epoch_size: int
) -> DatasetSplits:
    train, test = (Split(samples.x[mask], samples.y[mask]) for mask in (train_mask, ~train_mask))
    return replace(dataset, train=train, validation=test, test=test, epoch_size=epoch_size)


class _IrisSampler:
    """Samples with replacement."""

    size = ROUNDS[0]

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(IRIS_TRAIN_SIZE, size=self.size)


def _run_iris(settings: Settings, rounds: int) -> dict[str, dict[int, list[float]]]:
    """A round is one update on one sample. The engine's epoch is 10 rounds here."""
    dataset, samples = _load_unsplit("iris")
    train_mask = np.arange(len(samples.y)) % (len(samples.y) // IRIS_TRAIN_SIZE) == 0
    stopping = StoppingConfig(
        target=None,
        max_epochs=rounds // ROUNDS[0],
        validate_within_epoch=False,
        always_validate_fully=True,
    )
    table = {}
    with TrialRunner(_split_by_mask(dataset, samples, train_mask, ROUNDS[0]), settings) as runner:
        for output, params in IRIS_OUTPUTS.items():
            request = runner.build_request(params, range(settings.seeds), stopping)
            (trained,) = runner.engine.train_batch([replace(request, epoch_sampler=_IrisSampler())])
            if isinstance(trained, Exception):
                raise trained
            table[output] = {
                count: [100 * run.curve[count // ROUNDS[0] - 1].score for run in trained.runs]
                for count in ROUNDS
                if count <= rounds
            }
    return table


def _run_digits(settings: Settings, max_epochs: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Train on the first half of the file, and test on the second."""
    dataset, samples = _load_unsplit("digits")
    half = len(samples.y) // 2
    dataset = _split_by_mask(dataset, samples, np.arange(len(samples.y)) < half, half)
    stopping = StoppingConfig(
        target=None, max_epochs=max_epochs, validate_within_epoch=False, evaluate_test_set=True
    )
    with TrialRunner(dataset, settings) as runner:
        train = partial(runner.train, numbers=range(settings.seeds), stopping=stopping)
        return dataset.test.y, {
            name: np.array([run.test_scores for run in train(params).runs]).argmax(-1)
            for name, params in DIGIT_NETWORKS.items()
        }
