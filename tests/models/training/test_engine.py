import gc
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.models.devices import select_device
from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import EarlyStoppingTracker, StoppingConfig
from quickstudy.models.training.engine import TrainingEngine
from quickstudy.models.training.execution_plan import select_execution_plan
from quickstudy.models.training.multi_seed_module import fit_seeds
from quickstudy.models.training.pruning import SharedSeedProgress, StopCallback
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.training.results import StopReason

CPU, SAMPLER = torch.device("cpu"), EpochSampler(192, 0, 0, False)
CNN = Hyperparameters(model="cnn", width=4, lr=1e-3, batch_size=16, dropout=0.2)


def train(
    splits, hyperparameters, seeds=range(4), cores=2, device=CPU, precision="auto", **stopping
):
    with TrainingEngine(splits, device, precision, cores) as engine:
        return engine.train(hyperparameters, SAMPLER, seeds, StoppingConfig(**stopping))


def write_custom_model(tmp_path, body):
    (tmp_path / "net.py").write_text(f"import os, torch\nfrom torch import nn\n{body}")
    return Hyperparameters(model=f"{tmp_path}/net.py:build", lr=0.01, batch_size=16)


@pytest.mark.parametrize("prune_threshold", [None, 0.4])
def test_results_are_independent_of_core_count(make_splits, prune_threshold):
    splits = make_splits((1, 6, 6))
    one, three = (
        train(splits, CNN, cores=cores, prune_threshold=prune_threshold).runs for cores in (1, 3)
    )
    assert [(r.outcome, r.objective_value, r.curve) for r in one] == [
        (r.outcome, r.objective_value, r.curve) for r in three
    ]
    assert (StopReason.PRUNED in {run.outcome for run in one}) == (prune_threshold is not None)


def test_pruned_trial_stops_early_with_lower_bound(make_splits):
    splits, slow = make_splits(), Hyperparameters(lr=1e-4, batch_size=16)
    full, pruned = train(splits, slow).runs, train(splits, slow, prune_threshold=1.0).runs
    assert (
        1
        < fmean(run.objective_value for run in pruned)
        <= 1.25
        < fmean(run.objective_value for run in full)
    )


def test_partial_validation_matches_full_validation(make_splits):
    splits = make_splits((1, 6, 6), eval_size=3000)
    partial, full_pass = (
        train(splits, CNN, always_validate_fully=always_full).runs for always_full in (False, True)
    )
    assert [run.epochs for run in partial] == [run.epochs for run in full_pass]
    assert all(run.epochs and not run.curve[0].exact for run in partial)


def test_test_logits_use_weights_at_target(make_splits):
    splits, hyperparameters = (
        make_splits(),
        Hyperparameters(model="perceptron", lr=0.05, batch_size=16),
    )
    for run in train(splits, hyperparameters, evaluate_test_set=True, keep_weights=True).runs:
        linear = (run.weights["1.weight"], run.weights["1.bias"])
        scores = torch.nn.functional.linear(splits.test.x, *linear)
        torch.testing.assert_close(torch.from_numpy(run.test_scores), scores)
        predictions = torch.nn.functional.linear(splits.validation.x, *linear).argmax(1)
        accuracy = (predictions == splits.validation.y).double().mean().item()
        assert accuracy == pytest.approx(run.curve[-1].score) and accuracy >= 0.9
        assert all(point.score < 0.9 for point in run.curve[:-1])


def test_diverged_seed_stops_with_maximum_penalty(make_splits):
    runs = train(make_splits(), Hyperparameters(optimizer="sgd", lr=1e6, batch_size=16)).runs
    assert {(run.outcome, run.objective_value) for run in runs} == {(StopReason.DIVERGED, 60)}
    assert all(run.epochs_trained < 2 for run in runs)


@pytest.mark.parametrize("options", [{"loss": "hinge"}, {"loss": "squared", "activation": "tanh"}])
def test_other_losses_and_activations_learn(make_splits, options):
    assert all(run.epochs for run in train(make_splits(), Hyperparameters(lr=0.01, **options)).runs)


def test_bf16_learns_and_is_recorded(make_splits):
    training = train(make_splits(), Hyperparameters(lr=0.01), precision="bf16")
    assert training.plan.precision == "bf16" and all(run.epochs for run in training.runs)


NETWORKS = {
    "nn.BatchNorm1d(16)": True,
    "nn.Dropout(0.3)": False,
    "Branch()": False,
}


@pytest.mark.parametrize(("layer", "stacked"), NETWORKS.items())
def test_custom_network_is_independent_of_other_seeds(make_splits, tmp_path, layer, stacked):
    hyperparameters = write_custom_model(
        tmp_path,
        "class Branch(nn.Module):\n"
        "    def forward(self, x): return x if x.sum().item() > 0 else x * 1.1\n"
        "def build(shape, classes):\n"
        f"    return nn.Sequential(nn.LazyLinear(16), {layer}, nn.ReLU(), nn.Linear(16, classes))",
    )
    # A bias before BatchNorm has no gradient, so in float32 Adam would follow rounding noise.
    splits = make_splits(dtype=torch.float64)
    together, alone = train(splits, hyperparameters, cores=1), train(splits, hyperparameters, [2])
    assert together.plan.stacked == stacked
    assert together.runs[2].epochs == alone.runs[0].epochs is not None
    assert together.runs[2].curve[-1] == pytest.approx(alone.runs[0].curve[-1], rel=1e-6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('my bug')", "ValueError: my bug"),
        ("torch.empty(2**46)", "allocate memory"),
        ("os.kill(os.getpid(), 9)", "process died"),
        ("raise SystemExit", "process died"),
    ],
)
def test_engine_reports_failure_and_recovers(make_splits, tmp_path, fault, message):
    hyperparameters = write_custom_model(
        tmp_path,
        "class Net(nn.Linear):\n"
        "    def forward(self, x):\n"
        f"        if len(x) == 16: {fault}\n"
        "        return super().forward(x)\n"
        "def build(shape, classes): return Net(shape[0], classes)",
    )
    with TrainingEngine(make_splits(), CPU) as engine:
        with pytest.raises(TrainingError, match=message):
            engine.train(hyperparameters, SAMPLER, range(2), StoppingConfig())
        assert (
            engine.train(replace(hyperparameters, model="mlp"), SAMPLER, range(2), StoppingConfig())
            .runs[0]
            .epochs
        )


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_unavailable_accelerator_raises():
    with pytest.raises(ModelError, match="cuda is not available"):
        select_device("cuda")


@pytest.mark.parametrize(
    "hyperparameters",
    [CNN, Hyperparameters(), Hyperparameters(optimizer="muon"), Hyperparameters(width=300)],
)
def test_weights_are_freed_without_garbage_collection(make_splits, hyperparameters):
    splits = make_splits((1, 6, 6))
    stopping = StoppingConfig(max_epochs=1, evaluate_test_set=True)
    request = TrainingRequest(hyperparameters, SAMPLER, (0, 1), stopping)
    plan = select_execution_plan(hyperparameters, splits, "auto")
    progress = SharedSeedProgress(np.zeros((4, 2)))

    def count_tensors_after_fit():
        progress.reset()
        trackers = {seed: EarlyStoppingTracker(seed, stopping) for seed in request.seeds}
        fit_seeds(request, plan, splits, StopCallback(trackers, progress))
        return sum(type(each) in (torch.Tensor, torch.nn.Parameter) for each in gc.get_objects())

    gc.disable()
    try:
        first = count_tensors_after_fit()
        assert count_tensors_after_fit() <= first
    finally:
        gc.enable()
