"""Convert exceptions and signals to an exit code and a one-line error message."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from typer import Abort

from quickstudy.data.errors import DataError
from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.study.errors import (
    InputError,
    StudyError,
    get_root_cause_message,
    redact_credentials,
)

TRACEBACK_VARIABLE = "QUICKSTUDY_TRACEBACK"
_SHUTDOWN_TIMEOUT_SECONDS = 8  # for cleanup after a signal; the next run recovers the rest


def run_with_exit_code(run: Callable[[], int | None]) -> int:
    signal_codes: list[int] = []

    def handle_signal(signal_number: int, _: Any) -> None:
        if signal_codes:
            return  # a terminal or a scheduler may send one signal by several routes
        signal_codes.append(128 + signal_number)
        timer = threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, os._exit, signal_codes[:1])
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, handle_signal)
    try:
        code = run() or 0
    except KeyboardInterrupt, Abort:  # Typer raises Abort for Ctrl-C or Ctrl-D at a prompt
        code = 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 1
    except Exception as error:
        code, message = _describe_error(error)
        if not signal_codes:  # a signal can surface as any error
            with suppress(OSError):
                if os.environ.get(TRACEBACK_VARIABLE):
                    lines = traceback.format_exception(error)
                    print(redact_credentials("".join(lines)), end="", file=sys.stderr)
                print("Error:", redact_credentials(" ".join(message.split())), file=sys.stderr)
    return signal_codes[0] if signal_codes else code


def _describe_error(error: Exception) -> tuple[int, str]:
    if hasattr(error, "format_message"):  # a usage error from the argument parser
        return 2, error.format_message()
    if isinstance(error, InputError | DataError | ModelError):
        return 2, str(error)
    if isinstance(error, StudyError | TrainingError):
        return 1, str(error)
    if isinstance(error, OSError) or type(error).__module__.startswith(("optuna", "sql")):
        return (
            1,
            f"{get_root_cause_message(error)}. Stored results are intact; fix this and rerun.",
        )
    return 1, (
        f"{type(error).__name__}: {get_root_cause_message(error)} "
        f"(unexpected; set {TRACEBACK_VARIABLE}=1 to print the traceback)"
    )
