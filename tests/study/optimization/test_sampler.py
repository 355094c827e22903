import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickstudy.data.sources import load
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.study.config.settings import read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.sampler import suggest_params
from quickstudy.study.optimization.study_builder import build_study_spec
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import TrialRecord


def build_spec(**given):
    search_settings = read_settings(**{"samples": 20} if "data" not in given else {}, **given)
    return build_study_spec(search_settings, load(search_settings))


def run_sampler(study_spec, count, sampler="tpe", cost=lambda params: 1.0):
    trials = []
    while len(trials) < count and (params := suggest_params(study_spec, trials, sampler)):
        epochs = cost(params)
        run = SeedResult(
            seed=0,
            outcome="reached",
            objective_value=epochs,
            stop_epoch=epochs,
            epochs_trained=1,
            score=1,
        )
        trials.append(
            TrialRecord(len(trials), "finished", params, TrialResult(params=params, runs=[run]))
        )
    return [trial.params for trial in trials]


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_suggestions_are_new_and_within_the_space(seed):
    tried = run_sampler(build_spec(seed=seed, batch_size="8:100", weight_decay="0:0.1"), 20)
    assert len({str(params) for params in tried}) == 20
    assert (tried[0]["optimizer"], tried[0]["lr"], tried[0]["batch_size"]) == ("adam", 1e-3, 64)
    for params in tried:
        optimizer = OPTIMIZERS[params["optimizer"]]
        assert optimizer.low <= params["lr"] <= optimizer.high and 0 <= params["mix"] <= 1
        assert params["batch_size"] in range(8, 101) and isinstance(params["batch_size"], int)
        assert (params["model"], params["optimizer"]) != ("mlp", "muon")


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_sampler_models_lr_and_optimizer_jointly(sampler):
    def cost(params):
        best, least = {"adam": (0.2, 3), "sgd": (0.02, 1)}[params["optimizer"]]
        return least * (1 + math.log(params["lr"] / best) ** 2)

    tried = run_sampler(
        build_spec(data="iris", model="mlp", optimizer="adam,sgd"), 24, sampler, cost
    )
    assert min(map(cost, tried)) < 1.2


def test_muon_is_found_where_its_default_lr_is_too_high():
    def cost(params):
        return 1 if params["optimizer"] == "muon" and 0.003 < params["lr"] < 0.01 else 2

    assert min(map(cost, run_sampler(build_spec(), 6, cost=cost))) == 1


def test_finite_space_is_exhausted_without_repeats():
    tried = run_sampler(
        build_spec(data="iris", model="mlp", optimizer="adam,sgd", lr="0.1,0.2,0.3"), 99
    )
    assert len(tried) == len({str(params) for params in tried}) == 6


def test_mix_is_searched_only_with_a_second_source():
    assert "mix" in build_spec().space.searched_names
    assert "mix" not in build_spec(data="iris").space.domains


def test_muon_is_opt_in_for_large_networks():
    assert "muon" not in build_spec(model="mlp").space.lr_by_optimizer
    assert run_sampler(build_spec(model="mlp", optimizer="muon"), 1)[0]["optimizer"] == "muon"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"target": 0.3}, "already scores 33.3%"),
        ({"mix": 0.5}, "pass --extra"),
        ({"model": "cnn"}, "requires images"),
        ({"model": "perceptron", "width": 8}, "--width applies only"),
        ({"loss": "l1"}, "unknown loss 'l1'"),
    ],
)
def test_settings_incompatible_with_data_are_rejected(given, message):
    with pytest.raises(InputError, match=message):
        build_spec(data="iris", **given)
