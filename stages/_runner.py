"""Running a stage as DVC's command: loading params, and reporting faults to whoever started it."""

import errno
import sys
from collections.abc import Callable
from pathlib import Path

from .. import progress
from ..digests import file_digest
from ..errors import UserError
from ..study.layout import Layout, RecipePaths
from ..study.params import Params
from ..study.params_file import load_params
from ..study.recipe import Recipe
from ..study.stamps import read_stamp, stamp_of

# Faults that may be gone a moment later: a network, a busy file, a network drive.
_PASSING = (errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EIO, errno.ESTALE)


def _inputs(stage: str, layout: Layout, params: Params) -> object:
    """What a person might edit. DVC would record an edit made in mid-stage as if it were used."""
    kind, _, name = stage.partition("@")
    if kind == "stamp":
        return None
    own: object = params.report
    if kind == "merge":
        own = params.sources, params.merge, [file_digest(p) for p in _cohort_files(layout)]
    elif name:
        own = (params.sources if kind == "ingest" else params.recipes).get(name)
    return own and (own, stamp_of(stage, layout, params))


def _cohort_files(layout: Layout) -> list[Path]:
    return [path for path in (layout.ledger, layout.overrides) if path.exists()]


def _guarded(stage: str, work: Callable[[Layout, Params], None]) -> None:
    layout = Layout.of_study(Path.cwd())
    params = load_params(layout.params)
    before = _inputs(stage, layout, params)
    if stage != "stamp" and (
        not before or stamp_of(stage, layout, params) != read_stamp(layout, stage)
    ):
        raise UserError(f"The data, code or params of {stage} changed during the run. Run again.")
    work(layout, params)
    if _inputs(stage, layout, load_params(layout.params)) != before:
        raise UserError(f"The data, code or params of {stage} changed while it ran. Run again.")


def run_stage(kind: str, work: Callable[[Layout, Params], None]) -> None:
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
