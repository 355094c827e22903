"""The configuration of one network, its optimizer and its training recipe."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """`None` selects the default of the network or the optimizer."""

    model: str = "mlp"
    optimizer: str = "adam"
    lr: float = 1e-3
    batch_size: int = 64
    width: int | None = None
    depth: int | None = None
    dropout: float | None = None
    activation: str = "relu"
    loss: str = "cross_entropy"
    weight_decay: float | None = None
    momentum: float | None = None
    ema: bool = False  # validate and save a moving average of the weights
    schedule: str = "constant"  # of the learning rate; a key of recipes.SCHEDULES
    schedule_epochs: float | None = None  # the schedule's length; None for max_epochs
    warmup: float = 0.0  # epochs over which the learning rate rises linearly
    label_smoothing: float = 0.0
    augment: str = "none"  # one of recipes.AUGMENTATIONS
    arguments: tuple[tuple[str, Any], ...] = ()  # sorted (dotted name, value) pairs for user code

    def __post_init__(self) -> None:
        # JSON turns the pairs into lists, which are not hashable.
        object.__setattr__(self, "arguments", tuple(map(tuple, self.arguments)))
