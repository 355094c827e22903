"""Start single-threaded child processes that exit with their parent."""

import atexit
import ctypes
import gc
import logging
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any

import torch
from threadpoolctl import threadpool_limits


class _NoMainSpawnProcess(SpawnProcess):
    def start(self) -> None:
        """Hide `__main__`, so that the child does not run the user's script again."""
        main_module = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main_module


class _NoMainSpawnContext(SpawnContext):
    Process = _NoMainSpawnProcess


def get_multiprocessing_context(allow_fork: bool = True) -> Any:
    """Return fork, which skips imports and shares data, on Linux without CUDA; else spawn."""
    forks = allow_fork and sys.platform == "linux" and not torch.cuda.is_available()
    return multiprocessing.get_context("fork") if forks else _NoMainSpawnContext()


def initialize_worker_process() -> None:
    """Configure threads, signals, output and the allocator. Call this first in a child."""
    gc.freeze()  # never finalize inherited objects, such as database connections
    atexit.register(gc.unfreeze)  # or a spawned process reports frozen nanobind objects as leaks
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C stops
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # user code may print, and stdout is reserved for --json
    sys.stdout = sys.stderr
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if platform.libc_ver()[0] == "glibc":
        # Retain freed memory: page faults on fresh gradients otherwise take 40% of a step.
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


@contextmanager
def silence_lightning() -> Iterator[None]:
    """Hide Lightning's banners and tips, then restore the caller's log level."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    while os.getppid() == parent.pid and parent.is_alive():
        time.sleep(0.1)
    os._exit(1)
