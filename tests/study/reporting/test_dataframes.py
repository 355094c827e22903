"""Study results as DataFrames and as CSV."""

import csv
from dataclasses import replace
from pathlib import Path

import optuna
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from quickstudy.study import seeds_frame, trials_frame
from quickstudy.study.reporting.dataframes import write_csv
from quickstudy.study.schema.study import TrialRecord


@pytest.fixture(scope="module")
def mixed(make):
    outcomes = [[1, 3], [2, "miss"], [1, ("capped", 4.0)], []]
    snapshot = make.snapshot([make.result(each) for each in outcomes], final=make.result([5, 6]))
    return replace(
        snapshot, trials=[*snapshot.trials, TrialRecord(4, "running", snapshot.trials[0].params)]
    )


def get_column(frame, name):
    return [None if pd.isna(value) else value for value in frame[name]]


def test_trials_frame_separates_bounds_from_measurements(mixed):
    frame = trials_frame(mixed)
    assert get_column(frame, "outcome") == ["reached", "missed", "capped", "failed", "running"]
    assert get_column(frame, "epochs") == [2, None, None, None, None]
    assert get_column(frame, "epochs_at_least") == [None, 16, 2.5, None, None]
    assert get_column(frame, "is_bound") == [False, True, True, False, False]
    assert get_column(frame, "winner") == [True, False, False, False, False]


def test_seeds_frame_has_stages_and_bounds(mixed):
    frame = seeds_frame(mixed)
    assert get_column(frame, "stage") == ["search"] * 6 + ["final"] * 2
    assert get_column(frame, "epochs") == [1, 3, 2, None, 1, None, 5, 6]
    assert get_column(frame, "epochs_at_least") == [None, None, None, 30, None, 4, None, None]


def test_estimates_are_neither_measurements_nor_bounds(make):
    estimates = [make.result(each, is_estimate=True) for each in ([2.0], [("capped", 3.0)])]
    for frame in (trials_frame(make.snapshot(estimates)), seeds_frame(make.snapshot(estimates))):
        assert get_column(frame, "estimate") == [2, None]
        assert frame.is_estimate.all() and not frame.is_bound.any()
        assert frame[["epochs", "epochs_at_least", "score"]].isna().all(axis=None)


def test_score_objective_has_dotted_columns_and_no_bounds(make):
    params = {"model": "app:Net", "model.lr": 0.01, "data.augment": True}
    spec = make.module_spec(objective="score", target=None)
    frame = trials_frame(make.snapshot([make.result(["miss"], 0.4, params=params)], spec=spec))
    assert frame.loc[0, ["model.lr", "data.augment", "score"]].tolist() == [0.01, True, 0.4]
    assert "lr" not in frame and not frame.is_bound.any()


def test_write_csv_replaces_only_its_own_files(mixed, tmp_path):
    (tmp_path / "shapes-seeds.csv").write_text("the user's file")
    paths = write_csv(mixed, tmp_path)
    assert write_csv(mixed, tmp_path) == paths
    assert [path.name for path in paths] == ["shapes-trials.csv", "shapes-seeds-2.csv"]


def test_empty_study_has_same_columns(make, mixed):
    for frame in (trials_frame, seeds_frame):
        assert list(frame(make.snapshot([]))) == list(frame(mixed))


def test_csv_matches_optuna_storage(real, tmp_path):
    page = tmp_path / "new" / "page.html"
    written = real.workspace("report", "--out", page, "--csv", tmp_path, "--json").json
    assert Path(written["path"]).read_text().startswith("<!doctype html>")
    trials, seeds = map(pd.read_csv, written["csv"])
    stored = optuna.load_study(study_name=None, storage=real.storage)
    complete = stored.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    scores = [trials.score[trial.number] for trial in complete]
    assert scores == pytest.approx([trial.value for trial in complete])
    assert get_column(trials, "lr") == pytest.approx(
        [trial.params["lr"] for trial in stored.trials]
    )
    final = seeds[seeds.stage == "final"]
    assert final.score.mean() == pytest.approx(stored.user_attrs["winner"]["epochs"])
    assert final.test_accuracy_clipped.between(0, 1).all()


@settings(max_examples=25)
@given(name=st.text('=+-@\t\r\n;," 1aé猫', min_size=1, max_size=8))
@example(name="=SUM(A1:A9)")
def test_csv_escapes_formulas_and_separators(mixed, tmp_path_factory, name):
    for path in write_csv(replace(mixed, name=name), tmp_path_factory.mktemp("csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            (cell,) = {row["study"] for row in csv.DictReader(file)}
        assert cell.removeprefix("'") == name
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))
