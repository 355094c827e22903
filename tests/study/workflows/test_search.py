import json
import shlex
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
from optuna.trial import TrialState

from quickstudy.study import load

IRIS = ("search", "iris", "--seeds", "3", "--json")


def test_final_evaluation_uses_fresh_seeds(iris_study, open_stores):
    workspace, command = iris_study
    output, best = load(storage=workspace.storage).outcome, command.json["best"]
    assert (command.json["study"], command.json["trials"]) == ("iris", 8)
    assert best["epochs"] == pytest.approx(fmean(best["per_seed"]))
    assert best["interval"][0] <= best["epochs"] <= best["interval"][1]
    assert best["median_interval"][0] <= best["median"] <= best["median_interval"][1]
    assert best["reach_interval"][0] < best["reached"] / best["seeds"] <= best["reach_interval"][1]
    assert best["seeds"] >= 100 and best["test_accuracy"] > 0.7
    snapshot = load(storage=workspace.storage)
    selecting = [*snapshot.results.values(), *output.reevaluations.values()]
    selecting_seeds = {run.seed for result in selecting for run in result.runs}
    assert selecting_seeds.isdisjoint(run.seed for run in output.final.runs)
    for result in output.reevaluations.values():
        assert result.epochs >= output.reevaluations[output.trial].epochs
    study = open_stores(workspace).study
    assert (
        study.user_attrs["winner"]["params"]
        == study.trials[output.trial].params | study.user_attrs["fixed_params"]
        == best["params"]
    )


def test_pruned_trials_store_no_finite_value(iris_study, open_stores):
    stores = open_stores(iris_study[0])
    pruned = stores.study.get_trials(states=[TrialState.PRUNED])
    assert pruned and {trial.value for trial in pruned} == {float("inf")}
    assert stores.find_store_mismatches() == []


def test_mlflow_run_has_curves_seeds_device_and_versions(iris_study, open_stores):
    stores = open_stores(iris_study[0])
    for run in stores.runs("trial"):
        assert {"device", "precision", "seeds", "target", "lr"} <= run.data.params.keys()
        assert {"version.torch", "version.lightning", "outcome"} <= run.data.tags.keys()
        assert run.info.start_time <= run.info.end_time
        assert {"train_loss", "val_accuracy"} <= run.data.metrics.keys()
        names = ("seed_epochs", "seed_epochs_at_least")
        steps = [
            m.step for n in names for m in stores.client.get_metric_history(run.info.run_id, n)
        ]
        assert sorted(steps) == [0, 1, 2]
    assert len(stores.runs("winner")) == 1


def test_optuna_cli_shows_study(iris_study):
    def optuna(verb):
        program = Path(sys.executable).with_name("optuna")
        location = ["--storage", "sqlite:///optuna.db", "--study-name", "iris", "-f", "json"]
        return json.loads(
            subprocess.check_output([program, verb, *location], cwd=iris_study[0].path)
        )

    assert len(optuna("trials")) == 8
    assert optuna("best-trial")["params"].keys() == {"model", "optimizer", "lr", "ema"}


def test_printed_train_command_reproduces_final_evaluation(finished, iris_study, open_stores):
    summary = finished(*IRIS[:-1], "--trials", 8).out
    assert all(tool in summary for tool in ("mlflow ui", "optuna-dashboard", "optuna best-trial"))
    line = next(line for line in summary.splitlines() if "quickstudy train" in line)
    again, best = (
        finished(*shlex.split(line.partition("quickstudy ")[2]), "--json").json,
        iris_study[1].json["best"],
    )
    for key in ("per_seed", "interval", "test_accuracy", "params", "epochs_trained"):
        assert again[key] == best[key]
    (run,) = open_stores(finished).runs("train")
    assert run.data.metrics["epochs_to_target"] == best["epochs"]


def test_extended_study_equals_uninterrupted_study(workspace, iris_study, open_stores):
    workspace(*IRIS, "--trials", 3)
    extended = workspace(*IRIS, "--trials", 8).json
    assert extended["best"]["per_seed"] == iris_study[1].json["best"]["per_seed"]
    extended_trials, expected_trials = (
        open_stores(each).study.trials for each in (workspace, iris_study[0])
    )
    assert [(t.params, t.value) for t in extended_trials] == [
        (t.params, t.value) for t in expected_trials
    ]
    assert open_stores(workspace).find_store_mismatches() == []


def test_shapes_search_samples_mix_and_reports_subsets(workspace, open_stores):
    small = ("--samples", 200, "--width", 4, "--target", 0.7, "--seeds", 2, "--max-epochs", 4)
    command = workspace("search", *small, "--trials", 12)
    assert "inside" in command.out and "clipped" in command.out
    assert all(
        line.startswith(("shapes:", "An epoch", "The val", "trial", "Training"))
        for line in command.err.splitlines()
    )
    assert len({trial.params["mix"] for trial in open_stores(workspace, "shapes").study.trials}) > 1


def test_nearest_trial_is_reported_and_saved_after_miss(workspace):
    slow = (*IRIS[:-1], "--trials", 2, "--max-epochs", 1, "--lr", "1e-6:1e-5")
    assert "Target not reached" in (summary := workspace(*slow).out) and "Recommendation" in summary
    output = workspace(*slow, "--json").json
    assert output["best"] is None and output["nearest"]["per_seed"] == [None] * 3
    assert 1 < output["nearest"]["epochs"] <= 2 and output["model"]["uri"]


def test_best_is_null_when_all_trials_diverge(workspace):
    diverging_flags = (
        "--model",
        "mlp",
        "--depth",
        8,
        "--optimizer",
        "sgd",
        "--lr",
        "1e5:1e6",
        "--trials",
        2,
    )
    command = workspace(*IRIS, *diverging_flags)
    assert command.json["best"] is None and "3 of 3 seeds diverged" in command.err


def test_train_prints_no_test_accuracy_when_every_seed_diverged(workspace):
    diverging_flags = ("--model", "mlp", "--depth", 8, "--optimizer", "sgd", "--lr", "1e6")
    summary = workspace("train", "iris", "--seeds", 3, *diverging_flags).out
    assert "3 of 3 seeds diverged" in summary and "Test accuracy" not in summary


def test_final_model_trains_past_initial_plateau(workspace):
    output = workspace("search", "iris", "--trials", 1, "--seeds", 1, "--json").json
    assert output["best"]["epochs"] > 20 and output["model"]["validation_accuracy"] >= 0.9


def test_timeout_ends_search_with_result(workspace):
    assert workspace(*IRIS, "--timeout", 0.001).json["trials"] in (1, 2)


def test_missed_seed_is_null_and_penalised(workspace):
    missed = workspace(
        "train", "iris", "--optimizer", "sgd", "--lr", 1e6, "--seeds", 2, "--json"
    ).json
    assert (missed["per_seed"], missed["reached"]) == ([None, None], 0)
    assert 100 < missed["epochs"] <= 200


def test_json_stays_clean_when_a_network_prints(workspace, network):
    model = network("print('hello'); os.system('echo world')")
    command = workspace("train", "iris", "--model", model, "--max-epochs", 1, "--json")
    assert command.json["seeds"] == 10 and "world" in command.err


def test_json_stays_clean_when_the_saved_network_prints(workspace, network):
    model = network("pass")
    with (workspace.path / "net.py").open("a") as file:
        file.write("os.system('echo world')\n")
    command = workspace("search", "iris", "--model", model, "--trials", 1, "--seeds", 1, "--json")
    assert command.json["model"] and "world" in command.err


def test_data_command_describes_and_exports(workspace):
    summary = workspace("data", "--samples", 20, "--export", "out", "--json").json
    assert summary["shape"] == [1, 28, 28] and Path(summary["sheet"]).exists()
    exported = {path.name: len(list(path.iterdir())) for path in (workspace.path / "out").iterdir()}
    assert exported == summary["classes"]


def test_spawned_processes_need_no_main_guard(workspace):
    (workspace.path / "script.py").write_text(
        "import torch; from quickstudy.study import train\n"
        "torch.cuda.is_available = lambda: True  # rules a fork out\n"
        "print(train('iris', seeds=1, max_epochs=1, accelerator='cpu', quiet=True).result.seeds)\n"
    )
    assert (
        subprocess.check_output([sys.executable, "script.py"], cwd=workspace.path).strip() == b"1"
    )


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from quickstudy.study.cli.app import app\n"
        "app(['search', '--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--sampler" in loaded
    assert not {"torch", "numpy", "pandas", "optuna", "mlflow"} & set(loaded)


def test_final_model_respects_max_epochs_and_final_epochs(workspace):
    search = (*IRIS, "--trials", 1, "--max-epochs", 1, "--final-seeds", 7, "--target", 0.4)
    search += ("--lr", 0.03)
    output = workspace(*search, "--final-epochs", 0).json
    assert output["model"] is None and output["best"]["seeds"] == 7
    assert workspace(*search).json["model"]["epochs"] == 1
    assert 1 < workspace(*search, "--final-epochs", 9).json["model"]["epochs"] <= 9


def test_result_is_stored_when_final_model_fails(workspace):
    before = (
        "from quickstudy.study.workflows import final_model\n"
        "def fail(*_): raise OSError('no space left')\n"
        "final_model._save_network = fail"
    )
    output = workspace(*IRIS, "--trials", 2, "--final-seeds", 3, before=before).json
    assert output["best"] and output["model"] is None
    assert load(storage=workspace.storage).outcome.model_error == "no space left"


@pytest.mark.parametrize(("metric", "direction"), [("loss", "MINIMIZE"), ("f1", "MAXIMIZE")])
def test_score_objective_ranks_by_metric(workspace, open_stores, metric, direction):
    flags = ("--objective", "score", "--metric", metric, "--max-epochs", 5, "--final-seeds", 3)
    output = workspace(*IRIS, "--trials", 4, *flags).json
    study = open_stores(workspace).study
    assert study.direction.name == direction and output["target"] is None
    assert output["best"]["score"] == pytest.approx(study.best_value, abs=0.2)
    assert output["best"]["params"]["optimizer"] == "muon"


def test_seconds_objective_stores_training_time(workspace, open_stores):
    workspace(*IRIS, "--trials", 3, "--objective", "seconds", "--lr", "0.01:0.1")
    study, snapshot = open_stores(workspace).study, load(storage=workspace.storage)
    runs = snapshot.results[study.best_trial.number].runs
    assert study.metric_names == ["seconds_to_target"]
    assert study.best_value == pytest.approx(fmean(run.train_seconds for run in runs))


def test_auto_target_is_reached_keeps_pilot_trials_and_resumes(workspace, open_stores):
    search = (*IRIS, "--target", "auto", "--max-epochs", 20, "--final-seeds", 10)
    output = workspace(*search, "--trials", 8).json
    assert 0.4 < output["target"] <= 1 and output["trials"] == 8
    assert output["best"]["reached"] >= 8
    assert workspace(*search, "--trials", 9).json["target"] == output["target"]
    assert open_stores(workspace).find_store_mismatches() == []


def test_repeat_command_works_with_another_seed(workspace):
    flags = ("--seed=1", "--trials=2", "--seeds=3", "--final-seeds=4", "--final-epochs=0")
    output = workspace("search", "iris", *flags).out
    arguments = output.partition(" quickstudy train ")[2].splitlines()[0].split()
    expected = workspace("search", "iris", *flags, "--json").json["best"]["per_seed"]
    assert workspace("train", *arguments, "--json").json["per_seed"] == expected
