"""Progress bars and notes, drawn here or relayed to the flow that started this process."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

RELAY_VARIABLE = "LESIONFLOW_RELAY"
RELAY_PREFIX = "@lesionflow "
ERROR_FILE_VARIABLE = "LESIONFLOW_ERROR_FILE"  # where a command run from Python leaves its error

Item = TypeVar("Item")


def relayed() -> bool:
    return RELAY_VARIABLE in os.environ


def relay(**event: object) -> None:
    sys.stderr.write(f"\n{RELAY_PREFIX}{json.dumps(event)}\n")
    sys.stderr.flush()


def note(text: str) -> None:
    """Tell the user something. Notes go to standard error, which keeps --json output clean."""
    if relayed():
        relay(note=text)
    else:
        print(text, file=sys.stderr, flush=True)


def bars() -> "Progress":
    """A display that vanishes when done, and draws nothing when there is no terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def track(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    if not relayed():
        with bars() as display:
            yield from display.track(items, total, description=label)
        return
    last = 0.0
    for done, item in enumerate(items, 1):
        if time.monotonic() - last > 0.2:
            last = time.monotonic()
            relay(label=label, done=done, total=total)
        yield item
