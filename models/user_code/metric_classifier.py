"""A plain network on a user's data, scored with the stacked engine's metrics."""

import torch
from torch import Tensor

from quickstudy.models.classifier import Classifier
from quickstudy.models.metrics import compute_metric


class MetricClassifier(Classifier):
    """Logs `metric`, over the whole split, as `val_score` and `test_score`."""

    metric = "accuracy"

    def on_validation_epoch_start(self) -> None:
        self._outputs: list[tuple[Tensor, Tensor]] = []

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        logits = self(batch[0])
        self._outputs.append((logits.cpu(), batch[1].cpu()))
        return logits

    def on_validation_epoch_end(self) -> None:
        logits, labels = map(torch.cat, zip(*self._outputs, strict=True))
        score = compute_metric(self.metric, logits, labels, self.hyperparameters.loss)
        self.log("test_score" if self.trainer.testing else "val_score", score)

    on_test_epoch_start = on_validation_epoch_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end
