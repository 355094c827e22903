import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler

from quickstudy.study.config.param_domain import ParamDomain
from quickstudy.study.config.search_space import SearchSpace, from_unit_interval, get_extra_shares
from quickstudy.study.config.settings import Settings, format_flags, read_settings

VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.sampled_from(["1", "true", "None", "a,b", "1:2", "[8]", '"', " a", "C:\\x", "a=b"]),
)


def parse_param(raw_value):
    return read_settings(params={"model.x": raw_value}).params["model.x"]


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        ("32, 64", {"choices": (32, 64)}),
        ("true,False,null,None,none", {"choices": (True, False, None, "none")}),
        ('ReLU,"1","a,b",pkg.mod:make', {"choices": ("ReLU", "1", "a,b", "pkg.mod:make")}),
        (None, {"choices": (None,)}),
        ("1e-4:1", {"low": 1e-4, "high": 1.0}),
        ("0:1", {"low": 0.0, "high": 1.0}),
        ("-2:8", {"low": -2, "high": 8}),
        ("1:8:linear", {"low": 1, "high": 8, "log": False}),
        ("8:64:8", {"low": 8, "high": 64, "step": 8}),
        (FloatDistribution(0.1, 1, log=True), {"low": 0.1, "high": 1.0, "log": True}),
        (FloatDistribution(0, 1, step=0.25), {"low": 0.0, "high": 1.0, "step": 0.25}),
        (IntDistribution(1, 4), {"low": 1, "high": 4, "log": False}),
        (IntDistribution(0, 1), {"choices": (0, 1)}),
        (CategoricalDistribution(["1", None]), {"choices": ("1", None)}),
    ],
)
def test_domain_parses_with_its_types_and_round_trips(raw_value, expected):
    domain = parse_param(raw_value)
    assert repr(domain) == repr(ParamDomain(**expected)) == repr(parse_param(str(domain)))


@given(st.lists(VALUES, min_size=1, max_size=3, unique=True))
def test_choices_survive_storage_and_the_command_line(choices):
    settings = read_settings(params={"data.x": choices}, sampler=RandomSampler(), lr=[1, 2])
    stored = json.loads(json.dumps(settings.get_explicit_values()))
    assert repr(Settings(**stored).params["data.x"].choices) == repr(tuple(choices))
    argument = format_flags({"data.x": choices[0]})[1]
    assert repr(read_settings(param=[argument]).params["data.x"].choices) == repr((choices[0],))


def test_params_merge_by_name_and_repeated_names_add_up(tmp_path):
    (tmp_path / "study.toml").write_text('[params]\nmodel.A = 1\n"data.b" = [1, 2]\nmodel.c = 1')
    settings = read_settings(
        tmp_path / "study.toml", param=["model.c=2", "model.c=3"], **{"trainer.d": None}
    )
    expected = {"model.A": "1", "data.b": "1,2", "model.c": "2,3", "trainer.d": "null"}
    assert settings.get_explicit_values() == {"params": expected}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-4:1", [1e-4, 0.01, 1.0]),
        ("1:101:linear", [1, 51, 101]),
        ("-1.0:3", [-1.0, 1.0, 3.0]),
        ("0:0.7:0.1", [0.0, 0.3, 0.7]),
        ("8:30:8", [8, 16, 24]),
        ("0.999:0.9998:linear", [0.999, 0.9994, 0.9998]),
    ],
)
def test_unit_interval_maps_to_scale_and_step(text, expected):
    domain = parse_param(text)
    assert repr([from_unit_interval("model.x", domain, x) for x in (0, 0.5, 1)]) == repr(expected)


def test_extra_weights_normalize_to_shares():
    assert get_extra_shares({"mix": 0.5}) == ()
    assert get_extra_shares({"extra.1": 0.25, "extra.2": 0.0, "extra.3": 0.25}) == (0.5, 0, 0.5)
    assert get_extra_shares({"extra.1": 0.0, "extra.2": 0.0}) == (0.5, 0.5)


def test_resumed_space_ignores_new_default_domains():
    adam, both = parse_param("adam"), parse_param("adam,sgd")
    narrow, wide = parse_param("0.1:0.5"), parse_param("0.1:0.9")
    stored = SearchSpace(
        domains={"optimizer": adam, "mix": narrow}, lr_by_optimizer={"adam": narrow}
    )
    requested = SearchSpace(
        domains={"optimizer": both, "mix": wide, "ema": parse_param("true,false")},
        lr_by_optimizer={"adam": wide, "sgd": wide},
    )
    assert requested.keep_stored_defaults(stored, ()) == stored
    assert requested.keep_stored_defaults(stored, ["mix"]).domains == stored.domains | {"mix": wide}
    assert requested.keep_stored_defaults(stored, [*requested.domains, "lr"]) == requested
