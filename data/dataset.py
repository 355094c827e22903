"""The preprocessed training, validation and test splits that every source produces."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from quickstudy.data.epoch_sampler import EpochSampler, select_stratified_subset
from quickstudy.data.errors import DataError
from quickstudy.data.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True)
class Split:
    x: np.ndarray  # float32: (samples, channels, height, width) or (samples, features)
    y: np.ndarray  # int64 (samples,), an index into `DatasetSplits.classes`
    origin: np.ndarray | None = None  # (samples,): file names or row numbers
    subset: np.ndarray | None = None  # int64 (samples,), an index into `DatasetSplits.subset_names`
    groups: np.ndarray | None = None  # (samples,): group ids; None if samples are independent

    def select(self, indices: np.ndarray) -> Self:
        """Return the samples at `indices`, which may also be a mask."""
        arrays: dict[str, Any] = {
            name: None if each is None else each[indices] for name, each in vars(self).items()
        }
        return type(self)(**arrays)


@dataclass(frozen=True)
class DatasetSplits:
    """A loaded dataset: its splits, class names and fitted preprocessor."""

    classes: tuple[str, ...]
    train: Split  # the first `epoch_size` samples are the main source, the rest are extra
    validation: Split  # shuffled, so that any prefix is an unbiased sample
    test: Split
    epoch_size: int
    preprocessor: Preprocessor
    subset_names: tuple[str, ...] = ()  # accuracy is also reported for each
    redraw: bool = True  # resample the mix in every epoch
    notes: tuple[str, ...] = ()  # messages for the user on how the data was read
    column_usage: tuple[tuple[str, str], ...] = ()  # (column name, usage) of a table
    extra_sizes: tuple[int, ...] = ()  # sample count of each `--extra` source
    has_natural_repeats: bool = False  # equal samples occur by chance, so they are no leak

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.validation, self.test

    @property
    def mixable(self) -> bool:
        return len(self.train.y) > self.epoch_size

    def get_epoch_sampler(
        self, mix: float, extra_shares: tuple[float, ...] = (), train_fraction: float = 1.0
    ) -> EpochSampler:
        """Return the sampler of training epochs. Its `size` is the length of an epoch.

        Args:
            mix: Fraction of an epoch that is drawn from the extra sources.
            extra_shares: Relative weight of each extra source; equal by default.
            train_fraction: Fraction of each class of the main source that is used.
        """
        if not 0 < train_fraction <= 1:
            raise DataError(f"train_fraction must be above 0 and at most 1, not {train_fraction}")
        source_count = len(self.extra_sizes) or 1
        if extra_shares and not (
            len(extra_shares) == source_count and min(extra_shares) >= 0 < sum(extra_shares)
        ):
            raise DataError(
                f"extra_shares must be {source_count} non-negative weights, not {extra_shares}"
            )
        size, mask = self.epoch_size, None
        if train_fraction < 1:
            mask = select_stratified_subset(self.train.y[:size], train_fraction)
            size = int(mask.sum())
        extra = len(self.train.y) - self.epoch_size
        return EpochSampler(size, extra, mix, self.redraw, self.extra_sizes, extra_shares, mask)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the preprocessed splits. Results are comparable only where it is equal."""
        digest = hashlib.sha256(json.dumps([self.classes, self.shape, self.epoch_size]).encode())
        if self.extra_sizes[1:]:
            digest.update(json.dumps(self.extra_sizes).encode())
        for split in self.splits:
            digest.update(np.ascontiguousarray(split.x).data)
            digest.update(np.ascontiguousarray(split.y).data)
        return digest.hexdigest()[:16]
