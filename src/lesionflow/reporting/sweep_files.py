"""A sweep's tables and figures. They name no image or patient."""

import shutil
from pathlib import Path

import pandas as pd

from lesionflow.evaluation.comparison.ranking import CellScore
from lesionflow.evaluation.comparison.result import Difference
from lesionflow.evaluation.intervals import Estimate
from lesionflow.reporting.comparison_plots import critical_difference_plot
from lesionflow.reporting.drawing import forest, saved, style
from lesionflow.reporting.tables import Row, as_frame
from lesionflow.study.frames import write_csv
from lesionflow.study.storage import replace_file, write_document
from lesionflow.sweeps.outcome import Outcome

_MOST_DRAWN = 40


def _tested(name: str, test: Difference | None) -> dict[str, float | None]:
    keys = {"behind": test.estimate.value, "p_holm": test.p_holm} if test else {}
    keys |= {"rank_biserial": test.rank_biserial} if test and name == "wilcoxon" else {}
    return {f"{name}_{key}": value for key, value in keys.items()}


def _cells(outcome: Outcome) -> pd.DataFrame:
    about: list[Row] = [
        {
            "cell": own.number,
            "recipe": own.recipe,
            "track": own.track,
            **own.levels,
            "scored_on": "cross-validation",
            "n": own.n,
            "auc": own.auc,
        }
        for own in outcome.cells
    ]
    more = [
        {"auc_deviation": own.auc_deviation, **own.means}
        | {k: v for name, test in own.behind.items() for k, v in _tested(name, test).items()}
        for own in outcome.cells
    ]
    return as_frame(about).join(pd.DataFrame(more))


def _axes(outcome: Outcome) -> pd.DataFrame:
    return pd.DataFrame(
        {"axis": axis.name, "level": level.name, "mean_auc": level.auc}
        | _tested("wilcoxon", level.behind)
        | (
            {"mean_rank": ranks.mean_ranks.get(level.name), "friedman_p": ranks.p}
            | ranks.model_dump(include={"kendall_w", "critical_difference"})
            if (ranks := axis.ranking)
            else {}
        )
        for axis in outcome.axes
        for level in axis.levels
    )


def _row(own: CellScore) -> tuple[str, Estimate, str]:
    levels = ", ".join(own.levels.values()) or own.recipe
    return (
        f"{levels:.60} ({own.track}, n = {own.n})",
        own.auc,
        "C3" if "LEAKY" in own.track else "C0",
    )


@style()
def _cells_plot(outcome: Outcome) -> bytes:
    rows: list[tuple[str, Estimate | None, str]] = [*map(_row, outcome.cells[:_MOST_DRAWN])]
    some = f"the best {len(rows)} of {len(outcome.cells)} cells" if rows[_MOST_DRAWN - 1 :] else ""
    title = "The cost of a leak" if outcome.leaky else outcome.name
    heading = ", ".join(outcome.cells[0].levels) or "recipe"
    return saved(
        forest([(heading, None, ""), *rows], f"{title}: {some or 'AUC'} in cross-validation")
    )


def write_sweep(out: Path, outcome: Outcome) -> None:
    shutil.rmtree(out, ignore_errors=True)
    write_document(out / "sweep.json", outcome)
    write_csv(out / "cells.csv", _cells(outcome))
    replace_file(out / "cells.svg", _cells_plot(outcome))
    if outcome.axes:
        write_csv(out / "axes.csv", _axes(outcome))
    for position, axis in enumerate(outcome.axes, 1):
        if diagram := critical_difference_plot(axis.ranking, f"cross-validation, for {axis.name}"):
            replace_file(out / f"critical-difference-{position}.svg", diagram)
