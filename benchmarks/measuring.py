"""Wall time and peak memory of a command, with all the processes that it starts."""

import contextlib
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from lesionflow import hardware

COMMAND = sys.executable, "-m", "lesionflow.flows"


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str = ""

    def __str__(self) -> str:
        memory = f" {self.gigabytes:5.2f} GB" if self.gigabytes else ""  # too brief to sample
        return f"{self.seconds:7.3f} s{memory}"


@contextlib.contextmanager
def watched(pid: int) -> Iterator[list[float]]:
    """Yields a list of samples, five a second, of the family's summed resident gigabytes."""
    sizes, done = [0.0], threading.Event()

    def sample() -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in family) / 1e9)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield sizes
    finally:
        done.set()


def measured(*line: object, folder: Path | None = None, variables: dict | None = None) -> Measured:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path} | (variables or {})
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, line)], cwd=folder, env=env, stdout=output, stderr=output
        )
        with watched(process.pid) as sizes:
            process.wait()
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(text)
    return Measured(seconds, max(sizes), text)


def python(*arguments: object, **options) -> Measured:
    return measured(sys.executable, *arguments, **options)


def lesionflow(*arguments: object, **options) -> Measured:
    return measured(*COMMAND, *arguments, **options)


@contextlib.contextmanager
def served(*arguments: object) -> Iterator[tuple[psutil.Popen, str]]:
    """A command that runs until it is stopped, and the line that says that it is ready."""
    with psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as own:
        try:
            yield own, own.stdout.readline().strip() or sys.exit(f"{arguments} did not start")
        finally:
            own.terminate()
            own.communicate()


def machine() -> str:
    import openvino

    processor, abilities = (
        openvino.Core().get_property("CPU", key)
        for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    )
    return (
        f"{processor.strip()} {'with' if 'BF16' in abilities else 'without'} bf16, "
        f"{hardware.jobs()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
