"""A real PostgreSQL server and a real MLflow server, on loopback, for benchmarks and tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from quickstudy.study.tracking.environment import MLFLOW_ENVIRONMENT

PASSWORD = "s3cret-Pa55"


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_postgres_directory() -> Path | None:
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(initdb).parent if initdb else None


@contextmanager
def start_postgres() -> Iterator[str]:
    """Yield the URL of an empty database. As root, run the server as the user `nobody`."""
    bin_directory, port = find_postgres_directory(), find_free_port()
    assert bin_directory, "PostgreSQL is not installed"
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        Path(directory, "password").write_text(PASSWORD)

        def run_program(program: str, *arguments: str) -> None:
            command = [bin_directory / program, "-D", "cluster", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-U", "study", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-sync"
        )
        run_program("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory}")
        try:
            yield f"postgresql://study:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def start_mlflow_server(directory: Path, port: int | None = None) -> Iterator[str]:
    """Yield the URL of a tracking server that stores its data and artifacts in `directory`."""
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"],
        cwd=directory,
        env=os.environ | MLFLOW_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while not _is_healthy(url):
            assert server.poll() is None, "the MLflow server did not start"
            time.sleep(0.2)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _is_healthy(url: str) -> bool:
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health", timeout=5):
        return True
    return False
