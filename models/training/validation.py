"""Decide whether each seed is on target. A rejection usually needs only a few samples."""

import math

import numpy as np
import torch
from torch import Tensor

from quickstudy.models.losses import compute_margin
from quickstudy.models.metrics import compute_metric
from quickstudy.models.training.early_stopping import SCORE_TOLERANCE, StoppingConfig
from quickstudy.models.training.stacked_model import StackedModel, gather_rows
from quickstudy.models.training.tensor_data import TensorSplits

MIN_CHUNK_SIZE = 64  # samples scored at once
# Upper bounds on the probability that a partial validation rejects a seed that is on target.
FALSE_REJECTION_RATE = 1e-4
SCREENING_FALSE_REJECTION_RATE = 0.1
MIN_SCREENING_SIZE = 512


class Validator:
    """Scores a stack's seeds. Call it inside `StackedModel.use_eval_weights`."""

    def __init__(
        self, stack: StackedModel, splits: TensorSplits, stopping: StoppingConfig, chunk_size: int
    ) -> None:
        self.stack, self.splits = stack, splits
        self.stopping, self.chunk_size = stopping, chunk_size
        self.max_error = 1 - (stopping.target or 0) + SCORE_TOLERANCE
        self.false_rejection_rate = (
            SCREENING_FALSE_REJECTION_RATE if stopping.screening else FALSE_REJECTION_RATE
        )
        # Each seed's latest margin on each sample; 0 for a sample not yet scored.
        self.margins = np.zeros((len(stack.loss_sum), 0), np.float32)
        self.select_samples(trained_count=0)

    def select_samples(self, trained_count: int) -> None:
        """Select the whole validation set, or when screening, its leading samples.

        A subset's sampling error shifts the target, which matters most on a flat learning curve.
        So it grows with the `trained_count` samples seen, at a constant fraction of their cost.
        """
        size = len(self.splits.validation.y)
        if self.stopping.screening:
            grown_size = 2 ** trained_count.bit_length() // 4
            size = min(max(MIN_SCREENING_SIZE, self.chunk_size, grown_size), size)
        if added_count := size - self.margins.shape[1]:
            self.margins = np.pad(self.margins, ((0, 0), (0, added_count)))
            self.labels = self.splits.validation.y[:size].cpu()
            labels = self.labels.numpy()
            is_balanced = self.stopping.metric == "balanced"
            weights = 1 / np.bincount(labels)[labels] if is_balanced else np.ones(size)
            self.weights = weights / weights.sum()
            self.max_weight = float(self.weights.max())

    def validate(self, seed_indices: list[int], full_pass: bool) -> tuple[list[float], bool]:
        """Return each seed's score and whether it is exact. If not, `seed_indices` all missed."""
        size, stopping = len(self.labels), self.stopping
        if stopping.metric not in ("accuracy", "balanced"):  # no count of errors bounds these
            return self._compute_full_metric(seed_indices), True
        if full_pass or stopping.mode != "max" or size <= self.chunk_size // 8:
            self._score_next(0, size)
        else:
            sampled, is_rejected = self._score_leading_samples(seed_indices)
            if sampled < size and (is_rejected or self._count_errors(seed_indices, sampled)):
                return self._compute_accuracy(sampled).tolist(), False
        return self._compute_accuracy(size).tolist(), True

    def compute_test_logits(self) -> Tensor:
        return self._compute_logits(self.splits.test.x)

    def _compute_full_metric(self, seed_indices: list[int]) -> list[float]:
        logits = self._compute_logits(self.splits.validation.x[: len(self.labels)])
        self.margins[:] = _compute_margins(logits, self.labels)
        scores = [math.nan] * len(logits)
        for i in seed_indices:
            metric, loss = self.stopping.metric, self.stack.loss_name
            scores[i] = compute_metric(metric, logits[i], self.labels, loss)
        return scores

    def _score_leading_samples(self, seed_indices: list[int]) -> tuple[int, bool]:
        """Score the leading samples, a random draw, while an early rejection is likely."""
        size, scored_count = len(self.labels), 0
        count = max(MIN_CHUNK_SIZE, self.chunk_size // 8)
        while True:
            scored_count = self._score_next(scored_count, count)
            errors = (self.margins[seed_indices, :scored_count] <= 0) @ self.weights[:scored_count]
            needed = self._count_required_samples(errors.min() / scored_count)
            if needed <= scored_count:
                return scored_count, True
            # Counting errors cannot end on fewer samples than the errors that are allowed.
            if scored_count >= min(2 * self.max_error, 1) * size:
                return scored_count, False
            count = min(scored_count, _round_up_chunk_size(min(needed, size) - scored_count))

    def _count_required_samples(self, error: float) -> float:
        """Return the sample count at which a mean `error` rejects the target (Chernoff bound)."""
        observed = error / self.max_weight
        allowed = self.max_error / len(self.labels) / self.max_weight
        if allowed <= 0:  # a target above 1 is rejected without samples
            return 0
        if observed <= allowed:
            return math.inf
        divergence = observed * math.log(observed / allowed)  # Kullback-Leibler, of two Bernoullis
        if observed < 1:
            divergence += (1 - observed) * math.log((1 - observed) / (1 - allowed))
        return -math.log(self.false_rejection_rate) / max(divergence, 1e-12)

    def _count_errors(self, seed_indices: list[int], scored_count: int) -> bool:
        """Score the remaining samples, hardest first. Return whether the target is missed."""
        errors = (self.margins[:, :scored_count] <= 0) @ self.weights[:scored_count]
        order = self.margins[:, scored_count:].argsort() + scored_count
        while order.size:
            remaining_error = self.max_error - errors[seed_indices].min()
            if remaining_error < 0:
                return True
            count = _round_up_chunk_size(2 * remaining_error / self.max_weight)
            count = min(count, self._get_chunk_size())
            index, order = order[:, :count], order[:, count:]
            x = gather_rows(
                self.splits.validation.x, torch.from_numpy(index).to(self.splits.device)
            )
            margins = _compute_margins(
                self.stack.compute_logits(x).cpu(), self.labels[torch.from_numpy(index)]
            )
            np.put_along_axis(self.margins, index, margins, 1)
            errors += ((margins <= 0) * self.weights[index]).sum(1)
        return False

    def _score_next(self, scored_count: int, count: int) -> int:
        part = slice(scored_count, min(scored_count + count, len(self.labels)))
        logits = self._compute_logits(self.splits.validation.x[part])
        self.margins[:, part] = _compute_margins(logits, self.labels[part])
        return part.stop

    def _compute_accuracy(self, samples: int) -> np.ndarray:
        weights = self.weights[:samples]
        return ((self.margins[:, :samples] > 0) @ weights / weights.sum()).round(10)

    def _get_chunk_size(self) -> int:
        """On a CPU the seeds share one chunk size, so that their activations stay in the cache."""
        seeds = len(self.margins) if self.splits.device.type == "cpu" else 1
        return _round_up_chunk_size(self.chunk_size / seeds)

    def _compute_logits(self, x: Tensor) -> Tensor:
        seeds = len(self.margins)
        parts = [
            self.stack.compute_logits(part.expand(seeds, *part.shape))
            for part in x.split(self._get_chunk_size())
        ]
        return torch.cat(parts, 1).cpu()


def _round_up_chunk_size(samples: float) -> int:
    """Limit the number of distinct chunk sizes, because oneDNN compiles a kernel for each."""
    return MIN_CHUNK_SIZE * max(math.ceil(samples / MIN_CHUNK_SIZE), 1)


def _compute_margins(logits: Tensor, labels: Tensor) -> np.ndarray:
    """Return margins that are positive exactly where argmax is the label. NaN is incorrect."""
    labels = labels.expand(logits.shape[:-1])
    gap = compute_margin(logits, labels).float()
    tie_won = (gap == 0) & (logits.argmax(-1) == labels)
    return (gap + tie_won * 1e-9).nan_to_num(-1.0).numpy()
