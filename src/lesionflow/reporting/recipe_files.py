"""A recipe's figures, tables and curves, as files in its folder of results."""

import shutil
from pathlib import Path

import pandas as pd

from lesionflow.evaluation.summary import Summary
from lesionflow.reporting.lines import AXES, lines_of
from lesionflow.reporting.plots import figure_files
from lesionflow.reporting.tables import as_frame, recipe_tables
from lesionflow.study.cache import Cache
from lesionflow.study.frames import write_csv
from lesionflow.study.storage import replace_file


def _points(summary: Summary) -> pd.DataFrame:
    rows = [
        (one.title, unit, one.n, line.kind, line.label, line.variant, x, y)
        for unit in summary.by_unit()
        for one in summary.shown(unit)
        for line in lines_of(one, summary.classes)
        for x, y in zip(line.x, line.y.round(6), strict=True)
    ]
    columns = ["Scored on", "Per", "n", "Curve", "Class", "Variant", "x", "y"]
    return pd.DataFrame(rows, columns=columns)


def write_recipe_files(folder: Path, summary: Summary, cache: Cache) -> None:
    for name in ("figures", "tables"):  # which files there are depends on the data
        shutil.rmtree(folder / name, ignore_errors=True)
    for name, content in figure_files(summary, cache).items():
        replace_file(folder / (name if name.endswith(".png") else f"figures/{name}"), content)
    points = _points(summary)
    tables = {name: as_frame(rows) for name, rows in recipe_tables(summary).items()}
    for name, table in (tables | {"curves": points}).items():
        named = table.assign(Recipe=summary.recipe, Track=summary.kind)
        write_csv(folder / "tables" / f"{name}.csv", named[["Recipe", "Track", *table.columns]])
    # DVC draws one line a file and revision, so it gets the headline's, of the class to detect.
    wanted = [summary.headline().title, "image", summary.classes[-1], ""]
    headline = points[(points[["Scored on", "Per", "Class", "Variant"]] == wanted).all(axis=1)]
    for kind, axes in AXES.items():
        line = headline.loc[headline["Curve"] == kind, ["x", "y"]]
        write_csv(folder / "curves" / f"{kind}.csv", line.set_axis(list(axes), axis=1))
