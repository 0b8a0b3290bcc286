"""A recipe's tables. The page and the CSV files are two views of the same rows."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from lesionflow.evaluation.comparison.result import Comparison, p_text
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.summary import ALL, Slice, Summary

Row = dict[str, str | int | float | Estimate]
"""Cells by heading."""

_HEADINGS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "brier": "Brier",
    "ece": "ECE",
}


def _cells(metrics: Mapping[str, Estimate], *only: str) -> Row:
    return {_HEADINGS[name]: metrics[name] for name in only or _HEADINGS if name in metrics}


def _distinct(summary: Summary) -> Iterator[tuple[Row, Slice]]:
    """Every slice with the cells that name it, but no pool of a single source."""
    for unit, slices in summary.by_unit().items():
        for one in slices:
            if one.source != ALL or sum(other.split == one.split for other in slices) > 2:
                yield {"Scored on": one.title, "Per": unit, "n": one.n}, one


def _rows(summary: Summary) -> Iterator[tuple[str, Row]]:
    for about, one in _distinct(summary):
        yield "metrics", {**about, "Groups": one.groups, **_cells(one.metrics)}
        for (label, own), counts in zip(one.by_class.items(), one.confusion, strict=False):
            yield "classes", {**about, "Class": label, "Of the class": sum(counts), **_cells(own)}
        versions = {"Platt": one.metrics, "isotonic": one.isotonic} if one.isotonic else {}
        if cells := {
            f"{_HEADINGS[metric]}, {name}": own[metric]
            for metric in ("brier", "ece")
            for name, own in versions.items()
        }:
            yield "calibration", {**about, **cells}
    positives = f"Of them {summary.classes[-1]}"
    for one in reversed(summary.shown()):
        for group in one.subgroups:
            about = {"Scored on": one.title, "Column": group.column, "Value": group.value}
            counted: Row = {"n": group.n, positives: group.positives}
            yield "subgroups", about | counted | _cells(group.metrics)
        if read := one.birads:
            for name, own in (("radiologists", read.radiologists), (summary.recipe, read.model)):
                about = {"Scored on": one.title, "Read by": name, "n": read.n}
                yield "birads", {**about, positives: read.positives, **_cells(own)}


def recipe_tables(summary: Summary) -> dict[str, list[Row]]:
    """Those that the recipe has rows for, by name."""
    tables: dict[str, list[Row]] = {}
    for name, row in _rows(summary):
        tables.setdefault(name, []).append(row)
    return tables


def comparison_table(summaries: Sequence[Summary]) -> list[Row]:
    return [
        {
            "Recipe": own.recipe,
            "Track": own.kind,
            "Scored on": one.title,
            "Headline": "yes" if one is own.headline() else "",
            "n": one.n,
            **_cells(one.metrics, "auc", "sensitivity", "specificity", "brier"),
        }
        for own in summaries
        for one in reversed(own.shown())
    ]


def paired_table(comparison: Comparison) -> list[Row]:
    """Each entry against its slice's leader, by the test that decides the pair."""
    rows: list[Row] = []
    for one in reversed(comparison.slices):
        for name, own in list(one.scores.items())[1:]:
            pair = one.pair(one.leader, name)
            rows.append(
                {
                    "Scored on": one.title,
                    "Shared images": one.n,
                    "Recipe": name,
                    "Track": own.track,
                    "Against": f"{one.leader} ({one.scores[one.leader].track})",
                    "Behind in AUC by": pair.lead_of(one.leader, test := pair.deciding()),
                    "p": p_text(test.p_holm),
                    "Test": test.method,
                }
            )
    return rows


def as_frame(rows: Sequence[Row]) -> pd.DataFrame:
    """An estimate becomes three columns."""

    def cells(row: Row) -> Iterator[tuple[str, object]]:
        for heading, cell in row.items():
            if isinstance(cell, Estimate):
                yield heading, "undefined" if cell.value is None else cell.value
                yield from ((f"{heading} low", cell.low), (f"{heading} high", cell.high))
            else:
                yield heading, cell

    return pd.DataFrame([dict(cells(row)) for row in rows])
