"""The thesis's experiments as grids of configurations, at three compute budgets."""

from dataclasses import dataclass, replace

from quickstudy.study.config.param_domain import Params

TARGET = 0.9
PLATEAU_WINDOW = 100  # early stopping: epochs without a new best accuracy
THESIS_MAX_EPOCHS = 10_000
BEST_LR = {"sgd": 0.05, "adam": 1e-4}
DIVERGENT_LR = {"sgd": 0.5, "adam": 5e-3}
MIX_IMAGES = 1300  # of experiments 3 and 4
MIX_TEST = 1000  # half per subset. With the thesis's 200, an accuracy's interval is ±8 points


@dataclass(frozen=True)
class ThesisExperiment:
    mix: float  # the clipped fraction of all three splits
    images: int  # for training and validation together, in halves
    too_few_images: int  # the size that never reached the target in the thesis
    test: int


EXPERIMENTS = {
    1: ThesisExperiment(0.0, 8400, 420, 4200),
    2: ThesisExperiment(0.1, 10_000, 500, 4000),
}


@dataclass(frozen=True)
class RunBudget:
    """Grid points and max_epochs. The dictionaries' first key is the experiment's number."""

    name: str
    seeds: int
    learning_rates: dict[int, dict[str, tuple[float, ...]]]
    lr_epochs: dict[int, int]
    sizes: dict[int, dict[int, int]]  # image count to max_epochs
    mixes: tuple[float, ...]
    mix_epochs: int
    variant_epochs: int
    trials: int  # of the search


QUICK = RunBudget(
    name="quick",
    seeds=4,
    learning_rates={
        1: {"sgd": (0.05, 0.1, 0.5), "adam": (5e-5, 1e-4, 5e-3)},
        2: {"sgd": (0.05,), "adam": (1e-4,)},
    },
    lr_epochs={1: 20, 2: 20},
    sizes={1: {2000: 30, 420: 40}, 2: {2000: 30, 500: 40}},
    mixes=(0.0, 0.4, 0.9, 1.0),
    mix_epochs=40,
    variant_epochs=6,
    trials=3,
)
_ALL_MIXES = tuple(step / 10 for step in range(11))
CPU = RunBudget(
    name="cpu",
    seeds=10,
    learning_rates={
        1: {"sgd": (0.005, 0.01, 0.025, 0.05, 0.1, 0.5), "adam": (1e-5, 5e-5, 1e-4, 5e-4, 5e-3)},
        2: {"sgd": (0.025, 0.05, 0.1, 0.5), "adam": (5e-5, 1e-4, 5e-4, 5e-3)},
    },
    lr_epochs={1: 70, 2: 45},
    sizes={1: {2000: 90, 420: 150}, 2: {8400: 45, 2000: 120, 500: 150}},
    mixes=_ALL_MIXES,
    mix_epochs=400,
    variant_epochs=10,
    trials=8,
)
_ALL_LEARNING_RATES: dict[str, tuple[float, ...]] = {
    "sgd": (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5),
    "adam": (1e-6, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3),
}
GPU = RunBudget(
    name="gpu",
    seeds=10,
    learning_rates={1: _ALL_LEARNING_RATES, 2: _ALL_LEARNING_RATES},
    lr_epochs={1: 300, 2: 300},
    sizes={
        1: {4200: 500, 2000: 1000, 840: 2000, 420: THESIS_MAX_EPOCHS},
        2: {8400: 300, 4200: 500, 2000: 1000, 1000: 2000, 500: THESIS_MAX_EPOCHS},
    },
    mixes=_ALL_MIXES,
    mix_epochs=1000,
    variant_epochs=100,
    trials=40,
)


@dataclass(frozen=True)
class GridSpec:
    """The points and the evaluation protocol of one grid study."""

    points: list[Params]
    test: int  # images
    test_mix: float | None = None  # by default, each point's own
    early_stopping_epochs: int | None = None
    first_seed: int = 0


def build_point(
    optimizer: str, mix: float, images: int, max_epochs: int, **changes: str | float
) -> Params:
    """Return the thesis's MLP at its best learning rate, overridden by `changes`."""
    defaults: Params = {
        "model": "mlp",
        "optimizer": optimizer,
        "lr": BEST_LR[optimizer],
        "mix": mix,
        "images": images,
        "variant": "plain",
        "max_epochs": max_epochs,
    }
    return defaults | changes


def build_grid_specs(budget: RunBudget, max_epochs: int | None = None) -> dict[str, GridSpec]:
    """Return every grid by name. `max_epochs` overrides each epoch limit in `budget`."""
    grids = {}
    for number, each in EXPERIMENTS.items():
        learning_rates = [
            build_point(optimizer, each.mix, each.images, budget.lr_epochs[number], lr=lr)
            for optimizer, learning_rates in budget.learning_rates[number].items()
            for lr in learning_rates
        ]
        sizes = [
            build_point(optimizer, each.mix, images, epochs)
            for images, epochs in budget.sizes[number].items()
            for optimizer in BEST_LR
        ]
        grids[f"rates-{number}"] = GridSpec(learning_rates, each.test)
        grids[f"sizes-{number}"] = GridSpec(sizes, each.test)

    mixes = [
        build_point(optimizer, mix, MIX_IMAGES, budget.mix_epochs)
        for mix in budget.mixes
        for optimizer in BEST_LR
    ]
    grids["mixes"] = GridSpec(mixes, MIX_TEST, 0.5, PLATEAU_WINDOW)

    cnn = [
        build_point("adam", mix, MIX_IMAGES, budget.mix_epochs, model="cnn", lr=1e-3)
        for mix in (0.0, 1.0)
    ]
    grids["cnn"] = replace(grids["mixes"], points=cnn)
    first = EXPERIMENTS[1]
    variants = [
        build_point("adam", first.mix, first.images, budget.variant_epochs, variant=variant)
        for variant in ("standardised", "equal areas")
    ]
    grids["variants"] = GridSpec(variants, first.test)

    if max_epochs is None:
        return grids
    return {
        name: replace(grid, points=[each | {"max_epochs": max_epochs} for each in grid.points])
        for name, grid in grids.items()
    }
