"""Search examples/fashion with Quickstudy, and with hand-written Optuna and its pruning callback.

    pip install optuna-integration
    python benchmarks/lightning_search.py --root DIRECTORY_FOR_FASHION_MNIST

Both minimize the epochs to the target over the same space, in a process of their own. Each best
configuration is then judged by `quickstudy train` on seeds that neither search used.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

lazy import optuna
lazy from lightning.pytorch import Trainer, seed_everything
lazy from lightning.pytorch.callbacks import EarlyStopping
lazy from optuna_integration import PyTorchLightningPruningCallback

PROJECT = Path(__file__).resolve().parents[1] / "examples" / "fashion" / "myproject"
SPACE = {"model.lr": "1e-4:1e-1", "model.hidden_size": "32,64,128", "data.augment": "true,false"}
TARGET, MAX_EPOCHS = 0.85, 10


def search_with_optuna(root: str, trial_count: int, seed: int) -> dict[str, Any]:
    """TPE, the median pruner, one seed for each trial, and four validations in each epoch."""
    sys.path.insert(0, str(PROJECT.parent))
    from myproject.data import FashionData
    from myproject.module import LitClassifier

    def evaluate_trial(trial: optuna.Trial) -> float:
        seed_everything(1000 * seed + trial.number, verbose=False)
        module = LitClassifier(
            lr=trial.suggest_float("model.lr", 1e-4, 1e-1, log=True),
            hidden_size=trial.suggest_categorical("model.hidden_size", [32, 64, 128]),
        )
        data = FashionData(root, augment=trial.suggest_categorical("data.augment", [True, False]))
        trainer = Trainer(
            max_epochs=MAX_EPOCHS,
            val_check_interval=0.25,
            callbacks=[
                PyTorchLightningPruningCallback(trial, "val_acc"),
                EarlyStopping("val_acc", mode="max", stopping_threshold=TARGET, patience=10**6),
            ],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        )
        trainer.fit(module, datamodule=data)
        # The pruner compares val_acc, so the study maximizes.
        return -trainer.global_step / trainer.num_training_batches

    warnings.simplefilter("ignore")
    seed_everything(seed, verbose=False)  # imports Lightning, which resets its logger's level
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(evaluate_trial, trial_count)
    return study.best_params


def run_command(*arguments: Any) -> tuple[Any, float]:
    """Run Python in a new directory that holds the project. Return its JSON and the seconds."""
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / PROJECT.name).symlink_to(PROJECT)
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        output = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, check=True).stdout
        return json.loads(output), time.perf_counter() - start


def run_quickstudy(command: str, params: dict[str, Any], *flags: Any) -> tuple[Any, float]:
    return run_command(
        *("-c", "from quickstudy.study.cli.app import main; main()", command),
        *("myproject.data:FashionData", "--model", "myproject.module:LitClassifier"),
        *(f"--param={name}={value}" for name, value in params.items()),
        *("--metric", "val_acc", "--target", TARGET, "--max-epochs", MAX_EPOCHS, "--json", *flags),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--judge-seeds", type=int, default=10)
    parser.add_argument("--optuna-only", action="store_true", help="print its best params as JSON")
    arguments, search_flags = parser.parse_known_args()  # the rest goes to `quickstudy search`
    if arguments.optuna_only:
        print(json.dumps(search_with_optuna(arguments.root, arguments.trials, arguments.seed)))
        return
    root = {"data.root": arguments.root}
    flags = ("--trials", arguments.trials, "--seed", arguments.seed)
    result, seconds = run_quickstudy("search", SPACE | root, *flags, *search_flags)
    searches = {
        "Quickstudy": ((result["best"] or result["nearest"])["params"], seconds),
        "Optuna": run_command(
            Path(__file__).resolve(), "--optuna-only", "--root", arguments.root, *flags
        ),
    }
    for name, (params, seconds) in searches.items():
        best = {key: params[key] for key in SPACE}
        judge_flags = ("--seeds", arguments.judge_seeds, "--seed", 999)
        judged, _ = run_quickstudy("train", best | root, *judge_flags)
        print(
            f"{name}: {seconds:.0f} s, {judged['epochs']:.2f} epochs {judged['interval']}, {best}"
        )


if __name__ == "__main__":
    main()
