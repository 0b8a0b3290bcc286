"""`run` and `status`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .. import progress
from ..errors import UserError
from ..evaluation.summary import Summary
from ..study.layout import Layout
from ..study.locking import locked
from ..study.migration import migrate_pipeline
from ..study.params import Params
from ..study.params_file import DEFAULT_RECIPE, ParamsFile
from ..study.stamps import missing_source, stages_of, write_stamps
from ..study.storage import read_document
from .pipeline import NEVER_RUN, Pipeline, Stale, waiting
from .prefect_settings import configure_flow
from .tracking import sync


@dataclass(frozen=True)
class Outcome:
    ran: list[str]
    summaries: list[Summary]
    mlflow_runs: dict[str, str]


def _settle_params(
    layout: Layout, recipes: Sequence[str], sets: Sequence[str]
) -> tuple[Params, list[str]]:
    """Nothing is written to params.yaml unless all of it is valid."""
    file = ParamsFile(layout.params)
    chosen = list(dict.fromkeys(recipes)) or file.recipe_names() or [DEFAULT_RECIPE]
    new = [name for name in chosen if name not in file.recipe_names()]
    for name in new:
        file.include_recipe(name)
    for assignment in sets:
        file.set(assignment, chosen)
    for name in file.without_outlines(new):
        progress.note(f"The task has normal images, so {name} takes the segmenter's outlines.")
    params = file.check()
    if all(source.external for source in params.sources.values()):
        raise UserError("The study has no source to train on. Add one with `lesionflow add PATH`.")
    write_stamps(layout, params)
    return file.save(), chosen


def _pipeline(layout: Layout) -> Pipeline:
    if migrate_pipeline(layout.root / "dvc.yaml"):
        progress.note("dvc.yaml was brought up to date, with your own stages and comments kept.")
    return Pipeline(layout)


def _stale_in_turn(pipeline: Pipeline, stages: list[str], stale: Stale) -> Iterator[str]:
    """Each stale stage. DVC is asked again after one has run, as its outputs may be unchanged."""
    current = True
    for position, stage in enumerate(stages):
        if not current and stale.get(stage) != NEVER_RUN:
            stale, current = pipeline.stale(stages[position:]), True
        if stage in stale:
            yield stage
            current = False
        if stage == "merge":
            pipeline.extend_ledger()


def run(layout: Layout, recipes: Sequence[str], sets: Sequence[str]) -> Outcome:
    with locked(layout):
        params, chosen = _settle_params(layout, recipes, sets)
        pipeline, stages = _pipeline(layout), stages_of(params, chosen)
        pipeline.prune(params)
        pipeline.version_cohort_files()
        stale, ran = pipeline.stale(stages), []
        for name in (name for name in params.sources if not (layout.data / name).exists()):
            if f"ingest@{name}" in stale:  # DVC would delete the ingested images, then fail
                raise UserError(missing_source(name))
            progress.note(f"data/{name} is absent, so its images are used as last ingested.")
        if stale:
            configure_flow(layout)
            from .training import run_flow

            pipeline.record("stamp")
            ran = run_flow(layout, chosen, lambda: _stale_in_turn(pipeline, stages, stale))
        else:
            pipeline.extend_ledger()
        summaries = [read_document(layout.recipe(name).summary, Summary) for name in chosen]
        return Outcome(ran, summaries, {own.recipe: sync(layout, params, own) for own in summaries})


def status(layout: Layout) -> tuple[Params, Stale]:
    with locked(layout):
        params = ParamsFile(layout.params).save()
        write_stamps(layout, params)
        stages = stages_of(params) if params.sources else []
        return params, waiting(stages, _pipeline(layout).stale(stages))
