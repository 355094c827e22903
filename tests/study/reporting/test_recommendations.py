"""Recommendations appear only where they apply, and their commands are valid."""

import shlex
from dataclasses import replace

import pytest

from quickstudy.study.reporting.recommendations import get_recommendations
from quickstudy.study.schema.study import FinalModelReport
from quickstudy.study.storage.resume_validation import get_resumed_spec

FAST, SLOW, MISS = [1.0, 1.1, 1.2], [3.0, 3.1, 3.2], ["miss"] * 3
RISING = [(epoch, 1.0, 0.5 + epoch / 100) for epoch in range(1, 31)]
FLAT = [(epoch, 1.0, 0.8) for epoch in range(1, 31)]


@pytest.fixture
def get_only_recommendation(make):
    """Return the only recommendation's text, and the settings that its command changes."""

    def get_only_recommendation(snapshot):
        (recommendation,) = get_recommendations(snapshot)
        words = shlex.split(recommendation.command)
        flags = [flag[2:].replace("-", "_") for flag in words[3::2]]
        given = dict(zip(flags, words[4::2], strict=True))
        spec = make.spec(**given)
        if "name" not in given:
            get_resumed_spec(snapshot, spec, int(given.get("trials", 40)))
        old = snapshot.spec.settings.get_explicit_values()
        return recommendation.text, {
            k: v for k, v in spec.settings.get_explicit_values().items() if old.get(k) != v
        }

    return get_only_recommendation


@pytest.fixture
def build_converged_snapshot(make):
    """A search that found its best early."""

    def build_converged_snapshot(params, **given):
        return make.snapshot([make.result(FAST, **params), *[make.result(SLOW)] * 11], **given)

    return build_converged_snapshot


def test_converged_study_has_no_recommendation(build_converged_snapshot):
    assert get_recommendations(build_converged_snapshot({})) == []


@pytest.mark.parametrize(
    ("params", "given", "changes"),
    [
        ({"lr": 0.001}, {"lr": "0.001:0.01"}, {"lr": "0.0001:0.01", "trials": 24}),
        ({"mix": 0.6}, {"mix": "0.2:0.6"}, {"mix": "0.2:1.0", "trials": 24}),
        ({"batch_size": 16}, {"batch_size": "16:256"}, {"batch_size": "8:256", "trials": 24}),
        (
            {"batch_size": 128},
            {"batch_size": "32,64,128"},
            {"batch_size": "32,64,128,256", "name": "shapes-wider-batch-size"},
        ),
    ],
)
def test_best_value_at_edge_widens_range(
    build_converged_snapshot, get_only_recommendation, params, given, changes
):
    text, changed = get_only_recommendation(build_converged_snapshot(params, **given))
    assert "edge" in text
    assert changed == changes


def test_optimizer_specific_lr_range_starts_new_study(
    make, build_converged_snapshot, get_only_recommendation
):
    rates = make.spec().space.lr_by_optimizer["adam"]
    _, changed = get_only_recommendation(build_converged_snapshot({"lr": rates.high}))
    assert float(changed.pop("lr").split(":")[1]) == pytest.approx(10 * rates.high)
    assert changed == {"optimizer": "adam", "name": "shapes-wider-lr"}


def test_edge_at_limit_is_ignored(build_converged_snapshot):
    assert get_recommendations(build_converged_snapshot({"mix": 1.0})) == []
    assert get_recommendations(build_converged_snapshot({"batch_size": 1}, batch_size="1:64")) == []


def test_missed_seeds_raise_max_epochs(make, get_only_recommendation):
    text, changed = get_only_recommendation(make.snapshot([make.result([20, "miss", "miss"])]))
    assert "2 of the best trial's 3 seeds ran out of epochs" in text
    assert changed == {"max_epochs": 90, "name": "shapes-90-epochs"}


def test_easy_target_is_raised(make, get_only_recommendation):
    text, changed = get_only_recommendation(make.snapshot([make.result([0.03, 0.03, 0.05])]))
    assert "too easy" in text
    assert changed == {"target": 0.95, "name": "shapes-target-95"}


def test_late_improvement_adds_trials_unless_space_is_exhausted(make, get_only_recommendation):
    results = [*[make.result(SLOW)] * 29, make.result(FAST)]
    text, changed = get_only_recommendation(make.snapshot(results, timeout=60))
    assert "still improving" in text
    assert changed == {"trials": 60}
    assert get_recommendations(make.snapshot(results, lr="0.003,0.01", mix=0.5)) == []


def test_small_validation_split_changes_seed(build_converged_snapshot, get_only_recommendation):
    snapshot = build_converged_snapshot({})
    data = snapshot.spec.data.model_copy(update={"small_validation": True})
    text, changed = get_only_recommendation(
        replace(snapshot, spec=snapshot.spec.model_copy(update={"data": data}))
    )
    assert "may depend on the split" in text
    assert changed == {"seed": 1, "name": "shapes-seed-1"}


def test_single_seed_raises_seed_count(make, get_only_recommendation):
    text, changed = get_only_recommendation(make.snapshot([make.result([1.0])], seeds=1))
    assert "With 1 seed" in text
    assert changed == {"name": "shapes-10-seeds"}  # 10 is the default


def test_missed_target_becomes_auto_or_gets_more_epochs(make, get_only_recommendation):
    _, changed = get_only_recommendation(
        make.snapshot([make.result(MISS, accuracy=0.837, curve=FLAT)])
    )
    assert changed == {"target": "auto", "name": "shapes-target-auto"}
    rising = get_recommendations(make.snapshot([make.result(MISS, curve=RISING)]))
    assert "still improving" in rising[1].text
    assert "--max-epochs 90" in rising[1].command


def test_chance_score_suggests_data_and_divergence_lowers_lr(make, get_only_recommendation):
    (recommendation,) = get_recommendations(
        make.snapshot([make.result(MISS, accuracy=0.5)], noise=1)
    )
    assert recommendation.command == "quickstudy data shapes --noise 1.0"
    _, changed = get_only_recommendation(
        make.snapshot([make.result(["diverged"] * 3, lr=100)], lr=100)
    )
    assert changed["lr"] == "0.01:10.0"


def test_validation_noise_on_random_labels_does_not_lower_target(make):
    """56% on 300 samples is what the best of many random guesses scores."""
    model = FinalModelReport(epochs=3, validation_accuracy=0.62, test_accuracy=0.465)
    for accuracy, outcome in ((0.56, {}), (0.62, {"model": model})):
        snapshot = make.snapshot([make.result(MISS, accuracy, RISING)], outcome=outcome)
        (recommendation,) = get_recommendations(snapshot)
        assert recommendation.command.startswith("quickstudy data")


@pytest.mark.parametrize(("shape", "expected"), [([3, 32, 24], 1), ([1, 32, 32], 0), ([64], 0)])
def test_missed_target_on_photos_recommends_backbone(make, shape, expected):
    spec = make.spec(model="cnn")
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"shape": shape})})
    commands = [
        r.command for r in get_recommendations(make.snapshot([make.result(MISS)], spec=spec))
    ]
    matches = [command for command in commands if "--backbone resnet18.a1_in1k" in command]
    assert len(matches) == expected
    assert not any("--model" in command for command in matches)


def test_dotted_param_at_edge_widens_its_range(make):
    params = {"model": "app:Net", "model.lr": 0.0001, "model.hidden": 16, "data.augment": True}
    results = [make.result(FAST, params=params), *[make.result(SLOW, params=params)] * 11]
    spec = make.module_spec()
    (recommendation,) = get_recommendations(make.snapshot(results, spec=spec))
    assert "--param model.lr=1e-05:0.1 " in recommendation.command
    assert recommendation.command.count("model.lr") == 1
    in_memory = spec.model_copy(update={"in_memory": True})
    (recommendation,) = get_recommendations(make.snapshot(results, spec=in_memory))
    assert "params={..., 'model.lr': '1e-05:0.1'}" in recommendation.text


def test_unfinished_study_is_resumed(make, get_only_recommendation):
    text, changed = get_only_recommendation(
        make.snapshot([make.result(FAST)], confirmed=False, trials=5)
    )
    assert "has not ended" in text
    assert changed == {}


def test_in_memory_data_gets_keywords(make):
    snapshot = make.snapshot([make.result([20, "miss", "miss"])])
    spec = snapshot.spec.model_copy(update={"in_memory": True})
    (recommendation,) = get_recommendations(replace(snapshot, spec=spec))
    assert recommendation.command is None
    assert "max_epochs=90, name='shapes-90-epochs'" in recommendation.text
