"""`compare` end to end, on real stores."""

import json
import math
import re
from pathlib import Path

import optuna
import pytest

from quickstudy.study import load
from quickstudy.study.config.settings import read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.workflows import comparison_plan
from quickstudy.study.workflows.compare import run_compare

COMMAND = (
    "compare",
    "iris",
    "--model",
    "perceptron",
    "--by",
    "optimizer",
    "--optimizer",
    "sgd,adam",
)
BUDGET = ("--trials", 3, "--seeds", 2, "--final-seeds", 12, "--max-epochs", 60, "--target", 0.8)
SMALL = {
    "data": "iris",
    "optimizer": "adam",
    "lr": 0.05,
    "seeds": 2,
    "final_seeds": 12,
    "target": 0.8,
}


@pytest.fixture(scope="module")
def comparison(create_workspace):
    """A finished comparison's workspace, which tests must not change, and its JSON."""
    workspace = create_workspace()
    return workspace, workspace(*COMMAND, *BUDGET, "--json").json


@pytest.fixture
def compare(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)

    def run(by, **settings):
        result = run_compare(read_settings(**SMALL | settings), by, quiet=True)
        json.dumps(result.as_json(), allow_nan=False)
        return result

    return run


def test_groups_get_equal_budgets_and_the_same_fresh_seeds(comparison):
    workspace, output = comparison
    groups = output["groups"]
    assert (output["study"], output["by"]) == ("iris-by-optimizer", "optimizer")
    assert [(group["value"], group["trials"]) for group in groups] == [("sgd", 3), ("adam", 3)]
    assert [group["best"]["params"]["optimizer"] for group in groups] == ["sgd", "adam"]
    fastest, other = sorted(groups, key=lambda group: group["verdict"] != "best")
    assert (fastest["ratio"], fastest["ratio_interval"]) == (1, [1, 1])
    assert other["ratio_interval"][0] <= other["ratio"] and other["ratio"] >= 1
    assert (other["verdict"] == "slower") == (other["ratio_interval"][0] > 1)
    snapshots = [load(group["study"], storage=workspace.storage) for group in groups]
    first, second = ([run.seed for run in each.best.runs] for each in snapshots)
    assert first == second and len(first) == 12
    trial_seeds = {run.seed for s in snapshots for r in s.results.values() for run in r.runs}
    assert trial_seeds.isdisjoint(first)


def test_curves_are_measured_tracked_and_reported(comparison, open_stores):
    workspace, output = comparison
    curves = [group["curve"] for group in output["groups"]]
    for group, curve in zip(output["groups"], curves, strict=True):
        best = group["best"]
        assert len(curve) >= 3
        assert {p["lr"]: p["median"] for p in curve}[best["params"]["lr"]] == best["median"]
    stores = open_stores(workspace, output["study"])
    assert len(stores.study.trials) == sum(len(curve) - 1 for curve in curves)
    assert not any(
        r.is_estimate for r in load(output["study"], storage=workspace.storage).results.values()
    )
    for name in (output["study"], *(group["study"] for group in output["groups"])):
        assert open_stores(workspace, name).find_store_mismatches() == []
    assert [str(path) for path in workspace.path.glob("*.html")] == [output["report"]]
    assert "Learning rate" in Path(output["report"]).read_text()


def test_rerun_resumes_extends_and_rejects_changes(comparison, create_workspace):
    workspace = create_workspace(comparison[0].path)
    fail_training = (
        "from quickstudy.study.optimization.trial_runner import TrialRunner\n"
        "TrialRunner.run_batch = None"
    )
    rerun = workspace(*COMMAND, *BUDGET, "--json", before=fail_training).json
    assert rerun["groups"] == comparison[1]["groups"]

    extended = workspace(*COMMAND, "--trials", 4, *BUDGET[2:], "--json").json
    assert [group["trials"] for group in extended["groups"]] == [4, 4]

    changed = workspace(*COMMAND, *BUDGET[:-1], 0.7)
    assert changed.code == 2 and "--target was 0.8 and is now 0.7" in changed.err
    search_name = workspace(*COMMAND, *BUDGET, "--name", "iris-by-optimizer.sgd")
    assert search_name.code == 2 and "not a comparison" in search_name.err


def test_report_command_rewrites_the_page_or_names_the_missing_study(comparison, create_workspace):
    workspace = create_workspace(comparison[0].path)
    path = workspace("report", "iris-by-optimizer", "--out", "new.html", "--json").json["path"]
    assert Path(path).read_bytes() == Path(comparison[1]["report"]).read_bytes()
    optuna.delete_study(study_name="iris-by-optimizer.sgd", storage=workspace.storage)
    incomplete = workspace("report", "iris-by-optimizer")
    assert incomplete.code == 2 and "'iris-by-optimizer.sgd'" in incomplete.err


def test_missed_value_has_no_ratio(compare):
    result = compare("lr", model="perceptron", lr=[1e-9, 0.1], max_epochs=30)
    missed, best = result.groups
    assert (missed.verdict, missed.ratio, missed.ratio_interval) == ("missed", None, None)
    assert best.verdict == "best" and best.curve == {}
    assert "lr 1e-09 missed" in repr(result)


def test_long_tail_in_one_group_adds_fresh_seeds_to_all(compare, monkeypatch):
    def get_seed_count(seeds, is_cheap, is_long_tailed):
        return 20 if is_long_tailed else 16

    monkeypatch.setattr(comparison_plan, "get_final_seed_count", get_seed_count)
    is_long_tailed = iter([False, True])
    monkeypatch.setattr(comparison_plan, "has_long_tail", lambda _: next(is_long_tailed))
    result = compare("lr", model="perceptron", lr="0.1,0.2", final_seeds=None)
    assert [group.best.seeds for group in result.groups] == [20, 20]


def test_train_fraction_is_also_compared_in_samples_seen(compare):
    result = compare("train-fraction", model="mlp", batch_size=8, train_fraction="0.25,1")
    small, full = (group.as_json() for group in result.groups)
    assert small["epoch_size"] == pytest.approx(full["epoch_size"] / 4, abs=3)
    assert (small["verdict"], full["verdict"]) == ("slower", "best")
    assert small["samples_seen"] == small["best"]["median"] * small["epoch_size"]
    size_ratio = small["epoch_size"] / full["epoch_size"]
    samples_ratio = small["samples_ratio"] / full["samples_ratio"]
    assert samples_ratio == pytest.approx(small["ratio"] * size_ratio)
    assert "samples seen" in repr(result)


def test_hyperparameter_applies_only_to_groups_that_use_it(compare):
    by_model = compare("model", model="mlp,perceptron", width=8)
    assert [group.best.params.get("width") for group in by_model.groups] == [8, None]
    by_width = compare("width", width="4,8")
    assert {r.params["model"] for g in by_width.groups for r in g.snapshot.results.values()} == {
        "mlp"
    }


USER_MODULE = """
import lightning, torch

class Linear(lightning.LightningModule):
    def __init__(self, scale: float = 1.0, lr: float = 0.1):
        super().__init__()
        self.layer, self.scale, self.lr = torch.nn.Linear(4, 3), scale, lr

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self.scale * self.layer(batch[0]), batch[1])

    def validation_step(self, batch, _):
        self.log("val_acc", (self.layer(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)
"""


def test_user_parameter_is_compared_with_a_curve_over_its_learning_rate(compare, workspace):
    (workspace.path / "user.py").write_text(USER_MODULE)
    params = {"model.scale": "0.0,1.0", "model.lr": "0.5,1.0"}
    settings = {"optimizer": None, "lr": None, "seeds": 1, "final_seeds": 3, "max_epochs": 4}
    result = compare(
        "model.scale",
        model="user.py:Linear",
        params=params,
        metric="val_acc",
        target=0.7,
        **settings,
    )
    assert [(g.value, g.verdict) for g in result.groups] == [(0, "missed"), (1, "best")]
    assert list(result.groups[1].curve) == [0.5, 1]
    assert "--param model.scale=0.0,1.0" in re.sub("</?span>", "", result.report.read_text())


def test_score_objective_compares_differences(compare):
    settings = {"objective": "score", "target": None, "metric": "loss", "max_epochs": 3}
    worse, best = compare("lr", model="perceptron", lr="1e-6,0.1", **settings).as_json()["groups"]
    assert (worse["verdict"], worse["ratio"], best["verdict"]) == ("slower", None, "best")
    gap = worse["best"]["score"] - best["best"]["score"]
    assert 0 < worse["difference_interval"][0] < gap < worse["difference_interval"][1]


def test_automatic_target_is_shared_by_all_groups(compare):
    result = compare("batch_size", model="mlp", batch_size="8,64", target="auto", max_epochs=12)
    (target,) = {group.snapshot.spec.evaluation.target for group in result.groups}
    assert math.isfinite(target) and all(group.best for group in result.groups)


@pytest.mark.parametrize(
    ("by", "settings", "message"),
    [
        ("optimiser", {}, "did you mean optimizer"),
        ("seeds", {}, "not a hyperparameter"),
        ("optimizer", {}, "at least two listed values, as in --optimizer a,b, not adam"),
        ("lr", {"lr": "0.1:1"}, "not 0.1:1.0"),
        ("model.width", {}, "--param model.width=a,b"),
        ("width", {"width": list(range(1, 30))}, "the limit is 20"),
        ("optimizer", {"optimizer": "adam,adagrad2"}, "unknown optimizer 'adagrad2'"),
    ],
)
def test_invalid_input_is_rejected_before_anything_is_stored(
    compare, workspace, by, settings, message
):
    with pytest.raises(InputError, match=message):
        compare(by, **settings)
    assert not (workspace.path / "optuna.db").exists()
