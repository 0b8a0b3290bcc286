"""Running one stage through DVC, and showing the progress that it relays."""

import json
import subprocess
import sys
import time
from typing import Any

from .. import progress
from ..errors import UserError
from ..study.layout import Layout
from .processes import python_module


class StageFailed(Exception):
    """Prefect stores the message, so the cause, which may name a file, is kept apart from it."""

    def __init__(self, stage: str, cause: Exception | None = None, passing: bool = False) -> None:
        super().__init__(f"{stage} failed")
        self.cause, self.passing = cause, passing


class StageCrashed(Exception):
    """A stage ended in a way that is not the user's mistake."""


def reproduce(layout: Layout, stage: str) -> None:
    log = layout.private / "logs" / f"{stage}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    command = ["dvc", "--wait-for-lock", "repro", "--single-item", stage]
    variables, start = {progress.RELAY_VARIABLE: "1"}, time.monotonic()
    notes: list[str] = []
    fault: dict[str, Any] = {}
    with (
        python_module(command, layout.root, variables, stdout=subprocess.PIPE) as process,
        progress.bars() as bars,
        log.open("w", encoding="utf-8", buffering=1) as logged,
    ):
        assert process.stdout
        bar, label = bars.add_task(stage, total=None), ""
        for line in process.stdout:
            logged.write(line if line.strip() else "")
            if not line.startswith(progress.RELAY_PREFIX):
                continue
            event = json.loads(line.removeprefix(progress.RELAY_PREFIX))
            if "label" in event:
                if event["label"] != label:
                    label = event["label"]
                    bars.reset(bar, description=f"{stage}: {label}")
                bars.update(bar, completed=event["done"], total=event["total"])
            elif "note" in event:
                notes.append(event["note"])
            else:
                fault = event
        process.wait()
    if fault:
        raise StageFailed(stage, UserError(f"{stage}: {fault['fault']}"), fault["passing"])
    if process.returncode:
        tail = "".join(log.read_text("utf-8").splitlines(keepends=True)[-15:])
        raise StageFailed(stage, StageCrashed(f"{stage} failed. The end of {log}:\n{tail}"))
    lines = [f"{stage:<34}{time.monotonic() - start:6.1f} s", *(f"  {note}" for note in notes)]
    print("\n".join(lines), file=sys.stderr, flush=True)
