"""The steps and the optimizer that the built-in LightningModules share."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import WeightAveraging
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from quickstudy.models.devices import use_cpu_seed
from quickstudy.models.errors import ModelError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.losses import LOSSES, get_training_loss
from quickstudy.models.optim.registry import OptimizerInputs, create_optimizer
from quickstudy.models.recipes import (
    RANDOM_INTEGER_COUNT,
    augment_images,
    get_lr_factor,
    has_lr_schedule,
    update_averages,
)


class ClassifierModule(LightningModule):
    """A classifier of (x, label) batches that logs `{train,val,test}_{loss,accuracy}`.

    Args:
        shape: The shape of one sample: (features,) or (channels, rows, columns).
        classes: The number of classes.
        seed: The seed of the initial weights. None draws one from torch's global generator.
        **hyperparameters: Fields of `Hyperparameters`, such as `optimizer`, `lr` and `width`.
    """

    def __init__(
        self, shape: tuple[int, ...], classes: int, seed: int | None = None, **hyperparameters: Any
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.hyperparameters = Hyperparameters(**hyperparameters)
        with use_cpu_seed(int(torch.randint(2**31, ())) if seed is None else seed):
            self.network = self.build_network(tuple(shape), classes)

    def build_network(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        x, labels = batch
        if (augment := self.hyperparameters.augment) != "none":
            x = augment_images(x, torch.randint_like(labels, RANDOM_INTEGER_COUNT), augment)
        return self._compute_and_log_loss((x, labels), "train")

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self._compute_and_log_loss(batch, "val")

    def test_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self._compute_and_log_loss(batch, "test")

    def configure_callbacks(self) -> list[Callback]:
        return [WeightAveraging(multi_avg_fn=update_averages)] if self.hyperparameters.ema else []

    def configure_optimizers(self) -> OptimizerLRScheduler:
        fused = True
        with suppress(RuntimeError):  # raised if no Trainer is attached
            # Under mixed precision, Lightning refuses to clip gradients for a fused optimizer.
            fused = not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        inputs = OptimizerInputs([p for p in self.parameters() if p.requires_grad], fused=fused)
        optimizer = create_optimizer(inputs, self.hyperparameters)
        if not has_lr_schedule(self.hyperparameters):
            return optimizer
        scheduler = LambdaLR(optimizer, self._create_lr_lambda())
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def _create_lr_lambda(self) -> Callable[[int], float]:
        trainer = self.trainer
        trainer.fit_loop.setup_data()
        if math.isinf(trainer.num_training_batches):
            raise ModelError(
                "schedule and warmup count epochs, so the training data needs a length"
            )
        steps_per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        total_steps = trainer.estimated_stepping_batches  # negative or infinite without a limit
        max_epochs = total_steps / steps_per_epoch if total_steps > 0 else math.inf
        return lambda step: get_lr_factor(self.hyperparameters, steps_per_epoch, max_epochs, step)

    def _compute_and_log_loss(self, batch: tuple[Tensor, Tensor], stage: str) -> Tensor:
        x, labels = batch
        logits = self(x)
        if stage == "train":
            loss = get_training_loss(self.hyperparameters)(logits, labels).mean()
        else:
            loss = LOSSES[self.hyperparameters.loss].of(logits, labels).mean()
        accuracy = (logits.argmax(-1) == labels).float().mean()
        self.log_dict({f"{stage}_loss": loss, f"{stage}_accuracy": accuracy})
        return loss
