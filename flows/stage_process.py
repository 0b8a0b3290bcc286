"""Running one stage for DVC, and showing the progress that it relays."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from .. import progress
from ..errors import StageCrashed, UserError
from ..study.layout import Layout
from .dvc_hooks import Command
from .forking import started
from .pipeline import Pipeline

_ENDINGS = {1: "failed", -9: "was killed, perhaps for lack of memory, which fewer --jobs may cure"}


class StageFailed(Exception):
    """Prefect stores the message, so the cause, which may name a file, is kept apart from it."""

    def __init__(self, stage: str, cause: Exception | None = None, passing: bool = False) -> None:
        super().__init__(f"{stage} failed")
        self.cause, self.passing = cause, passing


def _follow(stage: str, output: IO[str], log: Path, notes: list[str]) -> dict[str, Any]:
    """Until the stage ends. Returns the fault that it reported, if any."""
    fault: dict[str, Any] = {}
    with progress.bars() as bars, log.open("a", encoding="utf-8", buffering=1) as logged:
        bar, label = bars.add_task(stage, total=None), ""
        for line in output:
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
            elif "fault" in event:
                fault = event
    return fault


def reproduce(
    layout: Layout, pipeline: Pipeline, stage: str, meanwhile: Callable[[], object]
) -> None:
    """`meanwhile` is called once the stage's command has started, if DVC cannot restore it."""
    log, start, notes = layout.logs / f"{stage}.log", time.monotonic(), list[str]()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")

    def run(command: Command) -> None:
        with started(command) as running:
            meanwhile()
            fault = _follow(stage, running.output, log, notes)
            code = running.wait()
        if fault:
            raise StageFailed(stage, UserError(f"{stage}: {fault['fault']}"), fault["passing"])
        if code:
            how = _ENDINGS.get(code, f"failed with code {code}")
            said = log.read_text("utf-8").splitlines(keepends=True)
            tail = "".join([own for own in said if not own.startswith(progress.RELAY_PREFIX)][-15:])
            raise StageFailed(stage, StageCrashed(f"{stage} {how}. The end of {log}:\n{tail}"))

    pipeline.reproduce(stage, run)
    lines = [f"{stage:<34}{time.monotonic() - start:6.1f} s", *(f"  {note}" for note in notes)]
    print("\n".join(lines), file=sys.stderr, flush=True)
