"""A process pool in which a crash or a timeout fails only the tasks of one request.

`ProcessPoolExecutor` fails every pending task when one process dies, and cannot stop a task.
"""

import multiprocessing
import pickle
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

lazy import cloudpickle

from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.training.processes import (
    get_multiprocessing_context,
    initialize_worker_process,
)
from quickstudy.models.user_code.importing import install_finder, recorded_sources
from quickstudy.models.user_code.references import registered_objects

_POLL_SECONDS = 0.2
_DIED_MESSAGE = "a training process died; the system may have killed it for lack of memory"


@dataclass(frozen=True)
class PoolTask:
    function: Callable[..., Any]  # called with the pool's shared state, then `arguments`
    arguments: tuple[Any, ...]
    request_index: int  # tasks of one request share a timeout, and fail together
    timeout: float | None = None

    def run(self, state: Any) -> Any:
        """Return the function's result, or its exception as a ModelError or TrainingError."""
        try:
            return self.function(state, *self.arguments)
        except (ModelError, TrainingError) as error:
            return type(error)(str(error))  # without the traceback, whose frames hold tensors
        except Exception as error:
            # The parent may be unable to unpickle a user's exception class, so return its text.
            return TrainingError(f"{type(error).__name__}: {error}")

    def create_timeout_error(self) -> TrainingError:
        return TrainingError(f"training exceeded --trial-timeout of {self.timeout:g} seconds")


class _UserCodeTransfer:
    """Unpickling gives a spawned process the user code as the parent read it, as a fork would."""

    def __getstate__(self) -> tuple[dict[str, bytes], bytes]:
        return recorded_sources, cloudpickle.dumps(registered_objects)

    def __setstate__(self, state: tuple[dict[str, bytes], bytes]) -> None:
        recorded_sources.update(state[0])
        install_finder()
        registered_objects.update(pickle.loads(state[1]))


@dataclass
class _Worker:
    process: BaseProcess
    connection: Connection
    is_ready: bool = False  # whether it has finished starting
    task_index: int | None = None


class ProcessPool:
    """`size` single-threaded processes, each with its own copy of `state`."""

    def __init__(self, size: int, state: Any, restart_after_error: bool = False) -> None:
        self._size, self._state, self._restart_after_error = size, state, restart_after_error
        self._workers = [self._start_worker(allow_fork=True) for _ in range(size)]

    def _start_worker(self, allow_fork: bool) -> _Worker:
        context = get_multiprocessing_context(allow_fork)
        connection, child_connection = context.Pipe()
        arguments = (child_connection, _UserCodeTransfer(), self._state)
        process = context.Process(target=_serve, args=arguments, daemon=True)
        process.start()
        child_connection.close()
        return _Worker(process, connection)

    def run(self, tasks: Sequence[PoolTask], on_poll: Callable[[], None]) -> list[Any]:
        """Run `tasks` in order. A failed task's result is its error; a skipped task's is None."""
        results: list[Any] = [None] * len(tasks)
        pending, elapsed = deque(range(len(tasks))), defaultdict[int, float](float)
        try:
            while True:
                self._assign_tasks(tasks, pending)
                running = [worker for worker in self._workers if worker.task_index is not None]
                if not running and not pending:
                    return results
                start = time.monotonic()
                wait([worker.connection for worker in self._workers], _POLL_SECONDS)
                for request_index in {tasks[w.task_index or 0].request_index for w in running}:
                    elapsed[request_index] += time.monotonic() - start
                for worker in list(self._workers):
                    if (index := worker.task_index) is None:
                        self._poll_idle_worker(worker)
                        continue
                    task = tasks[index]
                    results[index] = self._poll_task(worker, task, elapsed[task.request_index])
                    if isinstance(results[index], Exception):
                        failed = task.request_index
                        pending = deque(i for i in pending if tasks[i].request_index != failed)
                on_poll()
        except BaseException:
            self.close()  # the running tasks' results would be mistaken for those of later ones
            raise

    def _assign_tasks(self, tasks: Sequence[PoolTask], pending: deque[int]) -> None:
        for worker in self._workers:
            # An idle worker's connection is readable only if it has died.
            is_idle = worker.is_ready and worker.task_index is None
            if pending and is_idle and not worker.connection.poll():
                worker.task_index = pending.popleft()
                with suppress(ConnectionError):  # `_poll_task` reports the death
                    worker.connection.send_bytes(pickle.dumps(tasks[worker.task_index]))
        while pending and len(self._workers) < self._size:
            # A fork copies locks that other threads hold, so replacements are then spawned.
            self._workers.append(self._start_worker(allow_fork=threading.active_count() == 1))

    def _poll_idle_worker(self, worker: _Worker) -> None:
        try:
            if worker.connection.poll():
                worker.connection.recv_bytes()
                worker.is_ready = True
        except EOFError, OSError:
            worker.process.join(5)  # lets it print the traceback of a failed start
            self._remove_worker(worker)
            if not worker.is_ready:  # its replacement would fail to start too
                raise TrainingError(
                    f"a training process could not start (exit code {worker.process.exitcode})"
                ) from None

    def _poll_task(self, worker: _Worker, task: PoolTask, elapsed: float) -> Any:
        """Return the task's result or error, or None while it is running."""
        try:
            if worker.connection.poll():
                result, worker.task_index = pickle.loads(worker.connection.recv_bytes()), None
                if self._restart_after_error and isinstance(result, TrainingError):
                    self._remove_worker(worker)
                return result
            if not worker.process.is_alive():  # its own children may keep the pipe open
                raise EOFError
        except EOFError, OSError:
            self._remove_worker(worker)
            time.sleep(0.3)  # if a signal went to the process group, ours is about to arrive
            return TrainingError(_DIED_MESSAGE)
        if task.timeout is not None and elapsed > task.timeout:
            self._remove_worker(worker)
            return task.create_timeout_error()
        return None

    def _remove_worker(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.process.kill()
        worker.process.join()
        worker.connection.close()

    def close(self) -> None:
        """Kill the processes. A later `run` starts new ones."""
        for worker in self._workers:
            worker.process.kill()  # all at once, so that they release their memory in parallel
        for worker in list(self._workers):
            self._remove_worker(worker)


def _serve(connection: Connection, _: _UserCodeTransfer, state: Any) -> None:
    initialize_worker_process()
    # The parent started it as a daemon, to end it at exit. A DataLoader needs child processes.
    multiprocessing.current_process().daemon = False
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        connection.send_bytes(b"ready")
        while True:
            task = pickle.loads(connection.recv_bytes())
            # Plain pickle: `Connection.send` would move every tensor to shared memory.
            connection.send_bytes(pickle.dumps(task.run(state)))
