"""The child process in which every MLflow call runs.

MLflow takes seconds of CPU to import, and configures itself through environment variables and
loggers. In a child it neither holds the trial loop's GIL nor changes the caller's process.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from quickstudy.study.errors import get_root_cause_message
from quickstudy.study.tracking.environment import configure_mlflow_environment
lazy from quickstudy.models.training.processes import get_multiprocessing_context
lazy from quickstudy.study.tracking.client import preload_mlflow


class TrackingError(RuntimeError):
    """An MLflow call failed. The message is the root cause's, without credentials."""


class MlflowProcess:
    """Runs one call at a time, and is restarted by the next call if it dies."""

    def __init__(self, tracking_uri: str | None) -> None:
        self._tracking_uri, self._lock = tracking_uri, threading.Lock()
        self._is_closed = False
        self._start(allow_fork=True)

    def call[*Ts, T](self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        """Return `function(*args)` as computed in the child, or raise TrackingError."""
        with self._lock:
            if self._is_closed:  # a second Ctrl-C left this call queued
                raise TrackingError("interrupted")
            if not self._child.is_alive():
                self._start(allow_fork=False)  # the parent now has threads and open connections
            try:
                self._connection.send((function, args))
                result: T | TrackingError = self._connection.recv()
            except EOFError, OSError:
                self._kill()
                raise TrackingError("the process that writes to MLflow died") from None
        if isinstance(result, TrackingError):
            raise result
        return result

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _kill(self) -> None:
        self._child.kill()
        self._child.join()
        self._connection.close()

    def _start(self, allow_fork: bool) -> None:
        # The child never uses CUDA, so it need not import torch to decide whether it may fork.
        if allow_fork and sys.platform == "linux":
            context: Any = multiprocessing.get_context("fork")
        else:
            context = get_multiprocessing_context(allow_fork=False)
        self._connection, child_connection = context.Pipe()
        arguments = (child_connection, self._tracking_uri)
        self._child = context.Process(target=_serve_calls, args=arguments, daemon=True)
        self._child.start()
        child_connection.close()


_thread_state = threading.local()


@contextmanager
def start_mlflow_process(tracking_uri: str | None = None) -> Iterator[MlflowProcess]:
    """Yield the MLflow process of the enclosing block, or start one. It writes nothing by itself.

    Enter this early: the child imports MLflow, and builds an empty database in memory if
    `tracking_uri` needs one, while the caller imports torch and loads its data.
    """
    if process := getattr(_thread_state, "process", None):
        yield process
        return
    _thread_state.process = process = MlflowProcess(tracking_uri)
    try:
        yield process
    finally:
        _thread_state.process = None
        process.close()


def _serve_calls(connection: Connection, tracking_uri: str | None) -> None:
    gc.freeze()  # inherited objects, such as database connections, belong to the parent
    gc.set_threshold(100_000)  # imports allocate millions of objects, none of them garbage
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent still has runs to mark as killed
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    configure_mlflow_environment()
    with suppress(Exception):  # the first call raises the same error, and reports it
        import quickstudy.study.tracking.replica  # noqa: F401

        preload_mlflow(tracking_uri)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_run_call(*connection.recv()))


def _run_call(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except Exception as error:
        return TrackingError(get_root_cause_message(error))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    while os.getppid() == parent.pid and parent.is_alive():
        parent.join(0.5)
    os._exit(1)
