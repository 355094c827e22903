"""Print a command's result as text or JSON, and keep everything else off standard output."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
STORAGE_URLS = ("storage", "tracking_uri")


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Reserve stdout for the result: user code may print, also from native extensions."""
    original_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original_stdout, 1)
        os.close(original_stdout)


def print_result(get_result: Callable[[], Any], as_json: bool) -> None:
    with _redirect_stdout_to_stderr():
        result = get_result()
    print(json.dumps(result.as_json(), allow_nan=False) if as_json else result, flush=True)
