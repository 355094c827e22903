"""Each recipe, on the stacked engine and in the LightningModules, against plain torch."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils
from torch.utils.data import DataLoader, TensorDataset

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.models import Classifier
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import build_network
from quickstudy.models.recipes import RANDOM_INTEGER_COUNT, augment_images
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine

SIZE, BATCH_SIZE, EPOCHS = 64, 16, 2
STEPS_PER_EPOCH = SIZE // BATCH_SIZE
RECIPES = [
    {"ema": True},
    {"schedule": "cosine"},
    {"schedule": "linear", "schedule_epochs": 1.0},
    {"warmup": 1.0},
    {"label_smoothing": 0.2},
    {"augment": "flip"},
    {"augment": "shift"},
    {"ema": True, "schedule": "cosine", "warmup": 0.5, "augment": "flip_shift"},
]


def make_hyperparameters(model, recipe):
    return Hyperparameters(model=model, width=4, lr=0.01, batch_size=BATCH_SIZE, **recipe)


def augment_with_padding(image, random_integer, augment):
    random_integer, is_flipped = divmod(random_integer, 2)
    if "flip" in augment and is_flipped:
        image = image.flip(-1)
    if "shift" in augment:
        left, top = divmod(random_integer % 9, 3)
        image = functional.pad(image, [1] * 4, "replicate")[:, top : top + 6, left : left + 6]
    return image


def get_reference_rates(hyperparameters):
    """Return each step's learning rate, from torch's own schedulers."""

    def get_factors(create_scheduler):
        optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
        scheduler = create_scheduler(optimizer)
        for _ in range(EPOCHS * STEPS_PER_EPOCH):
            yield optimizer.param_groups[0]["lr"]
            optimizer.step()
            scheduler.step()

    length = int((hyperparameters.schedule_epochs or EPOCHS) * STEPS_PER_EPOCH)
    warmup = max(int(hyperparameters.warmup * STEPS_PER_EPOCH), 1)
    decay = {
        "constant": lambda o: lr_scheduler.ConstantLR(o, 1.0),
        "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, length, 0.05),
        "linear": lambda o: lr_scheduler.LinearLR(o, 1.0, 0.05, length),
    }[hyperparameters.schedule]
    rising = get_factors(lambda o: lr_scheduler.LinearLR(o, 1 / warmup, 1.0, max(warmup - 1, 1)))
    return [hyperparameters.lr * a * b for a, b in zip(get_factors(decay), rising, strict=True)]


def train_reference(hyperparameters, splits, seed, batches):
    """`batches` holds each step's sample indices and random integers."""
    network = build_network(hyperparameters, splits.shape, splits.classes, seed).double()
    optimizer = torch.optim.Adam(network.parameters(), eps=1e-7)
    average = swa_utils.AveragedModel(
        network, avg_fn=lambda old, new, count: old + (new - old) * 9 / (int(count) + 1 + 8)
    )
    for (indices, integers), lr in zip(batches, get_reference_rates(hyperparameters), strict=True):
        x = [
            augment_with_padding(splits.train.x[index], int(integer), hyperparameters.augment)
            for index, integer in zip(indices, integers, strict=True)
        ]
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = lr
        functional.cross_entropy(
            network(torch.stack(x)),
            splits.train.y[indices],
            label_smoothing=hyperparameters.label_smoothing,
        ).backward()
        optimizer.step()
        average.update_parameters(network)
    return (average.module if hyperparameters.ema else network).state_dict()


@pytest.fixture(scope="module")
def splits(make_splits):
    return make_splits((2, 6, 6), size=SIZE, eval_size=20, dtype=torch.float64)


@pytest.fixture(scope="module")
def engine(splits):
    with TrainingEngine(splits, torch.device("cpu"), cores=1) as engine:
        yield engine


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_engine_recipe_matches_plain_torch(engine, splits, model, recipe):
    hyperparameters = make_hyperparameters(model, recipe | {"dropout": 0.0})
    sampler = EpochSampler(SIZE, 0, 0, False)
    stopping = StoppingConfig(target=2, max_epochs=EPOCHS, keep_weights=True)
    output = engine.train(hyperparameters, sampler, [3, 4], stopping)
    assert output.plan.stacked == (model == "mlp")
    for run in output.runs:
        generator, batches = np.random.default_rng(run.seed), []
        for _ in range(EPOCHS):
            draws = sampler(generator), generator.integers(RANDOM_INTEGER_COUNT, size=SIZE)
            batches += np.split(np.stack(draws), STEPS_PER_EPOCH, 1)
        expected = train_reference(hyperparameters, splits, run.seed, batches)
        torch.testing.assert_close(run.weights, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_lightning_module_recipe_matches_plain_torch(splits, recipe):
    hyperparameters = make_hyperparameters("cnn", recipe)
    module = Classifier(splits.shape, splits.classes, 3, **asdict(hyperparameters)).double()
    indices = torch.arange(SIZE).split(BATCH_SIZE)
    trainer = Trainer(accelerator="cpu", max_epochs=EPOCHS, precision="64-true", barebones=True)
    samples = TensorDataset(splits.train.x, splits.train.y)
    torch.manual_seed(0)
    trainer.fit(module, DataLoader(samples, BATCH_SIZE, generator=torch.Generator()))
    torch.manual_seed(0)
    batches = [(i, torch.randint_like(i, RANDOM_INTEGER_COUNT)) for i in indices * EPOCHS]
    expected = train_reference(hyperparameters, splits, 3, batches)
    torch.testing.assert_close(module.network.state_dict(), expected, rtol=1e-7, atol=1e-9)


def test_flips_and_shifts_are_uniform():
    image = torch.zeros(1, 28, 28)
    image[0, 10, 5] = 1
    integers = torch.arange(500)
    augmented = augment_images(image.expand(500, -1, -1, -1), integers, "flip_shift")
    positions, counts = augmented.nonzero()[:, 2:].unique(dim=0, return_counts=True)
    columns = [*range(3, 8), *range(20, 25)]
    assert positions.tolist() == [[row, column] for row in range(8, 13) for column in columns]
    assert counts.unique().tolist() == [10]
