import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.models.losses import LOSSES
from quickstudy.models.metrics import METRICS
from quickstudy.models.networks.layers import ACTIVATIONS
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.models.recipes import AUGMENTATIONS, SCHEDULES
from quickstudy.study.config.keywords import SearchKeywords, TrainKeywords
from quickstudy.study.config.settings import (
    ALIASES,
    BUILT_IN_METRICS,
    SEARCH_ONLY,
    TRAIN_ONLY,
    Settings,
    read_settings,
)
from quickstudy.study.errors import InputError, redact_credentials
from quickstudy.study.reporting.command_lines import format_command


def test_flags_toml_and_keywords_give_equal_settings(tmp_path):
    file = tmp_path / "study.toml"
    text = 'optimizer = ["Adam", "sgd"]\nlr = "1e-4:0.1"\nbatch-size = [32, 64]\nseeds = 3\n'
    file.write_text(text, "utf-8-sig")
    flags = read_settings(optimizer="adam, sgd", lr="0.0001:0.1", batch_size="32,64", seeds="5")
    assert read_settings(file, seeds=5) == flags
    assert read_settings(**flags.get_explicit_values()) == flags


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"mix": "1.5"}, "--mix '1.5': must be between 0 and 1"),
        ({"lr": "0.1:0.001"}, "reversed; write 0.001:0.1"),
        ({"lr": "nan"}, "--lr 'nan'"),
        ({"lr": "fast"}, "'fast' is not a number"),
        ({"lr": "0.1,"}, "a value is missing"),
        ({"batch_size": "6.5"}, "an integer"),
        ({"batch_size": "inf"}, "an integer"),
        ({"target": "quality"}, "--target 'quality'.*pass --label"),
        ({"target": "inf"}, "must be finite"),
        ({"target": 0.9, "objective": "score"}, "takes no --target"),
        ({"trials": 3, "n_trials": 4}, "--trials is set twice"),
        ({"sampler": "grid"}, "must be tpe, gp, random"),
        ({"lr": "0.1:1,2"}, "a range cannot be combined"),
        ({"optimizer": "1:2"}, "takes choices, not a range"),
        ({"params": ["lr=0.1"]}, "did you mean model.lr"),
        ({"params": ["model.lr"]}, "expected NAME=VALUES"),
        ({"params": ["model.lr=,1"]}, "--param model.lr: a value is missing"),
        ({"params": ["model.lr=0:1:log"]}, "lower bound above 0"),
        ({"params": ["model.sizes=[8,8]"]}, "lists are not supported"),
        ({"params": {"model.sizes": [[8, 8]]}}, "not list"),
        ({"params": {"data.url": "postgresql://me:secret@db/x"}}, "must not contain a password"),
        ({"seeds": "0"}, "--seeds '0'"),
        ({"name": ""}, "printable"),
        ({"optimiser": "adam"}, "did you mean optimizer"),
    ],
)
def test_invalid_value_error_names_the_setting(values, message):
    with pytest.raises(InputError, match=message):
        read_settings(**values)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ("iris", "iris"),
        ("a/b.csv.gz", "b"),
        ("a/pets/", "pets"),
        ("x.1.csv", "x.1"),
        ("a.b:Pets", "Pets"),
        ("a/b.py:Pets", "Pets"),
    ],
)
def test_study_name_defaults_to_data_name(data, name):
    assert read_settings(data=data).study_name == name


@pytest.mark.parametrize(
    ("keywords", "excluded"), [(SearchKeywords, TRAIN_ONLY), (TrainKeywords, SEARCH_ONLY)]
)
def test_typed_keywords_match_settings(keywords, excluded):
    expected = Settings.model_fields.keys() - {"data", *excluded} | {"config"}
    assert keywords.__optional_keys__ - ALIASES.keys() == expected


def test_help_lists_every_choice():
    tables = {"model": NETWORKS, "optimizer": OPTIMIZERS, "activation": ACTIVATIONS, "loss": LOSSES}
    tables |= {"schedule": SCHEDULES, "augment": AUGMENTATIONS}
    assert tuple(METRICS) == BUILT_IN_METRICS
    for name, table in tables.items():
        assert ", ".join(table) in Settings.model_fields[name].description


@given(st.text(min_size=1))
def test_format_command_quotes_user_text(text):
    assert shlex.split(format_command("train", {"label": text}))[3:] == ["--label", text]


@given(st.text("abc@:/?#%&=!", min_size=1))
def test_redact_credentials_removes_passwords(password):
    assert (
        redact_credentials(f"see postgresql://me:{password}@db/x") == "see postgresql://me:***@db/x"
    )
    assert (
        redact_credentials("postgresql://db/x?password=abc&a=1")
        == "postgresql://db/x?password=***&a=1"
    )


@pytest.mark.parametrize(("metric", "expected"), [("val_acc", 0.9), ("val_jaccard", "auto")])
def test_only_an_accuracy_has_a_default_target(metric, expected):
    assert read_settings(metric=metric).get_target() == expected
