"""The content of the report, read from its blocks."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quickstudy.study.config.param_domain import ParamDomain
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.errors import InputError
from quickstudy.study.reporting import formatting
from quickstudy.study.reporting.best_trial import get_paired_difference_interval
from quickstudy.study.reporting.console_summary import format_search_summary
from quickstudy.study.reporting.dataframes import seeds_frame, trials_frame
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Command, Paragraph, Plot, StatisticRow, Table
from quickstudy.study.reporting.html.study_report import build_sections, render_report, write_report
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.study import (
    FinalModelReport,
    Misclassification,
    StudySpec,
    TrialRecord,
)

PRUNED = [("capped", 2.0)] * 3


def get_blocks(snapshot, kind, title=None):
    chosen = [each for each in build_sections(snapshot) if title in (None, each.title)]
    return [block for each in chosen for block in each.blocks if isinstance(block, kind)]


def get_statistics(snapshot):
    return {fact.label: fact for fact in get_blocks(snapshot, StatisticRow)[0].statistics}


def get_text(snapshot):
    return " ".join(block.text for block in get_blocks(snapshot, Paragraph))


def test_summary_uses_final_evaluation(make):
    trials = [make.result([8, 9, 10]), make.result([1, 1, 1], lr=0.01)]
    snapshot = make.snapshot(trials, final=make.result([2, 2.5, 4.5], lr=0.01))
    statistics = get_statistics(snapshot)
    assert (statistics["Median epochs"].value, statistics["Mean epochs"].value) == ("2.50", "3.00")
    assert "That is 3.0 times as long" in get_text(snapshot)


@pytest.mark.parametrize(
    ("outcomes", "is_estimate", "expected"),
    [(["miss"] * 3, False, "at least 10.0 times"), ([6.0], True, "about 2.0 times")],
)
def test_speedup_keeps_kind_of_trial_zero(make, outcomes, is_estimate, expected):
    initial = make.result(outcomes, is_estimate=is_estimate)
    assert expected in get_text(make.snapshot([initial, make.result([2, 3, 4])]))


def test_summary_marks_unconfirmed_best_trial(make):
    early = make.snapshot([make.result([3, 4, 5])])
    later = make.snapshot([make.result([3, 4, 5]), make.result([1, 1, 2])], confirmed=False)
    resumed = replace(later, outcome=early.outcome)
    assert "trial 1, the best of 2 trials. It has no final evaluation" in get_text(resumed)
    assert "the best was trial 0" in get_text(resumed)
    assert "Best trial" not in [section.title for section in build_sections(resumed)]


@pytest.mark.parametrize(
    ("outcomes", "final", "expected"),
    [
        (["miss"] * 3, None, "No trial reached 90%"),
        ([9, "miss", "miss"], ["miss"] * 3, "on no fresh seed"),
        ([], None, "1 trial failed, the last with: out of memory"),
    ],
)
def test_summary_states_missed_target(make, outcomes, final, expected):
    snapshot = make.snapshot([make.result(outcomes)], final=final and make.result(final))
    assert expected in get_text(snapshot)
    assert "Fewest" not in get_text(snapshot)


def test_miss_is_qualified_if_a_screened_seed_reached_the_target(make):
    snapshot = make.snapshot([make.result(["miss"] * 3), make.result([3], is_estimate=True)])
    assert "on the whole validation split." in get_text(snapshot)
    assert "on the whole validation split." in format_search_summary(snapshot)


def test_report_before_the_race_names_the_leading_candidate(make):
    snapshot = make.snapshot([make.result(PRUNED, is_estimate=True)])
    leader = make.result([1], is_estimate=True, optimizer="muon")
    waiting = TrialRecord(1, "waiting", leader.params, None, None, leader)
    text = get_text(replace(snapshot, trials=[*snapshot.trials, waiting]))
    assert "Best so far: mlp, muon" in text


def test_runners_up_show_paired_intervals(make):
    best = np.arange(1.0, 11)
    results = [make.result(each.tolist()) for each in (best, best + 0.5, best[::-1] + 0.6)]
    snapshot = make.snapshot([*results, make.result([0.5], is_estimate=True)])
    assert [row[3:] for row in get_blocks(snapshot, Table)[0].rows] == [
        ["5.50", "", "best trial"],
        ["6.00", "+0.50 to +0.50", "slower"],
        ["6.10", "-6.4 to +7.6", "tied"],
        ["≈ 0.500", "", "pruned"],
    ]
    assert "Trial 2 may be as good as trial 0" in get_text(snapshot)


def test_runners_up_prefer_reevaluation(make):
    reevaluations = {0: make.result([1, 2, 3] * 2), 1: make.result([3, 2, 2] * 2)}
    results = [make.result([1] * 6), make.result([2] * 6)]
    snapshot = make.snapshot(results, outcome={"reevaluations": reevaluations})
    assert get_blocks(snapshot, Table)[0].rows[1][3:] == ["2.00", "2.33", "-1.0 to +2.0", "tied"]


def test_paired_difference_interval_covers_zero_for_equal_heavy_tailed_trials(make):
    rng, spec, covered = np.random.default_rng(0), make.spec(), 0
    for _ in range(200):
        first, second = (make.result(rng.lognormal(0, 2, 10).tolist()) for _ in range(2))
        low, high = get_paired_difference_interval(first, second, spec)
        covered += low <= 0 <= high
    assert covered >= 190


def test_scatter_distinguishes_measurements_estimates_and_bounds(make):
    results = [make.result(each) for each in ([1, 1, 1], PRUNED, [3, 3, "miss"], ["diverged"] * 3)]
    results += [make.result(each, is_estimate=True) for each in ([1.5], PRUNED[:1])]
    traces = get_blocks(make.snapshot(results), Plot, "Learning rate")[0].figures[0]["data"]
    points = {
        number: (trace["marker"]["symbol"], y)
        for trace in traces
        for number, y in zip(trace.get("ids", []), trace["y"], strict=False)
    }
    assert points == {
        "0": ("circle", 1),
        "1": ("triangle-up-open", 2),
        "2": ("triangle-up-open", 12),
        "3": ("x-thin-open", 18),
        "4": ("circle-open", 1.5),
        "5": ("diamond-open", pytest.approx(4)),
    }


def test_unmeasured_choices_are_listed_without_rank(make):
    results = [
        make.result([("capped", 0.9)], is_estimate=True, optimizer="sgd"),
        make.result([2] * 3, model="cnn", optimizer="muon"),
        make.result([2.5], is_estimate=True, model="cnn"),
        make.result(["diverged"], is_estimate=True, optimizer="nesterov"),
    ]
    snapshot = make.snapshot(results, optimizer="adam,rmsprop,sgd,nesterov,muon")  # and ema
    _, table, _ = get_blocks(snapshot, Table, "Choices")
    assert [row[0] for row in table.rows] == ["muon", "adam", "rmsprop", "sgd", "nesterov"]
    assert [row[2] for row in table.rows[1:]] == ["not measured"] * 4
    muon, adam, *reasons = (row[3] for row in table.rows)
    assert muon.startswith("Trial 1: cnn") and adam.endswith("(estimate from 1 seed)")
    assert reasons == ["never tried", "every trial was pruned", "every trial diverged"]
    by_model, by_optimizer, _ = get_blocks(snapshot, Command, "Choices")
    assert by_model.text.startswith("quickstudy compare shapes --by model")
    assert "--model cnn,mlp" in by_model.text
    assert "--optimizer adam,rmsprop,sgd,nesterov,muon" in by_optimizer.text


def test_grid_study_of_reproduction_lists_its_trials(make):
    points = [{"model": "mlp", "optimizer": "sgd", "lr": lr, "max_epochs": 5} for lr in (0.1, 0.5)]
    domains = {name: ParamDomain(choices=tuple({p[name] for p in points})) for name in points[0]}
    evaluation = EvaluationConfig(target=0.9, seeds=2, seed=0, precision="auto")
    spec = StudySpec(evaluation=evaluation, space=SearchSpace(domains=domains))
    results = [make.result([1, 3], params=points[0]), make.result(["miss"] * 2, params=points[1])]
    snapshot = make.snapshot(results, confirmed=False, spec=spec)
    assert [row[2].split("\n")[0] for row in get_blocks(snapshot, Table)[0].rows] == [
        "2.00",
        "≥ 30.0",
    ]
    assert b"quickstudy search" not in render_report(snapshot)
    assert trials_frame(snapshot).lr.tolist() == [0.1, 0.5]


def test_report_without_samples_has_no_images_or_file_names(make):
    error = Misclassification(
        origin="private-1.png", label="a", prediction="b", probability=1, png="private-pixels"
    )
    model = FinalModelReport(epochs=1, validation_accuracy=0.9, misclassifications=[error])
    spec = make.spec()
    data = spec.data.model_copy(update={"notes": ["Skipped private-2.txt"]})
    spec = spec.model_copy(update={"data": data})
    snapshot = make.snapshot([make.result([1])], spec=spec, outcome={"model": model})
    for secret in (b"private-1.png", b"private-pixels", b"private-2.txt"):
        assert secret in render_report(snapshot)
        assert secret not in render_report(snapshot, include_samples=False)


def test_report_imports_no_heavy_library():
    code = "import sys, quickstudy.study.reporting.html.study_report; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "torch", "plotly", "mlflow"} & set(modules)


def test_optimizer_color_is_consistent_across_plots(real):
    traces = [
        t for plot in get_blocks(real.snapshot, Plot) for f in plot.figures for t in f["data"]
    ]
    named = [(trace.get("name", "").split(",")[0], trace) for trace in traces]
    colors = {
        (name, trace["marker"]["color"]) for name, trace in named if name in plot_style.COLORS
    }
    assert colors == {(name, plot_style.COLORS[name]) for name in ("adam", "sgd")}


def test_optimizer_colors_are_distinct():
    from quickstudy.models.optim.registry import OPTIMIZERS

    assert len({plot_style.COLORS[name] for name in OPTIMIZERS}) == len(OPTIMIZERS)


def test_confusion_table_replaces_matrix_for_many_classes(real):
    snapshot, confusion = real.snapshot, np.eye(50, dtype=int)
    confusion[7, 3] = 4
    data = snapshot.spec.data.model_copy(update={"classes": {f"c{i}": 9 for i in range(50)}})
    model = snapshot.outcome.model.model_copy(update={"confusion": confusion.tolist()})
    snapshot = replace(
        snapshot,
        spec=snapshot.spec.model_copy(update={"data": data}),
        outcome=snapshot.outcome.model_copy(update={"model": model}),
    )
    assert get_blocks(snapshot, Table, "Best trial")[0].rows == [["c7", "c3", "4"]]


_EPOCHS = st.floats(0.02, 30)
_SEED = _EPOCHS | st.sampled_from(["miss", "diverged"]) | st.tuples(st.just("capped"), _EPOCHS)


@settings(max_examples=60)
@given(
    data=st.data(),
    confirmed=st.booleans(),
    is_module=st.booleans(),
    objective=st.sampled_from(["epochs", "seconds", "score"]),
)
def test_any_study_has_report_with_points_inside_axes(make, data, confirmed, is_module, objective):
    evaluation = {"objective": objective} | ({"target": None} if objective == "score" else {})
    spec = make.module_spec(**evaluation) if is_module else make.spec(width="8:64", **evaluation)
    params = st.fixed_dictionaries(
        {"model": st.just("app:Net"), "model.lr": st.floats(1e-4, 0.1)},
        optional={"model.hidden": st.sampled_from([8, 16, 32]), "data.augment": st.booleans()},
    )
    if not is_module:
        params = st.fixed_dictionaries(
            {
                "model": st.sampled_from(["cnn", "mlp"]),
                "optimizer": st.sampled_from(list(spec.space.lr_by_optimizer)),
                "lr": st.floats(1e-7, 1e3),
                "mix": st.floats(0, 1),
            },
            optional={"width": st.integers(8, 64)},
        )
    result = st.builds(
        make.result,
        st.lists(_SEED, max_size=3),
        accuracy=st.floats(-2, 50) if is_module else st.floats(0, 0.89),
        is_estimate=st.booleans(),
        params=params,
    )
    snapshot = make.snapshot(data.draw(st.lists(result, max_size=16)), None, confirmed, spec)
    running = TrialRecord(len(snapshot.trials), "running", {})
    snapshot = replace(snapshot, trials=[*snapshot.trials, running])
    assert get_blocks(snapshot, Paragraph, "Summary")
    assert not snapshot.outcome or "nan" not in format_search_summary(snapshot)
    assert len(seeds_frame(snapshot)) >= sum(each.seeds for each in snapshot.results.values())
    for figure in (figure for plot in get_blocks(snapshot, Plot) for figure in plot.figures):
        for name in "xy":
            axis = figure["layout"][f"{name}axis"]
            values = [value for trace in figure["data"] for value in trace[name]]
            if "range" in axis and values:
                values = np.log10(values) if axis.get("type") == "log" else values
                assert min(axis["range"]) <= min(values) <= max(values) <= max(axis["range"])


@given(st.floats(1e-6, 1e6))
def test_format_number_keeps_three_digits(value):
    assert "e" not in formatting.format_number(value)
    assert float(formatting.format_number(value).replace(",", "")) == pytest.approx(
        value, rel=0.0051
    )


def test_default_report_path_stays_in_working_directory(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_report(replace(make.snapshot([]), name="../up/there"))
    assert list(tmp_path.iterdir()) == [path]
    assert "Quickstudy report: ../up/there" in path.read_text()


def test_write_report_rejects_unwritable_path(make, tmp_path):
    (tmp_path / "file").write_text("kept")
    for path, why in (
        (tmp_path, "it is a directory"),
        (tmp_path / "file" / "a.html", "not a directory"),
    ):
        with pytest.raises(InputError, match=why):
            write_report(make.snapshot([]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
