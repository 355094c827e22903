import io

import lightning as L
import pytest
import torch
import torch._dynamo  # imported once here, rather than in each forked worker

from quickstudy.models.errors import TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.training.results import StopReason
from quickstudy.models.user_code.backend import LightningBackend
from quickstudy.models.user_code.monitor import get_validation_batches
from quickstudy.models.user_code.references import load_reference
from quickstudy.models.user_code.source_snapshot import SourceSnapshot

PROJECT = """
import os, sys
import torch
import {module_package} as L
import {data_package} as D
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

def create_dataset(size):
    x = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))
    return TensorDataset(x, x.sum(1))

class Stream(IterableDataset):
    def __iter__(self):
        return iter(create_dataset(160))

class Data(D.LightningDataModule):
    def __init__(self, stream=False, num_workers=0):
        super().__init__()
        self.stream, self.num_workers = stream, num_workers
    def train_dataloader(self):
        if self.stream:
            return DataLoader(Stream(), 16)
        return DataLoader(create_dataset(160), 16, shuffle=True, num_workers=self.num_workers)
    def val_dataloader(self):
        return DataLoader(create_dataset(32), 16)
    test_dataloader = val_dataloader
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0] + self.trainer.training * 0.1 * torch.randn_like(batch[0]), batch[1]

class Net(L.LightningModule):
    def __init__(self, lr=0.05, width=8, fault=None):
        super().__init__()
        self.lr, self.fault, self.scores = lr, fault, []
        layers = torch.nn.Linear(4, width), torch.nn.Dropout(0.2), torch.nn.Linear(width, 1)
        self.network = torch.nn.Sequential(*layers)
    def compute_loss(self, batch):
        return (self.network(batch[0]).squeeze(1) - batch[1]).square().mean()
    def training_step(self, batch):
        self.logger.experiment.add_text("any", "call")
        eval(self.fault or "0")
        return self.compute_loss(batch)
    def validation_step(self, batch):
        self.log("val/error", self.compute_loss(batch))
    def test_step(self, batch):
        self.log("test/error", self.compute_loss(batch))
    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            self.scores.append(self.trainer.callback_metrics["val/error"].item())
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        steps = 30 if self.trainer.datamodule.stream else self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.lr, total_steps=steps)
        return [optimizer], [dict(scheduler=scheduler, interval="step")]
    def configure_callbacks(self):
        return [L.callbacks.LearningRateMonitor()]

def stop_early():
    return L.callbacks.EarlyStopping("val/error", min_delta=1e9, patience=1)
"""
MODEL, DATA = "regression:Net", "regression:Data"


@pytest.fixture
def create_backend(write_project):
    def create(module_package="lightning.pytorch", data_package="lightning.pytorch"):
        write_project({"regression.py": PROJECT.format(**locals())})
        sources = SourceSnapshot()
        sources.add_reference(MODEL)
        return LightningBackend(sources, (MODEL,), DATA)

    return create


def train_seeds(backend, *argument_sets, seeds=(7,), **options):
    options = {"target": None, "metric": "val/error", "mode": "min", "max_epochs": 3} | options
    requests = [
        TrainingRequest(
            Hyperparameters(model=MODEL, arguments=tuple(arguments.items())),
            None,
            seeds,
            StoppingConfig(**options),
        )
        for arguments in argument_sets or [{}]
    ]
    with TrainingEngine(None, torch.device("cpu"), cores=1, backend=backend) as engine:
        engine.start(1)
        return engine.train_batch(requests)


def fit_plainly(seed, **trainer_arguments):
    L.seed_everything(seed, verbose=False)
    module = load_reference(MODEL)()
    L.Trainer(
        accelerator="cpu",
        max_epochs=3,
        logger=L.pytorch.loggers.logger.DummyLogger(),
        enable_checkpointing=False,
        enable_progress_bar=False,
        **trainer_arguments,
    ).fit(module, datamodule=load_reference(DATA)())
    return module.scores


@pytest.mark.filterwarnings("ignore")
def test_curve_equals_plain_trainer_fit(create_backend):
    default, explicit = train_seeds(
        create_backend(), {}, {"trainer.val_check_interval": 2}, seeds=(7, 8)
    )
    for run in default.runs:  # the additional validations leave the whole epochs unchanged
        assert len(run.curve) > 10
        scores = [point.score for point in run.curve if point.epochs.is_integer()]
        assert scores == fit_plainly(run.seed)
    for run in explicit.runs:
        assert [point.score for point in run.curve] == fit_plainly(run.seed, val_check_interval=2)


@pytest.mark.parametrize("module_package", ["lightning.pytorch", "pytorch_lightning"])
@pytest.mark.parametrize("data_package", ["lightning.pytorch", "pytorch_lightning"])
def test_seed_stops_within_the_epoch_with_either_package(
    create_backend, module_package, data_package
):
    backend = create_backend(module_package, data_package)
    (run,) = train_seeds(backend, target=2.5, evaluate_test_set=True)[0].runs
    assert run.outcome is StopReason.REACHED
    assert not run.stop_epoch.is_integer()
    assert run.test_score == run.curve[-1].score <= 2.5 < run.curve[-2].score


def test_checkpoint_loads_without_save_hyperparameters(create_backend):
    backend = create_backend()
    options = {"keep_weights": True, "evaluate_test_set": True}
    (run,) = train_seeds(backend, {"model.width": 5, "model.lr": 1.0}, **options)[0].runs
    module = load_reference(MODEL).load_from_checkpoint(io.BytesIO(run.checkpoint)).eval()
    batch = load_reference("regression:create_dataset")(32).tensors
    best = min(point.score for point in run.curve)
    assert module.compute_loss(batch).item() == pytest.approx(best, rel=1e-4)
    assert run.test_score == best < run.curve[-1].score


def test_streams_loader_workers_and_user_callbacks(create_backend):
    stream, workers, stopped = train_seeds(
        create_backend(),
        {"data.stream": True},
        {"data.num_workers": 1},
        {"trainer.callbacks": "regression:stop_early"},
        target=1e-9,
    )
    assert [point.epochs for point in stream.runs[0].curve] == [1, 2, 3]
    assert workers.runs[0].outcome is StopReason.OUT_OF_EPOCHS
    # Its patience counts epochs, as without Quickstudy; the miss is penalised.
    assert stopped.runs[0].stop_epoch == 2
    assert stopped.runs[0].objective_value > 3


def test_fault_fails_only_its_request(create_backend):
    faults = ["1 / 0", "sys.exit(3)", None]
    raised, exited, healthy, diverged = train_seeds(
        create_backend(), *({"model.fault": fault} for fault in faults), {"model.lr": 1e30}
    )
    assert isinstance(raised, TrainingError)
    assert "ZeroDivisionError: division by zero (regression.py, line" in str(raised)
    assert "SystemExit: 3" in str(exited)
    assert healthy.runs[0].stop_epoch == 3
    assert diverged.runs[0].outcome is StopReason.DIVERGED


@pytest.mark.parametrize("ratio", [0.01, 0.1, 0.5, 3])
def test_validation_schedule_bounds_the_cost(ratio):
    ends = [0, *get_validation_batches(0, 1000, ratio), 1000]
    assert ends == sorted(set(ends))
    assert (len(ends) - 1) * ratio <= max(2, ratio)
    assert (len(ends) > 2) is (ratio < 1)
