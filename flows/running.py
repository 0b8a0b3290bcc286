"""Bringing a study's stages up to date."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .. import progress
from ..errors import UserError
from ..evaluation.summary import Summary
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params import Params
from ..study.params_file import DEFAULT_RECIPE, ParamsFile
from ..study.stamps import missing_source, stages_of, write_stamps
from ..study.storage import read_document
from .mending import mend_side_cache
from .pipeline import NOT_CACHED, Pipeline
from .stage_process import reproduce
from .startup import start_helpers
from .tracking import import_mlflow, sync

Task = tuple[str, Callable[[], None]]
"""A name for Prefect, and work whose mistakes stop nothing else."""


@dataclass(frozen=True)
class Outcome:
    ran: list[str]
    summaries: list[Summary]
    mlflow_runs: dict[str, str]


def settle(layout: Layout, file: ParamsFile) -> Params:
    """Nothing is written to params.yaml unless all of it is valid."""
    params = file.check()
    if all(source.external for source in params.sources.values()):
        raise UserError("The study has no source to train on. Add one with `lesionflow add PATH`.")
    write_stamps(layout, params)
    return file.save()


class Prepared:
    """Some of a study's stages, and what DVC says of them."""

    def __init__(self, layout: Layout, params: Params, stages: list[str]) -> None:
        self._layout, self._stages, self.pipeline = layout, stages, Pipeline(layout)
        self.pipeline.prune(params)
        self.pipeline.version_cohort_files()
        self._stale = self.pipeline.stale(stages)
        for name in (name for name in params.sources if not (layout.data / name).exists()):
            if f"ingest@{name}" in self._stale:  # DVC would delete the ingested images, then fail
                raise UserError(missing_source(name))
            progress.note(f"data/{name} is absent, so its images are used as last ingested.")

    def _stale_in_turn(self) -> Iterator[str]:
        """DVC is asked again once a stage has run, as its outputs may be unchanged."""
        ran = False
        for stage in self._stages:
            reasons = (self.pipeline.stale([stage]) if ran else self._stale).get(stage, [])
            if any(reason.endswith(NOT_CACHED) for reason in reasons):
                self.pipeline.drop_damaged(stage)
            if reasons:
                yield stage
                ran = True
            if stage == "merge":
                self.pipeline.extend_ledger()

    def _reproduce(self, stage: str) -> None:
        # `train` leaves a core idle for much of its time, and its result will have to be logged.
        meanwhile = import_mlflow if stage.startswith(("train@", "validate@")) else tuple
        reproduce(self._layout, self.pipeline, stage, meanwhile)

    def run(
        self, flow: str, recipes: list[str], then: Callable[[], Iterable[Task]] | None = None
    ) -> list[str]:
        """Returns the stages that ran. With nothing to do, Prefect is not even imported."""
        if not self._stale and not then:
            self.pipeline.extend_ledger()
            return []
        servers = start_helpers(self._layout)
        mend_side_cache(self._layout)
        self.pipeline.record("stamp")
        from .training import run_flow

        servers.wait()
        return run_flow(recipes, self._stale_in_turn, self._reproduce, flow, then or tuple)


def include(file: ParamsFile, recipes: Sequence[str], sets: Sequence[str]) -> list[str]:
    """Returns the recipes to run."""
    chosen = list(dict.fromkeys(recipes)) or file.recipe_names() or [DEFAULT_RECIPE]
    new = [name for name in chosen if name not in file.recipe_names()]
    for name in new:
        file.include_recipe(name)
    for assignment in sets:
        file.set(assignment, chosen)
    for name in file.without_outlines(new):
        progress.note(f"The task has normal images, so {name} takes the segmenter's outlines.")
    return chosen


def include_for_retraining(file: ParamsFile, recipes: Sequence[str]) -> list[str]:
    if file.is_sealed():
        raise UserError("Promotion looks at test figures. Open the study with `run --final`.")
    file.include_gate()
    return include(file, recipes, [])


def update(layout: Layout, params: Params, chosen: list[str], extra: Sequence[str] = ()) -> Outcome:
    """`extra` stages go before the report. The caller holds the study's lock."""
    *stages, report = stages_of(params, chosen)
    ran = Prepared(layout, params, [*stages, *extra, report]).run("lesionflow-run", chosen)
    summaries = [read_document(layout.recipe(name).summary, Summary) for name in chosen]
    return Outcome(ran, summaries, {own.recipe: sync(layout, params, own) for own in summaries})


def run(layout: Layout, recipes: Sequence[str], sets: Sequence[str], *, final: bool) -> Outcome:
    with locked(layout):
        file = ParamsFile(layout.params)
        sealed = file.is_sealed()
        chosen = include(file, recipes, sets)
        if final and file.is_sealed():
            file.set("merge.sealed=false", [])
        elif sealed and not final and not file.is_sealed():
            raise UserError("The study is sealed, and only `lesionflow run --final` opens it.")
        return update(layout, settle(layout, file), chosen)
