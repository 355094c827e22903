"""The data sets and targets that the search benchmarks share."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "benchmarks"
PUBLIC = Path(os.environ.get("QUICKSTUDY_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist

TASKS: dict[str, dict[str, Any]] = {
    "shapes": {"data": "shapes"},
    "digits": {"data": "digits"},
    "adult": {
        "data": str(PUBLIC / "adult" / "adult-train.csv.gz"),
        "label": "target",
        "target": 0.85,
    },
    "fashion": {"data": str(CACHE / "fashion.npz"), "target": 0.85},
    "fashion-full": {"data": str(CACHE / "fashion-full.npz")},
    "wine": {"data": str(PUBLIC / "wine-quality" / "winequality-red.csv"), "target": 0.58},
}


def read_fashion_mnist(split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Return the images and labels of "train" or of the test split, "t10k"."""
    images, labels = (
        gzip.decompress((FASHION_MNIST / f"{split}-{name}-ubyte.gz").read_bytes())
        for name in ("images-idx3", "labels-idx1")
    )
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return x, np.frombuffer(labels, np.uint8, offset=8)


def is_available(task: str) -> bool:
    """Return whether the task's data is there. Writes the Fashion-MNIST files on first use."""
    path = Path(TASKS[task]["data"])
    if task.startswith("fashion") and FASHION_MNIST.exists() and not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        (x, y), (x_test, y_test) = read_fashion_mnist(), read_fashion_mnist("t10k")
        if task == "fashion":
            np.savez(path, x=x[:12_000], y=y[:12_000])
        else:
            splits = {"x_train": x[:50_000], "x_val": x[50_000:], "x_test": x_test}
            np.savez(path, **splits, y_train=y[:50_000], y_val=y[50_000:], y_test=y_test)
    return task in ("shapes", "digits") or path.exists()


def get_search_arguments(task: str) -> list[str]:
    options = dict(TASKS[task])
    return ["search", options.pop("data"), *(f"--{k}={v}" for k, v in options.items()), "--json"]


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
