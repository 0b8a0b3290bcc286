"""Starting a stage's command. Our own stages are forked from a process that has their imports."""

import contextlib
import functools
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
from .dvc_hooks import Command
from .processes import child, stop

_OURS = re.compile(r"python -m (lesionflow\.stages\.\w+)(?: ([\w-]+))?")


class Started(NamedTuple):
    output: IO[str]
    wait: Callable[[], int | None]
    """Gives the exit code."""


@functools.cache
def preload(folder: Path) -> bool:
    """Start on the imports. Whether stages can be forked. They get the environment as it is."""
    if sys.platform != "linux":  # Windows cannot fork, and macOS's own libraries do not survive it.
        return False
    from multiprocessing import forkserver

    os.environ["PYTHONUTF8"] = "1"
    # Each child imports the command's own script again.
    forkserver.set_forkserver_preload(
        ["lesionflow.stages._preloaded", f"{__package__}.cli", __name__]
    )
    try:
        with contextlib.chdir(folder):  # which comes first on its path
            forkserver.ensure_running()
    except OSError:  # as when TMPDIR is too long a path for a socket
        return False
    return True


def _as_main(module: str, arguments: list[str], folder: Path, output: Connection) -> None:
    """What `python -m` would do in a new process."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output.fileno(), stream.fileno())
    output.close()
    os.chdir(folder)
    sys.path.insert(0, str(folder))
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
def started(command: Command) -> Iterator[Started]:
    """On leaving, it is stopped with all that it started. An edited command gets a shell."""
    line, folder = command.line, command.folder
    if (ours := _OURS.fullmatch(line)) and preload(folder):
        with _forked(ours[1], [ours[2]] if ours[2] else [], folder) as running:
            yield running
        return
    variables = {progress.RELAY_VARIABLE: "1", **command.variables}
    shell = {"shell": True, "executable": command.shell}
    with child(line, folder, variables, stdout=subprocess.PIPE, **shell) as process:
        assert process.stdout
        yield Started(process.stdout, process.wait)
