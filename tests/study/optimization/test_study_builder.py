import pytest

from quickstudy.data.sources import load
from quickstudy.models.errors import ModelError
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.study_builder import (
    build_study_spec,
    get_initial_params,
    get_train_params,
)


def build_spec(**values):
    settings = read_settings(**{"data": "iris"} | values)
    return build_study_spec(settings, load(settings))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"target": 90}, "--target 90: for accuracy, it must be above 0 and at most 1"),
        ({"target": -1, "metric": "loss"}, "must be above 0"),
        ({"target": 0.5, "metric": "auroc"}, "already scores 50.0%"),
        ({"metric": "val_acc"}, "choose from accuracy, balanced, loss, f1, auroc"),
        ({"augment": "none,flip"}, "--augment requires images"),
        ({"schedule": "step"}, "choose from constant, cosine, linear"),
        ({"schedule_epochs": 3}, "only to --schedule cosine or linear"),
        ({"ema": "yes"}, "must be true or false"),
        ({"label_smoothing": 0.1, "loss": "hinge"}, "only to --loss cross_entropy"),
        ({"width": 8, "model": "perceptron"}, "only to the mlp and the cnn"),
        ({"mode": "min"}, "--mode must be max"),
        ({"train_fraction": "0.5,1"}, "compare --by train-fraction"),
        ({"params": ["extra.1=1"]}, "one of several --extra sources"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        build_spec(**values)


def test_weight_averaging_is_searched_by_default_but_not_in_a_grid_or_in_train():
    spec = build_spec(lr="0.01:0.1")
    assert spec.space.domains["ema"].choices == (True, False)
    assert get_initial_params(spec)["ema"] is True
    assert "ema" not in get_train_params(spec)
    assert "ema" not in build_spec(lr="0.01,0.1").space.domains


def test_oversized_network_is_refused():
    with pytest.raises(ModelError, match="lower --width or --depth"):
        build_spec(data="digits", model="cnn", width="8:8192", depth=32)


def test_schedule_length_is_stored_only_with_a_decaying_schedule():
    assert get_initial_params(build_spec(schedule="linear", max_epochs=7))["schedule_epochs"] == 7
    assert "schedule_epochs" not in get_initial_params(build_spec(schedule="linear,constant"))


def test_perceptron_params_omit_layer_hyperparameters_and_repeat():
    spec = build_spec(width="8:32", dropout=0.1)
    assert get_initial_params(spec, "mlp").keys() >= {"width", "dropout"}
    params = get_initial_params(spec, "perceptron")
    assert list(params) == ["model", "optimizer", "lr", "batch_size", "ema"]
    assert get_train_params(build_spec(**params)) == params


def test_initial_params_of_user_code_use_signature_defaults_or_the_midpoint():
    params = {
        "model.lr": "1e-4:1",
        "model.size": "8,64",
        "data.flip": "true,false",
        "data.n": "1:9",
    }
    space = SearchSpace(
        domains=read_settings(model="a.b:Module", params=params).get_domains(),
        initial_values={"model.size": 50, "data.flip": False, "data.n": None},
    )
    assert get_initial_params(build_spec().model_copy(update={"space": space})) == {
        "model": "a.b:Module",
        "model.lr": 0.01,
        "model.size": 64,
        "data.flip": False,
        "data.n": 3,
    }
