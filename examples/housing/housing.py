"""Regression on California housing: the median house value, in units of $100,000."""

from typing import Any

import lightning as L
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MeanSquaredError


class HousingData(L.LightningDataModule):
    """Reads a CSV file with the column MedHouseVal, or else downloads scikit-learn's copy."""

    def __init__(self, path: str | None = None, batch_size: int = 128) -> None:
        super().__init__()
        self.path, self.batch_size = path, batch_size

    def read_table(self) -> pd.DataFrame:
        if self.path:
            return pd.read_csv(self.path)
        from sklearn.datasets import fetch_california_housing

        return fetch_california_housing(as_frame=True).frame

    def setup(self, stage: str) -> None:
        table = self.read_table().sample(frac=1, random_state=0)
        y = torch.tensor(table.pop("MedHouseVal").to_numpy(), dtype=torch.float32)
        x = torch.tensor(table.to_numpy(), dtype=torch.float32)
        boundaries = [int(0.7 * len(y)), int(0.85 * len(y))]
        low, median, high = x[: boundaries[0]].quantile(torch.tensor([0.25, 0.5, 0.75]), dim=0)
        x = ((x - median) / (high - low)).asinh()  # some blocks have extreme occupancies
        pairs = zip(x.tensor_split(boundaries), y.tensor_split(boundaries), strict=True)
        self.train_split, self.validation_split, self.test_split = (
            TensorDataset(*pair) for pair in pairs
        )

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.train_split, self.batch_size, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.validation_split, 4096)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.test_split, 4096)


class LitRegressor(L.LightningModule):
    def __init__(self, lr: float = 3e-3, width: int = 64) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.network = nn.Sequential(
            nn.Linear(8, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )
        self.val_rmse = MeanSquaredError(squared=False)
        self.test_rmse = self.val_rmse.clone()

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x).squeeze(-1)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.huber_loss(self(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        self.val_rmse.update(self(batch[0]), batch[1])
        self.log("val_rmse", self.val_rmse)

    def test_step(self, batch: list[Tensor]) -> None:
        self.test_rmse.update(self(batch[0]), batch[1])
        self.log("test_rmse", self.test_rmse)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.lr)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.3, patience=1)
        return {"optimizer": optimizer, "lr_scheduler": scheduler, "monitor": "val_rmse"}
