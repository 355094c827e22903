"""The per-epoch baselines: stock Lightning, and a minimal torch loop."""

import logging
import os
import tempfile
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.layers import MaxPool2x2
from quickstudy.models.networks.registry import build_network
from quickstudy.models.training.tensor_data import TensorSplits


@dataclass(frozen=True)
class EpochCost:
    """Seconds for one seed."""

    training: float  # one epoch
    validation_seconds: float  # one pass over the validation set

    @property
    def epoch(self) -> float:
        return self.training + self.validation_seconds


def build_plain_network(
    hyperparameters: Hyperparameters, splits: TensorSplits, seed: int
) -> nn.Module:
    """Build the network from torch's layers. Outside the engine, ours behave like them."""
    layers = build_network(hyperparameters, splits.shape, splits.classes, seed).children()
    return nn.Sequential(
        *(nn.MaxPool2d(2) if isinstance(each, MaxPool2x2) else each for each in layers)
    )


class LightningBaseline(LightningModule):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.validation_seconds = network, 0.0

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = cross_entropy(self.network(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def on_validation_start(self) -> None:
        self.validation_start = time.perf_counter()

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self.validation_seconds += time.perf_counter() - self.validation_start

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def time_lightning_baseline(
    hyperparameters: Hyperparameters, splits: TensorSplits, device: torch.device, epochs: int
) -> EpochCost:
    """Time the tutorial setup: one seed per `fit`, DataLoaders and all defaults."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    train = TensorDataset(splits.train.x[: splits.epoch_size], splits.train.y[: splits.epoch_size])
    validation = TensorDataset(splits.validation.x, splits.validation.y)
    with (
        tempfile.TemporaryDirectory() as directory,
        open(os.devnull, "w") as devnull,
        redirect_stdout(devnull),
        redirect_stderr(devnull),
        warnings.catch_warnings(action="ignore"),
    ):
        start, module = (
            time.perf_counter(),
            LightningBaseline(build_plain_network(hyperparameters, splits, 0)),
        )
        Trainer(
            accelerator=device.type, devices=1, max_epochs=epochs, default_root_dir=directory
        ).fit(
            module,
            DataLoader(train, hyperparameters.batch_size, shuffle=True),
            DataLoader(validation, hyperparameters.batch_size),
        )
        seconds = time.perf_counter() - start
    return EpochCost(
        (seconds - module.validation_seconds) / epochs, module.validation_seconds / epochs
    )


def time_torch_baseline(
    hyperparameters: Hyperparameters, splits: TensorSplits, device: torch.device, epochs: int
) -> EpochCost:
    """Resident data, fused Adam, channels last, large validation batches, one seed at a time."""
    splits, validation_seconds = splits.to(device), 0.0
    start = time.perf_counter()
    network = build_plain_network(hyperparameters, splits, 0).to(
        device, memory_format=torch.channels_last
    )
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(epochs):
        network.train()
        for index in torch.randperm(splits.epoch_size, device=device).split(
            hyperparameters.batch_size
        ):
            loss = cross_entropy(
                network(splits.train.x.index_select(0, index)), splits.train.y[index]
            )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the device
        validation_start = time.perf_counter()
        with torch.no_grad():
            chunks = splits.validation.x.split(256 if device.type == "cpu" else 8192)
            predictions = torch.cat([network.eval()(chunk_size).argmax(1) for chunk_size in chunks])
            (predictions == splits.validation.y).sum().item()
        validation_seconds += time.perf_counter() - validation_start
    return EpochCost(
        (time.perf_counter() - start - validation_seconds) / epochs, validation_seconds / epochs
    )
