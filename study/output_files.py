"""Writing a file whole or not at all."""

import errno
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from quickstudy.study.errors import InputError, StudyError

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def write_atomically(path: Path, content: bytes) -> Path:
    """Makes missing folders, and returns the absolute path."""
    path = Path(os.path.abspath(Path(path).expanduser()))
    draft = path.parent / f".{uuid4().hex}.part"
    try:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
            path.write_bytes(content)
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except FileExistsError:
        raise InputError(f"cannot write {path}: {path.parent} is not a folder") from None
    except OSError as error:
        kind = StudyError if error.errno in _DISK_FAULTS else InputError
        raise kind(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return path


def to_file_name(name: str) -> str:
    """`name` itself if that is safe. Otherwise a digest keeps different names apart."""
    safe = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:50]
    return safe if safe == name else f"{safe or 'study'}-{compute_digest(name.encode())[:6]}"


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
