"""Convert each supported kind of data to a LightningDataModule."""

import copy
import importlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from quickstudy.models.errors import ModelError
from quickstudy.models.training.tensor_data import EpochIndexSampler, TensorSplit, TensorSplits

_LIGHTNING_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_LOADER_HOOKS = ("train_dataloader", "val_dataloader", "test_dataloader")
_MAX_SCANNED_BATCHES = 200  # of each loader, to count the classes


@dataclass(frozen=True)
class DataLayout:
    """What a built-in network needs to know about the data."""

    shape: tuple[int, ...]
    classes: tuple[str, ...]
    mixable: bool = False


def get_lightning_package(cls: type, base_name: str) -> ModuleType | None:
    """Return the one of Lightning's two packages from whose `base_name` the class derives."""
    for base in cls.__mro__:
        for package in _LIGHTNING_PACKAGES:
            if base.__name__ == base_name and base.__module__.startswith(f"{package}."):
                return importlib.import_module(package)
    return None


def is_torch_data(value: Any) -> bool:
    """Return whether `value` is a DataModule, or one or several Datasets or DataLoaders."""
    first = value[0] if isinstance(value, tuple | list) and value else value
    is_datamodule = get_lightning_package(type(value), "LightningDataModule") is not None
    return is_datamodule or isinstance(first, Dataset | DataLoader)


def has_hook(owner: Any, name: str) -> bool:
    """Return whether a module or DataModule overrides the hook `name`."""
    if name in getattr(owner, "__dict__", {}):  # as `LightningDataModule.from_datasets` sets it
        return True
    hook = getattr(owner, name, None)
    hook_module = getattr(hook, "__module__", None) or ""
    return hook is not None and not hook_module.startswith(
        tuple(f"{package}.core" for package in _LIGHTNING_PACKAGES)
    )


def copy_without_samples(data: Any) -> Any:
    """Return a copy of a DataModule or of DataLoaders whose Datasets and arrays are shared.

    Each seed gets one, so that no generator or `setup` state passes from one seed to the next.
    """
    parts = data if isinstance(data, tuple | list) else [data]
    attributes = [value for part in parts for value in getattr(part, "__dict__", {}).values()]
    attributes += [each.dataset for each in attributes if isinstance(each, DataLoader)]
    shared = [
        each for each in (*parts, *attributes) if isinstance(each, Dataset | Tensor | np.ndarray)
    ]
    return copy.deepcopy(data, {id(each): each for each in shared})


def to_datamodule(data: Any, package: ModuleType, batch_size: int) -> Any:
    """Return `data` as a DataModule of `package`. `batch_size` applies only to Datasets."""
    if isinstance(data, package.LightningDataModule):
        return data
    if get_lightning_package(type(data), "LightningDataModule"):
        data_class: Any = type(data)
        data.__class__ = add_base_class(data_class, package.LightningDataModule)
        return data
    parts = list(data) if isinstance(data, tuple | list) else [data]
    if len(parts) > 3 or not all(
        isinstance(each, Dataset | DataLoader | TensorBatches) for each in parts
    ):
        raise ModelError(
            "the data must be a LightningDataModule, or (train, validation[, test]) as Datasets or "
            f"DataLoaders, but is {', '.join(type(each).__name__ for each in parts)}"
        )
    datamodule = package.LightningDataModule()
    for index, (hook, part) in enumerate(zip(_LOADER_HOOKS, parts, strict=False)):
        if isinstance(part, Dataset):
            shuffle = index == 0 and not isinstance(part, IterableDataset)
            part = DataLoader(part, batch_size, shuffle=shuffle)
        setattr(datamodule, hook, lambda loader=part: loader)
    return datamodule


@cache
def add_base_class(cls: type, base: type) -> type:
    """Return a subclass of both: each Lightning package accepts only its own base classes."""
    return type(cls.__name__, (cls, base), {})


class TensorBatches:
    """The (x, y) batches of a split that is held in memory, one gather for each batch."""

    def __init__(
        self, split: TensorSplit, size: int, batch_size: int, indices: Iterator[Any] | None = None
    ) -> None:
        self.split, self.batch_size, self.indices = split, batch_size, indices
        self.dataset = range(size)  # as on a DataLoader, its length is the epoch's sample count
        # Batch normalization cannot train on a single sample, so that joins the previous batch.
        self.has_single_remainder = bool(indices) and size > batch_size > 1 == size % batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.batch_size) - self.has_single_remainder

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        order = next(self.indices) if self.indices else np.arange(len(self.dataset))
        boundaries = [index * self.batch_size for index in range(1, len(self))]
        for batch in torch.from_numpy(order).tensor_split(boundaries):
            yield self.split.x[batch], self.split.y[batch]


def build_tensor_batches(
    splits: TensorSplits, epoch_sampler: EpochIndexSampler, batch_size: int, seed: int
) -> list[TensorBatches]:
    """Return the training, validation and test batches of one seed."""
    rng = np.random.default_rng(seed)
    epochs = (epoch_sampler(rng) for _ in iter(int, 1))
    epoch_size = len(epoch_sampler(np.random.default_rng(seed)))
    return [
        TensorBatches(splits.train, epoch_size, batch_size, epochs),
        *(
            TensorBatches(each, len(each.y), batch_size)
            for each in (splits.validation, splits.test)
        ),
    ]


def infer_layout(datamodule: Any) -> DataLayout:
    """Read the sample shape and the class count from a DataModule's (x, y) batches."""
    datamodule.prepare_data()
    datamodule.setup("fit")
    loaders: list[Iterable[Any]] = [datamodule.train_dataloader(), datamodule.val_dataloader()]
    shape: tuple[int, ...] = ()
    class_count = getattr(datamodule, "num_classes", None) or 2
    for batch in chain.from_iterable(islice(each, _MAX_SCANNED_BATCHES) for each in loaders):
        match batch:
            case (Tensor(dtype=torch.float32) as x, Tensor(dtype=torch.int64, ndim=1) as y):
                shape, class_count = tuple(x.shape[1:]), max(class_count, int(y.max()) + 1)
            case _:
                raise ModelError(
                    "a network without a LightningModule needs (x, y) batches, x of float32 and "
                    f"y of int64 class indices, but a batch is {_describe_batch(batch)}"
                )
    return DataLayout(shape, tuple(map(str, range(class_count))))


def _describe_batch(batch: Any) -> str:
    if isinstance(batch, Tensor):
        return f"{batch.dtype}{list(batch.shape)}".removeprefix("torch.")
    if isinstance(batch, tuple | list):
        return f"({', '.join(map(_describe_batch, batch[:5]))})"
    return type(batch).__name__


def count_samples(loaders: Any, batch_limit: float = math.inf) -> int | None:
    """Return the samples in a loader or a collection of loaders; None if that is unknown."""
    if isinstance(loaders, dict | tuple | list):
        values = loaders.values() if isinstance(loaders, dict) else loaders
        counts = [count_samples(each, batch_limit) for each in values]
        return None if None in counts else sum(filter(None, counts))
    # `sampler` is shorter than `dataset` under SubsetRandomSampler.
    has_sampler = isinstance(loaders, DataLoader) and loaders.batch_size is not None
    for name in ("sampler",) * has_sampler + ("dataset",):
        try:
            return round(len(getattr(loaders, name)) * min(batch_limit / len(loaders), 1))
        except AttributeError, TypeError, ZeroDivisionError:
            continue
    return None
