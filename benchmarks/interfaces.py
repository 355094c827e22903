"""Every command and Python call, on a small made-up input and on one ten times as large.

python benchmarks/interfaces.py
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from commands import PROGRAM, TimedRun, run_timed
from PIL import Image, ImageDraw

NETWORK = """from torch import nn
def build(shape, classes):
    layers = nn.Linear(shape[0], 48), nn.BatchNorm1d(48), nn.GELU(), nn.Linear(48, classes)
    return nn.Sequential(*layers)
"""
PYTHON = """import pandas as pd
from quickstudy.study import predict, search
frame = pd.read_csv("rows.csv")
search(frame, label="kind", name="python", trials=10, quiet=True)
predict("python", frame)
"""
CASES = {
    "`data`, table": "data rows.csv",
    "`data`, wide table": "data wide.csv",
    "`data`, color images": "data images",
    "`train`, own network, batch 16, 30 seeds": (
        "train rows.csv --model net.py:build --batch-size 16 --seeds 30"
    ),
    "`train`, wide table, batch 256, 3 seeds": (
        "train wide.csv --batch-size 256 --seeds 3 --max-epochs 10"
    ),
    "`search`, table, 30 trials": "search rows.csv",
    "`search`, color images, 5 trials of 4 seeds": (
        "search images --trials 5 --seeds 4 --max-epochs 10"
    ),
    "`search` again, finished": "search rows.csv",
    "`predict`, table": "predict rows rows.csv",
    "`predict`, color images": "predict images images",
    "`evaluate`, table": "evaluate rows rows.csv",
    "`export`, ONNX": "export rows --format onnx --out rows.onnx",
    "`compare`, table, 2 optimizers, 10 trials each": (
        "compare rows.csv --by optimizer --optimizer sgd,adam --trials 10 --name comparison"
    ),
    "`report`": "report rows",
    "`list`": "list",
    "`delete`": "delete images --yes",
}


def _write_table(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=rows)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(3, columns))[kind] * 3.5 / columns**0.5
    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    frame.assign(kind=np.array(["a", "b", "c"])[kind]).to_csv(path, index=False)


def make_inputs(directory: Path, scale: int) -> None:
    """3,000 x 20 and 1,000 x 200 cells, and 400 images; `scale` times as many of each."""
    _write_table(directory / "rows.csv", 3000 * scale, 20)
    _write_table(directory / "wide.csv", 1000, 200 * scale)
    (directory / "net.py").write_text(NETWORK)
    rng = np.random.default_rng(0)
    for number in range(400 * scale):
        image = Image.fromarray(rng.integers(128, size=(48, 64, 3), dtype=np.uint8))
        corner, color = rng.integers(30, size=2), ("orange", "teal")[number % 2]
        ImageDraw.Draw(image).ellipse([*corner, *(corner + 16)], color)
        (directory / "images" / color).mkdir(parents=True, exist_ok=True)
        image.save(directory / "images" / color / f"{number}.jpg")


def _time_ui(directory: str) -> TimedRun:
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([PROGRAM, "ui", "rows"], cwd=directory, text=True, **pipes) as process:
        assert process.stdout
        next(line for line in process.stdout if "http://" in line)
        seconds = time.perf_counter() - start
        process.send_signal(signal.SIGINT)
        process.communicate()
    return TimedRun(seconds, 0, "")


def time_commands(scale: int) -> Iterator[tuple[str, TimedRun]]:
    with tempfile.TemporaryDirectory() as directory:
        make_inputs(Path(directory), scale)
        yield "`--help`", run_timed(directory, "--help")
        for title, command in CASES.items():
            yield title, run_timed(directory, *command.split())
        yield "`ui`, until it prints its links", _time_ui(directory)
        yield (
            "Python `search`, 10 trials, and `predict`",
            run_timed(directory, "-c", PYTHON, program=sys.executable),
        )


if __name__ == "__main__":
    print("| | Small | Ten times as large |")
    for (title, small), (_, large) in zip(time_commands(1), time_commands(10), strict=True):
        cells = [
            f"{each.seconds:.1f} s" + (f", {each.gigabytes:.2f} GB" if each.gigabytes else "")
            for each in (small, large)
        ]
        print(f"| {' | '.join([title, *cells])} |", flush=True)
