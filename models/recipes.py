"""Training recipes, shared by the stacked engine and the LightningModules."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from quickstudy.models.hyperparameters import Hyperparameters

# The remaining fraction of the decay, as a function of the schedule's progress from 0 to 1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}
# Schedules end above zero, so that a seed that is still short of the target keeps learning.
FINAL_LR_FACTOR = 0.05
AUGMENTATIONS = ("none", "flip", "shift", "flip_shift")
RANDOM_INTEGER_COUNT = 2**16  # a sample's augmentation and dropout masks depend on one of these


def has_lr_schedule(hyperparameters: Hyperparameters) -> bool:
    return hyperparameters.schedule != "constant" or hyperparameters.warmup > 0


def get_lr_factor(
    hyperparameters: Hyperparameters, steps_per_epoch: int, max_epochs: float, step: int
) -> float:
    """Return the multiplier of `lr` for the zero-based `step`: warm-up times decay."""
    total_steps = (hyperparameters.schedule_epochs or max_epochs) * steps_per_epoch
    remaining = SCHEDULES[hyperparameters.schedule](min(step / total_steps, 1))
    warmup_steps = max(hyperparameters.warmup * steps_per_epoch, 1)
    return min((step + 1) / warmup_steps, 1) * (1 - (1 - FINAL_LR_FACTOR) * (1 - remaining))


@torch.no_grad()
def update_averages(
    averages: Sequence[Tensor], tensors: Sequence[Tensor], update_count: Tensor
) -> None:
    """Move `averages` towards `tensors` in place, after `update_count` earlier updates.

    The weight is 9 / (step + 8) at the one-based step, so an average spans about the last tenth
    of training, however long that is. Integer buffers are copied.
    """
    dtypes = {average.dtype for average in averages if average.is_floating_point()}
    weights = {dtype: 9 / (update_count.to(dtype) + 9) for dtype in dtypes}
    for average, tensor in zip(averages, tensors, strict=True):
        if average.is_floating_point():
            average.lerp_(tensor.to(average.dtype), weights[average.dtype])
        else:
            average.copy_(tensor)


def augment_images(images: Tensor, random_integers: Tensor, augment: str) -> Tensor:
    """Flip and shift `images` (..., channels, rows, columns), each by its own random integer.

    A flip is horizontal, with probability 1/2. A shift is uniform, up to 1/16 of the shorter side
    and at least one pixel, and repeats the edge pixels.
    """
    if augment == "none":
        return images
    rows, columns = images.shape[-2:]
    random_integers = random_integers[..., None, None, None]
    if "flip" in augment:
        images = torch.where(random_integers % 2 == 1, images.flip(-1), images)
    if "shift" in augment:
        max_shift = max(round(min(rows, columns) / 16), 1)
        choices = 2 * max_shift + 1
        row_shift = random_integers // 2 % choices - max_shift
        column_shift = random_integers // 2 // choices % choices - max_shift
        row_index = torch.arange(rows, device=images.device)[:, None] + row_shift
        column_index = torch.arange(columns, device=images.device) + column_shift
        images = images.gather(-2, row_index.clamp(0, rows - 1).expand_as(images))
        images = images.gather(-1, column_index.clamp(0, columns - 1).expand_as(images))
    return images
