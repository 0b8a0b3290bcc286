"""Running one stage through DVC, and showing the progress that it relays."""

import json
import subprocess
import sys
import time
from typing import Any

from .. import progress
from ..errors import UserError
from ..study.layout import Layout
from .pipeline import Pipeline
from .processes import python_module


class StageFailed(Exception):
    """Prefect stores the message, so the cause, which may name a file, is kept apart from it."""

    def __init__(self, stage: str, cause: Exception | None = None, passing: bool = False) -> None:
        super().__init__(f"{stage} failed")
        self.cause, self.passing = cause, passing


class StageCrashed(Exception):
    """A stage ended in a way that is not the user's mistake."""


def reproduce(layout: Layout, stage: str) -> None:
    """A stage that DVC restored, or tried to, is run after all if the cached copy was damaged."""
    pipeline = Pipeline(layout)
    try:
        if _repro(layout, stage) or not pipeline.drop_damaged(stage):
            return
    except StageFailed as failure:
        if not (isinstance(failure.cause, StageCrashed) and pipeline.drop_damaged(stage)):
            raise
    progress.note(f"DVC's cache held a damaged output of {stage}, so it is made again.")
    _repro(layout, stage, "--force")


def _repro(layout: Layout, stage: str, *flags: str) -> bool:
    """Whether the stage's command ran."""
    log = layout.private / "logs" / f"{stage}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    command = ["dvc", "--wait-for-lock", "repro", "--single-item", *flags, stage]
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
    return "Running stage" in log.read_text("utf-8")
