"""Run the real command, and take its time and the peak memory of all its processes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PROGRAM = Path(sys.executable).with_name("quickstudy")


@dataclass(frozen=True)
class TimedRun:
    seconds: float
    gigabytes: float
    output: str


def run_timed(directory: str | Path, *arguments: object, program: str | Path = PROGRAM) -> TimedRun:
    """Pages that processes share are counted once, where the system can tell.

    Sampling memory takes CPU time from the command, so it gets less frequent as that runs.
    """
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [program, *map(str, arguments)], cwd=directory, stdout=out, stderr=err
        )
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                code = process.wait(max(0.5, (time.perf_counter() - start) / 5))
                break
            with suppress(psutil.Error):
                usage = [each.memory_full_info() for each in (process, *process.children(True))]
                peak = max(peak, sum(getattr(each, "pss", each.rss) for each in usage))
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        assert not code, err.read()
        return TimedRun(seconds, peak / 1e9, out.read())
