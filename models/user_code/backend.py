"""Train one seed of a user's LightningModule, or on a user's data, with a stock `Trainer.fit`."""

import io
import logging
import math
import multiprocessing
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import lightning.pytorch
import torch

from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import EarlyStoppingTracker
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.training.results import Snapshot, ValidationPoint
from quickstudy.models.training.tensor_data import TensorSplits
from quickstudy.models.user_code.datamodules import (
    DataLayout,
    add_base_class,
    build_tensor_batches,
    copy_without_samples,
    get_lightning_package,
    has_hook,
    infer_layout,
    to_datamodule,
)
from quickstudy.models.user_code.metric_classifier import MetricClassifier
from quickstudy.models.user_code.metric_names import find_test_metric
from quickstudy.models.user_code.monitor import ValidationMonitor
from quickstudy.models.user_code.references import load_reference, registered_objects
from quickstudy.models.user_code.signatures import get_layout_parameter_names
from quickstudy.models.user_code.source_snapshot import SourceSnapshot

ARGUMENTS_KEY = "quickstudy_arguments"  # in a checkpoint: what the module was constructed with
_TRAINER_PRECISIONS = {"auto": "32-true", "float32": "32-true", "bf16": "bf16-mixed"}


def get_arguments(hyperparameters: Hyperparameters, prefix: str) -> dict[str, Any]:
    """Return the `--param PREFIX.NAME` values by NAME."""
    return {
        name.removeprefix(f"{prefix}."): value
        for name, value in hyperparameters.arguments
        if name.startswith(f"{prefix}.")
    }


@dataclass
class SeedObjects:
    """The objects of one seed, and the operations on them."""

    package: ModuleType  # lightning.pytorch or pytorch_lightning
    module: Any
    datamodule: Any  # None if the module defines the loaders
    constructor_arguments: dict[str, Any]
    is_class: bool  # else a function took `constructor_arguments`
    trainer_arguments: dict[str, Any]
    trainer: Any = None
    monitor: Any = None

    def has_loader(self, name: str) -> bool:
        return has_hook(self.datamodule, name) or has_hook(self.module, name)

    def fit_module(self, monitor_class: type, *monitor_arguments: Any) -> Any:
        """Create the Trainer and run `fit`. Returns the monitor."""
        arguments = dict(self.trainer_arguments)
        self.monitor = add_base_class(monitor_class, self.package.Callback)(*monitor_arguments)
        callbacks = load_reference(name)() if (name := arguments.pop("callbacks", None)) else []
        callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        has_checkpoint = any(isinstance(c, self.package.callbacks.Checkpoint) for c in callbacks)
        has_bar = any(isinstance(c, self.package.callbacks.ProgressBar) for c in callbacks)
        environments = import_module(f"{self.package.__name__}.plugins.environments")
        defaults = {
            # Accepts `self.logger.experiment` calls and LearningRateMonitor, and writes nothing.
            "logger": self.package.loggers.logger.DummyLogger(),
            "enable_checkpointing": has_checkpoint,
            "enable_progress_bar": has_bar,
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
            # Under Slurm too, a seed is one process.
            "plugins": [environments.LightningEnvironment()],
        }
        self.trainer = self.package.Trainer(
            callbacks=[*callbacks, self.monitor], **defaults | arguments
        )
        self.trainer.fit(self.module, datamodule=self.datamodule)
        return self.monitor

    def dump_checkpoint(self) -> bytes:
        """Return a checkpoint that `load_from_checkpoint` loads, also without saved hparams."""

        def add_arguments(trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
            checkpoint[ARGUMENTS_KEY] = self.constructor_arguments
            saved = checkpoint.get("hyper_parameters", {})
            if self.is_class and checkpoint.get("hparams_name") in (None, "kwargs"):
                checkpoint["hyper_parameters"] = self.constructor_arguments | dict(saved)

        path = Path(self.trainer_arguments["default_root_dir"]) / "quickstudy.ckpt"
        self.monitor.on_save_checkpoint = add_arguments
        self.trainer.save_checkpoint(path, weights_only=False)
        return path.read_bytes()

    def compute_test_score(self, validation_metric: str) -> float | None:
        """Return the test counterpart of `validation_metric`, if the project logs one."""
        if not (has_hook(self.module, "test_step") and self.has_loader("test_dataloader")):
            return None
        results = self.trainer.test(self.module, datamodule=self.datamodule, verbose=False)
        metrics = {name: value for result in results for name, value in result.items()}
        name = find_test_metric(validation_metric, metrics)
        return float(metrics[name]) if name else None


@dataclass
class LightningBackend:
    """The engine's `SeedBackend` for everything that needs a Trainer of its own."""

    sources: SourceSnapshot
    module_references: tuple[str, ...] = ()  # the `--model` values that give a LightningModule
    data_reference: str | None = None  # a class or function that gives the data
    data: Any = None  # or the DataModule, Datasets or DataLoaders themselves
    uses_splits: bool = False  # or one of Quickstudy's data sources; else the module's own loaders
    validate_within_epoch: bool = True
    evaluate_test_set: bool = True
    layouts: dict[tuple[Any, ...], DataLayout] = field(default_factory=dict)  # by data arguments

    def handles(self, hyperparameters: Hyperparameters) -> bool:
        return hyperparameters.model in self.module_references or not self.uses_splits

    def fit_seed(
        self,
        request: TrainingRequest,
        tracker: EarlyStoppingTracker,
        should_stop: Callable[[], bool],
        splits: TensorSplits | None,
        device: torch.device,
        precision: str,
    ) -> None:
        stopping = tracker.stopping
        tests = stopping.evaluate_test_set and self.evaluate_test_set

        def take_snapshot() -> Snapshot:
            # Under weight averaging, only a checkpoint has the weights that were validated.
            is_needed = tests or stopping.keep_weights
            return Snapshot(checkpoint=objects.dump_checkpoint() if is_needed else None)

        def report_validation(point: ValidationPoint) -> bool:
            tracker.train_seconds = objects.monitor.train_seconds
            # Lightning logs float32, in which an accuracy of exactly 0.9 is below 0.9.
            if stopping.target and math.isclose(point.score, stopping.target, rel_tol=1e-6):
                point = point._replace(score=stopping.target)
            tracker.update_state(point, take_snapshot)
            return should_stop()

        with self.create_objects(request, tracker.seed, splits, device, precision) as objects:
            monitor = objects.fit_module(
                ValidationMonitor,
                self.get_logged_metric(request),
                stopping.validate_within_epoch and self.validate_within_epoch,
                report_validation,
            )
            if tests and tracker.curve:
                checkpoint = tracker.snapshot.checkpoint
                if checkpoint:  # None if the user's own callback ended the fit
                    state = torch.load(io.BytesIO(checkpoint), "cpu", weights_only=False)
                    objects.module.load_state_dict(state["state_dict"], strict=False)
                tracker.snapshot = Snapshot(
                    test_score=objects.compute_test_score(monitor.metric),
                    checkpoint=checkpoint if stopping.keep_weights else None,
                )

    def get_logged_metric(self, request: TrainingRequest) -> str:
        is_user_module = request.hyperparameters.model in self.module_references
        return request.stopping.metric if is_user_module else "val_score"

    @contextmanager
    def create_objects(
        self,
        request: TrainingRequest,
        seed: int,
        splits: TensorSplits | None,
        device: torch.device,
        precision: str,
    ) -> Iterator[SeedObjects]:
        """In a worker process: `seed_everything`, then construct the module, then the data."""
        hyperparameters = request.hyperparameters
        with self.enter_worker(), tempfile.TemporaryDirectory() as root_directory:
            factory, arguments = self.get_module_factory(request, seed, splits)
            lightning.pytorch.seed_everything(seed % 2**32, verbose=False)
            module = factory(**arguments)
            if isinstance(module, MetricClassifier):
                module.metric = request.stopping.metric
            package = get_lightning_package(type(module), "LightningModule")
            if package is None:
                raise ModelError(
                    f"{hyperparameters.model} returned {type(module).__name__}, "
                    "not a LightningModule"
                )
            if self.uses_splits:
                assert splits and request.epoch_sampler
                batch_size = dict(hyperparameters.arguments).get("data.batch_size")
                data = build_tensor_batches(
                    splits, request.epoch_sampler, batch_size or hyperparameters.batch_size, seed
                )
                datamodule = to_datamodule(data, package, hyperparameters.batch_size)
            else:
                datamodule = self.create_datamodule(hyperparameters, package)
            trainer_arguments = {
                "accelerator": device.type,
                "devices": [device.index] if device.type == "cuda" else 1,
                "precision": _TRAINER_PRECISIONS[precision],
                "max_epochs": request.stopping.max_epochs,
                "default_root_dir": root_directory,
            } | get_arguments(hyperparameters, "trainer")
            objects = SeedObjects(
                package,
                module,
                datamodule,
                arguments,
                isinstance(factory, type),
                trainer_arguments,
            )
            _validate_hooks(objects, hyperparameters.model)
            yield objects

    def get_module_factory(
        self, request: TrainingRequest, seed: int, splits: TensorSplits | None
    ) -> tuple[Callable[..., Any], dict[str, Any]]:
        hyperparameters = request.hyperparameters
        if hyperparameters.model not in self.module_references:
            layout = self.get_layout(hyperparameters)
            model_arguments = tuple(
                a for a in hyperparameters.arguments if a[0].startswith("model.")
            )
            arguments = asdict(replace(hyperparameters, arguments=model_arguments))
            return MetricClassifier, {
                "shape": layout.shape,
                "classes": len(layout.classes),
                "seed": seed,
                **arguments,
            }
        factory = load_reference(hyperparameters.model)
        return factory, self.get_constructor_arguments(hyperparameters, splits)

    def get_constructor_arguments(
        self, hyperparameters: Hyperparameters, splits: TensorSplits | None
    ) -> dict[str, Any]:
        """Return the `model.*` arguments, and the shape and class count if they are required."""
        arguments = get_arguments(hyperparameters, "model")
        if names := get_layout_parameter_names(load_reference(hyperparameters.model), arguments):
            if splits:
                values = (splits.shape, splits.classes)
            else:
                layout = self.get_layout(hyperparameters)
                values = (layout.shape, len(layout.classes))
            arguments |= dict(zip(names, values, strict=True))
        return arguments

    def create_datamodule(self, hyperparameters: Hyperparameters, package: ModuleType) -> Any:
        arguments = get_arguments(hyperparameters, "data")
        batch_size = arguments.get("batch_size", hyperparameters.batch_size)
        if self.data_reference:
            data = load_reference(self.data_reference)(**arguments)
            return to_datamodule(data, package, batch_size)
        if self.data is not None:
            return to_datamodule(copy_without_samples(self.data), package, batch_size)
        return None

    def get_layout(self, hyperparameters: Hyperparameters) -> DataLayout:
        key = tuple(get_arguments(hyperparameters, "data").items())
        if key not in self.layouts:
            lightning.pytorch.seed_everything(0, verbose=False)
            datamodule = self.create_datamodule(hyperparameters, lightning.pytorch)
            if not has_hook(datamodule, "val_dataloader"):
                raise ModelError(_NO_VALIDATION_LOADER)
            self.layouts[key] = infer_layout(datamodule)
        return self.layouts[key]

    @contextmanager
    def enter_worker(self) -> Iterator[None]:
        self.sources.pin_sources()
        for name in (
            "lightning.pytorch",
            "pytorch_lightning",
            "lightning.fabric",
            "lightning_fabric",
        ):
            logging.getLogger(name).setLevel(logging.ERROR)
        if sys.platform == "linux":
            # DataLoader workers: the default, forkserver, would rerun the caller's script.
            multiprocessing.set_start_method("fork", force=True)
        torch.backends.cudnn.deterministic = True
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except ModelError, TrainingError:
            raise
        except (Exception, SystemExit) as error:
            raise TrainingError(self.describe_error(error)) from error

    def describe_error(self, error: BaseException) -> str:
        """Return the error's type and message, with the innermost line of the user's code."""
        paths = {file.path: file.relative_path for file in self.sources.files.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        location = f" ({paths[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""
        return f"{type(error).__name__}: {error}{location}"

    def __getstate__(self) -> tuple[SourceSnapshot, bytes]:
        objects = {name: registered_objects[name] for name in self.sources.object_digests}
        return self.sources, cloudpickle.dumps((vars(self), objects))

    def __setstate__(self, state: tuple[SourceSnapshot, bytes]) -> None:
        """In a spawned worker, pin the sources before unpickling imports any of them."""
        state[0].pin_sources()
        attributes, objects = cloudpickle.loads(state[1])
        vars(self).update(attributes)
        registered_objects.update(objects)


_NO_VALIDATION_LOADER = (
    "the data has no validation loader: define val_dataloader, or pass (train, validation)"
)


def _validate_hooks(objects: SeedObjects, reference: str) -> None:
    for name in ("training_step", "validation_step", "configure_optimizers"):
        if not has_hook(objects.module, name):
            raise ModelError(f"{reference} does not define {name}")
    if not objects.has_loader("train_dataloader"):
        raise ModelError("the data has no training loader: define train_dataloader")
    if not objects.has_loader("val_dataloader"):
        raise ModelError(_NO_VALIDATION_LOADER)
