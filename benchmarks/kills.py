"""Kill a study at random moments, resume it each time, and count what was lost.

python benchmarks/kills.py [KILLS]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from audit import find_store_mismatches

CODES = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}
# After one of these lines, wait up to so many seconds: set-up, trials, confirmation, saving.
MOMENTS = [
    ("iris:", 1.5),
    ("trial ", 0.3),
    ("trial ", 0.3),
    ("Training ", 0.3),
    ("to save it", 0.7),
]


def start(directory: str, trials: int) -> subprocess.Popen[str]:
    command = [Path(sys.executable).with_name("quickstudy"), "search", "iris", "--json"]
    return subprocess.Popen(
        [*command, "--trials", str(trials)],
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finished(storage: str) -> dict[int, Any]:
    trials = optuna.load_study(study_name="iris", storage=storage).trials
    return {t.number: (t.params, t.state, t.value) for t in trials if t.state.is_finished()}


def kill(process: subprocess.Popen[str], rng: random.Random, moment: int) -> list[str]:
    (cue, pause), number = MOMENTS[moment], rng.choice(list(CODES))
    assert process.stderr
    next((line for line in process.stderr if cue in line or "to save it" in line), None)
    time.sleep(rng.uniform(0, pause))
    if process.poll() is not None:
        return ["it ended first"]
    with suppress(ProcessLookupError):
        rng.choice([os.kill, os.killpg])(process.pid, number)
    out, err = process.communicate()  # returns once every child has closed its pipes too
    if out:
        return ["it ended first"]
    faults = [] if process.returncode == CODES[number] else [f"exit code {process.returncode}"]
    return faults + ([err] if "Traceback" in err else [])


def run_random_kills(kills: int) -> dict[str, Any]:
    rng, seen, faults, total, landed = random.Random(0), {}, [], 0, 0
    with (
        tempfile.TemporaryDirectory() as directory,
        tempfile.TemporaryDirectory() as undisturbed_directory,
    ):
        storage = f"sqlite:///{directory}/optuna.db"
        while landed < kills:
            total += 4
            found = kill(start(directory, total), rng, total // 4 % len(MOMENTS) - 1)
            if found != ["it ended first"]:
                landed, faults = landed + 1, faults + found
            seen = finished(storage) | seen  # as each was first seen
        for workspace in (directory, undisturbed_directory):
            out, err = start(workspace, total).communicate()
            faults += [] if out else [err]
        end, undisturbed = (
            finished(storage),
            finished(f"sqlite:///{undisturbed_directory}/optuna.db"),
        )
        return {
            "kills": kills,
            "trials": len(end),
            "lost or changed": sum(end.get(number) != trial for number, trial in seen.items()),
            "doubled": len(end) - len({str(params) for params, _, _ in end.values()}),
            "same as an undisturbed study": end == undisturbed and len(end) == total,
            "faults": faults
            + find_store_mismatches(storage, f"sqlite:///{directory}/mlflow.db", "iris"),
        }


if __name__ == "__main__":
    print(json.dumps(run_random_kills(int(sys.argv[1]) if sys.argv[1:] else 30)))
