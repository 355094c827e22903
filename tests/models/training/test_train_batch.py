import logging
import os
import threading
from dataclasses import replace

import pytest
import torch

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.models.devices import use_deterministic_fp32
from quickstudy.models.errors import TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.metrics import compute_metric
from quickstudy.models.networks.registry import get_network_spec
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine, TrainingRequest
from quickstudy.models.training.processes import silence_lightning
from quickstudy.models.training.results import Snapshot, StopReason, ValidationPoint

CPU, SAMPLER = torch.device("cpu"), EpochSampler(192, 0, 0, False)
MLP = Hyperparameters(lr=0.002, batch_size=16)
PERCEPTRON = Hyperparameters(model="perceptron", lr=0.05, batch_size=16)


def make_request(hyperparameters=MLP, seeds=range(2), timeout=None, **stopping):
    return TrainingRequest(hyperparameters, SAMPLER, seeds, StoppingConfig(**stopping), timeout)


def summarize(output):
    return [(run.seed, run.outcome, run.objective_value, run.curve) for run in output.runs]


def write_network(directory, statement):
    """Return a custom network that runs `statement` in every training step."""
    (directory / "net.py").write_text(
        "import os, time, torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        f"        if len(x) == 16: {statement}\n"
        "        return super().forward(x)\n"
        "def build(shape, classes, bias=True): return Net(shape[0], classes, bias)\n"
    )
    return replace(PERCEPTRON, model=f"{directory}/net.py:build")


@pytest.fixture(scope="module")
def splits(make_splits):
    return make_splits(eval_size=6000)


@pytest.fixture(scope="module")
def engine(splits):
    with TrainingEngine(splits, CPU, cores=2) as engine:
        yield engine


def test_results_are_independent_of_batch_composition(engine):
    requests = [
        make_request(seeds=[7], screening=True),
        make_request(seeds=range(20), prune_threshold=0.3),
        make_request(PERCEPTRON, range(3)),
    ]
    together = engine.train_batch(requests)
    separate = [engine.train_batch([request])[0] for request in requests]
    assert list(map(summarize, together)) == list(map(summarize, separate))
    assert StopReason.PRUNED in {run.outcome for run in together[1].runs}


@pytest.mark.parametrize(
    ("statement", "timeout", "message"),
    [
        ("1 / 0", None, "ZeroDivision"),
        ("os._exit(1)", None, "died"),
        ("time.sleep(99)", 1, "timeout"),
    ],
)
def test_failure_affects_only_its_request(splits, tmp_path, statement, timeout, message):
    faulty = make_request(write_network(tmp_path, statement), [0], timeout)
    with TrainingEngine(splits, CPU, cores=2) as engine:
        before, failed, after = engine.train_batch([make_request(), faulty, make_request()])
    assert isinstance(failed, TrainingError) and message in str(failed)
    assert summarize(before) == summarize(after) and before.runs[0].epochs


def test_replacement_is_spawned_and_runs_the_source_as_first_read(splits, tmp_path, monkeypatch):
    request = make_request(write_network(tmp_path, "pass"))
    get_network_spec(request.hyperparameters.model)
    release = threading.Event()
    with TrainingEngine(splits, CPU, cores=1) as engine:
        (first,) = engine.train_batch([request])
        engine.close()
        write_network(tmp_path, "1 / 0")
        monkeypatch.delattr(os, "fork")
        threading.Thread(target=release.wait).start()
        try:
            (second,) = engine.train_batch([request])
        finally:
            release.set()
    assert summarize(first) == summarize(second)


def test_custom_network_takes_model_arguments_and_is_stacked(splits, tmp_path):
    hyperparameters = replace(write_network(tmp_path, "pass"), arguments=(("model.bias", False),))
    with TrainingEngine(splits, CPU, cores=1) as engine:
        (output,) = engine.train_batch([make_request(hyperparameters, keep_weights=True)])
        assert engine.get_execution_plan(hyperparameters).stacked
    assert list(output.runs[0].weights) == ["weight"]


def test_screening_approximates_exact_epochs_from_below(engine):
    exact, screened = engine.train_batch(
        [make_request(seeds=range(8), screening=screening) for screening in (False, True)]
    )
    for run in screened.runs:
        assert run.curve[-2].epochs < run.objective_value <= run.stop_epoch
        assert run.validation_correct is None
    exact_total, screened_total = (
        sum(r.objective_value for r in o.runs) for o in (exact, screened)
    )
    assert 0.8 * exact_total < screened_total < exact_total


def test_dropping_finished_seeds_leaves_the_others_unchanged(make_splits):
    hyperparameters = replace(MLP, width=16, lr=0.01, ema=True, dropout=0.1)
    requests = [make_request(hyperparameters, range(8), keep_weights=True)]
    requests += [replace(requests[0], seeds=[seed]) for seed in range(8)]
    with TrainingEngine(make_splits(dtype=torch.float64), CPU, cores=1) as engine:
        stacked, *singles = engine.train_batch(requests)
    epochs = sorted(run.epochs for run in stacked.runs)
    assert epochs[3] < epochs[-1]
    for run, single in zip(stacked.runs, singles, strict=True):
        torch.testing.assert_close(run.weights, single.runs[0].weights)


@pytest.mark.parametrize(
    ("metric", "mode", "target"),
    [("loss", "min", 0.3), ("f1", "max", 0.9), ("auroc", "max", 0.97), ("loss", "min", None)],
)
def test_metric_decides_the_stop_and_scores_the_kept_weights(engine, splits, metric, mode, target):
    options = {"evaluate_test_set": True, "keep_weights": True, "max_epochs": 3}
    request = make_request(PERCEPTRON, metric=metric, mode=mode, target=target, **options)
    for run in engine.train_batch([request])[0].runs:
        for split, score in ((splits.validation, run.score), (splits.test, run.test_score)):
            logits = torch.nn.functional.linear(split.x, *run.weights.values())
            assert compute_metric(metric, logits, split.y) == pytest.approx(score, abs=1e-4)
        on_target = [request.stopping.is_on_target(point.score) for point in run.curve]
        assert on_target == [False] * (len(run.curve) - 1) + [target is not None]
        assert run.epochs_trained == (run.stop_epoch if target else 3)


def test_measured_seeds_are_unstacked_and_pruned_by_seconds(engine):
    (output,) = engine.train_batch([make_request(measure_seconds=True, prune_seconds=0.0)])
    assert not output.plan.stacked
    for run in output.runs:
        assert (run.outcome, len(run.curve)) == (StopReason.PRUNED, 1) and run.train_seconds > 0


def test_epoch_length_is_the_samplers(engine):
    request = replace(
        make_request(target=None, max_epochs=1), epoch_sampler=EpochSampler(32, 0, 0, False)
    )
    assert [point.epochs for point in engine.train_batch([request])[0].runs[0].curve] == [0.5, 1]


def test_progress_is_reported_in_the_calling_thread(engine):
    calls = []
    engine.train_batch(
        [make_request()], lambda epochs: calls.append((threading.get_ident(), epochs))
    )
    assert calls and all(ident == threading.get_ident() and 0 <= e <= 30 for ident, e in calls)


class TwoEpochBackend:
    def handles(self, hyperparameters):
        return hyperparameters.model == "two_epochs"

    def fit_seed(self, request, tracker, should_stop, splits, device, precision):
        for epochs in (1.0, 2.0):
            tracker.update_state(ValidationPoint(epochs, 0.0, 0.3 * epochs, True), Snapshot)
            if should_stop():
                return


def test_backend_seeds_reach_miss_or_are_pruned():
    hyperparameters = Hyperparameters(model="two_epochs")
    options = [{"target": 0.6}, {"target": 0.9}, {"prune_threshold": 0.5}]
    with TrainingEngine(None, CPU, cores=1, backend=TwoEpochBackend()) as engine:
        outputs = engine.train_batch(
            [make_request(hyperparameters, [0], **each) for each in options]
        )
    assert [(output.runs[0].outcome, output.runs[0].objective_value) for output in outputs] == [
        (StopReason.REACHED, 2),
        (StopReason.EARLY_STOPPED, pytest.approx(40)),
        (StopReason.PRUNED, 1),
    ]


@pytest.fixture
def matmul():
    yield torch.backends.cuda.matmul
    torch.backends.cuda.matmul.fp32_precision = "none"


def test_slurm_checkpoint_and_callers_tf32_are_ignored(splits, tmp_path, monkeypatch, matmul):
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another program's")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    matmul.fp32_precision = "tf32"
    with TrainingEngine(splits, CPU, cores=1) as engine:
        assert engine.train_batch([make_request()])[0].runs[0].epochs


@pytest.mark.parametrize("precision", ["none", "tf32"])
def test_callers_precision_and_log_level_are_restored(matmul, precision):
    logger = logging.getLogger("lightning.pytorch")
    matmul.fp32_precision = precision
    before = logger.level, torch.backends.cudnn.conv.fp32_precision
    with use_deterministic_fp32(), silence_lightning():
        assert matmul.fp32_precision == "ieee" and torch.get_float32_matmul_precision() == "highest"
        assert not torch.backends.cudnn.allow_tf32
    assert matmul.fp32_precision == precision and torch.backends.cudnn.allow_tf32
    assert (logger.level, torch.backends.cudnn.conv.fp32_precision) == before
