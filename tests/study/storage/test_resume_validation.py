import optuna
import pytest

IRIS = ("search", "iris", "--seeds", "3", "--trials", "8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search iris --optimizer adagrad", "unknown optimizer 'adagrad'"),
        ("search --mix 1.5", "--mix '1.5'"),
        ("search --lr 0.1:0.01", "reversed"),
        ("search --config typo.toml", "did you mean trials"),
        ("search --config absent.toml", "absent.toml"),
        ("search absent.csv", "absent.csv"),
        ("search iris --model absent.py:build", "absent.py"),
        ("search iris --model wrong.py:build", "must return logits of shape (2, 3)"),
        ("search iris --model typo.toml:build", "cannot import typo.toml:build"),
        ("search iris --tracking-uri sqlite:///optuna.db", "same database"),
        ("search iris --tracking-uri ./mlruns", "not of the form"),
        ("search iris --storage sqlite:///absent/x.db", "does not exist"),
        ("search iris --storage sqlite:///typo.toml", "cannot be read"),
        ("search --trails 3", "--trails"),
        ("train iris --lr 0.1,0.2", "train takes one value"),
        ("predict iris x.csv", "there is no study"),
        ("report", "there is no study"),
    ],
)
def test_bad_input_gets_one_line_and_touches_no_store(create_workspace, arguments, message):
    workspace = create_workspace(None)
    (workspace.path / "typo.toml").write_text("trails = 3\n")
    (workspace.path / "wrong.py").write_text(
        "import torch\nbuild = lambda s, c: torch.nn.Linear(4, 2)"
    )
    command = workspace(*arguments.split())
    assert (command.code, command.out) == (2, "")
    assert message in command.err and len(command.err.splitlines()) == 1
    assert len(list(workspace.path.iterdir())) == 2


def test_resume_rejects_changed_spec(finished):
    before = finished.dump()
    for change, message in {
        "--target 0.95": "--target was 0.9 and is now 0.95",
        "--seeds 4": "--seeds was 3",
        "--seed 1": "--seed was 0",
        "--max-epochs 7": "--max-epochs was 100",
        "--scaling none": "--scaling was standard",
        "--optimizer adam,sgd": "--optimizer was",
        "--lr 0.01:0.1": "--lr was",
        "--lr 1e-6:100": "raise --trials",
        "--dropout 0.1": "--dropout was not given",
    }.items():
        command = finished(*(IRIS[:2] if "--seeds" in change else IRIS), *change.split())
        assert (command.code, command.out) == (2, "")
        assert message in command.err and "--name" in command.err
    assert finished.dump() == before


def test_other_content_under_the_same_path_is_refused(workspace):
    rows = [f"{i % 7},{i % 2 + i % 11 / 20},{'ab'[i % 2]}\n" for i in range(70)]
    search = ("search", "t.csv", "--label", "kind", "--trials", 1, "--seeds", 1, "--max-epochs", 1)
    for count, code in ((70, 0), (60, 2)):
        (workspace.path / "t.csv").write_text("x,y,kind\n" + "".join(rows[:count]))
        assert (command := workspace(*search)).code == code
    assert "content has changed" in command.err


def test_the_same_content_under_another_path_resumes(workspace, open_stores):
    rows = "".join(f"{i % 7},{i % 2 + i % 11 / 20},{'ab'[i % 2]}\n" for i in range(70))
    for trials, file in enumerate(("t.csv", "u.csv"), 1):
        (workspace.path / file).write_text("x,y,kind\n" + rows)
        command = workspace(
            "search",
            file,
            "--label",
            "kind",
            "--name",
            "t",
            "--trials",
            trials,
            "--seeds",
            1,
            "--json",
        )
        assert command.json["trials"] == trials
    assert open_stores(workspace, "t").find_store_mismatches() == []


def test_resume_rejects_edited_network(workspace, network):
    search = ("search", "iris", "--trials", 1, "--seeds", 1, "--max-epochs", 1, "--model")
    assert workspace(*search, network("pass")).code == 0
    assert "has been edited" in workspace(*search, network("x = 2 * x")).err


def test_foreign_study_is_not_modified(workspace):
    study = optuna.create_study(study_name="iris", storage=workspace.storage)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    before = workspace.dump()
    assert "is not Quickstudy's" in workspace(*IRIS).err
    assert workspace.dump() == before


def test_swapped_databases_are_rejected(finished):
    command = finished(
        *IRIS, "--storage", "sqlite:///mlflow.db", "--tracking-uri", "sqlite:///new.db"
    )
    assert command.code == 2 and "MLflow's database" in command.err
