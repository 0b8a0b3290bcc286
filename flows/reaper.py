"""A small process that outlives a command just long enough to end all that it started.

A command that is killed outright cannot do that itself, and a stage left running could overwrite
the next run's outputs.
"""

import atexit
import contextlib
import functools
import os
import secrets
import subprocess
import sys

import psutil


@functools.cache
def adopt_children() -> None:
    """From now on, no descendant of this process outlives it."""
    mark = f"LESIONFLOW_CHILD_OF_{secrets.token_hex(8).upper()}"
    reaper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.environ[mark] = "1"
    atexit.register(reaper.communicate)


def _end_marked(mark: str) -> bool:
    """Whether there were any."""
    found = [
        process
        for process in psutil.process_iter(["environ"])
        if mark in (process.info["environ"] or ())
    ]
    for process in found:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return bool(found)


if __name__ == "__main__":
    sys.stdin.read()  # returns when the command ends, however it does
    for _ in range(100):  # one may have been starting another
        if not _end_marked(sys.argv[1]):
            break
