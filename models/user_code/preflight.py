"""Run a user's code for one batch in a child process, to find bad input before a study starts."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import build_network
from quickstudy.models.training import processes
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.training.tensor_data import TensorSplits
from quickstudy.models.user_code.backend import LightningBackend
from quickstudy.models.user_code.datamodules import (
    DataLayout,
    count_samples,
    get_lightning_package,
    has_hook,
)
from quickstudy.models.user_code.importing import is_user_file
from quickstudy.models.user_code.metric_names import find_validation_metric
from quickstudy.models.user_code.monitor import ValidationMonitor
from quickstudy.models.user_code.references import load_reference

_SEED = 987_654_321  # unlike any constant that a project passes to `seed_everything` itself
_BATCH_LIMIT = 2


@dataclass
class PreflightResult:
    metric: str = ""  # the logged name
    split_sizes: dict[str, int] = field(default_factory=dict)
    imported_modules: list[str] = field(default_factory=list)
    is_validation_stateful: bool = False  # it steps a scheduler or a callback
    resets_seed: bool = False
    has_unused_loaders: bool = False  # the module's own, which the data overrides
    has_test_metric: bool = False
    test_error: str | None = None
    layouts: dict[tuple[Any, ...], DataLayout] = field(default_factory=dict)


class _PreflightMonitor(ValidationMonitor):
    """Validates after the first batch, and records what that logs and changes."""

    state_before: str | None = None
    is_validation_stateful = False

    def select_extra_batches(self, trainer: Trainer) -> list[int]:
        return [1]

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.training_metrics = dict(trainer.callback_metrics)
        self.state_before = _get_schedule_state(trainer)

    def read_score(self, trainer: Trainer) -> float:
        # `callback_metrics` also holds the training metrics, as the same objects as before.
        logged = [
            name
            for name, value in trainer.callback_metrics.items()
            if self.training_metrics.get(name) is not value
        ]
        self.metric = find_validation_metric(self.metric, logged)
        return 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.is_validation_stateful = self.state_before != _get_schedule_state(trainer)


def _get_schedule_state(trainer: Trainer) -> str:
    """Return the state of the schedulers and callbacks, apart from checkpoint callbacks."""
    states = [config.scheduler.state_dict() for config in trainer.lr_scheduler_configs]
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    states += [c.state_dict() for c in callbacks if c not in trainer.checkpoint_callbacks]
    rates = [group["lr"] for each in trainer.optimizers for group in each.param_groups]
    return repr((states, rates))


def run_preflight(
    backend: LightningBackend,
    request: TrainingRequest,
    splits: TensorSplits | None,
    device: torch.device,
    precision: str,
) -> PreflightResult:
    """Train on one batch, then validate and test on two. Call through `call_in_child`."""
    known_modules = set(sys.modules)
    with backend.create_objects(request, _SEED, splits, device, precision) as objects:
        objects.trainer_arguments |= {
            "limit_val_batches": _BATCH_LIMIT,
            "limit_test_batches": _BATCH_LIMIT,
            "check_val_every_n_epoch": 1,
            "min_epochs": None,
            "min_steps": None,
        }
        monitor = objects.fit_module(
            _PreflightMonitor, backend.get_logged_metric(request), True, lambda point: True
        )
        if monitor.state_before is None:
            raise ModelError("the training loader yields no batch")
        result = PreflightResult(
            metric=monitor.metric,
            is_validation_stateful=monitor.is_validation_stateful,
            resets_seed=torch.initial_seed() != _SEED,
            has_unused_loaders=objects.datamodule is not None
            and has_hook(objects.module, "train_dataloader"),
            layouts=backend.layouts,
        )
        trainer = objects.trainer
        train_batch_count = trainer.num_training_batches
        loaders = {"train": trainer.train_dataloader, "validation": trainer.val_dataloaders}
        try:
            result.has_test_metric = objects.compute_test_score(monitor.metric) is not None
            loaders["test"] = trainer.test_dataloaders
        except Exception as error:  # the search itself needs no test split
            result.test_error = f"{type(error).__name__}: {error}"
    sizes = {name: count_samples(loader) for name, loader in loaders.items()}
    sizes["train"] = count_samples(loaders["train"], train_batch_count)
    result.split_sizes = {name: size for name, size in sizes.items() if size}
    result.imported_modules = [
        name
        for name, module in list(sys.modules.items())
        if name not in known_modules
        and is_user_file(name, getattr(module, "__dict__", {}).get("__file__"))
    ]
    return result


def returns_lightning_module(
    backend: LightningBackend, hyperparameters: Hyperparameters, splits: TensorSplits | None
) -> bool:
    """Call a `--model` function once. Call through `call_in_child`."""
    with backend.enter_worker():
        arguments = backend.get_constructor_arguments(hyperparameters, splits)
        module = load_reference(hyperparameters.model)(**arguments)
        if get_lightning_package(type(module), "LightningModule"):
            return True
        if splits:  # raises ModelError unless the output fits the data
            build_network(hyperparameters, splits.shape, splits.classes, 0)
        return False


def read_layout(backend: LightningBackend, hyperparameters: Hyperparameters) -> DataLayout:
    """Read the shape and the classes of a user's data. Call through `call_in_child`."""
    with backend.enter_worker():
        return backend.get_layout(hyperparameters)


def call_in_child[T](timeout: float | None, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, computed in a child process that user code may crash.

    Raises:
        ModelError: The function raised one.
        TrainingError: It raised anything else, or the process died.
        TimeoutError: It ran for longer than `timeout` seconds.
    """
    context = processes.get_multiprocessing_context()
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_child, args=(sender, function, arguments))
    child.start()
    sender.close()
    try:
        receiver.recv()  # the timeout excludes a spawned process's imports
        if not receiver.poll(timeout):
            raise TimeoutError(f"it exceeded --trial-timeout {timeout}")
        result = receiver.recv()
    except EOFError:
        child.join()
        raise TrainingError(f"the process died with exit code {child.exitcode}") from None
    finally:
        receiver.close()
        child.kill()
        child.join()
    if isinstance(result, Exception):
        raise result
    return result


def _run_child(sender: Connection, function: Callable[..., Any], arguments: Any) -> None:
    processes.initialize_worker_process()
    sender.send(None)
    try:
        result = function(*arguments)
    except (ModelError, TrainingError) as error:
        result = error
    except Exception as error:
        result = TrainingError(f"{type(error).__name__}: {error}")
    sys.stderr.flush()
    sender.send(result)
