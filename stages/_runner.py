"""Running a stage as DVC's command: loading params, and reporting faults to whoever started it."""

import contextlib
import errno
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

import psutil

from .. import hardware, progress
from ..digests import file_digest
from ..errors import UserError
from ..study.code import forget_sources
from ..study.layout import Layout, RecipePaths
from ..study.params import Params
from ..study.params_file import load_params
from ..study.recipe import Recipe
from ..study.stamps import Stamp, read_stamp, stamp_of

# Faults that may be gone a moment later: a network, a busy file, a network drive.
_PASSING = (errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EIO, errno.ESTALE)


def _inputs(stage: str, layout: Layout, params: Params) -> tuple[object, Stamp] | None:
    """What a person might edit; None if the stage's source or recipe has been removed."""
    kind, _, name = stage.partition("@")
    own: object = params.report
    if kind == "merge":
        files = [file_digest(path) for path in (layout.ledger, layout.overrides) if path.exists()]
        own = params.sources, params.merge, files
    elif name:
        sections = {"ingest": params.sources, "explain": params.explain}
        own = cast(Mapping[str, object], sections.get(kind, params.recipes)).get(name)
    return None if own is None else (own, stamp_of(stage, layout, params))


def _guarded(stage: str, work: Callable[[Layout, Params], None]) -> None:
    """DVC would record an edit made in mid-stage as if it had been used."""
    layout = Layout.of_study(Path.cwd())
    params = load_params(layout.params)
    if stage == "stamp":
        return work(layout, params)
    before = _inputs(stage, layout, params)
    if before is None or before[1] != read_stamp(layout, stage):
        raise UserError(f"The data, code or params of {stage} changed during the run. Run again.")
    start = time.monotonic()
    work(layout, params)
    if progress.relayed():
        progress.relay(worked=round(time.monotonic() - start, 2))  # for the log
    forget_sources()
    if _inputs(stage, layout, load_params(layout.params)) != before:
        raise UserError(f"The data, code or params of {stage} changed while it ran. Run again.")


def _end_with_dvc() -> None:
    """A stage that outlived a killed DVC could overwrite the next run's outputs."""
    with contextlib.suppress(psutil.Error):
        for parent in psutil.Process().parents()[:2]:  # a shell may stand between
            if any(Path(word).stem == "dvc" for word in parent.cmdline()[:3]):
                return hardware.end_with(parent.pid)


def run_stage(kind: str, work: Callable[[Layout, Params], None]) -> None:
    _end_with_dvc()
    try:
        _guarded("@".join([kind, *sys.argv[1:2]]), work)
    except (UserError, OSError) as error:
        passing = isinstance(error, ConnectionError | TimeoutError) or (
            isinstance(error, OSError) and error.errno in _PASSING
        )
        if progress.relayed():
            progress.relay(fault=str(error), passing=passing)
        else:
            print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def run_recipe_stage(work: Callable[[RecipePaths, Recipe], None]) -> None:
    def with_recipe(layout: Layout, params: Params) -> None:
        name = sys.argv[1]
        work(layout.recipe(name, tuple(params.sources)), params.recipes[name])

    run_stage(work.__name__, with_recipe)
