"""Selection of the training samples of an epoch."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class EpochSampler:
    """Draw epochs of `size` samples, of which the fraction `mix` comes from the extra sources.

    The training split holds the main source, followed by each extra source in turn.
    """

    size: int
    extra: int  # total sample count of the extra sources
    mix: float
    redraw: bool  # False: every epoch holds the same samples, in a new order
    extra_sizes: tuple[int, ...] = ()  # sample count of each source, if there are several
    extra_shares: tuple[float, ...] = ()  # their relative weights within `mix`; () for equal ones
    # (main source's samples,) True for the `size` samples in use; None if all are
    main_mask: np.ndarray | None = field(default=None, compare=False, repr=False)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's indices into the training split, in training order."""
        extra_count = round(self.mix * self.size) if self.extra else 0
        main = np.arange(self.size) if self.main_mask is None else np.flatnonzero(self.main_mask)
        if not extra_count:
            return rng.permutation(main)
        draw = rng.permutation if self.redraw else np.arange
        parts = [main[draw(self.size)[: self.size - extra_count]]]
        sizes = self.extra_sizes or (self.extra,)
        bounds = np.cumsum([0, *(self.extra_shares or [1] * len(sizes))])
        counts = np.diff(np.round(bounds / bounds[-1] * extra_count).astype(int))
        start = self.size if self.main_mask is None else len(self.main_mask)
        for size, count in zip(sizes, counts, strict=True):
            parts.append(start + np.resize(draw(size), count))  # a small source repeats evenly
            start += size
        return rng.permutation(np.concatenate(parts))


def select_stratified_subset(y: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of the first `fraction` of each class, with at least one sample of each.

    The subset of a smaller `fraction` is contained in that of a larger one.
    """
    quantile = np.empty(len(y))
    labels = np.unique(y)
    for label in labels:
        members = np.flatnonzero(y == label)
        quantile[members] = np.arange(len(members)) / len(members)
    mask = np.zeros(len(y), bool)
    mask[np.argsort(quantile, kind="stable")[: max(round(fraction * len(y)), len(labels))]] = True
    return mask
