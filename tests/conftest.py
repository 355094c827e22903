"""Run the real command in a process of its own, without paying for its imports each time."""

import json
import multiprocessing
import os
import shutil
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from quickstudy.study.tracking.environment import configure_mlflow_environment

configure_mlflow_environment()
for name in ("OPTUNA_STORAGE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "data"
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [f"quickstudy.study.{name}" for name in ("cli.app", "workflows.search", "tracking.experiment")]
    + ["mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store", "torch._dynamo"]
)
MAIN = """
import os, sys
os.setsid()
os.chdir(directory)
os.environ.pop("MLFLOW_TRACKING_URI", None)  # the server keeps that of the test that started it
os.environ.update(environment)
for number, path in enumerate(logs, 1):
    os.dup2(os.open(path, os.O_WRONLY), number)
exec(before)
sys.argv = ["quickstudy", *arguments]
from quickstudy.study.cli.app import main
main()
"""


@dataclass
class CliProcess:
    process: multiprocessing.Process
    logs: list[Path]

    @property
    def out(self):
        return self.logs[0].read_text()

    @property
    def err(self):
        return self.logs[1].read_text()

    @property
    def code(self):
        return self.process.exitcode

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def wait(self):
        self.process.join(240)
        assert self.code is not None, self.err
        assert "Traceback" not in self.err, self.err
        return self

    def wait_until(self, condition):
        """Wait, while it runs, for a text on standard error or for a function to be true."""
        is_met = condition if callable(condition) else lambda: condition in self.err
        for _ in range(12_000):
            running = self.code is None
            if is_met():
                return self
            assert running, self.err
            time.sleep(0.01)
        raise AssertionError(self.err)

    def get_child_processes(self):
        """The live processes that it started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    found.append(process)
        return [process for process in found if process.pid != self.process.pid]


class CliWorkspace:
    """A working directory: `workspace("search", "iris")` runs the command in it to its end."""

    def __init__(self, path, logs):
        self.path, self.logs, self.started = path, logs, []

    def start(self, *arguments, environment=None, before=""):
        logs = [self.logs / uuid.uuid4().hex for _ in range(2)]
        for log in logs:
            log.touch()
        names = {
            "directory": self.path,
            "arguments": [str(each) for each in arguments],
            "logs": logs,
        }
        names |= {"environment": environment or {}, "before": before}
        process = FORKS.Process(target=exec, args=(MAIN, names))
        process.start()
        self.started.append(process)
        return CliProcess(process, logs)

    def __call__(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    @property
    def storage(self):
        return f"sqlite:///{self.path}/optuna.db"

    @property
    def tracking(self):
        return f"sqlite:///{self.path}/mlflow.db"

    def dump(self):
        """Everything in both stores."""
        dumps = []
        for name in ("optuna.db", "mlflow.db"):
            with closing(sqlite3.connect(self.path / name)) as database:
                dumps.append(list(database.iterdump()))
        return dumps


@pytest.fixture(scope="session")
def create_workspace(tmp_path_factory):
    """Create workspaces: empty ones, copies, or by default ones with an empty MLflow store."""
    from quickstudy.study.storage.urls import resolve_storage_urls
    from quickstudy.study.tracking.experiment import create_store

    logs, workspaces = tmp_path_factory.mktemp("logs"), []
    blank = tmp_path_factory.mktemp("blank")
    create_store(resolve_storage_urls(tracking_uri=f"sqlite:///{blank}/mlflow.db"))

    def create(copy_of=blank):
        path = tmp_path_factory.mktemp("study")
        if copy_of:
            shutil.copytree(copy_of, path, dirs_exist_ok=True)
        workspaces.append(CliWorkspace(path, logs))
        return workspaces[-1]

    yield create
    for workspace in workspaces:
        for process in workspace.started:
            process.kill()


@pytest.fixture
def workspace(create_workspace):
    return create_workspace()


@pytest.fixture(scope="session")
def public():
    """The path of a public file, or a skip."""

    def find_file(name):
        if not (PUBLIC / name).exists():
            pytest.skip(f"../shared/data/{name} is not there")
        return PUBLIC / name

    return find_file
