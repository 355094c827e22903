import shutil
from types import SimpleNamespace

import optuna
import pytest
from audit import find_store_mismatches
from mlflow import MlflowClient

from quickstudy.study import load

IRIS = ("search", "iris", "--seeds", "3", "--json")


@pytest.fixture(scope="session")
def iris_study(create_workspace):
    """A finished study, not to be changed, and the command that made it."""
    workspace = create_workspace()
    return workspace, workspace(*IRIS, "--trials", 8)


@pytest.fixture
def finished(create_workspace, iris_study):
    """A copy of it."""
    return create_workspace(iris_study[0].path)


@pytest.fixture(scope="session")
def open_stores():
    class Stores:
        def __init__(self, workspace, name="iris"):
            self.workspace, self.name = workspace, name
            self.study = optuna.load_study(study_name=name, storage=workspace.storage)
            self.client = MlflowClient(workspace.tracking)

        @property
        def experiment(self):
            return self.client.get_experiment_by_name(self.name).experiment_id

        def runs(self, kind):
            return self.client.search_runs([self.experiment], f"tags.kind = '{kind}'")

        def find_store_mismatches(self):
            return find_store_mismatches(self.workspace.storage, self.workspace.tracking, self.name)

    return Stores


@pytest.fixture
def network(workspace):
    """Writes a linear network that runs `code` in each training step, and gives its --model."""

    def write(code):
        (workspace.path / "net.py").write_text(
            "import os, time, torch\n"
            "class Net(torch.nn.Linear):\n"
            "    def forward(self, x):\n"
            "        if self.training and len(x) > 8:\n"
            f"            {code}\n"
            "        return super().forward(x)\n"
            "def build(shape, classes):\n"
            "    return Net(shape[0], classes)\n"
        )
        return "net.py:build"

    return write


SEARCH = [
    *["search", "--name=<i>my</i> ``` study", "--samples=240", "--target=0.7", "--seeds=3"],
    *["--model=cnn,mlp", "--width=8", "--optimizer=adam,sgd", "--max-epochs=12"],
]


@pytest.fixture(scope="session")
def real(create_workspace):
    """A finished search on a few shapes. Tests that change it work on a copy."""
    workspace = create_workspace()
    workspace(*SEARCH, "--trials=10")
    snapshot = load(storage=workspace.storage)
    assert snapshot.best, "the shared study must reach its target"
    return SimpleNamespace(
        workspace=workspace, storage=workspace.storage, snapshot=snapshot, search=SEARCH
    )


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=chromium)
        yield running
        running.close()
