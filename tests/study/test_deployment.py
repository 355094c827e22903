"""The saved model outside a search: MLflow's pyfunc and server, evaluation, exports, backbones."""

import base64
import json
import os
import subprocess
import sys
import zipfile

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.pyfunc import scoring_server
from PIL import Image

from quickstudy.data.errors import DataError
from quickstudy.data.images import backbone
from quickstudy.data.options import DataOptions
from quickstudy.data.sources import load
from quickstudy.models.classifier import Classifier
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import build_network
from quickstudy.study.errors import InputError
from quickstudy.study.predictor import Predictor, compute_probabilities
from quickstudy.study.workflows.evaluate import evaluate_model
from quickstudy.study.workflows.export import export_model
from quickstudy.study.workflows.inference import predict_files, predict_in_memory
from quickstudy.study.workflows.model_staging import stage_model
from quickstudy.study.workflows.predict import Predictions

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(30, 9, 8, 3), dtype=np.uint8)
LABELS = np.arange(30) % 3
TABLE = pd.DataFrame(
    {
        "size": RNG.normal(size=30).round(3),
        "count": [*RNG.integers(9, size=29), np.nan],
        "colour": RNG.choice(["red", "blue"], 30),
        "label": LABELS,
    }
)


def build_predictor(data, model="mlp", loss="cross_entropy", **options):
    """Return the dataset, and a predictor with untrained weights."""
    if isinstance(data, os.PathLike):
        dataset = load(DataOptions(data=str(data), **options))
    else:
        dataset = load(DataOptions(**options), data)
    hyperparameters = Hyperparameters(model=model, loss=loss, width=4)
    weights = build_network(hyperparameters, dataset.shape, len(dataset.classes), 0).state_dict()
    return dataset, Predictor(hyperparameters, dataset.classes, dataset.preprocessor, weights)


def package(predictor, directory):
    directory.mkdir(exist_ok=True)
    with stage_model(predictor) as model_package:
        return model_package(directory)


def load_pyfunc(predictor, directory):
    return mlflow.pyfunc.load_model(package(predictor, directory))


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for index, (pixels, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        (root / "abc"[label]).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(root / "abc"[label] / f"{index}.png")
    return root


@pytest.fixture
def tiny_backbone(tmp_path, monkeypatch):
    """A random timm model in a local directory, with an empty feature cache."""
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_model

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(backbone, "_loaded_backbones", {})
    (directory := tmp_path / "backbone").mkdir()
    torch.manual_seed(0)
    save_model(timm.create_model("test_resnet", num_classes=2), directory / "model.safetensors")
    pretrained_config = {"input_size": [3, 32, 32], "crop_pct": 1.0, "classifier": "fc"}
    config = {"architecture": "test_resnet", "num_classes": 2, "pretrained_cfg": pretrained_config}
    (directory / "config.json").write_text(json.dumps(config))
    return f"local-dir:{directory}"


COLUMN_VALUES = [
    ["8.250", "1.125", "12.500,5", "3", "", "0,5"],
    ["1,234", "1,234.5", "7", "0.25", "NA", "999999"],
    ["01", "1", "002", "10", "7A"],
    ["True", "False", ""],
    ["male", "Female", "MALE", "", "other"],
    ["01/02/2024", "25/03/2024", "03/04/2023", ""],
    ["08:30", "23:59", "00:01"],
    ["0", "1", "2", "3+"],
]


@settings(max_examples=8)
@given(
    columns=st.lists(st.sampled_from(COLUMN_VALUES), min_size=1, max_size=3),
    seed=st.integers(0, 99),
    positions=st.lists(st.integers(0, 29), min_size=1, max_size=4, unique=True),
)
def test_every_interface_preprocesses_any_rows_as_training_did(
    tmp_path_factory, columns, seed, positions
):
    directory, rng = tmp_path_factory.mktemp("rows"), np.random.default_rng(seed)
    frame = pd.DataFrame({"size": rng.permutation(60)[:40] * 7})
    for index, values in enumerate(columns):
        frame[f"c{index}"] = rng.permutation(np.resize(values, 40))
    frame.assign(label=np.arange(40) % 2).to_csv(directory / "a.csv", sep=";", index=False)
    dataset, predictor = build_predictor(directory / "a.csv", keep=tuple(frame))
    x = np.concatenate([split.x for split in dataset.splits])[positions]
    lines = np.concatenate([split.origin for split in dataset.splits])[positions]
    expected = compute_probabilities(predictor, x).max(1)

    rows = frame.iloc[lines - 2]
    rows.to_csv(directory / "b.csv", sep=";", index=False)
    for predictions in (
        predict_files(predictor, [directory / "b.csv"], "utf-8"),
        predict_in_memory(predictor, rows),
        load_pyfunc(predictor, directory).predict(rows),
    ):
        assert np.allclose(predictions["probability"], expected, atol=1e-6)


def test_labels_keep_their_type_and_imputed_cells_are_counted(capsys):
    _, predictor = build_predictor(TABLE)
    rows = TABLE.tail(2).assign(colour=["red", "green"])
    predictions = predict_in_memory(predictor, rows, with_probabilities=True)
    assert (predictions["label"].dtype.kind, list(predictions.index)) == ("i", [28, 29])
    for row in predictions.itertuples():
        assert sum(row.probabilities.values()) == pytest.approx(1)
        assert row.probabilities[str(row.label)] == row.probability
    error = capsys.readouterr().err
    assert "1 in 'count'" in error and "row 29: green" in error


def test_csv_has_a_column_for_each_class(image_directory):
    _, predictor = build_predictor(image_directory)
    text = str(Predictions(predict_files(predictor, [image_directory], "utf-8", True)))
    assert text.startswith("input,label,probability,probability_a,probability_b,probability_c\n")
    assert {line.count(",") for line in text.splitlines()} == {5}


def test_nan_probability_names_its_row():
    _, predictor = build_predictor(TABLE)
    predictor.network.register_forward_hook(lambda _, x, logits: logits / (x[0][:, :1] < 0))
    with pytest.raises(InputError, match="row second: the model's probabilities are NaN"):
        predict_in_memory(predictor, TABLE[:2].assign(size=[-2, 2]).set_axis(["first", "second"]))


@pytest.mark.parametrize("x", [PIXELS, PIXELS[:, 0, :, 0] / 7], ids=["images", "rows"])
def test_mlflow_model_accepts_the_arrays_it_was_trained_on(tmp_path, x):
    _, predictor = build_predictor((x, LABELS))
    model, expected = load_pyfunc(predictor, tmp_path), predict_in_memory(predictor, x)
    for inputs in (x, pd.DataFrame(x.reshape(30, -1)), x.tolist()):
        pd.testing.assert_frame_equal(model.predict(inputs), expected)


def test_mlflow_evaluate_scores_the_labels(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(workspace.path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.tracking)
    _, predictor = build_predictor(TABLE)
    uri = str(package(predictor, tmp_path))
    result = mlflow.models.evaluate(
        uri, TABLE, targets="label", model_type="classifier", evaluators="classifier"
    )
    assert result.metrics["accuracy_score"] == evaluate_model(predictor, TABLE).accuracy


def test_server_takes_base64_and_opens_no_path(image_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "")  # restores what `init` sets
    monkeypatch.delenv("_MLFLOW_IS_IN_SERVING_ENVIRONMENT")
    model = load_pyfunc(build_predictor(image_directory)[1], tmp_path)
    path = image_directory / "a/0.png"
    expected = model.predict([str(path)]).to_dict("records")
    client = TestClient(scoring_server.init(model))
    for build_payload in (
        lambda image: {"inputs": [image]},
        lambda image: {"inputs": image},
        lambda image: {"instances": [{"image": image}]},
        lambda image: {"dataframe_split": {"columns": ["image"], "data": [[image]]}},
    ):
        encoded = base64.encodebytes(path.read_bytes()).decode()
        response = client.post("/invocations", json=build_payload(encoded))
        assert response.json() == {"predictions": expected}
        response = client.post("/invocations", json=build_payload(str(path)))
        assert response.status_code == 400 and "not base64" in response.text


def test_model_is_complete_and_holds_no_project_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pyproject.toml", "uv.lock"):
        (tmp_path / name).write_text("token = 'secret'")
    source = (
        "import filelock, torch\n"
        "def build(shape, classes):\n    return torch.nn.Linear(shape[0], classes)\n"
    )
    (network := tmp_path / "deployed_net.py").write_text(source)
    _, predictor = build_predictor(TABLE, model=f"{network}:build")
    network.write_text("raise RuntimeError('edited during the search')")
    directory = package(predictor, tmp_path / "out")

    files = [path for path in directory.rglob("*") if path.is_file()]
    assert not [path for path in files if b"secret" in path.read_bytes()]
    assert len({path.stat().st_mode for path in files}) == 1
    requirements = (directory / "requirements.txt").read_text().split()
    assert any(line.startswith("filelock==") for line in requirements)
    with zipfile.ZipFile(directory / next(r for r in requirements if r.endswith(".whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    TABLE.to_csv("rows.csv", index=False)
    script = """
import sys
sys.path.insert(0, "site")
sys.modules.update(dict.fromkeys(["optuna", "lightning", "plotly", "typer", "openpyxl", "rich"]))
import pandas as pd
from quickstudy.study import winner
assert "/site/" in winner.__file__, winner.__file__
print(winner._load_pyfunc("out/model/data/winner").predict(pd.read_csv("rows.csv")).to_json())
"""
    output = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    expected = predict_in_memory(predictor, TABLE)["probability"].tolist()
    assert list(output["probability"].values()) == pytest.approx(expected)


def test_evaluate_counts_each_prediction(image_directory, tmp_path):
    _, predictor = build_predictor(image_directory)
    evaluation = evaluate_model(predictor, image_directory)
    predicted = predict_in_memory(predictor, PIXELS)["label"].map("abc".index)
    expected = [np.bincount(predicted[label == LABELS], minlength=3).tolist() for label in range(3)]
    assert (evaluation.samples, evaluation.confusion) == (30, expected)
    assert evaluation.interval[0] < evaluation.accuracy < evaluation.interval[1]
    assert evaluation.accuracy == (predicted == LABELS).mean()

    names = np.array(list("abc"))[LABELS]
    np.savez(tmp_path / "a.npz", x_train=PIXELS, y_train=names, x_test=PIXELS[:2], y_test=names[:2])
    assert evaluate_model(predictor, tmp_path / "a.npz").samples == 2
    with pytest.raises(DataError, match="but found 0, 1, 2"):
        evaluate_model(predictor, (PIXELS, LABELS))


def test_evaluate_takes_another_label_column(tmp_path):
    _, predictor = build_predictor(TABLE)
    TABLE.rename(columns={"label": "truth"}).to_csv(path := tmp_path / "a.csv", index=False)
    assert evaluate_model(predictor, path, "truth") == evaluate_model(predictor, TABLE)
    with pytest.raises(DataError, match="no column 'label'"):
        evaluate_model(predictor, path)


def run_onnx(path, x):
    """Return the probabilities and class names, from a process that imports no Quickstudy."""
    np.save(f"{path}.npy", x.astype(np.float32))
    script = """
import json, sys, numpy, onnx, onnx.reference
model = onnx.load(sys.argv[1])
onnx.checker.check_model(model)
inputs = {"input": numpy.load(sys.argv[1] + ".npy")}
(probabilities,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
classes = json.loads({each.key: each.value for each in model.metadata_props}["classes"])
assert "quickstudy" not in sys.modules
print(json.dumps([probabilities.tolist(), classes]))
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", script, path]))


def test_onnx_table_model_matches_predict_from_its_description(tmp_path):
    dataset, predictor = build_predictor(TABLE, loss="squared")
    rows = TABLE.tail(5).assign(size=[0, 1, -1, 999999, -500])
    result = export_model(predictor, "onnx", tmp_path / "a.onnx")
    features = json.loads(result.description.read_text())["input"]["features"]
    x = np.transpose(
        [
            rows[each["column"]] == each["category"]
            if "category" in each
            else rows[each["column"]].fillna(each["fill"])
            for each in features
        ]
    )
    probabilities, classes = run_onnx(result.path, x)
    expected = compute_probabilities(predictor, dataset.preprocessor.transform(rows))
    assert np.allclose(probabilities, expected, atol=1e-4) and classes == ["0", "1", "2"]
    assert os.fsencode(sys.prefix) not in result.path.read_bytes()


def test_onnx_image_model_takes_raw_pixels(image_directory, tmp_path):
    dataset, predictor = build_predictor(image_directory, model="cnn")
    path = export_model(predictor, "onnx", tmp_path / "a.onnx").path
    expected = compute_probabilities(predictor, dataset.preprocessor.transform(PIXELS[:3]))
    assert np.allclose(run_onnx(path, PIXELS[:3].transpose(0, 3, 1, 2))[0], expected, atol=1e-4)


def test_lightning_checkpoint_matches_predict_and_replaces_only_its_own_file(tmp_path):
    dataset, predictor = build_predictor((PIXELS, LABELS), model="cnn")
    for _ in range(2):
        path = export_model(predictor, "lightning", tmp_path / "a.ckpt").path
    probabilities = Classifier.load_from_checkpoint(path).eval()(torch.from_numpy(dataset.test.x))
    expected = compute_probabilities(predictor, dataset.test.x)
    assert np.allclose(probabilities.softmax(1).detach(), expected, atol=1e-4)
    path.write_text("mine")
    with pytest.raises(InputError, match="cannot write"):
        export_model(predictor, "lightning", path)
    assert path.read_text() == "mine"


def test_backbone_is_cached_saved_and_exported(
    image_directory, tiny_backbone, tmp_path, monkeypatch
):
    dataset, predictor = build_predictor(image_directory, backbone=tiny_backbone)
    plain = load(DataOptions(data=str(image_directory)))
    assert len(dataset.shape) == 1 and list(dataset.test.origin) == list(plain.test.origin)
    with monkeypatch.context() as patch:
        patch.delattr("quickstudy.data.sources.backbone_features.BackboneEncoding.iterate_images")
        load(DataOptions(data=str(image_directory), backbone=tiny_backbone, seed=1))

    predictor.save(tmp_path / "saved")
    (tmp_path / "backbone/model.safetensors").unlink()
    backbone._loaded_backbones.clear()
    restored = Predictor.load(tmp_path / "saved")
    paths = [image_directory / origin for origin in dataset.test.origin]
    arrays = PIXELS[[int(path.stem) for path in paths]]
    for inputs in (paths, arrays):
        assert np.allclose(restored.preprocessor.transform(inputs), dataset.test.x, atol=1e-3)

    images = RNG.integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    expected = compute_probabilities(restored, restored.preprocessor.transform(images))
    path = export_model(restored, "onnx", tmp_path / "a.onnx").path
    assert np.allclose(run_onnx(path, images.transpose(0, 3, 1, 2))[0], expected, atol=1e-4)


def test_backbone_errors_say_what_to_do(image_directory, tiny_backbone, tmp_path, monkeypatch):
    for data, name, message in [
        (image_directory, "resnet19", "timm has no pretrained model 'resnet19'"),
        (image_directory, f"local-dir:{tmp_path}", "weights of .* cannot be loaded"),
        ((PIXELS[:, 0, 0], LABELS), tiny_backbone, "needs images"),
    ]:
        with pytest.raises(DataError, match=message):
            build_predictor(data, backbone=name)
    with pytest.raises(DataError, match="--image-shape does not apply"):
        build_predictor(image_directory, backbone=tiny_backbone, image_shape="8")
    monkeypatch.setattr(backbone, "find_spec", lambda _: None)
    with pytest.raises(DataError, match=r"pip install 'quickstudy\[pretrained\]'"):
        build_predictor(image_directory, backbone=tiny_backbone)
