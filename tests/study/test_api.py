from pathlib import Path

import optuna
import pandas as pd

from quickstudy.models import MLPClassifier
from quickstudy.study.api import read_arguments, search


def test_objects_become_references_and_in_memory_splits():
    frame = pd.DataFrame({"a": [1]})
    keywords = {"model": [MLPClassifier, "MLP"], "test_data": frame, "validation_data": Path("v")}
    settings, splits = read_arguments(Path("train.csv"), keywords | {"extra": [Path("a,b"), "c"]})
    assert settings.get_explicit_values() == {
        "data": "train.csv",
        "validation_data": "v",
        "extra": ["a,b", "c"],
        "model": "quickstudy.models.networks.mlp:MLPClassifier,mlp",
    }
    assert splits.train is None and splits.validation is None and splits.test is frame


def test_search_keeps_the_callers_optuna_log_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optuna.logging.set_verbosity(optuna.logging.INFO)
    search("iris", trials=1, seeds=1, final_seeds=1, final_epochs=0, quiet=True)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO
