"""All that a study has found so far, as its report needs it."""

from dataclasses import dataclass

import pandas as pd

from lesionflow.cohort.findings import Findings
from lesionflow.digests import file_digest
from lesionflow.errors import UserError
from lesionflow.evaluation.comparison.entries import Entry
from lesionflow.evaluation.comparison.result import Comparison
from lesionflow.evaluation.summary import Summary
from lesionflow.explanations.result import Explanation
from lesionflow.study.frames import read_labelled_cases, read_results
from lesionflow.study.layout import Layout, RecipePaths
from lesionflow.study.params import Params
from lesionflow.study.scored import read_scored
from lesionflow.study.storage import read_document


@dataclass(frozen=True)
class Results:
    findings: Findings
    cases: pd.DataFrame
    summaries: list[Summary]
    outdated: list[str]
    """Recipes last run on another cohort, or before the study was sealed."""
    comparison: Comparison | None
    explanations: dict[str, Explanation]
    scored: int


def current_explanation(paths: RecipePaths) -> Explanation | None:
    """None if there is none, or the model has changed since."""
    if not (paths.explanation.exists() and paths.summary.exists()):
        return None
    found = read_document(paths.explanation, Explanation)
    return found if found.summary == file_digest(paths.summary) else None


def _compared(
    layout: Layout, summaries: list[Summary], cases: pd.DataFrame, findings: Findings
) -> Comparison | None:
    if len(summaries) < 2:
        return None
    from lesionflow.evaluation.comparison.comparing import compare

    shown = cases["in_task"] & ((cases["split"] == "dev") | (not findings.sealed))
    tables = (layout.recipe(own.recipe).results / "predictions.csv" for own in summaries)
    try:
        entries = [
            Entry(own.recipe, own.kind, read_results(table))
            for own, table in zip(summaries, tables, strict=True)
        ]
        return compare(entries, cases[shown], findings.classes)
    except UserError:  # a recipe that is not being run has lost its table; `compare` says which
        return None


def read_results_of(layout: Layout, params: Params) -> Results:
    findings = read_document(layout.merge / "findings.json", Findings)
    cases = read_labelled_cases(layout.merge)
    paths = [layout.recipe(name).summary for name in sorted(params.recipes)]
    every = [read_document(path, Summary) for path in paths if path.exists()]
    current = [own for own in every if findings.covers(own.data)]
    explained = (current_explanation(layout.recipe(own.recipe)) for own in current)
    return Results(
        findings=findings,
        cases=cases,
        summaries=current,
        outdated=[own.recipe for own in every if not findings.covers(own.data)],
        comparison=_compared(layout, current, cases, findings),
        explanations={own.recipe: own for own in explained if own},
        scored=len(read_scored(layout.scored)),
    )
