import sys

import pytest
import torch._dynamo  # noqa: F401  (imported once here, rather than in each forked child)

PROJECT = """
import os, time
import lightning as L
import torch
from torch.utils.data import DataLoader, TensorDataset
from layers import create_network

def create_dataset(size):
    x = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))
    return TensorDataset(x, (x[:, 0] > 0).long() + (x[:, 0] > 1).long())

class TrainOnly(L.LightningDataModule):
    def __init__(self, batch_size: int = 16, augment: bool = False):
        super().__init__()
        self.batch_size = batch_size
    def train_dataloader(self):
        return DataLoader(create_dataset(160), self.batch_size, shuffle=True)

class Data(TrainOnly):
    def val_dataloader(self):
        return DataLoader(create_dataset(60), 30)
    def test_dataloader(self):
        return DataLoader(create_dataset(50), 30)

class Net(L.LightningModule):
    def __init__(self, lr: float = 0.1, width: int = 8, fault: str = ""):
        super().__init__()
        self.save_hyperparameters()
        self.network = create_network((4,), 3, width)
    def forward(self, x):
        return self.network(x)
    def training_step(self, batch):
        faults = {"raise": lambda: 1 / 0, "hang": lambda: time.sleep(600), "crash": os.abort}
        faults.get(self.hparams.fault, int)()
        loss = torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss
    def validation_step(self, batch):
        self.log("val_acc", (self(batch[0]).argmax(1) == batch[1]).float().mean())
        self.log("val_loss", torch.nn.functional.cross_entropy(self(batch[0]), batch[1]))
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)

class SelfContained(Net):
    batch_size = 16
    train_dataloader, val_dataloader = Data.train_dataloader, Data.val_dataloader

class SteppedInValidation(Net):
    def setup(self, stage):
        L.seed_everything(42)
    def on_validation_epoch_end(self):
        self.optimizers().param_groups[0]["lr"] /= 2

def build(shape, classes):
    return Net()

def create_loaders(size=160):
    return DataLoader(create_dataset(size), 16), DataLoader(create_dataset(60), 30)
"""
LAYERS = """
from torch import nn

def create_network(shape, classes, width=8):
    return nn.Sequential(nn.Linear(shape[0], width), nn.ReLU(), nn.Linear(width, classes))
"""


@pytest.fixture
def project(workspace, monkeypatch):
    """A workspace with a user's project in it, which is also the working directory."""
    (workspace.path / "project.py").write_text(PROJECT)
    (workspace.path / "layers.py").write_text(LAYERS)
    monkeypatch.chdir(workspace.path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return workspace
