"""Extract a zip archive to a temporary directory, within the limits on its unpacked size."""

import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quickstudy.data.errors import DataError
from quickstudy.data.images.discovery import is_ignored_name, list_files
from quickstudy.data.limits import check_limit

_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|source|index)(\.txt|\.md)?$|.*\.(names|pdf)$", re.I
)
_ARCHIVE_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and os.path.isfile(path)


@contextmanager
def unpack_archive(path: Path, encoding: str = "utf-8") -> Iterator[Path]:
    """Yield the archive's only data file, or else a directory with its name and content.

    Any other `path` is yielded as is. A `DataError` raised in the block names the archive instead
    of the temporary directory.
    """
    if not is_archive(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="quickstudy-") as temporary_directory:
        directory = Path(temporary_directory, path.name)
        directory.mkdir()
        _extract_members(path, directory, encoding)
        try:
            images, others = list_files(directory)
            files = [name for name in others if not _DOCUMENTATION.match(Path(name).name)]
            yield directory / files[0] if len(files) == 1 and not images else directory
        except DataError as error:
            raise DataError(str(error).replace(str(directory), str(path))) from None


def _extract_members(path: Path, directory: Path, encoding: str) -> None:
    """`zipfile` confines members to `directory`, creates no links, and enforces declared sizes."""
    try:
        with zipfile.ZipFile(path, metadata_encoding=encoding) as archive:
            check_limit("archive members", len(archive.filelist), path)
            check_limit("unpacked bytes", sum(each.file_size for each in archive.filelist), path)
            for member in archive.filelist:
                member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
                if not any(map(is_ignored_name, Path(member.filename).parts)):
                    archive.extract(member, directory)
    except DataError:
        raise
    except UnicodeError, LookupError:
        raise DataError(
            f"the file names in {path} are not {encoding} text; give their --encoding, such as "
            "cp932 (Shift-JIS) or cp437"
        ) from None
    except _ARCHIVE_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path} cannot be unpacked: {reason}") from None
