"""Both reproductions end to end, on real stores, with few images and epochs."""

import json
import re
from dataclasses import replace

import numpy as np
import optuna
import pytest

from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.reproductions.runner import reproduce
from quickstudy.study.reproductions.slides import experiments as slides_experiments
from quickstudy.study.reproductions.thesis import protocol
from quickstudy.study.reproductions.thesis.experiments import (
    build_grid_dataset,
    compute_area_threshold_accuracy,
    get_study_prefix,
)
from quickstudy.study.reproductions.thesis.protocol import (
    CPU,
    GPU,
    QUICK,
    GridSpec,
    build_grid_specs,
    build_point,
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPTUNA_STORAGE", raising=False)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_reproduce_thesis_tracks_evaluates_and_resumes(monkeypatch, tmp_path):
    learning_rates = {"sgd": (0.05,), "adam": (1e-4,)}
    tiny = replace(
        QUICK,
        learning_rates={1: learning_rates, 2: learning_rates},
        sizes={1: {40: 1}, 2: {40: 1}},
        trials=1,
    )
    monkeypatch.setattr(protocol, "QUICK", replace(tiny, mixes=(0.0, 0.9, 1.0)))
    monkeypatch.setattr(protocol, "MIX_IMAGES", 80)
    monkeypatch.setattr(protocol, "MIX_TEST", 40)
    for number, each in protocol.EXPERIMENTS.items():
        small = replace(each, images=120, too_few_images=40, test=40)
        monkeypatch.setitem(protocol.EXPERIMENTS, number, small)
    monkeypatch.setattr("quickstudy.study.reproductions.thesis.experiments.TARGET", 0.51)
    settings = Settings(seeds=1, max_epochs=2, final_seeds=6)

    reproduction = reproduce("thesis", settings, quick=True)
    first = json.loads(json.dumps(reproduction.as_json(), allow_nan=False))
    assert [claim["id"] for claim in first["claims"]] == [f"T{n}" for n in range(1, 13)]
    assert {claim["verdict"] for claim in first["claims"]} == {"inconclusive"}
    assert reproduction.path == tmp_path / "thesis-reproduction-quick.html"
    page = reproduction.path.read_text()
    assert "Hirayama" in page and "(quick run)" in page and "calibration" in page
    assert "A search of 1 trials: cnn, adam" in page  # measured again in whole epochs
    assert "thesis --quick --seeds 1 --max-epochs 2" in re.sub("</?span>", "", page)

    name = "thesis-quick-seeds-1-max-epochs-2-mixes"
    trials = optuna.load_study(study_name=name, storage="sqlite:///optuna.db").trials
    assert [trial.params["mix"] for trial in trials] == [0, 0, 0.9, 0.9, 1, 1]
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert sum("images" in run.data.params and "lr" in run.data.params for run in runs) >= 6

    monkeypatch.setattr(
        TrialRunner, "run_batch", lambda *_: pytest.fail("a finished point was trained again")
    )
    assert reproduce("thesis", settings, quick=True).as_json() == first


def test_reproduce_slides_evaluates_claims_and_writes_report(tmp_path):
    reproduction = reproduce(
        "slides", Settings(seeds=3, max_epochs=2), out=tmp_path / "new" / "page.html"
    )
    claims = json.loads(json.dumps(reproduction.as_json(), allow_nan=False))["claims"]
    verdicts = {claim["id"]: claim["verdict"] for claim in claims}
    assert list(verdicts) == [f"S{n}" for n in range(1, 7)]
    assert verdicts["S3"] == verdicts["S5"] == "partly"  # these need no epochs
    assert verdicts["S2"] == verdicts["S6"] == "inconclusive"
    assert "Fujimori" in (tmp_path / "new" / "page.html").read_text()
    first_line, *_, last_line = str(reproduction).splitlines()
    assert "--max-epochs 2" in first_line and str(reproduction.path) in last_line


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("paper", "page.html", "choose from thesis, slides"),
        ("thesis", ".", "it is a directory"),
        ("thesis", "file/deep/page.html", "is not a directory"),
    ],
)
def test_reproduce_rejects_invalid_input_before_training(tmp_path, source, out, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        reproduce(source, Settings(), out=tmp_path / out)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_study_prefix_is_unique_per_evaluation_config():
    changes = [{}, {"seed": 1}, {"seeds": 1}, {"max_epochs": 1}, {"precision": "float32"}]
    names = {
        get_study_prefix(Settings(**each), budget)
        for each in changes
        for budget in (QUICK, CPU, GPU)
    }
    assert len(names) == 15
    assert get_study_prefix(Settings(seeds=10, accelerator="cpu"), CPU) == "thesis-cpu"


def test_mix_grid_validates_on_training_mix_and_tests_both_subsets():
    grid = build_grid_specs(CPU)["mixes"]
    params = next(each for each in grid.points if each["mix"] == 0.4)
    dataset = build_grid_dataset(params, grid, seed=0)
    epoch = dataset.get_epoch_sampler(0.4)(np.random.default_rng(0))
    assert len(epoch) == len(dataset.validation.y) == 650
    assert dataset.train.subset[epoch].mean() == dataset.validation.subset.mean() == 0.4
    assert dataset.test.subset.mean() == 0.5
    assert (dataset.train.x.min(), dataset.train.x.max()) == (0, 1)


@pytest.mark.parametrize(
    ("variant", "low", "high"), [("plain", 0.8, 0.93), ("equal areas", 0.4, 0.6)]
)
def test_area_threshold_separates_classes_unless_areas_are_equal(variant, low, high):
    params = build_point("adam", 0.0, 1000, 1, variant=variant)
    dataset = build_grid_dataset(params, GridSpec([params], 500), seed=0)
    accuracy = compute_area_threshold_accuracy(dataset, 0.0)
    assert low < accuracy < high
    train, test = (replace(split, y=1 - split.y) for split in (dataset.train, dataset.test))
    assert compute_area_threshold_accuracy(
        replace(dataset, train=train, test=test), 0.0
    ) == pytest.approx(accuracy)


@pytest.mark.parametrize("method", slides_experiments.METHODS)
def test_fit_perceptron_converges_only_on_separable_data(method):
    points = slides_experiments.generate_two_clusters(np.random.default_rng(0))
    line = slides_experiments.fit_perceptron(points, method, "hinge", 1000, seed=0)
    assert line.epochs
    assert (np.sign(points.x @ line.weights[:2] + line.weights[2]) == points.y).all()
    xor = replace(slides_experiments.XOR, y=2 * slides_experiments.XOR.y - 1)
    assert slides_experiments.fit_perceptron(xor, method, "hinge", 50, seed=0).epochs is None
