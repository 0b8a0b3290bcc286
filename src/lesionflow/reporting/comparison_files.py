"""A comparison's tables and figures. They name no image or patient."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from lesionflow.errors import UserError
from lesionflow.evaluation.comparison.result import Comparison, SliceComparison
from lesionflow.evaluation.intervals import Estimate
from lesionflow.study.frames import write_csv
from lesionflow.study.storage import replace_file

FOLDER = "compare"
"""Under results/, where git ignores it."""

Rows = Iterator[dict[str, object]]


def _spread(name: str, found: Estimate) -> dict[str, float | None]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def _entries(one: SliceComparison) -> Rows:
    for name, own in one.scores.items():
        about = {"entry": name, "track": own.track, "lost": own.lost}
        yield {**about, **_spread("auc", own.auc), **_spread("brier", own.brier)}


def _differences(one: SliceComparison) -> Rows:
    for pair in one.pairs:
        for test in pair.tests.values():
            yield {
                "first": pair.first,
                "first_track": one.scores[pair.first].track,
                "second": pair.second,
                "second_track": one.scores[pair.second].track,
                "metric": test.metric,
                "test": test.method,
                **_spread("difference", test.estimate),
                **test.model_dump(exclude={"method", "metric", "estimate"}),
            }


def _ranks(one: SliceComparison) -> Rows:
    if one.ranking:
        overall = one.ranking.model_dump(exclude={"mean_ranks", "over"})
        for name, rank in one.ranking.mean_ranks.items():
            yield {"entry": name, "track": one.scores[name].track, "mean_rank": rank, **overall}


def write_comparison(out: Path, comparison: Comparison) -> None:
    """A file that this comparison lacks is removed, lest an earlier one's pass for it."""
    from lesionflow.reporting.comparison_plots import forest_plot, ranks_plot

    if blocking := [own for own in (out, *out.parents) if own.is_file()]:
        raise UserError(f"{blocking[0]} is a file. Give --out a folder.")
    for name, rows_of in {
        "entries": _entries,
        "differences": _differences,
        "ranks": _ranks,
    }.items():
        rows = [
            {"scored_on": one.title, "n": one.n, "groups": one.groups, **row}
            for one in comparison.slices
            for row in rows_of(one)
        ]
        if rows:
            write_csv(out / f"{name}.csv", pd.DataFrame(rows))
        else:
            (out / f"{name}.csv").unlink(missing_ok=True)
    replace_file(
        out / "finding.txt", "\n".join([*comparison.finding, *comparison.notes, ""]).encode()
    )
    replace_file(out / "forest.svg", forest_plot(comparison))
    if diagram := ranks_plot(comparison.slices[0]):
        replace_file(out / "critical-difference.svg", diagram)
    else:
        (out / "critical-difference.svg").unlink(missing_ok=True)
