"""How long users' data takes to read, and in how much memory: `python benchmarks/reading.py`.

Each case runs in a fresh process, from the first import to the three splits. The files were
just written, so they are in the system's cache. Exits with 1 if a goal is missed. Linux and macOS.
"""

import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pandas as pd
lazy from PIL import Image

lazy from quickstudy.data.options import DataOptions
lazy from quickstudy.data.sources import load


def write_images(root: Path, count: int) -> Path:
    """Colour PNGs of 64x64 in ten classes, so that each one is also reduced."""
    rng = np.random.default_rng(0)
    for index in range(count):
        directory = root / f"class {index % 10}"
        directory.mkdir(exist_ok=True)
        blobs = Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8))
        blobs.resize((64, 64)).save(directory / f"{index}.png", compress_level=1)
    return root


def write_table(root: Path, count: int) -> Path:
    """A CSV of 20 columns: 15 of decimals (one with gaps), 2 of counts, 2 of words, the label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 20, (count, 15)).round(4)).add_prefix("measure ")
    frame.loc[rng.random(count) < 0.05, "measure 0"] = np.nan
    frame[["visits", "age"]] = rng.integers(100, size=(count, 2))
    frame["region"] = rng.choice(["north", "east", "south", "west"], count)
    frame["member"] = rng.choice(["yes", "no"], count)
    frame["label"] = rng.choice(["stayed", "left", "paused"], count)
    frame.to_csv(root / "table.csv", index=False)
    return root / "table.csv"


def write_wide_table(root: Path, count: int) -> Path:
    """A CSV of 2,000 columns of decimals, and the label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 2000)).round(4)).add_prefix("gene ")
    frame.assign(label=rng.choice(["a", "b"], count)).to_csv(root / "table.csv", index=False)
    return root / "table.csv"


def measure_load(path: Path) -> tuple[int, float, float]:
    """Return the sample count, the seconds, and the process's peak memory in GB."""
    start = time.perf_counter()
    samples = sum(len(split.y) for split in load(DataOptions(data=str(path))).splits)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return samples, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def call_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


CASES = [  # description, writer, full size, and the maximum seconds and GB at that size
    ("images", write_images, 10_000, 5, None),
    ("rows of 20 columns", write_table, 1_000_000, 10, 1.5),
    ("rows of 2,000 columns", write_wide_table, 1_000, 2, None),
]


def main() -> int:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = False
    for description, write, full_size, max_seconds, max_memory in CASES:
        for count in (full_size // 10, full_size):
            with tempfile.TemporaryDirectory() as root:
                path = call_in_new_process(write, Path(root), count)
                samples, seconds, memory = call_in_new_process(measure_load, path)
            line = f"{samples:>9,} {description:<21} {seconds:5.2f} s {memory:5.2f} GB"
            if count == full_size:
                met = seconds < max_seconds and (max_memory is None or memory < max_memory)
                goal = f"{max_seconds} s" + (f" and {max_memory} GB" if max_memory else "")
                line += f"  goal: under {goal}, {'met' if met else 'MISSED'}"
                missed |= not met
            print(line, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
