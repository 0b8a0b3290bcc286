"""`sweep`: planning it, and its result as text."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import progress
from ..errors import UserError, counted
from ..evaluation.comparison.result import Difference, p_text
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params_file import ParamsFile
from ..sweeps.cells import cells_of
from ..sweeps.grid import Request
from .printing import show, show_json, show_table
from .running import settle

if TYPE_CHECKING:
    from ..sweeps.outcome import Outcome

_MOST_SHOWN = 20


def _p(test: Difference | None) -> str:
    return p_text(test.p_holm) if test else ""


def _show_cells(outcome: "Outcome") -> None:
    shown = outcome.cells[:_MOST_SHOWN]
    tested = any(own.behind for own in shown)
    headings = ["Track", "n", "AUC (95% interval)", "Accuracy", *["p, against the first"] * tested]
    rows: list[Sequence[object]] = [("Cell", *shown[0].levels, *headings)]
    for own in shown:
        figures = own.track, own.n, own.auc, f"{own.means['accuracy']:.3f}"
        rows.append(
            (own.number, *own.levels.values(), *figures, *[_p(own.behind.get("t"))] * tested)
        )
    show_table(rows)
    if more := outcome.cells[_MOST_SHOWN:]:
        show(f"and {len(more):,} more, in cells.csv")


def _show(outcome: "Outcome") -> None:
    show("")
    _show_cells(outcome)
    for axis in outcome.axes:
        if len(outcome.axes) > 1:
            rows = [(own.name, f"{own.auc:.3f}", _p(own.behind)) for own in axis.levels]
            show("")
            show_table([(axis.name, "Mean AUC", "Wilcoxon's p, against the first"), *rows])
        if axis.ranking:
            show(str(axis.ranking))
    show("", *outcome.notes, "Every figure is from cross-validation on dev.")
    if outcome.leaky:
        show("LEAKY rows use a flawed protocol on purpose. They say nothing of a real patient.")
    elif outcome.cells[1:]:
        show(
            "The best of many is partly luck, so its figure flatters. To train and test it:",
            f"  lesionflow run {shlex.join(outcome.best)}",
        )


def sweep_and_show(layout: Layout, request: Request, *, dry_run: bool, as_json: bool) -> None:
    with locked(layout):
        file = ParamsFile(layout.params)
        cells = cells_of(file.check(), request)
        seeds, repeats = request.grid.seeds, request.grid.repeats
        fits = sum(own.folds for own in cells) * seeds * repeats
        folds = " or ".join(map(str, sorted({own.folds for own in cells})))
        sizes = map(counted, (len(cells), seeds, repeats), ("cell", "seed", "repeat"))
        plan = f"{counted(fits, 'fit')}: {', '.join(sizes)} and {folds} folds."
        (progress.note if as_json else show)(plan)
        if dry_run:
            levels = [own.levels for own in cells]
            return show_json({"fits": fits, "cells": levels}) if as_json else None
        params = settle(layout, file)

        from .sweeping import Sweep

        sweep = Sweep(layout, params, request, cells)
        outcome = sweep.run()
    if as_json:
        run = sweep.record and sweep.record.run
        show_json(outcome.model_dump(mode="json") | {"out": str(sweep.out), "mlflow_run": run})
    else:
        _show(outcome)
        show(f"Tables and figures: {sweep.out}")
    if outcome.failed:
        raise UserError("\n".join(f"{cell} failed: {why}" for cell, why in outcome.failed.items()))
