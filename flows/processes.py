"""Child processes that never outlive the command."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil


@contextlib.contextmanager
def child(
    command: str | Sequence[str], folder: Path, variables: Mapping[str, str], **streams: Any
) -> Iterator["subprocess.Popen[str]"]:
    """Run a command, and on leaving stop it and all that it started."""
    # dvc.yaml says `python`, which has to be this one whether or not its environment is active.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    process = subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONUTF8": "1", **variables},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        **streams,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            stop(process.pid)
        process.wait()


def stop(pid: int) -> None:
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]
    for signal, patience in ((psutil.Process.terminate, 8), (psutil.Process.kill, 2)):
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                signal(member)
        _, family = psutil.wait_procs(family, patience)
