"""Saying which stages are stale. It imports little, so as to answer within a second."""

from collections.abc import Sequence

from ..study.layout import Layout
from ..study.locking import locked
from ..study.params import Params
from ..study.params_file import ParamsFile
from ..study.stamps import stages_of, write_stamps
from .pipeline import Pipeline, Stale


def waiting(stages: Sequence[str], stale: Stale) -> Stale:
    """`stale`, and the stages after them, which rerun if their inputs turn out to change."""
    found: Stale = {}
    for stage in stages:
        kind, _, name = stage.partition("@")
        upstream = [
            other
            for other in found
            if stage == "report"
            or other.startswith(("ingest", "merge"))
            or other.endswith(f"@{name}")
        ]
        if stage in stale:
            found[stage] = stale[stage]
        elif upstream and kind != "ingest":
            found[stage] = [f"waits for {upstream[-1]}"]
    return found


def stale_stages(layout: Layout) -> tuple[Params, Stale]:
    params = ParamsFile(layout.params).save()
    write_stamps(layout, params)
    stages = stages_of(params) if params.sources else []
    return params, waiting(stages, Pipeline(layout).stale(stages))


def status(layout: Layout) -> tuple[Params, Stale]:
    with locked(layout):
        return stale_stages(layout)
