"""The time and size of a report on 1,000 trials: `python benchmarks/report.py`.

A real search on a few shapes gives 20 trials. These are stored again, each time with another
learning rate and mix, until the study holds 1,000. The time is that of the whole `quickstudy
report` command, imports included. Exits with 1 if a goal is missed.
"""

import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from optuna.trial import create_trial

from quickstudy.study.storage.study_storage import PARAMS_ATTR, RESULT_ATTR, StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls

TRIALS, REPEATS = 1000, 3
MAX_SECONDS, MAX_MEGABYTES = 10, 10
STORES = ["--storage", "sqlite:///optuna.db", "--tracking-uri", "sqlite:///mlflow.db"]
SEARCH = "search --trials 20 --samples 300 --width 8 --target 0.75 --max-epochs 30"


def time_command(directory: Path, command: str) -> float:
    """Run `command` in `directory` and return its wall time in seconds."""
    program = shutil.which("quickstudy", path=Path(sys.executable).parent) or "quickstudy"
    start = time.perf_counter()
    subprocess.run(
        [program, *command.split(), *STORES], cwd=directory, check=True, capture_output=True
    )
    return time.perf_counter() - start


def fill_study(directory: Path) -> None:
    rng = random.Random(0)
    with StudyStorage.open(
        resolve_storage_urls(f"sqlite:///{directory / 'optuna.db'}"), None
    ) as storage:
        snapshot, real = storage.load_snapshot(), list(storage.get_frozen_trials())
        for number in range(len(real), TRIALS):
            trial = real[number % len(real)]
            result = snapshot.results[trial.number]
            lr = float(result.params["lr"]) * rng.uniform(0.7, 1.4)
            params = result.params | {"lr": float(f"{lr:.3g}"), "mix": round(rng.random(), 3)}
            changes = {"params": params, "started": result.started + 100 * number}
            stored = result.model_copy(update=changes).model_dump(exclude_defaults=True)
            copy = create_trial(
                state=trial.state,
                value=trial.value,
                params=trial.params,
                distributions=trial.distributions,
                user_attrs=trial.user_attrs,
                system_attrs={PARAMS_ATTR: params, RESULT_ATTR: stored},
            )
            storage.database.create_new_trial(storage.id, copy)
        assert snapshot.outcome and len(storage.load_snapshot().results) == TRIALS
        storage.set_attr("outcome", snapshot.outcome.model_copy(update={"trials": TRIALS}))


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        time_command(directory, SEARCH)
        fill_study(directory)
        seconds = statistics.median(time_command(directory, "report") for _ in range(REPEATS))
        megabytes = (directory / "shapes-report.html").stat().st_size / 1e6
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(
        f"Report on {TRIALS:,} trials, median of {REPEATS}: {seconds:.1f} s (goal {MAX_SECONDS}), "
        f"{megabytes:.1f} MB (goal {MAX_MEGABYTES})"
    )
    return int(seconds >= MAX_SECONDS or megabytes >= MAX_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
