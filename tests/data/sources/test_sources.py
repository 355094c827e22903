import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_iris

from quickstudy.data.errors import DataError
from quickstudy.data.inspection.summary import describe_dataset

PIXELS = np.random.default_rng(0).integers(256, size=(20, 6, 5, 3), dtype=np.uint8)
LABELS = np.arange(20) % 2


@pytest.mark.parametrize(
    ("name", "loader", "max_pixel_value"), [("iris", load_iris, 1), ("digits", load_digits, 16)]
)
def test_builtin_datasets_match_scikit_learn(load_dataset, name, loader, max_pixel_value):
    x, y = loader(return_X_y=True)
    dataset = load_dataset(name, scaling="none")
    assert sum(len(split.y) for split in dataset.splits) == len(y)
    for split in dataset.splits:
        assert np.allclose(split.x.reshape(len(split.y), -1) * max_pixel_value, x[split.origin - 1])
        assert np.array_equal(split.y, y[split.origin - 1])


def test_arrays_tensors_and_frames_agree(load_dataset, birds):
    x, y = birds[["wing", "mass"]], birds["species"]
    pairs = [(x, y), (x.to_numpy(), y.tolist()), (torch.tensor(x.to_numpy()), y.to_numpy())]
    assert {load_dataset(pair).fingerprint for pair in pairs} == {
        load_dataset(x.assign(label=y)).fingerprint
    }


def test_channels_may_come_first_or_last(load_dataset):
    last = load_dataset((PIXELS, LABELS))
    first = load_dataset((torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255, torch.tensor(LABELS)))
    assert last.shape == (3, 6, 5)
    assert np.allclose(last.train.x, first.train.x, atol=1e-5)
    assert np.array_equal(last.preprocessor.restore_pixels(last.test.x), PIXELS[last.test.origin])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("irsi", {}, "no such file or .*: 'irsi'"),
        ("iris", {"noise": 0.1}, "--noise does not apply to iris"),
        ("iris", {"extra": "gone.csv"}, "--extra: no such file"),
        (PIXELS, {}, "a DataFrame or an"),
        ((PIXELS, LABELS[1:]), {}, "x has 20 samples, but y has 19"),
        ((PIXELS, np.eye(2)[LABELS]), {}, "one class for each sample"),
        ((PIXELS, LABELS * 0), {}, "two or more classes"),
        (([[1, 2], [3]], [0, 1]), {}, "share one shape"),
        ((np.where(PIXELS > 9, PIXELS, np.nan), LABELS), {}, "NaN"),
    ],
)
def test_bad_input_is_explained(load_dataset, data, options, message):
    with pytest.raises(DataError, match=message):
        load_dataset(data, **options)


def test_dataset_summary(load_dataset, birds):
    birds.loc[:19, "species"] = "finch"
    found = json.loads(json.dumps(describe_dataset(load_dataset(birds)).model_dump()))
    assert (found["samples"], found["classes"]) == (40, {"finch": 30, "robin": 10})
    assert found["splits"] == {"train": 24, "validation": 8, "test": 8}
    assert (found["shape"], found["baseline"]) == ([6], 0.75)
    assert found["columns"][-1] == {"name": "species", "fate": "label"}
    assert found["small_validation"]
    assert "only 8 samples" in found["notes"][-1]
    assert not describe_dataset(load_dataset("shapes", samples=200)).model_dump()[
        "small_validation"
    ]


def test_images_load_without_heavy_imports(write_images):
    script = """
import sys
from quickstudy.data.options import DataOptions
assert "numpy" not in sys.modules
from quickstudy.data import prediction_inputs, sources
from quickstudy.data.inspection import contact_sheet, image_export, summary
sources.load(DataOptions(samples=20))
sources.load(DataOptions(data=sys.argv[1]))
print(*sys.modules)
"""
    modules = subprocess.check_output(
        [sys.executable, "-c", script, write_images("a", "b")], text=True
    )
    assert not set(modules.split()) & {"pandas", "sklearn", "torch", "optuna", "mlflow"}
