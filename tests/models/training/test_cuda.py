"""The GPU's path. cuDNN and cuBLAS choose kernels by size, so the networks have their real ones."""

import math
from dataclasses import replace

import pytest
import torch

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.models.devices import select_device, use_deterministic_fp32
from quickstudy.models.errors import TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import build_network
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine, TrainingRequest
from quickstudy.models.training.stacked_model import StackedModel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
IMAGE_SHAPE, SAMPLER = (1, 28, 28), EpochSampler(200, 0, 0, False)
FOUR_EPOCHS = StoppingConfig(
    target=2, max_epochs=4, keep_weights=True
)  # the short last batch gets its graph too


def train(splits, hyperparameters, device="cuda", precision="auto", seeds=3):
    with TrainingEngine(splits, select_device(device), precision, cores=1) as engine:
        if device == "cpu":
            engine._needs_pool = lambda hyperparameters: False  # a pool is slow to spawn
        return engine.train(hyperparameters, SAMPLER, range(seeds), FOUR_EPOCHS)


@pytest.mark.parametrize("model", ["mlp", "cnn"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_cuda_graph_weights_match_cpu(make_splits, model, optimizer):
    splits = make_splits((2, 6, 6), size=200, dtype=torch.float64)
    lr = OPTIMIZERS[optimizer].default_lr
    hyperparameters = Hyperparameters(model=model, optimizer=optimizer, lr=lr, width=8, dropout=0.2)
    cpu, gpu = train(splits, hyperparameters, "cpu"), train(splits, hyperparameters)
    assert gpu.plan.use_cuda_graph and gpu.plan.stacked
    for actual, reference in zip(gpu.runs, cpu.runs, strict=True):
        torch.testing.assert_close(actual.weights, reference.weights, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("model", ["mlp", "cnn"])
@pytest.mark.parametrize("precision", ["auto", "float32", "bf16"])
@pytest.mark.parametrize("seeds", [1, 10])
def test_cuda_training_is_deterministic(make_splits, model, precision, seeds):
    splits = make_splits(IMAGE_SHAPE, size=200)
    first, again = (
        train(splits, Hyperparameters(model=model), "cuda", precision, seeds) for _ in range(2)
    )
    for one, other in zip(first.runs, again.runs, strict=True):
        torch.testing.assert_close(one.weights, other.weights, rtol=0, atol=0)


@pytest.mark.parametrize("model", ["mlp", "cnn"])
@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize(("seeds", "width"), [(10, None), (8, 4), (4, 8)])
def test_nan_does_not_propagate_between_seeds(make_splits, model, precision, seeds, width):
    splits, hyperparameters = (
        make_splits(IMAGE_SHAPE).to(select_device()),
        Hyperparameters(model=model, width=width),
    )
    networks = [
        build_network(hyperparameters, splits.shape, splits.classes, seed) for seed in range(seeds)
    ]
    stack = StackedModel(
        networks, hyperparameters, splits.train, bf16=precision == "bf16", use_cuda_graph=True
    )
    stack.trained[0].data[1] = math.nan
    with use_deterministic_fp32():
        for _ in range(5):
            stack.step(torch.arange(64, device=splits.device).expand(2, seeds, -1))
    assert stack.loss_sum.isnan().nonzero().tolist() == [[1]]


def test_cuda_memory_is_released_after_trials_and_oom(make_splits):
    with TrainingEngine(make_splits(IMAGE_SHAPE, size=200), select_device()) as engine:

        def measure_memory_after_trial():
            engine.train(Hyperparameters(), SAMPLER, range(3), FOUR_EPOCHS)
            return torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

        first = measure_memory_after_trial()
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction((first[1] + 2**27) / total)
        try:
            with pytest.raises(TrainingError, match="out of memory"):
                engine.train(Hyperparameters(width=2000), SAMPLER, range(10), FOUR_EPOCHS)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
        last = [measure_memory_after_trial() for _ in range(10)][-1]
    assert last[0] <= first[0] and last[1] <= 2 * first[1]


CUSTOM_LAYERS = {
    "nn.Flatten(), nn.LazyLinear(4, bias=False), nn.BatchNorm1d(4)": True,
    "nn.Flatten(), nn.LazyLinear(4), nn.Dropout(0.3)": False,
    "nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4)": False,
}


@pytest.mark.parametrize(("layers", "stacked"), CUSTOM_LAYERS.items())
def test_custom_network_is_independent_of_other_seeds(make_splits, tmp_path, layers, stacked):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def build(shape, classes):\n"
        f"    return nn.Sequential({layers}, nn.ReLU(), nn.Flatten(), nn.LazyLinear(classes))\n"
    )
    splits = make_splits((1, 6, 6), size=200, dtype=torch.float64)
    hyperparameters = Hyperparameters(model=f"{tmp_path}/net.py:build")
    together, alone = train(splits, hyperparameters), train(splits, hyperparameters, seeds=1)
    assert together.plan.stacked == stacked
    torch.testing.assert_close(together.runs[0].weights, alone.runs[0].weights)


def test_cuda_error_in_custom_network_fails_only_its_trial(make_splits, tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x[torch.arange(len(x), device=x.device) + x.is_cuda])\n"
        "def bad(shape, classes): return Net(shape[0], classes)\n"
        "def good(shape, classes): return torch.nn.Linear(shape[0], classes)\n"
    )
    with TrainingEngine(make_splits((5,), size=200), select_device()) as engine:
        with pytest.raises(TrainingError, match="CUDA"):
            engine.train(
                Hyperparameters(model=f"{tmp_path}/net.py:bad"), SAMPLER, range(3), FOUR_EPOCHS
            )
        for model in ("mlp", f"{tmp_path}/net.py:good"):
            runs = engine.train(Hyperparameters(model=model), SAMPLER, range(3), FOUR_EPOCHS).runs
            assert [run.epochs_trained for run in runs] == [4, 4, 4]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_recipes_in_cuda_graph_match_cpu(make_splits, optimizer):
    splits = make_splits((2, 6, 6), size=200, dtype=torch.float64)
    recipe = {"ema": True, "schedule": "cosine", "warmup": 1.0, "augment": "flip_shift"}
    hyperparameters = Hyperparameters(
        model="cnn", optimizer=optimizer, width=4, momentum=0.5, label_smoothing=0.1, **recipe
    )
    cpu, gpu = train(splits, hyperparameters, "cpu"), train(splits, hyperparameters)
    for actual, reference in zip(gpu.runs, cpu.runs, strict=True):
        torch.testing.assert_close(actual.weights, reference.weights, rtol=1e-4, atol=1e-6)


def test_timeout_on_cuda_fails_only_its_request(make_splits):
    request = TrainingRequest(Hyperparameters(), SAMPLER, [0], FOUR_EPOCHS)
    with TrainingEngine(make_splits(size=200), select_device()) as engine:
        failed, output = engine.train_batch([replace(request, timeout=1e-6), request])
    assert "timeout" in str(failed) and output.runs[0].epochs_trained == 4
