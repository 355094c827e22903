"""The callback that schedules validation within the epoch and reports it to the tracker."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from quickstudy.models.errors import ModelError
from quickstudy.models.training.results import ValidationPoint
from quickstudy.models.training.validation_schedule import split_epoch_into_intervals
from quickstudy.models.user_code.datamodules import count_samples
from quickstudy.models.user_code.metric_names import find_validation_metric

# Training samples between two validations, at least, for each validation sample. A user's
# validation cannot be cut short, and would otherwise dominate the first epoch.
_MIN_TRAINING_RATIO = 0.5


def get_validation_batches(epoch: int, batch_count: int, validation_ratio: float) -> list[int]:
    """Return the batch counts within `epoch` after which to validate, without the epoch's end.

    `validation_ratio` is the size of the validation split relative to an epoch.
    """
    min_gap = _MIN_TRAINING_RATIO * validation_ratio * batch_count
    ends = [0]
    for interval in split_epoch_into_intervals(epoch, batch_count, 1, True)[:-1]:
        end = interval.edges[-1]
        if min(end - ends[-1], batch_count - end) >= min_gap:
            ends.append(end)
    return ends[1:]


class ValidationMonitor:
    """Lightning hooks; `add_base_class` makes this a `Callback` of the module's package.

    The additional validations restore the random state, so the weights at the end of each epoch
    are those of a plain `Trainer.fit`.
    """

    def __init__(
        self, metric: str, validate_within_epoch: bool, report: Callable[[ValidationPoint], bool]
    ) -> None:
        """`report` receives each validation's result, and returns whether to stop."""
        self.metric, self.validate_within_epoch, self.report = metric, validate_within_epoch, report
        self.train_seconds = 0.0
        self._resumed_at = 0.0
        self._loss_sum: Any = 0.0
        self._loss_count = 0
        self._epochs = 0.0
        self._has_stopped = False
        self._extra_batches: list[int] = []
        self._extra_validation: ExitStack | None = None

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning has set up the validation loader only if the first epoch validates.
        if trainer.check_val_every_n_epoch in (1, None) and not sum(trainer.num_val_batches):
            raise ModelError("there is no validation loader, or it yields no batch")
        if trainer.num_training_batches == math.inf and not _is_one(trainer.val_check_interval):
            raise ModelError("trainer.val_check_interval needs a training loader with a length")
        self._resumed_at = time.perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._extra_batches = self.select_extra_batches(trainer)

    def select_extra_batches(self, trainer: Trainer) -> list[int]:
        batch_count = trainer.num_training_batches
        has_default_schedule = (
            _is_one(trainer.val_check_interval) and trainer.check_val_every_n_epoch == 1
        )
        if not (self.validate_within_epoch and has_default_schedule and batch_count < math.inf):
            return []
        # Sample counts keep the schedule equal across batch sizes.
        validation_batch_count = sum(trainer.num_val_batches)
        train_size = count_samples(trainer.train_dataloader, batch_count)
        validation_size = count_samples(trainer.val_dataloaders, validation_batch_count)
        if train_size and validation_size:
            ratio = validation_size / train_size
        else:
            ratio = validation_batch_count / batch_count
        return get_validation_batches(trainer.current_epoch, int(batch_count), ratio)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_index: int
    ) -> None:
        if isinstance(outputs, Mapping) and isinstance(loss := outputs.get("loss"), torch.Tensor):
            self._loss_sum = self._loss_sum + loss.detach().float().mean()
            self._loss_count += 1
        fraction = (batch_index + 1) / trainer.num_training_batches or 1.0  # 0 for a stream
        self._epochs = trainer.current_epoch + fraction
        if batch_index + 1 in self._extra_batches:
            self._extra_validation = stack = ExitStack()
            stack.enter_context(isolate_rng(include_cuda=module.device.type == "cuda"))
            stack.callback(setattr, trainer, "val_check_batch", trainer.val_check_batch)
            trainer.val_check_batch = 1
            # Under manual optimization, the gradients may be accumulating over batches.
            module.on_validation_model_zero_grad = lambda: None  # type: ignore[method-assign]
            stack.callback(delattr, module, "on_validation_model_zero_grad")

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.sanity_checking:
            if module.device.type != "cpu":
                torch.accelerator.synchronize()
            self.train_seconds += time.perf_counter() - self._resumed_at

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        is_extra = self._extra_validation is not None
        if self._extra_validation:
            self._extra_validation.close()
            self._extra_validation = None
        score = self.read_score(trainer)
        loss = float(self._loss_sum) / max(self._loss_count, 1) * trainer.accumulate_grad_batches
        # A correlation, for example, is NaN while the predictions are still constant.
        is_premature = is_extra and math.isfinite(loss) and not math.isfinite(score)
        if not self._has_stopped and not is_premature:
            self._loss_sum, self._loss_count = 0.0, 0
            self._has_stopped = self.report(ValidationPoint(self._epochs, loss, score, exact=True))
        trainer.should_stop |= self._has_stopped
        self._resumed_at = time.perf_counter()

    def read_score(self, trainer: Trainer) -> float:
        metrics = trainer.callback_metrics
        self.metric = find_validation_metric(self.metric, metrics)
        return float(metrics[self.metric])


def _is_one(value: Any) -> bool:
    """Lightning reads the float 1.0 as a whole epoch, and the int 1 as one batch."""
    return isinstance(value, float) and value == 1
