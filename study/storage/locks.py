"""Named cross-process locks that are released when the process that holds them dies.

A lock therefore doubles as a liveness check: a running trial whose lock is free has lost its
process. Unlike a heartbeat, this is detected at once and never misjudges a slow process.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import create_engine, text
from sqlalchemy.exc import SQLAlchemyError

from quickstudy.study.output_files import compute_digest
from quickstudy.study.storage.urls import StorageUrls

Release = Callable[[], None]

# With these, the server releases the locks of an unreachable machine within about a minute.
_KEEP_ALIVE = "-c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=3"


def get_lock_directory(database: Path) -> Path:
    return database.with_name(f".{database.name}.locks")


class StudyLocks:
    """Lock files beside a SQLite database, or PostgreSQL advisory locks."""

    def __init__(self, urls: StorageUrls, study_name: str) -> None:
        self.study_name = study_name
        file = urls.storage_file
        self.directory = file and get_lock_directory(file)
        self.engine = (
            None
            if file
            else create_engine(
                urls.storage,
                isolation_level="AUTOCOMMIT",
                pool_pre_ping=True,
                connect_args={"options": _KEEP_ALIVE, "connect_timeout": 10},
            )
        )

    def try_acquire(self, name: str) -> Release | None:
        """Return the function that releases the lock, or None if the lock is already held."""
        if self.engine:
            return self._try_acquire_advisory_lock(self._get_key(name))
        return _try_acquire_file_lock(self._get_path(name))

    def is_held(self, name: str) -> bool:
        if release := self.try_acquire(name):
            release()
        return release is None

    def acquire(self, name: str) -> Release:
        """Block until the lock is acquired, and return the function that releases it."""
        delay_seconds = 0.002
        while not (release := self.try_acquire(name)):
            time.sleep(delay_seconds)
            delay_seconds = min(delay_seconds * 1.3, 0.05)
        return release

    @contextmanager
    def hold_lock(self, name: str) -> Iterator[None]:
        release = self.acquire(name)
        try:
            yield
        finally:
            release()

    def remove_lock_file(self, name: str) -> None:
        """Delete the file of a lock that will never be acquired again."""
        if self.directory:
            with suppress(OSError):
                self._get_path(name).unlink()

    def close(self) -> None:
        if self.engine:
            self.engine.dispose()

    def _get_key(self, name: str) -> str:
        return compute_digest(f"{self.study_name}\n{name}".encode())[:15]

    def _get_path(self, name: str) -> Path:
        assert self.directory
        return self.directory / self._get_key(name)

    def _try_acquire_advisory_lock(self, key: str) -> Release | None:
        assert self.engine
        connection, parameters = self.engine.connect(), {"key": int(key, 16)}
        if not connection.scalar(text("select pg_try_advisory_lock(:key)"), parameters):
            connection.close()
            return None

        def release() -> None:
            with suppress(SQLAlchemyError), connection:  # a lost connection holds no lock
                connection.execute(text("select pg_advisory_unlock(:key)"), parameters)

        return release


def _try_acquire_file_lock(path: Path) -> Release | None:
    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock.release
