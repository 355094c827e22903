"""Time one seed of examples/fashion under Quickstudy's back end, against a bare `Trainer.fit`.

    python benchmarks/lightning_overhead.py --root DIRECTORY_FOR_FASHION_MNIST

Each variant constructs the module and the data and trains for the same epochs, on one thread. The
variants alternate, and the script prints each one's median CPU time.
"""

import argparse
import logging
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from lightning.pytorch import Trainer, seed_everything

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import EarlyStoppingTracker, StoppingConfig
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.user_code.backend import LightningBackend
from quickstudy.models.user_code.references import load_reference
from quickstudy.models.user_code.source_snapshot import SourceSnapshot

EXAMPLE_DIRECTORY = Path(__file__).resolve().parents[1] / "examples" / "fashion"
MODEL, DATA = "myproject.module:LitClassifier", "myproject.data:FashionData"


def fit_bare(root: str, epochs: int, seed: int) -> None:
    seed_everything(seed, verbose=False)
    module, datamodule = load_reference(MODEL)(), load_reference(DATA)(root)
    Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    ).fit(module, datamodule=datamodule)


def fit_with_backend(validate_within_epoch: bool, root: str, epochs: int, seed: int) -> None:
    stopping = StoppingConfig(
        target=1.0, metric="val_acc", max_epochs=epochs, validate_within_epoch=validate_within_epoch
    )
    hyperparameters = Hyperparameters(model=MODEL, arguments=(("data.root", root),))
    request = TrainingRequest(hyperparameters, None, (seed,), stopping)
    tracker = EarlyStoppingTracker(seed, stopping)
    LightningBackend(SourceSnapshot(), (MODEL,), DATA).fit_seed(
        request, tracker, lambda: not tracker.is_active, None, torch.device("cpu"), "auto"
    )
    assert tracker.stop_epoch == epochs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    sys.path.insert(0, str(EXAMPLE_DIRECTORY))
    variants: dict[str, Callable[[str, int, int], None]] = {
        "bare Trainer.fit": fit_bare,
        "Quickstudy, same validation schedule": partial(fit_with_backend, False),
        "Quickstudy, validation within the epoch": partial(fit_with_backend, True),
    }
    fit_bare(arguments.root, 1, 0)  # imports and downloads
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for seed in range(arguments.seeds):
        for name, fit in variants.items():
            start = time.process_time()
            fit(arguments.root, arguments.epochs, seed)
            seconds[name].append(time.process_time() - start)
    baseline = statistics.median(seconds["bare Trainer.fit"])
    for name, values in seconds.items():
        median = statistics.median(values)
        print(
            f"{name}: {median:.2f} s ({min(values):.2f} to {max(values):.2f}), "
            f"{median / baseline - 1:+.1%}"
        )


if __name__ == "__main__":
    main()
