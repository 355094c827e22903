"""The terminal summary and the progress lines."""

import shlex
import time
from dataclasses import replace

import pytest

from quickstudy.study.reporting import progress
from quickstudy.study.reporting.command_lines import format_train_command
from quickstudy.study.reporting.console_summary import format_introduction, format_search_summary
from quickstudy.study.reporting.headline import build_headline
from quickstudy.study.reporting.validity import is_at_chance
from quickstudy.study.schema.study import FinalModelReport, TrialRecord

MODULE_PARAMS = {"model": "app:Net", "model.lr": 0.01, "model.hidden": 16, "data.augment": False}


def get_headline(result, spec):
    return {each.label: (each.value, each.detail) for each in build_headline(result, spec)}


def test_headline_has_median_and_reach_intervals(make):
    headline = get_headline(make.result(range(1, 11)), make.spec())
    assert headline["Median epochs"] == ("5.50", "95% interval 2.00 to 9.00")
    assert headline["Seeds reached"][0] == "10 of 10"
    assert headline["Seeds reached"][1].endswith("95% interval 69.2% to 100.0%")
    assert headline["Mean epochs"] == ("5.50", "10 seeds, too few for an interval")
    assert "95% interval" in get_headline(make.result([1, 2] * 50), make.spec())["Mean epochs"][1]


def test_misses_make_mean_and_median_bounds(make):
    headline = get_headline(make.result([1] * 8 + ["miss"] * 2), make.spec())
    assert headline["Median epochs"] == ("1.00", "95% interval 1.00 to a miss")
    assert headline["Mean epochs"][0] == "≥ 6.80"
    assert "with miss penalties is 7.47" in headline["Mean epochs"][1]
    headline = get_headline(make.result([1] * 4 + ["miss"] * 6), make.spec())
    assert headline["Median epochs"][0] == "≥ 30.0"


def test_seconds_objective_leads_with_seconds(make):
    headline = get_headline(make.result([1, 2, 3]), make.spec(objective="seconds"))
    assert next(iter(headline)) == "Median seconds"
    assert (headline["Median seconds"][0], headline["Median epochs"][0]) == ("4.00", "2.00")


def test_summary_of_user_module_has_no_percentages_or_epochs_to_target(make):
    spec = make.module_spec(objective="score", target=None)
    results = [make.result(["miss"] * 3, score, params=MODULE_PARAMS) for score in (0.7, 0.45)]
    model = FinalModelReport(epochs=4, validation_accuracy=0.44, checkpoint="best.ckpt")
    summary = format_search_summary(make.snapshot(results, spec=spec, outcome={"model": model}))
    assert summary.startswith("Best of 2 trials: app:Net, model.lr 0.01, model.hidden 16")
    assert "lowest val_rmse" in summary and "0.4500" in summary and "best.ckpt" in summary
    assert "%" not in summary + format_introduction(spec, "app", "cpu")
    assert "reached" not in summary


def test_repeat_command_has_final_seeds_dotted_params_and_resolved_target(make):
    spec = make.module_spec()
    spec = spec.model_copy(update={"settings": spec.settings.model_copy(update={"target": "auto"})})
    final = make.result([1] * 7, params=MODULE_PARAMS)
    runs = [run.model_copy(update={"seed": 2000 + run.seed}) for run in final.runs]
    snapshot = make.snapshot([final], final.model_copy(update={"runs": runs}), spec=spec)
    arguments = shlex.split(format_train_command(snapshot, 0))
    assert set(zip(arguments[3::2], arguments[4::2], strict=True)) == {
        *{"--model": "app:Net", "--metric": "val_rmse", "--mode": "min", "--target": "0.5"}.items(),
        *{"--first-seed": "2000", "--seeds": "7"}.items(),
        *(("--param", each) for each in ("model.lr=0.01", "model.hidden=16", "data.augment=false")),
    }


@pytest.mark.parametrize(
    ("metric", "test_score", "expected"),
    [
        ("accuracy", 0.465, True),
        ("accuracy", 0.54, True),
        ("accuracy", 0.6, False),
        ("balanced", 0.54, True),
        ("auroc", 0.55, True),
        ("auroc", 0.62, False),
        ("loss", 0.7, True),
        ("loss", 0.5, False),
    ],
)
def test_result_at_chance_is_not_announced_as_success(make, metric, test_score, expected):
    """The test split has 300 samples in two equal classes."""
    snapshot = make.snapshot([make.result([2] * 3, test=test_score)], metric=metric, target=0.6)
    summary = format_search_summary(snapshot)
    assert is_at_chance(snapshot) == expected
    assert summary.startswith("Indistinguishable from chance" if expected else "Best of")
    assert ("predicting the majority class" in summary) == expected


def test_wide_group_interval_counts_as_chance(make):
    model = FinalModelReport(
        epochs=2, validation_accuracy=0.7, test_accuracy=0.7, test_interval=(0.45, 0.9)
    )
    assert is_at_chance(make.snapshot([make.result([2], test=0.7)], outcome={"model": model}))


def test_undertrained_saved_model_does_not_discredit_result(make):
    model = FinalModelReport(epochs=1, validation_accuracy=0.52, test_accuracy=0.5)
    snapshot = make.snapshot([make.result([9] * 3, test=0.9)], outcome={"model": model})
    summary = format_search_summary(snapshot)
    assert summary.startswith("Best of") and "saved model's test accuracy of 50.0%" in summary


@pytest.mark.parametrize(("test_score", "expected"), [(0.78, True), (0.89, False)])
def test_large_validation_gap_is_stated(make, test_score, expected):
    summary = format_search_summary(make.snapshot([make.result([2] * 3, test=test_score)]))
    assert (f"91.0% on validation but {test_score:.1%} on test" in summary) == expected


def test_summary_states_rejected_trials_and_model_error(make):
    outcome = {"trial": 1, "rejected": {0: make.result([1, "miss", "miss"])}, "model_error": "OOM"}
    snapshot = make.snapshot([make.result([1] * 3), make.result([2] * 3)], outcome=outcome)
    summary = format_search_summary(snapshot)
    assert "further trials were tried: trial 0 (1 of 3 reached)" in summary
    assert "`optuna best-trial` shows trial 0" in summary
    assert "No model was saved: OOM" in summary


def test_progress_marks_estimates_and_never_prints_penalties(make, capsys):
    missed, estimate = make.result([1, 1, "miss"]), make.result([0.5], is_estimate=True)
    stopped = make.result([("capped", 2.0)], is_estimate=True)
    snapshot = make.snapshot([missed, stopped], confirmed=False)
    waiting = TrialRecord(2, "running", estimate.params, partial_result=estimate)
    reporter = progress.ProgressReporter()
    reporter.start_trials(make.snapshot([]), 3)
    for trial in (waiting, replace(waiting, result=estimate, partial_result=None)):
        reporter.update_trials(replace(snapshot, trials=[*snapshot.trials, trial]))
    lines = [line.split(": ", 2)[2] for line in capsys.readouterr().err.splitlines()]
    assert [line.split(" [")[0] for line in lines] == [
        "1 of 3 seeds missed, mean best accuracy 87.3%",
        "pruned, accuracy ≈ 80.0% at epoch 2 (estimate from 1 seed)",
        "≈ 0.500 epochs (estimate from 1 seed)",
    ]
    assert lines[-1].endswith("best so far ≥ 10.7 epochs]")


def test_track_epochs_reports_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_POLL_SECONDS", 0.001)
    polls = []
    with progress.ProgressReporter().track_epochs("Model", lambda: polls.append(1) or 2.5, 10):
        for _ in range(10_000):
            if polls:
                break
            time.sleep(0.001)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Model: at most 10 epochs", "Model: epoch 2.5 of at most 10"]
