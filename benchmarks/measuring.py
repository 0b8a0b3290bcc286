"""Wall time and peak memory of a command, with all the processes that it starts."""

import contextlib
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from lesionflow import hardware


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.gigabytes:5.2f} GB"


def python(
    *arguments: object, folder: Path | None = None, variables: dict | None = None
) -> Measured:
    """Memory is the sum of resident sizes, sampled ten times a second."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PATH": path} | (variables or {}),
            stdout=output,
            stderr=output,
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.1)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(text)
    return Measured(seconds, peak / 1e9, text)


def lesionflow(*arguments: object) -> Measured:
    return python("-m", "lesionflow.flows", *arguments)


def machine() -> str:
    return f"{platform.machine()}, {hardware.jobs()} cores, Python {platform.python_version()}"
