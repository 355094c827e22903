"""A `LightningDataModule` over any Quickstudy dataset."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Sampler, TensorDataset

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.errors import DataError


class DataModule(LightningDataModule):
    """Serve a dataset's splits as batches of (x, y) to a Lightning `Trainer`.

    Args:
        dataset: The result of `quickstudy.data.sources.load`.
        batch_size: Samples per batch.
        mix: Fraction of each training epoch that is drawn from the extra sources.
        seed: Seed of the training order.
        extra_shares: Relative weight of each extra source within `mix`; equal by default.
        train_fraction: Fraction of each class of the training split that is used.

    Example:
        >>> data = DataModule(load(DataOptions(data="iris")), batch_size=16)
        >>> Trainer(max_epochs=5).fit(model, data)
    """

    def __init__(
        self,
        dataset: DatasetSplits,
        *,
        batch_size: int = 64,
        mix: float = 0.0,
        seed: int = 0,
        extra_shares: tuple[float, ...] = (),
        train_fraction: float = 1.0,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise DataError(f"batch_size must be at least 1, not {batch_size}")
        if not 0 <= mix <= 1:
            raise DataError(f"mix must lie in 0..1, not {mix}")
        if mix and not dataset.mixable:
            raise DataError("mix needs a second source of samples; name one with `extra`")
        self.dataset = dataset
        self.batch_size = batch_size
        self._sampler = dataset.get_epoch_sampler(mix, extra_shares, train_fraction)
        self._draw_epoch = partial(self._sampler, np.random.default_rng(seed))

    def train_dataloader(self) -> DataLoader:
        return self._build_loader(self.dataset.train, self._sampler.size, self._draw_epoch)

    def val_dataloader(self) -> DataLoader:
        return self._build_sequential_loader(self.dataset.validation)

    def test_dataloader(self) -> DataLoader:
        return self._build_sequential_loader(self.dataset.test)

    def _build_sequential_loader(self, split: Split) -> DataLoader:
        return self._build_loader(split, len(split.y), partial(np.arange, len(split.y)))

    def _build_loader(
        self, split: Split, size: int, draw_indices: Callable[[], np.ndarray]
    ) -> DataLoader:
        tensors = TensorDataset(torch.from_numpy(split.x), torch.from_numpy(split.y))
        return DataLoader(
            tensors,
            batch_size=None,
            sampler=_BatchIndexSampler(size, self.batch_size, draw_indices),
        )


class _BatchIndexSampler(Sampler[torch.Tensor]):
    """Yield a batch's indices at once, so that a batch costs one gather."""

    def __init__(self, size: int, batch_size: int, draw_indices: Callable[[], np.ndarray]) -> None:
        self.size, self.batch_size, self.draw_indices = size, batch_size, draw_indices

    def __len__(self) -> int:
        return math.ceil(self.size / self.batch_size)

    def __iter__(self) -> Iterator[torch.Tensor]:
        yield from torch.from_numpy(self.draw_indices()).split(self.batch_size)
