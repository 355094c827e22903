"""Fashion-MNIST, with a twelfth of the training images held out for validation."""

import lightning as L
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset
from torchvision.datasets import FashionMNIST

from .augmentation import flip_and_shift

MEAN, STD = 0.286, 0.353


class FashionData(L.LightningDataModule):
    def __init__(self, root: str = "data", batch_size: int = 128, augment: bool = True) -> None:
        super().__init__()
        self.root, self.batch_size, self.augment = root, batch_size, augment

    def prepare_data(self) -> None:
        FashionMNIST(self.root, download=True)

    def setup(self, stage: str) -> None:
        source = FashionMNIST(self.root, train=stage != "test")
        images, labels = source.data.unsqueeze(1), source.targets
        if stage == "test":
            self.test_split = TensorDataset(images, labels)
        else:
            count = len(labels) // 12
            self.train_split = TensorDataset(images[count:], labels[count:])
            self.validation_split = TensorDataset(images[:count], labels[:count])

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.train_split, self.batch_size, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.validation_split, 1000)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.test_split, 1000)

    def on_after_batch_transfer(self, batch: list[Tensor], dataloader_idx: int) -> list[Tensor]:
        images, labels = batch
        if self.augment and self.trainer and self.trainer.training:
            images = flip_and_shift(images)
        return [(images.to(torch.float32) / 255 - MEAN) / STD, labels]
