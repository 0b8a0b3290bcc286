"""The `sweep` command's work: a Prefect task and a nested MLflow run for each trial."""

import time
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from itertools import groupby

from .. import progress
from ..digests import digest
from ..errors import UserError, counted
from ..evaluation.comparison import ranking
from ..reporting.mlflow_sweep import SweepRecord
from ..reporting.sweep_files import write_sweep
from ..study.frames import read_frame
from ..study.layout import Layout
from ..study.params import Params
from ..study.stamps import stages_of
from ..sweeps.cells import Cell, as_text, trials_of
from ..sweeps.grid import Request
from ..sweeps.outcome import Outcome
from ..sweeps.trials import Trials, in_sharing_order
from .running import Prepared, Task
from .status import waiting
from .tracking import saved_anyway


def _arguments(cell: Cell) -> list[str]:
    return [cell.name, *(f"--set={key}={as_text(value)}" for key, value in cell.changes.items())]


class Sweep:
    def __init__(self, layout: Layout, params: Params, request: Request, cells: list[Cell]) -> None:
        self._layout, self._params, self._request, self._cells = layout, params, request, cells
        self.out = layout.results / "sweeps" / request.name
        self.record: SweepRecord | None = None
        self._failed: dict[int, str] = {}
        self._notes: list[str] = []
        self._computed = 0

    def _plan(self, study: Prepared) -> None:
        """Once the study's cohort is up to date."""
        layout, params, cells = self._layout, self._params, self._cells
        normals = read_frame(layout.merge / "cases.parquet").query("normal and split == 'dev'")
        needy = [own for own in cells if own.levels.get("flaw") == "empty-masks"]
        if self._request.preset and normals.empty and 0 < len(needy) < len(cells):
            self._cells = cells = [own for own in cells if own not in needy]
            self._notes.append("empty-masks was left out, as dev has no normal images.")
        stages = stages_of(
            params, [name for name in params.recipes if name in {c.name for c in cells}]
        )
        stale = waiting(stages, study.pipeline.stale(stages))
        self._runner = Trials(layout, params, [own for own in stages if own not in stale])
        self._trials = list(trials_of(cells, self._request))
        self._chains = dict(enumerate(map(self._runner.keys, self._trials)))
        key = digest(self._request.name, [own[-1] for own in self._chains.values()])
        self._leaky = any(own.leak for own in cells)
        with saved_anyway("sweep"):
            self.record = SweepRecord(layout, self._request.name, key, leaky=self._leaky)

    def _log(self, position: int) -> None:
        assert self.record
        with saved_anyway("sweep"):
            rows = self._runner.predictions(self._chains[position][-1])
            self.record.log(self._trials[position], rows)

    def _try(self, position: int, place: str) -> None:
        trial, start = self._trials[position], time.monotonic()
        try:
            self._runner.run(trial, self._chains[position])
        except UserError as error:
            self._failed[trial.number] = str(error)
            progress.note(f"{place} {trial.cell.title} failed: {error}")
            raise
        self._computed += trial.cell.folds
        progress.note(
            f"{place} {trial.title}: {trial.cell.title}, {time.monotonic() - start:.1f} s"
        )

    def _tasks(self, study: Prepared) -> Iterator[Task]:
        self._plan(study)
        for count, position in enumerate(in_sharing_order(self._chains), 1):
            trial, key = self._trials[position], self._chains[position][-1]
            if not self._runner.is_done(key) and trial.number not in self._failed:
                yield trial.title, partial(self._try, position, f"[{count}/{len(self._trials)}]")
            if self._runner.is_done(key):
                self._log(position)

    def _tried(self) -> Iterator[ranking.Tried]:
        for number, positions in groupby(self._chains, lambda own: self._trials[own].number):
            if number not in self._failed:
                tables = [
                    [self._runner.predictions(self._chains[own][-1]) for own in seeds]
                    for _, seeds in groupby(positions, lambda own: self._trials[own].repeat)
                ]
                cell = self._cells[number - 1]
                yield ranking.Tried(number, cell.name, cell.kind, cell.levels, tables)

    def _outcome(self) -> Outcome:
        failed = {self._cells[number - 1].title: why for number, why in self._failed.items()}
        if not (tried := list(self._tried())):
            raise UserError(f"Every cell failed. The first: {next(iter(failed.values()))}")
        scores = [*map(ranking.score, tried)] if self._leaky else ranking.ranked(tried)
        if not self._leaky and (apart := sum(not own.behind for own in scores[1:])):
            self._notes.append(
                f"Not tested against the first, for other cases or folds: {counted(apart, 'cell')}."
            )
        return Outcome(
            name=self._request.name,
            leaky=self._leaky,
            fits=sum(own.cell.folds for own in self._trials),
            computed=self._computed,
            cells=scores,
            axes=[] if self._leaky else list(ranking.axes_of(tried, scores)),
            best=[] if self._leaky else _arguments(self._cells[scores[0].number - 1]),
            failed=failed,
            notes=self._notes,
        )

    def run(self) -> Outcome:
        """The caller holds the study's lock."""
        study = Prepared(self._layout, self._params, stages_of(self._params, [])[:-1])
        try:
            with chdir(self._layout.root):  # a recipe's own files are named from there
                study.run(
                    "lesionflow-sweep",
                    sorted({own.name for own in self._cells}),
                    partial(self._tasks, study),
                )
            self._runner.forget_work()
            outcome = self._outcome()
            write_sweep(self.out, outcome)
        except BaseException as error:
            if self.record:
                with saved_anyway("sweep"):
                    self.record.finish(None, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        assert self.record
        with saved_anyway("sweep"):
            self.record.finish(self.out, "FAILED" if outcome.failed else "FINISHED")
        return outcome
