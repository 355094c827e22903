"""Augment a whole batch of images at once."""

import torch
from torch import Tensor


def flip_and_shift(images: Tensor, max_shift: int = 1) -> Tensor:
    """Flip half of the (batch, 1, rows, columns) images, and shift the batch by a few pixels."""
    is_flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    shifts = torch.randint(-max_shift, max_shift + 1, (2,)).tolist()
    return torch.where(is_flipped, images.flip(-1), images).roll(shifts, dims=(-2, -1))
