"""Starting a stage's command. Our own stages are forked from a process that has their imports."""

import contextlib
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, NamedTuple

from .. import progress
from .processes import child, stop

_OURS = re.compile(r"python -m (lesionflow\.stages\.\w+)(?: ([\w-]+))?")
# Windows cannot fork, and macOS's own libraries do not survive it.
_FORKS = sys.platform == "linux"


class Started(NamedTuple):
    output: IO[str]
    wait: Callable[[], int | None]
    """Gives the exit code."""


def preload() -> None:
    """Start on the imports now. The stages get the environment as it is at the first call."""
    if _FORKS:
        from multiprocessing import forkserver

        os.environ["PYTHONUTF8"] = "1"
        forkserver.set_forkserver_preload(["lesionflow.stages._preloaded", __name__])
        forkserver.ensure_running()


def _as_main(module: str, arguments: list[str], folder: Path, output: Connection) -> None:
    """What `python -m` would do in a new process."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output.fileno(), stream.fileno())
    output.close()
    os.chdir(folder)
    os.environ[progress.RELAY_VARIABLE] = "1"
    sys.argv[1:] = arguments
    sys.modules.pop(module, None)
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        # Or multiprocessing would wait for idle workers to time out.
        for worker in multiprocessing.active_children():
            worker.terminate()


@contextlib.contextmanager
def _forked(module: str, arguments: list[str], folder: Path) -> Iterator[Started]:
    reading, writing = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=_as_main, args=(module, arguments, folder, writing))

    def wait() -> int | None:
        process.join()
        return process.exitcode

    with reading, open(reading.fileno(), encoding="utf-8", errors="replace", closefd=False) as said:
        with writing:
            process.start()
        try:
            yield Started(said, wait)
        finally:
            if process.pid and process.is_alive():
                stop(process.pid)
            wait()


@contextlib.contextmanager
def started(command: str, folder: Path) -> Iterator[Started]:
    """On leaving, it is stopped with all that it started. An edited command gets a shell."""
    if _FORKS and (ours := _OURS.fullmatch(command)):
        with _forked(ours[1], [ours[2]] if ours[2] else [], folder) as running:
            yield running
        return
    variables = {progress.RELAY_VARIABLE: "1"}
    with child(command, folder, variables, shell=True, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield Started(process.stdout, process.wait)
