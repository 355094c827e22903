"""Importances and effects, on simulated searches whose true effects are known."""

import numpy as np
import pytest

from quickstudy.study.reporting.additive_model import GRID, Feature, fit_main_effects
from quickstudy.study.reporting.html.sections.data_mix import build_data_mix_section
from quickstudy.study.reporting.html.sections.search_history import build_importance_figure
from quickstudy.study.reporting.importance import compute_importances


def sample_params(rng):
    return {
        "model": str(rng.choice(["cnn", "mlp"])),
        "optimizer": str(rng.choice(["adam", "adamw"])),
        "lr": float(10 ** rng.uniform(-4, -1)),
        "mix": float(rng.uniform()),
    }


@pytest.mark.parametrize("decisive", ["model", "optimizer", "lr", "mix"])
def test_importances_use_scores_of_pruned_trials(make, decisive):
    """All trials are pruned at the same epoch, so only their scores differ."""
    rng = np.random.default_rng(1)
    results = [make.result([3] * 3), make.result([3] * 3, model="cnn", optimizer="adamw")]
    for params in (sample_params(rng) for _ in range(60)):
        is_good = {
            "model": params["model"] == "cnn",
            "optimizer": params["optimizer"] == "adam",
            "lr": params["lr"] > 0.01,
            "mix": params["mix"] > 0.67,
        }
        accuracy = 0.85 if is_good[decisive] else 0.6
        results.append(make.result([("capped", 2.0)], accuracy, is_estimate=True, **params))
    importances = compute_importances(make.snapshot(results))
    assert importances[decisive] > 0.9
    assert sum(importances.values()) == pytest.approx(1)


def test_unmeasured_choice_gets_no_importance(make):
    rng, results = np.random.default_rng(0), [make.result([1] * 3, model="cnn")]
    for params in (sample_params(rng) | {"optimizer": "adam"} for _ in range(40)):
        epochs = 1 + 5 * params["mix"]
        outcome = epochs if params["model"] == "cnn" else ("capped", epochs)
        results.append(make.result([outcome], 0.9, is_estimate=True, **params))
    snapshot = make.snapshot(results)
    assert list(compute_importances(snapshot)) == ["mix", "lr"]
    bars = build_importance_figure(snapshot)["data"][0]
    assert dict(zip(bars["y"], bars["text"], strict=True))["network"] == "not measured"


def test_choices_that_reached_the_target_in_screening_get_an_importance(make):
    rng, results = np.random.default_rng(0), [make.result([1] * 3, model="cnn")]
    for params in (sample_params(rng) for _ in range(40)):
        epochs = 1 if params["model"] == "cnn" else 4
        results.append(make.result([epochs], is_estimate=True, **params))
    assert compute_importances(make.snapshot(results))["model"] > 0.9


def test_main_effects_match_true_variances_with_missing_values():
    rng = np.random.default_rng(0)
    x, conditional, unused = rng.uniform(size=(3, 400))
    conditional[::2] = np.nan
    response = 2 * x + np.nan_to_num(2 * conditional - 1) + rng.normal(0, 0.2, 400)
    columns = {"x": x, "conditional": conditional, "unused": unused}
    effects = fit_main_effects({k: Feature(v, False) for k, v in columns.items()}, response)
    variances = [effect.get_variance() for effect in effects.values()]
    assert variances == pytest.approx(np.var(2 * GRID) * np.array([1, 0.5, 0]), abs=0.04)


def test_feature_without_effect_is_rarely_significant():
    rng, false_positives = np.random.default_rng(0), 0
    for _ in range(100):
        x, unused = rng.uniform(size=(2, 20))
        response = 4 * (x - 0.6) ** 2 + rng.normal(0, 0.3, 20)
        features = {"x": Feature(x, False), "unused": Feature(unused, False)}
        effect = fit_main_effects(features, response)["unused"]
        false_positives += effect.get_z_score(effect.mean.argmax(), effect.mean.argmin()) > 3
    assert false_positives <= 5


@pytest.mark.parametrize(("slope", "expected"), [(2, "near 100% needs roughly"), (0, "no effect")])
def test_mix_section_ends_in_conclusion(make, slope, expected):
    rng = np.random.default_rng(0)
    results = [
        make.result([np.exp(slope * mix + rng.normal(0, 0.1))] * 3, mix=mix)
        for mix in np.linspace(0, 1, 21).tolist()
    ]
    *_, conclusion, command = build_data_mix_section(make.snapshot(results)).blocks
    assert conclusion.text.startswith("Conclusion") and expected in conclusion.text
    assert "--by mix" in command.text and "--mix 0,0.5,1" in command.text


def test_source_table_says_which_extra_source_helped(make):
    rng, results = np.random.default_rng(0), [make.result([1] * 3, mix=0.0)]  # has no weights
    for mix, *weights in rng.uniform(size=(40, 4)).tolist():
        fractions = mix * np.array(weights) / sum(weights)
        epochs = np.exp(fractions @ [-2, 0, 3] + rng.normal(0, 0.1))
        extra = {f"extra.{number}": weight for number, weight in enumerate(weights, 1)}
        results.append(make.result([epochs] * 3, mix=mix, **extra))
    spec = make.spec()
    settings = spec.settings.model_copy(update={"extra": ("clean", "neutral", "shuffled")})
    domains = spec.space.domains | dict.fromkeys(extra, spec.space.domains["mix"])
    space = spec.space.model_copy(update={"domains": domains})
    snapshot = make.snapshot(
        results, spec=spec.model_copy(update={"settings": settings, "space": space})
    )
    table = build_data_mix_section(snapshot).blocks[-3]
    assert [row[2] for row in table.rows] == ["helped", "no clear effect", "hurt"]
