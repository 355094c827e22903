import io

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from quickstudy.study import predict, search, train

QUICK = ("--trials", 2, "--seeds", 2, "--final-seeds", 2, "--max-epochs", 10, "--json")


@pytest.fixture
def current_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.tracking)
    return workspace


def make_table(rows=200):
    rng = np.random.default_rng(0)
    kind = rng.choice(["=A1", "-1"], rows)
    frame = pd.DataFrame(
        {"size": rng.normal(4 * (kind == "-1")), "count": rng.integers(9, size=rows)}
    )
    frame["colour"], frame["kind"] = rng.choice(["red", "blue"], rows), kind
    frame.loc[::17, ["count", "colour"]] = None
    return frame


def test_predict_and_mlflow_agree_on_a_table(current_workspace):
    make_table().to_csv("t.csv", index=False)
    uri = current_workspace("search", "t.csv", "--label", "kind", *QUICK).json["model"]["uri"]
    make_table().iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    predictions = pd.DataFrame(current_workspace("predict", "t", "new.csv", "--json").json)
    model = mlflow.pyfunc.load_model(uri)
    pd.testing.assert_frame_equal(
        model.predict(pd.read_csv("t.csv")), predictions[["label", "probability"]]
    )
    assert (predictions["label"] == make_table()["kind"]).mean() > 0.9
    assert model.metadata.signature.inputs.input_names() == ["size", "count", "colour"]
    assert not [
        path for path in current_workspace.path.rglob("*") if path.suffix in (".pkl", ".pt", ".pth")
    ]

    printed = pd.read_csv(io.StringIO(current_workspace("predict", "t", "new.csv").out))
    assert set(printed["label"]) == {"'=A1", "-1"}
    evaluation = current_workspace("evaluate", "t", "new.csv", "--json").json
    assert evaluation["accuracy"] == (predictions["label"] == make_table()["kind"]).mean()
    assert np.sum(evaluation["confusion"]) == evaluation["samples"] == 200
    make_table().drop(columns="size").to_csv("less.csv", index=False)
    command = current_workspace("predict", "t", "less.csv")
    assert command.code == 2 and "size" in command.err


def test_custom_image_network_is_saved_with_its_source(current_workspace):
    rng = np.random.default_rng(0)
    for number in range(80):
        pixels = rng.integers(100, size=(9, 12, 3)).astype(np.uint8)
        pixels[..., number % 2] += 150
        (directory := current_workspace.path / "pics" / ("red", "green")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels).save(directory / f"{number}.png")
    (network := current_workspace.path / "net.py").write_text(
        "from torch import nn\n"
        "def build(shape, classes):\n"
        "    layers = nn.Conv2d(shape[0], 4, 3), nn.BatchNorm2d(4), nn.Flatten()\n"
        "    return nn.Sequential(*layers, nn.LazyLinear(classes))\n"
    )
    uri = current_workspace("search", "pics", "--model", "net.py:build", *QUICK).json["model"][
        "uri"
    ]
    network.unlink()
    predictions = pd.DataFrame(current_workspace("predict", "pics", "pics", "--json").json)
    assert (
        all(row.label in row.input for row in predictions.itertuples()) and len(predictions) == 80
    )
    model = mlflow.pyfunc.load_model(uri)
    arrays = pd.Series([np.asarray(Image.open(path)) for path in predictions["input"]])
    for images in (predictions["input"].tolist(), arrays):
        pd.testing.assert_frame_equal(model.predict(images), predictions[["label", "probability"]])


def test_python_api_accepts_frames_and_tensors(current_workspace, capfd):
    frame, quick = make_table(), {"seeds": 2, "quiet": True}
    search_result = search(frame, label="kind", name="frame", trials=3, final_seeds=2, **quick)
    assert search_result.best.reached == 2 and search_result.report.exists()
    assert (predict("frame", frame)["label"] == frame["kind"]).mean() > 0.9

    x, y = torch.tensor(frame[["size"]].to_numpy()), torch.tensor(frame["kind"] == "-1").long()
    assert train((x, y), lr=0.01, **quick).result.reached == 2
    output, errors = capfd.readouterr()
    assert (output, errors) == ("", "Imputed missing cells: 12 in 'count', 12 in 'colour'.\n")


@pytest.mark.parametrize(
    ("file", "has_best_trial"),
    [
        ("iris-uci/iris.data", True),
        ("penguins/penguins.csv", True),
        ("wine-quality/winequality-red.csv", False),
    ],
)
def test_public_tables_run_unedited(workspace, public, file, has_best_trial):
    command = workspace(
        "search", public(file), "--trials", 3, "--seeds", 2, "--max-epochs", 30, "--json"
    )
    assert bool(command.json["best"]) == has_best_trial and "label" in command.err
