"""Run the example projects with Quickstudy installed from a wheel."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

ROOT = Path(__file__).resolve().parents[2]
BUDGET = ("--trials", "2", "--seeds", "1", "--final-seeds", "2", "--json")


@pytest.fixture(scope="module")
def installed_directory(tmp_path_factory):
    source, target = (tmp_path_factory.mktemp(name) for name in ("source", "installed"))
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "tests", "docs")
    shutil.copytree(ROOT, source, ignore=ignored, dirs_exist_ok=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--target", target, source], check=True)
    return target


@pytest.fixture
def run_example(workspace, installed_directory):
    """Copy an example, and run `search` there; then `check`, with `result` as its JSON."""

    def run(name, *arguments, check=""):
        shutil.copytree(ROOT / "examples" / name, workspace.path, dirs_exist_ok=True)
        code = f"""
import json
from contextlib import redirect_stdout, suppress
import quickstudy.study.cli.app as app
assert app.__file__.startswith({str(installed_directory)!r})
with open("result.json", "w") as output, redirect_stdout(output), suppress(SystemExit):
    app.main()
result = json.load(open("result.json"))
{check}
print(json.dumps(result))
"""
        process = subprocess.run(
            [sys.executable, "-P", "-c", code, "search", *map(str, arguments), *BUDGET],
            cwd=workspace.path,
            env=os.environ | {"PYTHONPATH": str(installed_directory)},
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert process.returncode == 0, process.stderr[-3000:]
        return json.loads(process.stdout)

    return run


def write_idx_files(directory):
    """Write scikit-learn's digits in Fashion-MNIST's format, so that nothing is downloaded."""
    directory.mkdir(parents=True)
    digits = load_digits()
    images = np.pad(np.kron(digits.images * 15, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2)))
    for prefix, part in (("train", slice(1500)), ("t10k", slice(1500, None))):
        for name, array in (("images-idx3", images[part]), ("labels-idx1", digits.target[part])):
            header = struct.pack(f">{array.ndim + 1}i", 2048 + array.ndim, *array.shape)
            (directory / f"{prefix}-{name}-ubyte").write_bytes(
                header + array.astype("u1").tobytes()
            )


def test_fashion_example(workspace, run_example):
    write_idx_files(workspace.path / "data" / "FashionMNIST" / "raw")
    check = """
import mlflow, numpy as np, torch
from myproject.module import LitClassifier
module = LitClassifier.load_from_checkpoint(result["model"]["checkpoint"]).eval()
mlflow.set_tracking_uri("sqlite:///mlflow.db")
x = torch.rand(3, 1, 28, 28)
outputs = mlflow.pyfunc.load_model(result["model"]["uri"]).predict(x.numpy())
assert np.allclose(outputs, module(x).detach())
"""
    result = run_example(
        "fashion",
        *("myproject.data:FashionData", "--model", "myproject.module:LitClassifier"),
        *("--param", "model.lr=1e-2:1e-1", "--param", "model.hidden_size=32,64,128"),
        *("--param", "data.augment=true,false", "--metric", "val_acc", "--target", 0.7),
        *("--max-epochs", 4),
        check=check,
    )
    assert result["best"]["reached"] == 2
    assert result["model"]["test_accuracy"] > 0.6
    (requirements,) = workspace.path.glob("mlruns/**/requirements.txt")
    assert "torchmetrics==" in requirements.read_text()
    assert "torchvision" not in requirements.read_text()  # only the data imports it


def test_housing_example(public, run_example):
    result = run_example(
        "housing",
        *("housing.py:HousingData", "--model", "housing.py:LitRegressor"),
        *("--param", f"data.path={public('california-housing/housing.csv.gz')}"),
        *("--param", "model.lr=1e-3:1e-2", "--metric", "val_rmse", "--mode", "min"),
        *("--objective", "score", "--max-epochs", 2),
    )
    assert 0.4 < result["best"]["score"] < 0.8  # predicting the mean gives 1.15


def test_finetune_example(workspace, run_example):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("timm")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:
        pytest.skip(f"the pretrained weights cannot be downloaded: {error}")
    rng = np.random.default_rng(0)
    for index in range(40):
        pixels = rng.integers(60, size=(32, 32, 3), dtype=np.uint8)
        pixels[:, :, index % 2] += 190
        (directory := workspace.path / "photos" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{index}.png")
    result = run_example(
        "finetune",
        *("finetune.py:ImageData", "--model", "finetune.py:LitFinetuner"),
        *("--param", "data.root=photos", "--param", "data.image_size=32"),
        *("--param", "data.batch_size=8", "--param", "model.num_classes=2"),
        *("--param", "model.lr=3e-3:1e-2", "--target", 0.85, "--max-epochs", 10),
        *("--final-epochs", 1),
    )
    assert result["best"]["reached"] == 2
    (requirements,) = workspace.path.glob("mlruns/**/requirements.txt")
    assert "timm==" in requirements.read_text()
